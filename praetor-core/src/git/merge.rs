//! Three-way merges with git's own outcome, made without a checkout.

mod conflicts;
mod scratch;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use self::scratch::Scratch;
use super::objects::written;
use super::program::Program;
use super::{Change, Entry, Objects, Repo};
use crate::base::{Cannot, Result};
use crate::model::Id;

/// What conflict markers call the two sides.
const OURS: &str = "base";
const THEIRS: &str = "task";
/// What a git without `merge-tree --write-tree` calls our side.
const OLDER_OURS: &str = "HEAD";

/// The result of a merge.
pub(crate) struct Merged {
    /// With conflict markers in the text files that have conflicts. Where markers cannot show a
    /// conflict, as in a binary file, it has the task's side.
    pub(crate) tree: Id,
    pub(crate) conflicts: Vec<PathBuf>,
}

/// Whether a text has the markers that a merge leaves in a conflict.
pub(crate) fn has_markers(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n')
        .any(|line| line.starts_with(b"<<<<<<< base") || line.starts_with(b">>>>>>> task"))
}

impl Merged {
    fn clean(tree: Id) -> Self {
        Self { tree, conflicts: Vec::new() }
    }

    /// Whether the tree `ours` had all of the other side already.
    pub(crate) fn adds_nothing_to(&self, ours: Id) -> bool {
        self.conflicts.is_empty() && self.tree == ours
    }
}

impl Repo {
    /// Brings the changes from the tree `ancestor` to the tree `theirs` into the tree `ours`, whose
    /// attributes are the ones that count.
    pub(crate) fn merge(&self, ancestor: Id, ours: Id, theirs: Id) -> Result<Merged> {
        if ancestor == ours {
            return Ok(Merged::clean(theirs));
        }
        [ancestor, ours, theirs].into_iter().try_for_each(|tree| self.fetch_missing(tree))?;
        let objects = self.objects()?;
        let sides = Sides::compare(&objects, ancestor, ours, theirs)?;
        if sides.overlap().is_empty() {
            let edits = sides.incoming.iter().map(|change| (change.path.as_path(), change.new));
            return objects.edit(Some(ours), edits).map(Merged::clean);
        }
        // Git merges only commits.
        let root = objects.keep_tree(ancestor, &[], "praetor: a merge's ancestor\n")?;
        let side = |tree| objects.keep_tree(tree, &[root], "praetor: a side of a merge\n");
        self.merge_with_git(&objects, side(ours)?, side(theirs)?, &[sides])
    }

    /// Merges the trees of two commits from where their histories part.
    pub(crate) fn merge_commits(&self, ours: Id, theirs: Id) -> Result<Merged> {
        let objects = self.objects()?;
        let (our_tree, their_tree) = (objects.tree_of(ours)?, objects.tree_of(theirs)?);
        let has = |commit| self.knows_to_contain(ours, commit);
        let bases = match objects.parents(theirs)[..] {
            [parent] if (has(parent), has(theirs)) == (Some(true), Some(false)) => vec![parent],
            _ => objects.merge_bases(ours, theirs)?,
        };
        match bases[..] {
            [] => return self.merge(objects.empty_tree()?, our_tree, their_tree),
            [base] => return self.merge(objects.tree_of(base)?, our_tree, their_tree),
            _ => {}
        }
        // Git first merges the bases with one another, from their own bases.
        let (mut needed, mut pending) = (HashSet::from([ours, theirs]), vec![bases.clone()]);
        while let Some(group) = pending.pop() {
            for &base in group.iter().filter(|base| !needed.contains(base)) {
                for &other in group.iter().filter(|&&other| other != base) {
                    pending.push(objects.merge_bases(base, other)?);
                }
            }
            needed.extend(group);
        }
        needed.into_iter().try_for_each(|commit| self.fetch_missing(commit))?;
        let compare = |base| Sides::compare(&objects, objects.tree_of(base)?, our_tree, their_tree);
        let sides = bases.into_iter().map(compare).collect::<Result<Vec<_>>>()?;
        self.merge_with_git(&objects, ours, theirs, &sides)
    }

