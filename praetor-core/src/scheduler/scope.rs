//! Which tasks a run or a merge takes on.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::model::{Approval, Entry, Id, Progress, Reason, Status, TaskFilter, TaskId};

pub(crate) enum Scope {
    Pending,
    /// The pending tasks that a person has chosen, and those that they need.
    Only(Chosen),
    /// Pending tasks, including ones added while the run is up. It looks for them this often even if
    /// nothing wakes it.
    Loop {
        rescan: Duration,
        only: Option<Chosen>,
    },
    /// One pending task, beside any run.
    Task(TaskId),
    /// The pull requests, and the further results that they need. No other task starts.
    Sync,
    /// Results that are to land. An agent runs only if the merge queue hands one back.
    Merge(MergeOrder),
}

/// A person's choice for a run, and the tasks that it has stood for so far. A task that was needed
/// stays one of them when it is done, so that the summary has it.
pub(crate) struct Chosen {
    /// With whole ids.
    pub(crate) filter: TaskFilter,
    tasks: RefCell<HashSet<TaskId>>,
}

impl Chosen {
    pub(crate) fn new(filter: TaskFilter) -> Self {
        Self { filter, tasks: RefCell::default() }
    }

    pub(super) fn extend(&self, tasks: impl Iterator<Item = TaskId>) {
        self.tasks.borrow_mut().extend(tasks);
    }
}

/// A person's request to land some results.
pub(crate) struct MergeOrder {
    /// `None` for a task whose earlier merge was cut short, and which goes on as approved then.
    pub(crate) results: HashMap<TaskId, Option<Seen>>,
    pub(crate) accept_held: bool,
    pub(crate) accept_repairs: bool,
}

/// A waiting result as it was when the person asked.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    /// The commit that keeps it, unless the store does not know the result.
    pub(crate) kept: Option<Id>,
    /// The tip of its branch, unless that is gone.
    pub(crate) commit: Option<Id>,
}

impl Scope {
    /// Whether it is that of a run, of which a source has one at a time.
    pub(crate) fn is_run(&self) -> bool {
        matches!(self, Self::Pending | Self::Only(_) | Self::Loop { .. })
    }

    pub(crate) fn chosen(&self) -> Option<&Chosen> {
        match self {
            Self::Only(chosen) => Some(chosen),
            Self::Loop { only, .. } => only.as_ref(),
            Self::Pending | Self::Task(_) | Self::Sync | Self::Merge(_) => None,
        }
    }

    pub(crate) fn includes(&self, id: &TaskId) -> bool {
        match self {
            Self::Merge(order) => order.results.contains_key(id),
            Self::Task(only) => only == id,
            _ => self.chosen().is_none_or(|chosen| chosen.tasks.borrow().contains(id)),
        }
    }

    /// What the task waits for, if it is to be taken on once that has gone. A merge leaves a
    /// person's obstacles to that person, but another of its results may mend a red base.
    pub(super) fn obstacle<'e>(&self, entry: &'e Entry) -> Option<&'e Reason> {
        let obstacle = match (self, entry.record.status) {
            (Self::Merge(_), Status::PendingMerge) => {
                entry.record.reason.as_ref().filter(|it| matches!(it, Reason::RedBase(_)))
            }
            _ => entry.record.obstacle(),
        };
        obstacle.filter(|_| self.includes(&entry.task.id) && self.is_its_kind(entry))
    }

    fn is_its_kind(&self, entry: &Entry) -> bool {
        let progress = &entry.record.progress;
        let has_result = progress.candidate.is_some();
        !matches!(self, Self::Sync) || progress.is_for_pull_request() && has_result
    }

    pub(super) fn covers(&self, entry: &Entry) -> bool {
        let (status, progress) = (entry.record.status, &entry.record.progress);
        if !self.includes(&entry.task.id)
            || !self.is_its_kind(entry)
            || self.obstacle(entry).is_some()
        {
            return false;
        }
        let Self::Merge(order) = self else {
            return status == Status::Pending && progress.question.is_none();
        };
        let Some(seen) = order.results.get(&entry.task.id) else { return false };
        let is_seen =
            seen.map(|it| it.kept == progress.candidate.as_ref().map(|result| result.kept));
        match status {
            Status::PendingMerge | Status::MergeFailed => is_seen == Some(true),
            Status::Pending if progress.is_being_revised() => progress.question.is_none(),
            Status::Pending => {
                progress.is_being_merged() && progress.question.is_none() && is_seen != Some(false)
            }
            _ => false,
        }
    }

    pub(super) fn needs_attempt(&self, entry: &Entry) -> bool {
        let progress = &entry.record.progress;
        progress.rework.is_some() || !matches!(self, Self::Merge(_)) && progress.candidate.is_none()
    }
}

impl MergeOrder {
    /// Writes down what the person approved, as their merge claims a task.
    pub(super) fn approve(&self, id: &TaskId, progress: &mut Progress, auto_merges: bool) {
        let Self { accept_held, accept_repairs, .. } = *self;
        match self.results.get(id).copied().flatten() {
            Some(seen) => {
                progress.approval =
                    seen.commit.map(|commit| Approval { commit, accept_held, accept_repairs });
                (progress.land, progress.redone) = (true, None);
                if auto_merges {
                    progress.allow_auto_merge();
                }
            }
            None => {
                progress.approval.iter_mut().for_each(|it| it.accept_repairs |= accept_repairs);
                progress.land |= accept_repairs;
                progress.redone.take_if(|_| accept_repairs);
            }
        }
    }
}
