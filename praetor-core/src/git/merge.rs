//! Three-way merges, in memory.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use git2::{IndexConflict, IndexEntry, MergeFileInput, MergeFileOptions};

use super::{Change, Entry, Id, Objects, Repo, path_of};
use crate::Result;
use crate::error::Context;

/// The bits of an index entry's flags that say which side of a conflict it is.
const STAGE_BITS: u16 = 0x3000;

/// The result of a merge.
pub(crate) struct Merged {
    /// With conflict markers in the files that have conflicts.
    pub(crate) tree: Id,
    pub(crate) conflicts: Vec<PathBuf>,
}

impl Repo {
    /// Brings the changes from the tree `ancestor` to the tree `theirs` into the tree `ours`.
    pub(crate) fn merge(&self, ancestor: Id, ours: Id, theirs: Id) -> Result<Merged> {
        self.objects()?.merge(ancestor, ours, theirs)
    }

    /// Merges the trees of two commits from where their histories part.
    pub(crate) fn merge_commits(&self, ours: Id, theirs: Id) -> Result<Merged> {
        self.objects()?.merge_commits(ours, theirs)
    }
}

impl Objects {
    fn merge(&self, ancestor: Id, ours: Id, theirs: Id) -> Result<Merged> {
        let clean = |tree| Ok(Merged { tree, conflicts: Vec::new() });
        if ancestor == ours {
            return clean(theirs);
        }
        // git2 visits every file of all three trees. Most merges need none of that.
        let incoming = self.changes(ancestor, theirs)?;
        if apart(&incoming, &self.changes(ancestor, ours)?) {
            let edits = incoming.iter().map(|change| (change.path.as_path(), change.new));
            return clean(self.edit(Some(ours), edits)?);
        }
        self.merge_whole(ancestor, ours, theirs)
    }

    fn merge_commits(&self, ours: Id, theirs: Id) -> Result<Merged> {
        let fork = self.fork_point(ours, theirs)?;
        let ancestor = fork.map_or_else(|| self.empty_tree(), |fork| self.tree_of(fork))?;
        self.merge(ancestor, self.tree_of(ours)?, self.tree_of(theirs)?)
    }

    fn merge_whole(&self, ancestor: Id, ours: Id, theirs: Id) -> Result<Merged> {
        let trees = (self.tree(ancestor)?, self.tree(ours)?, self.tree(theirs)?);
        let merge = || {
            let mut index = self.0.merge_trees(&trees.0, &trees.1, &trees.2, None)?;
            let mut conflicts = Vec::new();
            let found = index.conflicts()?.collect::<Result<Vec<_>, _>>()?;
            for conflict in found {
                for side in
                    [&conflict.ancestor, &conflict.our, &conflict.their].into_iter().flatten()
                {
                    let path = path_of(&side.path);
                    if !conflicts.iter().any(|known| known == path) {
                        index.conflict_remove(path)?;
                        conflicts.push(path.to_owned());
                    }
                }
                if let Some(entry) = self.marked(conflict)? {
                    index.add(&IndexEntry { flags: entry.flags & !STAGE_BITS, ..entry })?;
                }
            }
            Ok::<_, git2::Error>(Merged { tree: Id(index.write_tree_to(&self.0)?), conflicts })
        };
        merge().cannot("merge")
    }

    /// What stands in for a conflict: text with markers, or else the side that has a file.
    fn marked(&self, conflict: IndexConflict) -> Result<Option<IndexEntry>, git2::Error> {
        let text = |side: &Option<IndexEntry>| {
            let side =
                side.as_ref().filter(|side| Entry { id: Id(side.id), mode: side.mode }.is_file());
            self.0.find_blob(side?.id).ok().filter(|blob| !blob.is_binary())
        };
        let (Some(ours), Some(theirs)) = (text(&conflict.our), text(&conflict.their)) else {
            return Ok(conflict.their.or(conflict.our));
        };
        let ancestor = text(&conflict.ancestor);
        let merged = git2::merge_file(
            MergeFileInput::new().content(ancestor.as_ref().map_or(&[], git2::Blob::content)),
            MergeFileInput::new().content(ours.content()),
            MergeFileInput::new().content(theirs.content()),
            Some(MergeFileOptions::new().our_label("base").their_label("task")),
        )?;
        let id = self.0.blob(merged.content())?;
        Ok(conflict.their.map(|entry| IndexEntry { id, ..entry }))
    }

