//! The dependencies that the user has installed in the checkout, and which set they are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::audit::{departs_from_lock, python_names, python_packages};
use super::set::{self, Set};
use crate::base::{Cannot, Result, digest, files};
use crate::workspace::confine::copy::site_packages;
use crate::workspace::{Ignores, Machine};

/// How the entries end that a package manager writes with each install. The folder's own time also
/// changes when a tool keeps a cache in it.
const RECORDS: &[&str] =
    &[".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".dist-info"];

/// The checkout's ignored folder at this path.
///
/// An earlier task may have landed a link there. One is followed only if it is ignored itself, and
/// leads to another folder of dependencies outside the checkout.
pub(in crate::workspace::confine) fn installed_folder(
    checkout: &Path,
    path: &Path,
    ignores: &mut Ignores<'_>,
) -> Option<PathBuf> {
    let real = fs::canonicalize(checkout.join(path)).ok().filter(|real| real.is_dir())?;
    let is_environment = real.join("pyvenv.cfg").is_file();
    let usable = if real == checkout.join(path) {
        // A Python environment often ignores itself, from the inside.
        ignores.covers(path, true) || real.join(".gitignore").is_file()
    } else {
        ignores.covers(path, false)
            && (is_environment || real.file_name() == path.file_name())
            && !(real.starts_with(checkout) || checkout.starts_with(&real))
    };
    usable.then_some(real)
}

fn changed(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// When the user last installed into a folder, and how many records of packages it has.
pub(super) fn stamp(folder: &Path) -> (Option<SystemTime>, usize) {
    let is_record = |path: &PathBuf| {
        RECORDS.iter().any(|end| path.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()))
    };
    let inner = site_packages(folder).flat_map(|packages| files::list(&packages));
    let records = RECORDS.iter().map(|name| folder.join(name)).chain(inner.filter(is_record));
    let times: Vec<_> = records.filter_map(|record| changed(&record)).collect();
    (times.iter().copied().max().or_else(|| changed(folder)), times.len())
}

fn read(machine: &Machine, path: &Path) -> Option<Vec<u8>> {
    files::read_limited(&machine.project().checkout().join(path), 64 << 20).ok()
}

pub(super) fn digest_of(machine: &Machine, set: &Set) -> String {
    set::digest(&set.texts_in(&|path| read(machine, path)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    Yes,
    /// The checkout asks for the set too, but a manifest is newer than its install.
    Perhaps,
    No,
}

/// An install of the user's, as it was when it was first seen. This is written down, since landing
/// a task changes the checkout's manifests and installs nothing there.
#[derive(Serialize, Deserialize)]
pub(super) struct Seen {
    /// The digest of the set that the checkout asked for.
    digest: String,
    /// The digest of the checkout's files that install scripts mention.
    mentioned: String,
    is_older_than_manifests: bool,
    departs_from_lock: bool,
    /// Python's packages, each with whether the checkout's manifests named it.
    packages: BTreeMap<String, bool>,
}

impl Seen {
    pub(super) fn of(machine: &Machine, set: &Set, folder: &Path) -> Result<Self> {
        let (project, stamp) = (machine.project(), stamp(folder));
        let name = digest(format!("{stamp:?} {:?}", set.files).as_bytes());
        let note = project.state("installed-by-hand").join(name);
        if let Some(seen) = fs::read(&note).ok().and_then(|it| serde_json::from_slice(&it).ok()) {
            return Ok(seen);
        }
        let texts = set.texts_in(&|path| read(machine, path));
        let named: BTreeSet<_> = texts.values().flat_map(|text| python_names(text)).collect();
        let is_newer = |file: &PathBuf| changed(&project.checkout().join(file)) > stamp.0;
        let packages = python_packages(folder).into_iter();
        let seen = Self {
            digest: set::digest(&texts),
            mentioned: set::contents_digest(&set.mentioned.0, &|path| read(machine, path)),
            is_older_than_manifests: set.files.iter().any(is_newer),
            departs_from_lock: departs_from_lock(folder),
            packages: packages.map(|name| (name.clone(), named.contains(&name))).collect(),
        };
        files::create_folder(note.parent().unwrap_or(&note))?;
        let text = serde_json::to_vec(&seen).cannot("describe an install")?;
        files::replace(&note, &text, false).map(|()| seen)
    }

    /// The Python packages that a fresh clone would not have. Python's installers leave them.
    ///
    /// With a lock file, that is all that the set does not name. Without one, or where the user has
    /// added the test tools by hand, it is only those that the set has dropped.
    pub(super) fn unwanted(&self, machine: &Machine, set: &Set) -> Vec<String> {
        let strays = self.packages.iter().filter(|(name, _)| !set.names.contains(*name));
        let gates = machine.settings.gates().iter().flat_map(|gate| python_names(&gate.command));
        let is_by_hand =
            |name: String| self.packages.get(&name) == Some(&false) && !set.names.contains(&name);
        let is_exact = set.ecosystem.locks.contains(&set.recipe.file)
            && !gates.chain(["pytest".into()]).any(is_by_hand);
        strays.filter(|(_, was_named)| is_exact || **was_named).map(|(it, _)| it.clone()).collect()
    }

    /// Whether it holds what the set asks for.
    pub(super) fn holds(&self, set: &Set) -> Held {
        let is_same = self.digest == set.digest && self.mentioned == set.mentioned.1;
        match is_same && !self.departs_from_lock {
            true if self.is_older_than_manifests => Held::Perhaps,
            true => Held::Yes,
            false => Held::No,
        }
    }
}
