//! Questions about commits: their ancestry, and their trailers.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use jiff::Timestamp;

use super::pool::{Pool, Pooled};
use super::{Objects, Repo};
use crate::base::{Cannot, Result, locked};
use crate::model::Id;

/// The trailer that names the task which a commit holds.
pub(crate) const TASK_TRAILER: &str = "Praetor-Task";

/// The commits in the history of `tip` that name a task, by that task's id.
#[derive(Default)]
pub(super) struct TaskCommits {
    tip: Option<Id>,
    by_task: HashMap<String, Vec<Id>>,
}

/// Handles that do nothing but walk history. libgit2 keeps a commit either parsed or raw, and a walk
/// can use only the raw form. On any other handle, each walk would read from disk again every commit
/// that was once looked up.
pub(super) struct Walkers {
    view: PathBuf,
    handles: Pool<git2::Repository>,
}

impl Walkers {
    pub(super) fn new(view: PathBuf) -> Self {
        Self { view, handles: Pool::default() }
    }

    pub(super) fn clear(&self) {
        self.handles.clear();
    }
}

impl Repo {
    /// The commits in the history of `tip` whose trailer names this task, oldest first. History is
    /// read once; after that, only what the tip has gained.
    pub(crate) fn commits_of_task(&self, tip: Id, task: &str) -> Result<Vec<Id>> {
        let mut known = locked(&self.task_commits);
        if known.tip != Some(tip) {
            let objects = self.objects()?;
            let read = known.tip.take().filter(|old| objects.contains(tip, *old).unwrap_or(false));
            if read.is_none() {
                known.by_task.clear();
            }
            for commit in objects.walk([tip], read)?.into_iter().rev() {
                if let Some(task) = objects.trailer(commit, TASK_TRAILER) {
                    known.by_task.entry(task).or_default().push(commit);
                }
            }
            known.tip = Some(tip);
        }
        Ok(known.by_task.get(task).cloned().unwrap_or_default())
    }
}

impl Objects {
    pub(super) fn walker(&self) -> Result<Pooled<'_, git2::Repository>> {
        self.1.handles.take(|| super::open_view(&self.1.view))
    }

    /// A commit's parents; none if the commit is missing.
    pub(crate) fn parents(&self, commit: Id) -> Vec<Id> {
        let found = self.0.find_commit(commit.0);
        found.map(|commit| commit.parent_ids().map(Id).collect()).unwrap_or_default()
    }

    pub(crate) fn parent_of(&self, commit: Id) -> Option<Id> {
        self.parents(commit).first().copied()
    }

    /// A commit's message; empty if the commit is missing.
    pub(crate) fn message(&self, commit: Id) -> String {
        let found = self.0.find_commit(commit.0);
        found.map(|it| String::from_utf8_lossy(it.message_bytes()).into()).unwrap_or_default()
    }

    /// The value of the last trailer with this key.
    pub(crate) fn trailer(&self, commit: Id, key: &str) -> Option<String> {
        let message = self.message(commit);
        let value = message.lines().rev().find_map(|it| it.strip_prefix(key)?.strip_prefix(": "));
        value.map(|value| value.trim().into())
    }

    /// A commit's author date, which a rebase does not change.
    pub(crate) fn authored(&self, commit: Id) -> Option<Timestamp> {
        Timestamp::from_second(self.0.find_commit(commit.0).ok()?.author().when().seconds()).ok()
    }

    /// The best common ancestor of two commits, if their histories meet.
    pub(crate) fn fork_point(&self, one: Id, other: Id) -> Result<Option<Id>> {
        match self.walker()?.merge_base(one.0, other.0) {
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
            found => found.map(|id| Some(Id(id))).cannot("compare two commits"),
        }
    }

    pub(crate) fn contains(&self, commit: Id, ancestor: Id) -> Result<bool> {
        Ok(self.fork_point(commit, ancestor)? == Some(ancestor))
    }

    /// The commits that `tip` has and `other` lacks, newest first.
    pub(crate) fn commits_since(&self, other: Id, tip: Id) -> Result<Vec<Id>> {
        self.walk([tip], Some(other))
    }

    /// Those of `commits` that are in the history of `tip`, found in one walk.
    pub(crate) fn contained(&self, tip: Id, commits: &[Id]) -> Result<HashSet<Id>> {
        let mut found: HashSet<_> =
            commits.iter().copied().filter(|commit| self.has_commit(*commit)).collect();
        for lacking in self.walk(found.clone(), Some(tip))? {
            found.remove(&lacking);
        }
        Ok(found)
    }

    /// The history of `tips` without that of `hidden`, newest first.
    pub(crate) fn walk(
        &self,
        tips: impl IntoIterator<Item = Id>,
        hidden: Option<Id>,
    ) -> Result<Vec<Id>> {
        let walker = self.walker()?;
        let walk = || {
            let mut walk = walker.revwalk()?;
            tips.into_iter().try_for_each(|tip| walk.push(tip.0))?;
            if let Some(hidden) = hidden {
                walk.hide(hidden.0)?;
            }
            walk.map(|id| id.map(Id)).collect::<Result<_, git2::Error>>()
        };
        walk().cannot("read the history")
    }
}
