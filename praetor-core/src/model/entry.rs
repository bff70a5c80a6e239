//! One task with its state: what its source lists, reconciled with what the store knows.

use std::sync::Arc;

use praetor_graph::State;

use super::{Progress, Reason, Record, Status, Task};
use crate::base::Error;

/// A task, and the status that its source claims for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The task.
    pub task: Arc<Task>,
    /// Its status in the source.
    pub status: Status,
    /// Why it is not to be run, if it is [withheld](Listed::withheld).
    pub why_withheld: Option<String>,
    /// For an item whose id may come to mean another: digests by which an import knows it again, the
    /// surest first. No two items of one location share one. [Write-back gets
    /// them](crate::task_sources::StatusUpdate::fingerprints) too.
    pub fingerprints: Vec<String>,
}

impl Listed {
    /// A task with a status. One that is `Done` satisfies its dependents.
    pub fn new(task: impl Into<Arc<Task>>, status: Status) -> Self {
        Self { task: task.into(), status, why_withheld: None, fingerprints: Vec::new() }
    }

    /// A task that is to be done.
    pub fn pending(task: Task) -> Self {
        Self::new(task, Status::Pending)
    }

    /// An unfinished item that is not praetor's to run, and so holds up its dependents too. `why` is
    /// a clause such as "it is in progress".
    pub fn withheld(task: Task, why: impl Into<String>) -> Self {
        Self { why_withheld: Some(why.into()), ..Self::new(task, Status::Blocked) }
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) task: Arc<Task>,
    /// The state that counts: the stored one, or what a person has since written in the file.
    pub(crate) record: Record,
    /// Whether the store says something else, or has yet to learn that the task is finished.
    pub(crate) outdated: bool,
    /// Why the task's file could not be read at the last look.
    pub(crate) unreadable: Option<Error>,
}

impl Entry {
    pub(crate) fn new(Listed { task, status: filed, .. }: Listed, stored: Option<Record>) -> Self {
        let mut record = stored.clone().unwrap_or_default();
        let is_rewritten = (record.mirrored, filed) == (Status::Done, Status::Pending)
            && record.done_as.as_ref().is_some_and(|done| *done != task.fingerprint(""));
        let replaced = is_rewritten
            || record.created.is_some() && task.created.is_some() && record.created != task.created;
        let edited = filed != record.mirrored && filed != record.status;
        // `git restore` and `git stash` put `pending` back. That must neither reopen finished work
        // nor take a task from the session that has it.
        let restored = matches!(
            (record.status, filed),
            (Status::Done | Status::Cancelled, _) | (Status::Running, Status::Pending)
        );
        // They can also put back a status of praetor's own, and with it a result that was taken back.
        let waits = matches!(filed, Status::PendingMerge | Status::MergeFailed);
        let is_taken_back = record.taken_back || record.progress.rework.is_some();
        let is_stale = is_taken_back && waits || record.attempts > 0 && filed == Status::Running;
        if replaced || edited && !restored && !is_stale {
            if replaced || filed == Status::Pending {
                record.progress = Progress::default();
            }
            (record.status, record.reason, record.owner) = (filed, None, None);
        }
        let made_for =
            record.progress.made_for.as_ref().filter(|_| record.status == Status::Pending);
        if made_for.is_some_and(|then| *then != task.fingerprint("")) {
            record.progress.start_afresh(&task);
            (record.reason, record.taken_back) = (None, true);
        }
        (record.mirrored, record.created) = (filed, task.created);
        let is_finished = matches!(filed, Status::Done | Status::Cancelled);
        let outdated = stored.map_or(is_finished, |stored| stored != record);
        Self { task, record, outdated, unreadable: None }
    }

    /// Its place in the graph, going by its status alone.
    pub(crate) fn state(&self) -> State {
        match self.record.status {
            Status::Pending => State::Pending,
            // A block that praetor set has a reason, and lifts when the failed dependency is reset. One
            // that a person wrote in the file stays until the task itself is reset.
            Status::Blocked if self.record.reason.is_some() => State::Pending,
            Status::Blocked | Status::Failed => State::Failed,
            Status::Running => State::Running,
            Status::Done => State::Done,
            Status::PendingMerge | Status::MergeFailed | Status::Cancelled => State::Parked,
        }
    }

    pub(crate) fn set(&mut self, status: Status, reason: Option<Reason>) {
        (self.record.status, self.record.reason) = (status, reason);
        if status != Status::Running {
            self.record.owner = None;
        }
    }
}
