//! Keeps what tasks wrote from a program that loads files of its working folder by itself.
//!
//! Its workspace has those files as they are in the trusted commit. The tasks' changes to them are
//! set aside under other names, where the agent can work on them, and return when the workspace is
//! imported.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::TurnGuidance;
use super::loader::Loader;
use crate::base::{Result, text};
use crate::git::{Change, Merged, Repo};
use crate::model::{Id, Work};
use crate::steps::screen::covers;
use crate::workspace::patterns;

/// The ending of the copy that holds a file's unmerged version.
const UNMERGED: &str = "praetor-unmerged";
/// The ending of the copy that stands for a file's unmerged deletion.
const DELETED: &str = "praetor-deleted";

#[derive(Default)]
pub(super) struct SelfLoaded {
    patterns: Vec<String>,
    /// What links and imports lead to.
    paths: HashSet<PathBuf>,
}

impl SelfLoaded {
    pub(super) fn add(&mut self, loader: &Loader<'_>) {
        let own = loader.conventions.self_loaded;
        if !own.is_empty() {
            self.patterns.extend(own.iter().map(|pattern| (*pattern).to_owned()));
            self.patterns.extend(loader.added_names.iter().cloned());
            let absent =
                loader.absent.iter().filter(|_| !loader.conventions.loads_imports.is_empty());
            self.paths.extend(loader.self_loaded.iter().chain(absent).cloned());
        }
    }
}

impl TurnGuidance {
    /// The tree to show in place of the work's. If the two differ, `prompt` is made to say so.
    pub(crate) fn shown_tree(
        &self,
        repo: &Repo,
        trusted: Id,
        work: &Work,
        prompt: &mut String,
    ) -> Result<Id> {
        if self.self_loaded.patterns.is_empty() {
            return Ok(work.tree);
        }
        let objects = repo.objects()?;
        let own = patterns(self.self_loaded.patterns.iter().map(String::as_str));
        // The agent has to see a conflict to resolve it.
        let is_hidden = |path: &Path| {
            (covers(&own, path) || self.self_loaded.paths.contains(path))
                && !work.conflicts.iter().any(|conflict| conflict == path)
        };
        let changes = objects.changes(objects.tree_of(trusted)?, work.tree)?.into_iter();
        let hidden: Vec<_> = changes.filter(|it| is_hidden(&it.path)).collect();
        if !hidden.is_empty() {
            *prompt += &format!(
                "\n\nThe changes so far to these files for agents count only once they are merged: \
                 {}. Until then each has its new version in a copy beside it, whose name ends in \
                 `.{UNMERGED}` (or in `.{DELETED}`, if it is to be deleted). To change such a file \
                 further, edit that copy and not the file. To undo the change, delete the copy.",
                text::enumerate(hidden.iter().map(|change| change.path.display()))
            );
        }
        let mut entries = Vec::new();
        for Change { path, old, new } in hidden {
            let copy = path.with_added_extension(if new.is_some() { UNMERGED } else { DELETED });
            entries.extend([(copy, new.or(old)), (path, old)]);
        }
        objects.with_entries(work.tree, &entries)
    }
}

/// Brings what `actual` has and `shown` lacked into the tree that an agent `left`, with the agent's
/// edits to the copies. Where it edited the file itself and the two conflict, both versions are kept
/// between markers.
pub(crate) fn put_back(repo: &Repo, (shown, actual): (Id, Id), left: Id) -> Result<Merged> {
    let objects = repo.objects()?;
    let file = |tree, path: &Path| objects.entry(tree, path).filter(|it| it.folder().is_none());
    let (mut copies, mut versions) = (Vec::new(), Vec::new());
    for Change { path: copy, old, .. } in objects.changes(actual, shown)? {
        let ending = copy.extension().filter(|_| old.is_none()).and_then(|it| it.to_str());
        let path = copy.with_extension("");
        let version = match (ending, file(left, &copy)) {
            (Some(UNMERGED), Some(edited)) => Some(edited),
            (Some(DELETED), Some(_)) => None,
            (Some(UNMERGED | DELETED), None) => file(shown, &path),
            _ => continue,
        };
        versions.push((path, version));
        copies.push((copy, None));
    }
    let without_copies = |tree| objects.with_entries(tree, &copies);
    let actual = objects.with_entries(actual, &versions)?;
    match copies.is_empty() {
        true => Ok(Merged { tree: left, conflicts: Vec::new() }),
        false => repo.merge(without_copies(shown)?, without_copies(left)?, actual),
    }
}