    /// Has git merge two commits. `sides` holds their changes since each merge base.
    fn merge_with_git(
        &self,
        objects: &Objects,
        ours: Id,
        theirs: Id,
        sides: &[Sides],
    ) -> Result<Merged> {
        let program = match self.git() {
            Some(git) => Some(git.program.clone()),
            None => Program::find(&self.environment)?,
        };
        let our_tree = objects.tree_of(ours)?;
        // A folder without git may be on a machine without it. Then every overlap is a conflict.
        let Some(program) = program else {
            let conflicts = sides.iter().flat_map(Sides::overlap).map(Path::to_owned).collect();
            return Ok(Merged { tree: our_tree, conflicts });
        };
        let scratch = Scratch::new(self, program, ours, theirs)?;
        scratch.take_attributes(objects, our_tree, sides.iter().flat_map(Sides::paths))?;
        let outcome = scratch.merge()?;
        let mut merged = conflicts::present(objects, &outcome, sides)?;
        if !outcome.is_clean && merged.conflicts.is_empty() {
            let changed: BTreeSet<_> = sides.iter().flat_map(Sides::paths).collect();
            merged.conflicts = changed.into_iter().map(Path::to_owned).collect();
        }
        Ok(merged)
    }
}

/// What two trees have changed since an ancestor.
struct Sides {
    /// The changes of `ours`.
    own: Vec<Change>,
    /// The changes of `theirs`.
    incoming: Vec<Change>,
    /// Files that one side adds in a folder that the other has removed, and so may have renamed.
    in_removed_folders: Vec<PathBuf>,
}

impl Sides {
    fn compare(objects: &Objects, ancestor: Id, ours: Id, theirs: Id) -> Result<Self> {
        let (own, incoming) =
            (objects.changes(ancestor, ours)?, objects.changes(ancestor, theirs)?);
        let mut in_removed_folders = Vec::new();
        for (changes, others, other_tree) in [(&own, &incoming, theirs), (&incoming, &own, ours)] {
            let removed = others.iter().filter(|change| change.new.is_none());
            let mut gone: HashSet<_> = removed.flat_map(|change| folders(&change.path)).collect();
            gone.retain(|path| objects.entry(other_tree, path).and_then(Entry::folder).is_none());
            let added = changes.iter().filter(|change| change.old.is_none());
            let inside = added.filter(|change| folders(&change.path).any(|at| gone.contains(at)));
            in_removed_folders.extend(inside.map(|change| change.path.clone()));
        }
        Ok(Self { own, incoming, in_removed_folders })
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.own.iter().chain(&self.incoming).map(|change| change.path.as_path())
    }

    /// The paths at which one side's changes may affect the other's. If there are none, git would
    /// take each change as it is, so it need not be started.
    fn overlap(&self) -> BTreeSet<&Path> {
        let mut found: BTreeSet<_> = self.in_removed_folders.iter().map(PathBuf::as_path).collect();
        for (changes, others) in [(&self.own, &self.incoming), (&self.incoming, &self.own)] {
            let taken: HashSet<_> = others.iter().map(|change| change.path.as_path()).collect();
            let reached = changes.iter().flat_map(|change| change.path.ancestors());
            found.extend(reached.filter(|path| taken.contains(path)));
        }
        found
    }
}

/// The folders that hold a path, without the top one.
fn folders(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

impl Objects {
    /// Every best common ancestor of two commits.
    fn merge_bases(&self, one: Id, other: Id) -> Result<Vec<Id>> {
        match self.0.merge_bases(one.0, other.0) {
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(Vec::new()),
            found => Ok(found.cannot("compare two commits")?.iter().copied().map(Id).collect()),
        }
    }

    /// `tree` with paths set or removed.
    pub(crate) fn edit<'a>(
        &self,
        tree: Option<Id>,
        edits: impl IntoIterator<Item = (&'a Path, Option<Entry>)>,
    ) -> Result<Id> {
        self.edited(tree, edits)?.map_or_else(|| self.empty_tree(), Ok)
    }

    /// Applies `edits` to `tree`; `None` if the result is empty.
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
            // Where a file has just taken a folder's place, that folder's removals no longer apply.
            if present.is_some() && folder.is_none() {
                continue;
            }
            match self.edited(folder, edits)? {
                Some(id) => builder.insert(name, id.0, Entry::FOLDER as i32).map(drop),
                None => builder.remove(name),
            }
            .cannot("edit a tree")?;
        }
        (!builder.is_empty())
            .then(|| written(|| builder.write()).cannot("write a tree"))
            .transpose()
    }
}
