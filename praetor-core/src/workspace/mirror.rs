//! A folder and the index that says what is in it: moving it to a tree.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use git2::Index;

use super::ignores::Ignores;
use super::root::{Owner, Root};
use super::survey::{entry_of, index_entry, survey};
use crate::error::Context;
use crate::git::{Entry, Filters, Git, Id, Repo, path_of};
use crate::project::digest;
use crate::{Error, Result, files};

/// The index is only a cache. A folder that has lost or outgrown it is simply written again.
pub(crate) struct Mirror {
    pub(crate) folder: PathBuf,
    pub(crate) index: PathBuf,
    pub(super) owner: Owner,
}

impl Mirror {
    pub(crate) fn new(folder: PathBuf, index: PathBuf, owner: Owner) -> Self {
        Self { folder, index, owner }
    }

    pub(super) fn open_index(&self) -> Result<Index> {
        // A crash can leave the lock or, after a power cut, a torn index.
        files::remove(&self.index.with_added_extension("lock"))?;
        Index::open(&self.index).or_else(|_| {
            files::remove(&self.index)?;
            Index::open(&self.index).cannot_at("read", &self.index)
        })
    }

    /// Makes the folder hold `tree` and nothing else but ignored folders named in `keep`, touching
    /// only what differs. Ignore rules and filters come from the `trusted` tree.
    ///
    /// Returns the paths that the tree holds.
    pub(crate) fn sync(
        &self,
        repo: &Repo,
        tree: Id,
        trusted: Id,
        keep: &[String],
    ) -> Result<Vec<PathBuf>> {
        repo.complete(tree)?;
        let objects = repo.objects()?;
        files::create_folder(&self.folder)?;
        let mut root = Root::open(&self.folder, self.owner)?;
        let mut index = self.open_index()?;
        let attributes = |index: &Index| -> Vec<_> {
            let found = index.iter().filter(|entry| entry.path.ends_with(b".gitattributes"));
            found.map(|entry| (entry.path, entry.id)).collect()
        };
        let attributes_before = attributes(&index);
        // Entries that stay the same keep their file status; the others lose it, and so differ.
        index.read_tree(&objects.tree(tree)?).cannot("read a tree")?;
        if attributes(&index) != attributes_before {
            index.clear().cannot("clear an index")?;
            index.read_tree(&objects.tree(tree)?).cannot("read a tree")?;
        }

        let mut ignores = Ignores::new(&repo.excludes(), |path| objects.file(trusted, path));
        let mut strays = Vec::new();
        let found = survey(&root, &index, &mut |path, kind| {
            let named = keep.iter().any(|name| path.ends_with(name));
            if !(kind.is_dir() && named && ignores.covers(path, true)) {
                strays.push(self.folder.join(path));
            }
            false
        })?;
        strays.iter().try_for_each(|path| files::remove(path))?;
        let differing =
            found.differing.into_iter().filter_map(|found| Some((found.path, found.known?)));
        let entries: Vec<_> = differing.chain(found.missing).collect();
        let mut filters = Filters::new(repo, &objects, trusted);
        let (has_filters, mut smudged) = (repo.git().is_some_and(Git::has_filters), false);
        let store = objects.0.odb().cannot("open the object store")?;
        root.write_all(&objects, &mut filters, &entries, |path, entry, stat| {
            let resized = |(size, _)| size as u64 != stat.st_size as u64;
            smudged |=
                has_filters && entry.is_file() && store.read_header(entry.id.0).is_ok_and(resized);
            index.add(&index_entry(path, entry, Some(stat))).cannot_at("record", path)
        })?;
        index.write().cannot_at("write", &self.index)?;

        for (path, commit) in submodules(&index) {
            let Some(module) = repo.submodule(&path)? else {
                files::list(&self.folder.join(path))
                    .iter()
                    .try_for_each(|stray| files::remove(stray))?;
                continue;
            };
            let tree = module.objects()?.tree_of(commit).map_err(|_| {
                Error::unavailable(format!(
                    "the submodule {} lacks commit {commit:.10}",
                    path.display()
                ))
                .with_hint("run `git submodule update --init --recursive`")
            })?;
            self.of_submodule(&path).sync(&module, tree, tree, keep)?;
        }
        self.outwait_clock(&index, smudged)?;
        Ok(index.iter().map(|entry| path_of(&entry.path).to_owned()).collect())
    }

    /// Makes sure that a folder exists, unless a file or link of the tree is in its way.
    pub(crate) fn create_folder(&self, path: &Path) -> Result<()> {
        let mut root = Root::open(&self.folder, self.owner)?;
        // A command that needs the folder will say that it is missing.
        let _ = root.parent(&path.join("any"), true);
        Ok(())
    }

    /// Whether any file of the index was written or removed since the last sync.
    pub(crate) fn was_edited(&self) -> Result<bool> {
        let root = Root::open(&self.folder, Owner::User)?;
        let found = survey(&root, &self.open_index()?, &mut |_, _| false);
        Ok(found.map_or(true, |found| !found.differing.is_empty() || !found.missing.is_empty()))
    }

    pub(super) fn of_submodule(&self, path: &Path) -> Self {
        let index =
            self.index.with_added_extension(&digest(path.as_os_str().as_encoded_bytes())[..12]);
        Self::new(self.folder.join(path), index, self.owner)
    }

    /// File times move in ticks. An edit within the tick of our own write would leave no trace, so
    /// this waits for the next one.
    ///
    /// Git's own ticks are whole seconds, and within one it compares contents. In a sandbox it has
    /// no filters, and would take each `smudged` file for an edited one.
    fn outwait_clock(&self, index: &Index, smudged: bool) -> Result<()> {
        let changed = |entry: git2::IndexEntry| (entry.ctime.seconds(), entry.ctime.nanoseconds());
        let Some(newest) = index.iter().map(changed).max() else { return Ok(()) };
        let newest = if smudged { (newest.0, u32::MAX) } else { newest };
        let probe = File::open(&self.index).cannot_at("open", &self.index)?;
        // Bounded, because the clock may have been set back.
        for _ in 0..2000 {
            let stat = rustix::fs::fstat(&probe).cannot_at("read", &self.index)?;
            if (stat.st_ctime as i32, stat.st_ctime_nsec as u32) > newest {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
            probe.set_modified(SystemTime::now()).cannot_at("touch", &self.index)?;
        }
        Ok(())
    }
}

pub(super) fn submodules(index: &Index) -> Vec<(PathBuf, Id)> {
    let links = index.iter().filter(|entry| entry.mode == Entry::SUBMODULE);
    links.map(|entry| (path_of(&entry.path).to_owned(), entry_of(&entry).id)).collect()
}
