//! A folder and the inventory that says what is in it: moving it to a tree.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::cargo::{self, Builds};
use super::ignores::Ignores;
use super::inventory::{Inventory, Stamp};
use super::root::{Owner, Root};
use super::survey::survey;
use crate::base::{Cannot, Error, Result, digest, files};
use crate::git::{Entry, Filters, Git, Repo};
use crate::model::Id;

/// A folder that is kept equal to a tree. Its inventory is only a cache: if that is lost or
/// outdated, the files are written again.
pub(crate) struct Mirror {
    pub(crate) folder: PathBuf,
    inventory: PathBuf,
    pub(super) owner: Owner,
    /// Whether a `.git` file at the top belongs to whoever made the mirror.
    has_pointer: bool,
}

/// How a folder differs from its inventory.
#[derive(Default)]
struct Drift {
    /// What must be written.
    entries: Vec<(PathBuf, Entry)>,
    /// What must be removed.
    strays: Vec<PathBuf>,
    /// Cargo's `target` folders, of which a part may stay.
    targets: Vec<PathBuf>,
}

pub(crate) fn lacks_commit(submodule: &Path, commit: Id) -> Error {
    Error::unavailable(format!("the submodule {} lacks commit {commit:.10}", submodule.display()))
        .with_hint("run `git submodule update --init --recursive`")
}

impl Mirror {
    pub(crate) fn new(folder: PathBuf, inventory: PathBuf, owner: Owner) -> Self {
        Self { folder, inventory, owner, has_pointer: true }
    }

    pub(super) fn inventory(&self) -> Inventory {
        Inventory::load(&self.inventory).unwrap_or_default()
    }

    pub(super) fn record(&self, inventory: &Inventory) -> Result<()> {
        // Wait before saving, so that no crash leaves a stamp on disk that a later write could
        // match.
        if self.owner == Owner::Praetor {
            self.wait_for_clock_tick(inventory, false)?;
        }
        inventory.save(&self.inventory)
    }

    /// Makes the folder hold `tree` and nothing else but the build output that `keep` names, touching
    /// only what differs. Ignore rules and filters come from the `trusted` tree.
    ///
    /// An item of `keep` is the name of an ignored folder, or `cargo` for Cargo's own files.
    pub(crate) fn sync(
        &self,
        repo: &Repo,
        tree: Id,
        trusted: Id,
        keep: &[String],
    ) -> Result<Inventory> {
        self.sync_with(repo, tree, trusted, keep, &mut Builds::default())
    }

    /// `builds` is shared with submodules, whose files are built into the outer tree's folders.
    fn sync_with(
        &self,
        repo: &Repo,
        tree: Id,
        trusted: Id,
        keep: &[String],
        builds: &mut Builds,
    ) -> Result<Inventory> {
        repo.fetch_missing(tree)?;
        let objects = repo.objects()?;
        files::create_folder(&self.folder)?;
        let mut root = Root::open(&self.folder, self.owner)?;
        let mut inventory = self.inventory();
        let mut moved = inventory.move_to(&objects, tree)?;
        if moved.iter().any(|path| path.ends_with(".gitattributes")) {
            for item in &mut inventory.items {
                item.stamp = Stamp::default();
            }
        }

        let mut ignores = Ignores::of_tree(repo, &objects, trusted);
        let Drift { entries, strays, targets } =
            self.drift(&root, &inventory, keep, &mut ignores)?;

        // Build output is pruned before the files change, so that after a crash the same changes
        // are found again.
        moved.retain(|path| !inventory.contains(path));
        let removed = moved.iter().chain(&strays).map(PathBuf::as_path);
        builds.prune(&self.folder, &targets, inventory.paths(), &entries, removed)?;
        strays.iter().try_for_each(|path| files::remove(&self.folder.join(path)))?;
        root.reset_times().cannot_at("touch", &self.folder)?;
        let mut filters = Filters::new(repo, &objects, trusted);
        let (has_filters, mut smudged) = (repo.git().is_some_and(Git::has_filters), false);
        let store = objects.0.odb().cannot("open the object store")?;
        root.write_all(&objects, &mut filters, &entries, |path, entry, stat| {
            let resized = |(size, _)| size as u64 != stat.st_size as u64;
            smudged |=
                has_filters && entry.is_file() && store.read_header(entry.id.0).is_ok_and(resized);
            inventory.stamp(path, Stamp::of(stat));
        })?;
        self.record(&inventory)?;

        for (path, commit) in inventory.submodules() {
            let Some(module) = repo.submodule(path)? else {
                let folder = self.folder.join(path);
                let empty = Root::open(&folder, self.owner)?;
                files::keep_only(&folder, &[])?;
                empty.reset_times().cannot_at("touch", &folder)?;
                continue;
            };
            let tree = module.objects()?.tree_of(commit).map_err(|_| lacks_commit(path, commit))?;
            self.of_submodule(path).sync_with(&module, tree, tree, keep, builds)?;
        }
        if smudged {
            self.wait_for_clock_tick(&inventory, true)?;
        }
        Ok(inventory)
    }

