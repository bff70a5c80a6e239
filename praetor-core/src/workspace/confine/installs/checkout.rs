//! The dependencies that the user has installed in the checkout, and which set they are.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::set::Set;
use crate::base::{Result, digest, files};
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

pub(super) fn digest_of(machine: &Machine, set: &Set) -> String {
    let checkout = machine.project().checkout();
    set.digest_in(&|path| files::read_limited(&checkout.join(path), 64 << 20).ok())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    Yes,
    /// The checkout asks for the set too, but a manifest is newer than its install.
    Perhaps,
    No,
}

/// Whether the checkout's folder with this stamp holds what the set asks for.
///
/// Landing a task changes the checkout's manifests and installs nothing there. So what they say
/// when an install of the user's is first seen is written down, with whether they were older.
pub(super) fn holds(
    machine: &Machine,
    set: &Set,
    stamp: (Option<SystemTime>, usize),
) -> Result<Held> {
    let project = machine.project();
    let name = digest(format!("{stamp:?} {:?}", set.files).as_bytes());
    let note = project.state("installed-by-hand").join(name);
    let seen = match fs::read_to_string(&note) {
        Ok(seen) => seen,
        Err(_) => {
            let digest = digest_of(machine, set);
            let is_newer = |file: &PathBuf| changed(&project.checkout().join(file)) > stamp.0;
            let seen = if set.files.iter().any(is_newer) { digest + "?" } else { digest };
            files::create_folder(note.parent().unwrap_or(&note))?;
            files::replace(&note, seen.as_bytes(), false)?;
            seen
        }
    };
    Ok(match seen.strip_prefix(&set.digest) {
        Some("") => Held::Yes,
        Some(_) => Held::Perhaps,
        None => Held::No,
    })
}
