//! Which of Cargo's build output may stay in a workspace.
//!
//! Cargo notices a source that is newer than its output, and a sync gives each file that it writes
//! the present time. This module covers the changes that Cargo would miss, by dropping the output
//! of the packages that they can affect.

mod package;
mod target;

use std::path::{Path, PathBuf};

use package::Package;
use target::{Profile, Unit};

use crate::base::Result;
use crate::git::Entry;

/// The item of `build-folders` that switches this on.
pub(super) const SETTING: &str = "cargo";
pub(super) const MANIFEST: &str = "Cargo.toml";
pub(super) const TARGET: &str = "target";

/// A path that a sync is about to write or remove.
struct Change {
    path: PathBuf,
    /// Whether the change only edits a Rust file, or adds one that conflicts with no other module
    /// file.
    is_rust_edit: bool,
    /// Whether the change can affect any package without Cargo noticing: Cargo's settings, or a
    /// link that is added or removed, since Cargo watches only a link's target.
    is_global: bool,
}

/// The `target` folders of a tree and its submodules, and the packages that are built into them.
#[derive(Default)]
pub(super) struct Builds {
    targets: Vec<PathBuf>,
    manifests: Vec<PathBuf>,
}

impl Builds {
    /// Removes the build output that is outdated after a sync of `folder` has `written` and
    /// `removed` these paths. All paths are relative to `folder`, and `tracked` are those of the
    /// tree to come.
    pub(super) fn prune<'a>(
        &mut self,
        folder: &Path,
        targets: &[PathBuf],
        tracked: impl Iterator<Item = &'a Path>,
        written: &[(PathBuf, Entry)],
        removed: impl Iterator<Item = &'a Path> + Clone,
    ) -> Result<()> {
        let known = self.targets.len();
        self.targets.extend(targets.iter().map(|target| folder.join(target)));
        if self.targets.is_empty() {
            return Ok(());
        }
        let manifests = tracked.chain(removed.clone()).filter(|path| path.ends_with(MANIFEST));
        self.manifests.extend(manifests.map(|path| folder.join(path)));
        let changes = changes(folder, written, removed);
        // The outer tree's folders are pruned already, unless a submodule changes.
        let targets = &self.targets[if changes.is_empty() { known } else { 0 }..];
        if targets.is_empty() {
            return Ok(());
        }
        let packages = Package::read_all(&self.manifests, &changes);
        let is_outdated = |profile: &Profile, unit: &Unit| {
            let mut named = packages.iter().filter(|package| package.name == unit.package);
            named.any(|package| package.outdates(profile, unit, &changes))
        };
        targets.iter().try_for_each(|target| target::prune(target, &is_outdated))
    }
}

fn changes<'a>(
    folder: &Path,
    written: &[(PathBuf, Entry)],
    removed: impl Iterator<Item = &'a Path>,
) -> Vec<Change> {
    let change = |relative: &Path, entry: Option<Entry>| {
        let path = folder.join(relative);
        let is_rust = path.extension().is_some_and(|extension| extension == "rs");
        Change {
            is_rust_edit: entry.is_some() && is_rust && !has_conflicting_module(&path),
            is_global: entry.is_some_and(|entry| entry.mode == Entry::LINK)
                || path.is_symlink()
                || relative.iter().any(|name| name == ".cargo"),
            path,
        }
    };
    let written = written.iter().map(|(path, entry)| change(path, Some(*entry)));
    // An empty folder is no input, and a sandbox leaves one for each mount point.
    let is_empty = |path: &Path| path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let removed = removed.map(|path| change(path, None)).filter(|change| !is_empty(&change.path));
    // Cargo writes a lock file where the tree has none, and tracks its contents itself.
    written.chain(removed).filter(|change| !change.path.ends_with("Cargo.lock")).collect()
}

/// Whether both `name.rs` and `name/mod.rs` would exist, which only the compiler refuses.
fn has_conflicting_module(source: &Path) -> bool {
    match source.parent().filter(|_| source.ends_with("mod.rs")) {
        Some(folder) => folder.with_extension("rs").exists(),
        None => source.with_extension("").join("mod.rs").exists(),
    }
}
