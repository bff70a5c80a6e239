//! Reads and writes trees, blobs and commits, without any checkout.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Repository, Signature};

use crate::base::{Cannot, Result, path_of};
use crate::model::Id;

/// What a tree holds under one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) id: Id,
    pub(crate) mode: u32,
}

impl Entry {
    pub(crate) const FOLDER: u32 = 0o040000;
    pub(crate) const FILE: u32 = 0o100644;
    pub(crate) const PROGRAM: u32 = 0o100755;
    pub(crate) const LINK: u32 = 0o120000;
    pub(crate) const SUBMODULE: u32 = 0o160000;

    /// The mode that git gives a file or link.
    pub(crate) fn mode_of(stat: &rustix::fs::Stat) -> u32 {
        match rustix::fs::FileType::from_raw_mode(stat.st_mode) {
            rustix::fs::FileType::Symlink => Self::LINK,
            _ if stat.st_mode & 0o100 == 0 => Self::FILE,
            _ => Self::PROGRAM,
        }
    }

    /// The entry as an index has it, matching no file on disk.
    pub(crate) fn indexed_at(self, path: &Path) -> git2::IndexEntry {
        let (never, path) = (git2::IndexTime::new(0, 0), path.as_os_str().as_bytes().to_vec());
        let (id, mode, [dev, ino, uid, gid, file_size]) = (self.id.0, self.mode, [0; 5]);
        let (ctime, mtime, flags, flags_extended) = (never, never, 0, 0);
        git2::IndexEntry {
            ctime,
            mtime,
            dev,
            ino,
            mode,
            uid,
            gid,
            file_size,
            id,
            flags,
            flags_extended,
            path,
        }
    }

    pub(crate) fn is_file(self) -> bool {
        matches!(self.mode, Self::FILE | Self::PROGRAM)
    }

    pub(crate) fn folder(self) -> Option<Id> {
        (self.mode == Self::FOLDER).then_some(self.id)
    }

    pub(super) fn of(entry: &git2::TreeEntry<'_>) -> Self {
        Self { id: Id(entry.id()), mode: entry.filemode() as u32 }
    }
}

/// A file, link or submodule that differs between two trees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) old: Option<Entry>,
    pub(crate) new: Option<Entry>,
}

/// Writes an object. The user's `git gc` removes empty folders of objects, and git2 fails if that is
/// the one that it has just made for this object. So such a write is repeated.
pub(super) fn written(
    write: impl Fn() -> Result<git2::Oid, git2::Error>,
) -> Result<Id, git2::Error> {
    let again = |error: git2::Error| match error.class() {
        git2::ErrorClass::Os => write(),
        _ => Err(error),
    };
    write().or_else(again).or_else(again).map(Id)
}

/// One thread's handle on the object store.
pub(crate) struct Objects(pub(crate) Repository);

impl Objects {
    pub(crate) fn empty_tree(&self) -> Result<Id> {
        written(|| self.0.treebuilder(None)?.write()).cannot("write a tree")
    }