    /// `tree` with paths set or removed.
    pub(crate) fn edit<'a>(
        &self,
        tree: Option<Id>,
        edits: impl IntoIterator<Item = (&'a Path, Option<Entry>)>,
    ) -> Result<Id> {
        self.edited(tree, edits)?.map_or_else(|| self.empty_tree(), Ok)
    }

    /// `None` if nothing is left.
    fn edited<'a>(
        &self,
        tree: Option<Id>,
        edits: impl IntoIterator<Item = (&'a Path, Option<Entry>)>,
    ) -> Result<Option<Id>> {
        let tree = tree.map(|id| self.tree(id)).transpose()?;
        let mut builder = self.0.treebuilder(tree.as_ref()).cannot("edit a tree")?;
        let mut inner: BTreeMap<&OsStr, Vec<(&Path, Option<Entry>)>> = BTreeMap::new();
        for (path, entry) in edits {
            let mut parts = path.iter();
            let name = parts.next().unwrap_or_default();
            match entry {
                _ if !parts.as_path().as_os_str().is_empty() => {
                    inner.entry(name).or_default().push((parts.as_path(), entry));
                    Ok(())
                }
                Some(entry) => builder.insert(name, entry.id.0, entry.mode as i32).map(drop),
                None => builder.remove(name),
            }
            .cannot("edit a tree")?;
        }
        for (name, edits) in inner {
            let present = builder.get(name).cannot("edit a tree")?.as_ref().map(Entry::of);
            let folder = present.and_then(Entry::folder);
            // Where a file has just taken a folder's place, that folder's removals are moot.
            if present.is_some() && folder.is_none() {
                continue;
            }
            match self.edited(folder, edits)? {
                Some(id) => builder.insert(name, id.0, Entry::FOLDER as i32).map(drop),
                None => builder.remove(name),
            }
            .cannot("edit a tree")?;
        }
        (!builder.is_empty()).then(|| builder.write().map(Id).cannot("write a tree")).transpose()
    }
}

/// Whether no path of one side is, or lies inside, a path of the other.
fn apart(one: &[Change], other: &[Change]) -> bool {
    let clear_of = |changes: &[Change], others: &[Change]| {
        let taken: HashSet<_> = others.iter().map(|change| change.path.as_path()).collect();
        changes.iter().flat_map(|change| change.path.ancestors()).all(|path| !taken.contains(path))
    };
    clear_of(one, other) && clear_of(other, one)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Files = BTreeMap<&'static str, u8>;

    fn files() -> impl Strategy<Value = Files> {
        let path = prop::sample::select(&["a", "a/x", "a/y/z", "b", "b/x", "c", "d/e"][..]);
        prop::collection::btree_map(path, 0..2u8, 0..4)
    }

    /// A later path displaces a file that stands where it needs a folder.
    fn tree(objects: &Objects, files: &Files) -> Id {
        let is_folder =
            |path: &str| files.keys().any(|other| other.starts_with(&format!("{path}/")));
        let edits = files.iter().filter(|(path, _)| !is_folder(path)).map(|(path, version)| {
            let id = objects.write_blob(format!("{path} {version}\n").as_bytes()).unwrap();
            (Path::new(path), Some(Entry { id, mode: Entry::FILE }))
        });
        objects.edit(None, edits).unwrap()
    }

    #[test]
    fn the_shortcut_agrees_with_the_full_merge() {
        let folder = tempfile::tempdir().unwrap();
        let objects = Objects(git2::Repository::init_bare(folder.path()).unwrap());
        proptest!(crate::seeded(), |(ancestor in files(), ours in files(), theirs in files())| {
            let [ancestor, ours, theirs] = [ancestor, ours, theirs].map(|f| tree(&objects, &f));
            let quick = objects.merge(ancestor, ours, theirs).unwrap();
            let whole = objects.merge_whole(ancestor, ours, theirs).unwrap();
            if whole.conflicts.is_empty() || !quick.conflicts.is_empty() {
                prop_assert_eq!((quick.tree, quick.conflicts), (whole.tree, whole.conflicts));
            }
        });
    }
}
