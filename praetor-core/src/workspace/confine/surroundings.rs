//! A digest of what a check gets from outside its tree, under which its pass is remembered.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use praetor_sandbox::Policy;
use sha2::{Digest, Sha256};

use super::ecosystems::ECOSYSTEMS;
use crate::base::{Result, hex};
use crate::config::keys;
use crate::model::Id;
use crate::workspace::Machine;

/// Looking at more files than this could take longer than the check.
const MAX_FILES: usize = 500_000;

/// The folders of a toolchain that change when a program or a package is installed, by the start
/// of their names.
const INSTALL_FOLDERS: &[&str] =
    &["bin", "lib", "python", "site-packages", "dist-packages", "node_modules", "ruby", "gems"];

/// Where the system's own packages are recorded or put.
const SYSTEM: &[&str] =
    &["/var/lib/dpkg/status", "/var/lib/rpm", "/var/lib/pacman/local", "/usr/local/lib"];

/// A digest of the platform, the sandbox's settings, the variables that are passed in, installed
/// dependencies, copied and readable files, and programs. `None` if there are too many files to look at.
///
/// The contents of `allow-write` folders and of package caches are left out, since checks
/// themselves write there.
pub(crate) fn surroundings(machine: &Machine, tree: Id) -> Result<Option<String>> {
    let (project, settings, environment) =
        (machine.project(), &machine.settings, machine.project().environment());
    let lists =
        [keys::ALLOW_HOST, keys::ALLOW_WRITE, keys::BUILD_FOLDERS].map(|it| settings.list(&it));
    let texts = [keys::SANDBOX, keys::RUNNER].map(|key| settings.text(&key));
    let passed = settings.list(&keys::PASS_ENV).iter().map(|name| (name, environment.var(name)));
    let (passed, toolchains) = (passed.collect::<Vec<_>>(), machine.toolchains());
    let mut stamps = Stamps { hash: Sha256::new(), room: MAX_FILES };
    stamps.hash.update(settings.services()?.iter().map(|it| format!("{it:?}")).collect::<String>());
    stamps.hash.update(crate::workspace::platform());
    stamps.hash.update(format!("{lists:?} {texts:?} {passed:?} {:?}", toolchains.vars));

    let installing = || ECOSYSTEMS.iter().filter(|ecosystem| !ecosystem.folders.is_empty());
    let manifests: Vec<_> = installing().flat_map(|it| it.manifests).copied().collect();
    let mut packages = BTreeSet::from([PathBuf::new(), project.prefix().into()]);
    packages.extend(machine.repo()?.objects()?.folders_with(tree, &manifests)?);
    for package in packages {
        for name in installing().flat_map(|ecosystem| ecosystem.folders) {
            stamps.add(&project.checkout().join(&package).join(name), |_, _| true);
        }
    }
    for listed in [keys::COPY, keys::ALLOW_READ].iter().flat_map(|key| settings.list(key)) {
        stamps.add(&environment.expand(listed, project.root()), |_, _| true);
    }
    for folder in environment.search_path() {
        // A package manager replaces a program by renaming, which the folder's own time shows.
        match Policy::is_system_path(&folder) {
            true => _ = stamps.stamp(&folder),
            false => stamps.add(&folder, |_, depth| depth == 1),
        }
    }
    let is_installed_to = |entry: &fs::DirEntry, depth| {
        let name = entry.file_name();
        let is_named = INSTALL_FOLDERS.iter().any(|it| name.as_bytes().starts_with(it.as_bytes()));
        entry.file_type().is_ok_and(|kind| kind.is_dir()) && (depth == 1 || depth <= 4 && is_named)
    };
    for folder in toolchains.paths().into_iter().chain(SYSTEM.iter().map(Into::into)) {
        stamps.add(&folder, is_installed_to);
    }
    Ok((stamps.room > 0).then(|| hex(&stamps.hash.finalize())))
}

/// The names, sizes and change times of files.
struct Stamps {
    hash: Sha256,
    /// How many more files may be looked at.
    room: usize,
}

impl Stamps {
    fn stamp(&mut self, path: &Path) -> Option<fs::Metadata> {
        let found = fs::metadata(path).ok()?;
        self.room = self.room.saturating_sub(1);
        self.hash.update(path.as_os_str().as_bytes());
        let numbers = [found.ctime(), found.ctime_nsec(), found.size() as i64, found.ino() as i64];
        self.hash.update(numbers.map(i64::to_le_bytes).as_flattened());
        Some(found)
    }

    /// Adds a path, and the entries below it that are `wanted` at their depth. A link counts as
    /// what it leads to, but one below the top is not entered.
    fn add(&mut self, top: &Path, wanted: impl Fn(&fs::DirEntry, usize) -> bool) {
        let mut pending = vec![(top.to_owned(), 0, true)];
        while let (Some((path, depth, may_enter)), 1..) = (pending.pop(), self.room) {
            let Some(found) = self.stamp(&path) else { continue };
            let entries = (may_enter && found.is_dir()).then(|| fs::read_dir(&path).ok()).flatten();
            let mut inner: Vec<_> = (entries.into_iter().flatten().flatten())
                .filter(|entry| wanted(entry, depth + 1))
                .map(|it| (it.path(), depth + 1, it.file_type().is_ok_and(|kind| kind.is_dir())))
                .collect();
            inner.sort();
            pending.extend(inner);
        }
    }
}