    pub(crate) fn tree(&self, id: Id) -> Result<git2::Tree<'_>> {
        self.0.find_tree(id.0).cannot("read a tree")
    }

    pub(crate) fn blob(&self, id: Id) -> Result<git2::Blob<'_>> {
        self.0.find_blob(id.0).cannot("read a stored file")
    }

    pub(crate) fn write_blob(&self, contents: &[u8]) -> Result<Id> {
        written(|| self.0.blob(contents)).cannot("store a file")
    }

    pub(crate) fn has_commit(&self, commit: Id) -> bool {
        self.0.find_commit(commit.0).is_ok()
    }

    pub(crate) fn tree_of(&self, commit: Id) -> Result<Id> {
        self.0.find_commit(commit.0).map(|commit| Id(commit.tree_id())).cannot("read a commit")
    }

    pub(crate) fn entry(&self, tree: Id, path: &Path) -> Option<Entry> {
        self.0.find_tree(tree.0).ok()?.get_path(path).ok().as_ref().map(Entry::of)
    }

    /// The size of a regular file in a tree, without reading its contents.
    pub(crate) fn file_size(&self, tree: Id, path: &Path) -> Option<u64> {
        let entry = self.entry(tree, path).filter(|entry| entry.is_file())?;
        self.blob_size(entry.id).map(|size| size as u64)
    }

    /// The contents of a regular file in a tree.
    pub(crate) fn file(&self, tree: Id, path: &Path) -> Option<Vec<u8>> {
        let entry = self.entry(tree, path).filter(|entry| entry.is_file())?;
        Some(self.blob(entry.id).ok()?.content().to_vec())
    }

    /// A tree with these files put in, or taken out where there is no entry.
    pub(crate) fn with_entries(&self, tree: Id, files: &[(PathBuf, Option<Entry>)]) -> Result<Id> {
        if files.is_empty() {
            return Ok(tree);
        }
        let tree = self.tree(tree)?;
        let write = || {
            let mut index = git2::Index::new()?;
            index.read_tree(&tree)?;
            for (path, entry) in files {
                match entry {
                    Some(entry) => index.add(&entry.indexed_at(path))?,
                    None => index.remove_path(path)?,
                }
            }
            index.write_tree_to(&self.0)
        };
        written(write).cannot("write a tree")
    }

    /// The folders of a tree that hold a file with one of these names.
    pub(crate) fn folders_with(&self, tree: Id, names: &[&str]) -> Result<Vec<PathBuf>> {
        let (mut pending, mut found) = (vec![(PathBuf::new(), tree)], Vec::new());
        while let Some((folder, tree)) = pending.pop() {
            let tree = self.tree(tree)?;
            let inner = tree.iter().filter(|entry| entry.filemode() as u32 == Entry::FOLDER);
            pending.extend(inner.map(|it| (folder.join(path_of(it.name_bytes())), Id(it.id()))));
            found.extend(names.iter().any(|name| tree.get_name(name).is_some()).then_some(folder));
        }
        Ok(found)
    }

    /// The symbolic links of a tree, each with its target.
    pub(crate) fn links(&self, tree: Id) -> Result<Vec<(PathBuf, PathBuf)>> {
        let (mut pending, mut found) = (vec![(PathBuf::new(), tree)], Vec::new());
        while let Some((folder, tree)) = pending.pop() {
            for entry in &self.tree(tree)? {
                let (path, id) = (|| folder.join(path_of(entry.name_bytes())), Id(entry.id()));
                match entry.filemode() as u32 {
                    Entry::FOLDER => pending.push((path(), id)),
                    Entry::LINK => found.push((path(), path_of(self.blob(id)?.content()).into())),
                    _ => {}
                }
            }
        }
        Ok(found)
    }

    /// Makes a commit that only preserves a tree. A commit that may land needs an
    /// [`Authority`](super::Authority).
    pub(crate) fn keep_tree(&self, tree: Id, parents: &[Id], message: &str) -> Result<Id> {
        let author = Signature::now(super::NAME, super::EMAIL).cannot("sign a commit")?;
        self.commit(tree, parents, message, &author)
    }

    pub(super) fn commit(
        &self,
        tree: Id,
        parents: &[Id],
        text: &str,
        by: &Signature,
    ) -> Result<Id> {
        let parents = parents.iter().map(|parent| self.0.find_commit(parent.0));
        let parents = parents.collect::<Result<Vec<_>, _>>().cannot("read a commit")?;
        let parents: Vec<_> = parents.iter().collect();
        let tree = self.tree(tree)?;
        // `Repository::commit` returns an id even if the write has failed, as on a full disk.
        let commit = self.0.commit_create_buffer(by, by, text, &tree, &parents).cannot("commit")?;
        written(|| self.0.odb()?.write(git2::ObjectType::Commit, &commit)).cannot("commit")
    }

    /// The changes between two trees. The time taken depends on the size of the difference, not of
    /// the trees.
    pub(crate) fn changes(&self, old: Id, new: Id) -> Result<Vec<Change>> {
        self.changes_since(Some(old), new)
    }

    /// Like [`Objects::changes`], where `None` stands for the empty tree.
    pub(crate) fn changes_since(&self, old: Option<Id>, new: Id) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut folders = vec![(PathBuf::new(), old, Some(new))];
        folders.retain(|(_, old, new)| old != new);
        while let Some((folder, old, new)) = folders.pop() {
            let old = old.map(|id| self.tree(id)).transpose()?;
            let new = new.map(|id| self.tree(id)).transpose()?;
            let find = |tree: &Option<git2::Tree<'_>>, name: &[u8]| {
                tree.as_ref()?.get_name_bytes(name).as_ref().map(Entry::of)
            };
            let added =
                new.iter().flatten().filter(|entry| find(&old, entry.name_bytes()).is_none());
            for entry in old.iter().flatten().chain(added) {
                let (old, new) = (find(&old, entry.name_bytes()), find(&new, entry.name_bytes()));
                if old == new {
                    continue;
                }
                let path = folder.join(path_of(entry.name_bytes()));
                let inner = (old.and_then(Entry::folder), new.and_then(Entry::folder));
                if inner != (None, None) {
                    folders.push((path.clone(), inner.0, inner.1));
                }
                let leaf = |entry: &Entry| entry.folder().is_none();
                let (old, new) = (old.filter(leaf), new.filter(leaf));
                if (old, new) != (None, None) {
                    changes.push(Change { path, old, new });
                }
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    use std::{fs, thread};

    use super::*;

    #[test]
    fn an_object_is_written_even_if_a_gc_removes_its_folder_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::init_bare(folder.path()).unwrap();
        // As in praetor's own view. The sync comes between making the folder and using it.
        repository.config().unwrap().set_bool("core.fsyncObjectFiles", true).unwrap();
        let objects = Objects(Repository::open_bare(folder.path()).unwrap());
        for contents in (0..100).map(|number: u8| [number]) {
            let id = git2::Oid::hash_object(git2::ObjectType::Blob, &contents).unwrap();
            let parent = folder.path().join(format!("objects/{}", &id.to_string()[..2]));
            let has_ended = AtomicBool::new(false);
            let outcome = thread::scope(|threads| {
                threads
                    .spawn(|| while fs::remove_dir(&parent).is_err() && !has_ended.load(SeqCst) {});
                let outcome = objects.write_blob(&contents);
                has_ended.store(true, SeqCst);
                outcome
            });
            assert_eq!(objects.blob(outcome.unwrap()).unwrap().content(), contents);
        }
    }

    #[test]
    fn a_commit_that_cannot_be_written_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let objects = Objects(Repository::init_bare(folder.path()).unwrap());
        let tree = objects.empty_tree().unwrap();
        let by = Signature::new("a", "a@example.com", &git2::Time::new(0, 0)).unwrap();
        let commit = objects.commit(tree, &[], "text", &by).unwrap().to_string();
        // A file takes the place of the commit's folder.
        let place = folder.path().join("objects").join(&commit[..2]);
        std::fs::remove_dir_all(&place).unwrap();
        std::fs::write(place, "").unwrap();
        assert!(objects.commit(tree, &[], "text", &by).is_err());
    }
}