    fn drift(
        &self,
        root: &Root,
        inventory: &Inventory,
        keep: &[String],
        ignores: &mut Ignores<'_>,
    ) -> Result<Drift> {
        let mut drift = Drift::default();
        let keeps_cargo = keep.iter().any(|name| name == cargo::SETTING);
        let found = survey(root, inventory, &mut |path, kind| {
            let is_named = keep.iter().any(|name| name != cargo::SETTING && path.ends_with(name));
            let is_target = keeps_cargo
                && path.ends_with(cargo::TARGET)
                && inventory.contains(&path.with_file_name(cargo::MANIFEST));
            let is_pointer = self.has_pointer && kind.is_file() && path == Path::new(".git");
            if kind.is_dir() && (is_named || is_target) && ignores.covers(path, true) {
                drift.targets.extend((!is_named).then(|| path.to_owned()));
            } else if !is_pointer {
                drift.strays.push(path.to_owned());
            }
            false
        })?;
        let differing =
            found.differing.into_iter().filter_map(|found| Some((found.path, found.known?)));
        drift.entries = found.missing.into_iter().chain(differing).collect();

        let mut modified_folders = BTreeSet::new();
        for (path, stat) in found.folders {
            if root.was_modified(&stat).cannot_at("write in", &self.folder)? {
                modified_folders.insert(path);
            }
        }
        // A folder that was modified itself is recreated, with all that it holds.
        if !modified_folders.is_empty() {
            let goes =
                |path: &Path| path.ancestors().skip(1).any(|it| modified_folders.contains(it));
            drift.entries.retain(|(path, _)| !goes(path));
            let held = inventory.items.iter().filter(|item| goes(item.path()));
            drift.entries.extend(held.map(|item| (item.path().to_owned(), item.entry)));
            drift.targets.retain(|path| !goes(path));
            drift.strays.extend(modified_folders.iter().cloned());
            drift.strays.retain(|path| !goes(path));
        }
        Ok(drift)
    }

    /// Makes sure that a folder exists, unless a file or link of the tree is in its way.
    pub(crate) fn create_folder(&self, path: &Path) -> Result<()> {
        let mut root = Root::open(&self.folder, self.owner)?;
        // A command that needs the folder will say that it is missing.
        let _ = root.parent(&path.join("any"), true);
        Ok(())
    }

    /// Whether any file of the tree was written or removed since the last sync.
    pub(crate) fn was_edited(&self) -> Result<bool> {
        let root = Root::open(&self.folder, Owner::User)?;
        let found = survey(&root, &self.inventory(), &mut |_, _| false);
        Ok(found.map_or(true, |found| !found.differing.is_empty() || !found.missing.is_empty()))
    }

    /// The outermost paths in the folder that the tree lacks.
    pub(crate) fn strays(&self) -> Result<Vec<PathBuf>> {
        let (root, mut strays) = (Root::open(&self.folder, self.owner)?, Vec::new());
        survey(&root, &self.inventory(), &mut |path, _| {
            strays.push(path.to_owned());
            false
        })?;
        Ok(strays)
    }

    pub(super) fn of_submodule(&self, path: &Path) -> Self {
        let name = &digest(path.as_os_str().as_encoded_bytes())[..12];
        let (folder, inventory) =
            (self.folder.join(path), self.inventory.with_added_extension(name));
        Self { folder, inventory, owner: self.owner, has_pointer: false }
    }

    /// File times move in ticks. An edit within the tick of our own write would leave no trace, so
    /// this waits for the next one.
    ///
    /// Git's own ticks are whole seconds, and within one it compares contents. In a sandbox it has
    /// no filters, and would take each `smudged` file for an edited one.
    fn wait_for_clock_tick(&self, inventory: &Inventory, smudged: bool) -> Result<()> {
        let stamps = inventory.items.iter().map(|item| item.stamp.changed);
        let Some([seconds, nanos]) = stamps.max() else { return Ok(()) };
        let (newest, path) = ([seconds, if smudged { u32::MAX } else { nanos }], &self.inventory);
        let probe = File::options().create(true).append(true).open(path).cannot_at("open", path)?;
        // Bounded, because the clock may have been set back.
        for round in 0..2000 {
            if Stamp::of(&rustix::fs::fstat(&probe).cannot_at("read", path)?).changed > newest {
                break;
            }
            // Newer kernels give a finer time to a file that has just been looked at.
            std::thread::sleep(Duration::from_millis(round.min(1)));
            probe.set_modified(SystemTime::now()).cannot_at("touch", path)?;
        }
        Ok(())
    }
}
