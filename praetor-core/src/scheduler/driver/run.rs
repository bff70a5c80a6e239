//! What a run is to do, and how the scheduler is told of that and of its tasks.

use std::sync::Arc;
use std::time::Duration;

use crate::base::Result;
use crate::board::Board;
use crate::config::{Settings, keys};
use crate::delivery::merge_queue::MergeQueue;
use crate::delivery::{Context, SessionInfo};
use crate::model::{Entry, Record, Status, Target, Task, TaskId};
use crate::scheduler::state::{Mode, Rules, Standing, StepLimit};
use crate::scheduler::{Scope, contest};
use crate::sources::Source;

/// What one run or merge is to do.
pub(crate) struct Run<'a> {
    pub(crate) scope: Scope,
    /// The name by which task records say that this run has claimed them.
    pub(crate) owner: &'a str,
    /// Where tasks go that have not started yet.
    pub(crate) target: Target,
    /// The caller's own session, which is then the only one.
    pub(crate) session: Option<SessionInfo>,
    /// How many sessions it has otherwise.
    pub(crate) sessions: u64,
    /// Called once a rejection of a task is stored.
    pub(crate) on_rejection: &'a dyn Fn(&TaskId) -> Result<()>,
}

impl Run<'_> {
    pub(super) fn rules(&self, settings: &Settings, source: &Source) -> Rules {
        let is_plan = source.plan().is_some();
        let of_plan = |key: crate::config::Key| StepLimit {
            setting: key.name,
            most: if is_plan { settings.count(&key) } else { 0 },
        };
        Rules {
            mode: match self.scope {
                Scope::Pending | Scope::Only(_) | Scope::Task(_) | Scope::Sync => Mode::Run,
                Scope::Loop { rescan, .. } => Mode::Loop {
                    rescan: rescan.clamp(Duration::from_millis(10), Duration::from_secs(86_400)),
                },
                Scope::Merge(_) => Mode::Merge,
            },
            sessions: if self.session.is_some() { 1 } else { self.sessions as usize },
            batch: MergeQueue::reach(settings),
            max_pending: settings.count(&keys::MAX_PENDING),
            max_attempts: of_plan(keys::MAX_ITERATIONS),
            max_transitions: of_plan(keys::MAX_TRANSITIONS),
            time_limit: settings.limit(&keys::TIMEOUT).filter(|_| is_plan),
            push_every: settings
                .limit(&keys::FETCH_INTERVAL)
                .filter(|_| settings.is_on(&keys::PUSH)),
            max_wait: settings.limit(&keys::MAX_WAIT),
        }
    }

    pub(super) fn is_merge(&self) -> bool {
        matches!(self.scope, Scope::Merge(_))
    }

    pub(super) fn standing(&self, cx: &Context, entry: &Entry) -> Standing {
        let Record { status, progress, .. } = &entry.record;
        let is_stackable = match self.is_merge() {
            // Its dependents may join it in the merge queue.
            true => entry.record.is_queued() && entry.record.owner.as_deref() == Some(self.owner),
            false => {
                *status == Status::PendingMerge
                    && self.target != Target::Checkout
                    && cx.settings.is_on(&keys::STACK)
                    && progress.candidate.as_ref().is_some_and(|result| result.published.is_some())
            }
        };
        let is_stackable = is_stackable || progress.stacks && *status == Status::PendingMerge;
        let is_stackable = is_stackable && (self.is_merge() || !entry.task.canary);
        let (is_ours, has_idle) = (
            entry.record.owner.as_deref() == Some(self.owner),
            !contest::startable(progress).is_empty(),
        );
        Standing {
            has_idle_candidate: is_ours && has_idle,
            needs_only_choice: is_ours
                && !has_idle
                && progress.open_contest().is_some_and(|it| !it.is_running()),
            status: *status,
            state: entry.state(),
            is_wanted: self.scope.covers(entry),
            needs_attempt: self.scope.needs_attempt(entry),
            is_stackable,
            is_obstructed: self.scope.obstacle(entry).is_some(),
            is_followed: entry.record.awaits_forge()
                || entry.record.was_closed()
                || entry.record.owes_withdrawal()
                || !entry.record.spent_branches.is_empty()
                || matches!(self.target, Target::PullRequest(_)),
            lands: progress.land,
            goes_to_checkout: progress.target == Some(Target::Checkout),
            hooks_due: progress.ending_due,
        }
    }

    pub(super) fn standings(&self, cx: &Context, board: &Board<'_>) -> Vec<(Arc<Task>, Standing)> {
        take_in_chosen(&self.scope, board);
        let entries = board.graph.keys().map(|key| board.entry(key));
        entries.map(|entry| (Arc::clone(&entry.task), self.standing(cx, entry))).collect()
    }
}

/// Widens a run of chosen tasks to all on this board that its filter chooses, and that those need.
pub(super) fn take_in_chosen(scope: &Scope, board: &Board<'_>) {
    if let Some(chosen) = scope.chosen() {
        let keys = board.chosen_and_needed(&chosen.filter).into_iter();
        chosen.extend(keys.map(|key| board.entry(key).task.id.clone()));
    }
}
