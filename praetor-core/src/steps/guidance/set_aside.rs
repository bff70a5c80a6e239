//! Keeps what tasks wrote from a program that loads files of its working folder by itself.
//!
//! Its workspace has those files as they are in the trusted commit. The tasks' changes to them are
//! set aside, and return when the workspace is imported.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::TurnGuidance;
use super::loader::Loader;
use crate::base::{Result, text};
use crate::git::Repo;
use crate::model::{Id, Work};
use crate::steps::screen::covers;
use crate::workspace::patterns;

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
        let entries: Vec<_> =
            changes.filter(|it| is_hidden(&it.path)).map(|it| (it.path, it.old)).collect();
        if !entries.is_empty() {
            *prompt += &format!(
                "\n\nThe changes so far to these files for agents are part of the work, but your \
                 folder lacks them until they are merged: {}.",
                text::enumerate(entries.iter().map(|(path, _)| path.display()))
            );
        }
        objects.with_entries(work.tree, &entries)
    }
}

/// Brings what `actual` has and `shown` lacked into the tree that an agent `left`. Where the two
/// conflict, the agent's newer version stands.
pub(crate) fn put_back(repo: &Repo, (shown, actual): (Id, Id), left: Id) -> Result<Id> {
    if shown == actual {
        return Ok(left);
    }
    let (merged, objects) = (repo.merge(shown, left, actual)?, repo.objects()?);
    let newer = merged.conflicts.into_iter().map(|path| {
        let entry = objects.entry(left, &path).filter(|entry| entry.folder().is_none());
        (path, entry)
    });
    objects.with_entries(merged.tree, &newer.collect::<Vec<_>>())
}
