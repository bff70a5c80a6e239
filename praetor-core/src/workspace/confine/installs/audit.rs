//! Where a folder that the user has installed differs from what a fresh clone would get.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::base::files;
use crate::workspace::confine::copy::site_packages;

/// What a new Python environment may have, whatever the project asks for.
const SEEDS: &[&str] = &["pip", "setuptools", "uv", "wheel"];

/// Whether `node_modules` has a package that the lock file beside it lacks, or lacks one, by its
/// package manager's own record. Links that the user has made do not count.
pub(super) fn departs_from_lock(folder: &Path) -> bool {
    let read = |path: &Path| files::read_limited(path, 64 << 20).unwrap_or_default();
    let of_pnpm = String::from_utf8_lossy(&read(&folder.join(".modules.yaml"))).replace('"', "");
    let [installed, locked] =
        [folder.join(".package-lock.json"), folder.with_file_name("package-lock.json")]
            .map(|path| serde_json::from_slice::<Value>(&read(&path)).unwrap_or_default());
    let (Some(installed), Some(locked)) =
        (installed["packages"].as_object(), locked["packages"].as_object())
    else {
        return of_pnpm.contains("devDependencies: false");
    };
    let is_package = |(path, package): &(&String, &Value)| {
        path.contains("node_modules/") && !path.starts_with("..") && package["link"] != true
    };
    let is_needed = |package: &Value| {
        let excuses = ["optional", "devOptional", "peer", "inBundle", "extraneous"];
        excuses.iter().all(|excuse| package[excuse] != true)
    };
    let is_stray = |(path, package): (&String, &Value)| {
        locked.get(path).is_none_or(|own| own["version"] != package["version"])
    };
    installed.iter().filter(is_package).any(is_stray)
        || locked
            .iter()
            .filter(is_package)
            .any(|(path, it)| is_needed(it) && !installed.contains_key(path))
}

/// The names of a Python environment's packages, but for those that it was made with.
pub(super) fn python_packages(environment: &Path) -> BTreeSet<String> {
    let records = site_packages(environment).flat_map(|packages| files::list(&packages));
    let name = |record: &Path| {
        let name = record.file_name()?.to_str()?.strip_suffix(".dist-info")?.split('-').next()?;
        python_names(name).next()
    };
    records.filter_map(|record| name(&record)).filter(|name| !SEEDS.contains(&&**name)).collect()
}

/// The words of a text that could name a Python package, in the form that all spellings share.
pub(super) fn python_names(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    let words = words.filter(|word| word.starts_with(|c: char| c.is_ascii_alphanumeric()));
    words.map(|word| word.to_ascii_lowercase().replace(['_', '.'], "-"))
}
