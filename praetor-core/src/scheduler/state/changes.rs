//! When a run looks for what others have changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::protocol::{Action, Flight, Mode, News, Stop};
use super::tasks::Stage;
use super::{Halted, Lease, Scheduler};
use crate::model::{Halt, Task};

/// How often a run that does not stay up looks for what has changed beside it. One that stays up
/// checks as often whether another process that has a task is still alive.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// How long a file that is open for writing must be quiet before it is read anyway.
const WRITER_PATIENCE: Duration = Duration::from_secs(2);
/// How often tasks whose agent was down are tried again.
const TRY_AGAIN: Duration = Duration::from_secs(60);

/// What the scheduler knows about changes from outside.
pub(super) struct Changes {
    /// Whether the tasks are known to be out of date.
    pub(super) is_stale: bool,
    /// Whether a look has begun since the last step ended. A run ends only then.
    pub(super) has_looked: bool,
    /// With very many tasks, looking must not become the run's main work.
    earliest_look: Instant,
    next_poll: Instant,
    /// Those of the bell and of the source, at the last poll.
    stamps: Option<(u64, u64)>,
    /// Task files that are open for writing, and when each last changed.
    writing: BTreeMap<PathBuf, Instant>,
    last_try: Instant,
    /// Whether the run has announced that there is nothing to do.
    pub(super) is_drained: bool,
    /// Whether there has been no push yet, or a step has ended since the last began.
    pub(super) is_push_due: bool,
    /// When the last push ended, or else the run began.
    pushed: Instant,
}

impl Changes {
    pub(super) fn new(mode: Mode, now: Instant) -> Self {
        Self {
            // Files may have changed before the watch began.
            is_stale: matches!(mode, Mode::Loop { .. }),
            has_looked: true,
            earliest_look: now,
            next_poll: now + LOOK_AGAIN,
            stamps: None,
            writing: BTreeMap::new(),
            last_try: now,
            is_drained: false,
            // An earlier run may have left landings unpushed.
            is_push_due: true,
            pushed: now,
        }
    }
}

impl Scheduler {
    pub(super) fn stays_up(&self) -> bool {
        matches!(self.rules.mode, Mode::Loop { .. })
    }

    pub(super) fn is_being_written(&self, task: &Task) -> bool {
        self.stays_up() && task.path().is_some_and(|file| self.changes.writing.contains_key(file))
    }

    /// When the next poll or look is due.
    pub(super) fn next_look_or_poll(&self) -> Instant {
        let Changes { is_stale, earliest_look, next_poll, .. } = self.changes;
        if is_stale && self.may_look() { next_poll.min(earliest_look) } else { next_poll }
    }

    pub(super) fn on_clock(&mut self, now: Instant) {
        if let Some(limit) = self.rules.time_limit.filter(|limit| now - self.began >= *limit) {
            let words = format!("the run has reached its timeout ({limit:?})");
            self.halt = Some(Halted { cause: Halt::TimeLimit, words, until: None });
            self.stop = Stop::Now;
            self.actions.push(Action::Cancel);
        }
        self.free_slow_sessions(now);
        if self.next_push().is_some_and(|due| due <= now) {
            self.push(now);
        }
        if self.next_recheck().is_some_and(|due| due <= now) {
            self.recheck(now);
        }
        if self.halt.as_ref().and_then(|halt| halt.until).is_some_and(|until| until <= now) {
            self.reconsider();
        }
        if now >= self.changes.next_poll {
            let changes = &mut self.changes;
            let writers = changes.writing.len();
            changes.writing.retain(|_, changed| now - *changed < WRITER_PATIENCE);
            changes.is_stale |= changes.writing.len() < writers;
            changes.next_poll = now + LOOK_AGAIN;
            if !self.stays_up() {
                self.changes.is_stale |= self.has_free_session();
            } else if self.in_flight.insert(Flight::Poll, Lease::new(now)).is_none() {
                self.actions.push(Action::Poll);
            }
        }
        if self.changes.is_stale && now >= self.changes.earliest_look {
            self.look(now);
        }
    }

    /// When a push is due by the clock. It also fetches, and tries again after a failure.
    pub(super) fn next_push(&self) -> Option<Instant> {
        let may_push =
            self.stays_up() && self.stop == Stop::No && !self.in_flight.contains_key(&Flight::Push);
        self.changes.pushed.checked_add(self.rules.push_every.filter(|_| may_push)?)
    }

    pub(super) fn push(&mut self, now: Instant) {
        self.changes.is_push_due = false;
        self.in_flight.insert(Flight::Push, Lease::new(now));
        self.actions.push(Action::Push);
    }

    /// The push may have moved the base branch to commits that hold a waiting result.
    pub(super) fn on_pushed(&mut self, now: Instant) {
        self.changes.pushed = now;
        self.changes.next_poll = self.changes.next_poll.min(now + LOOK_AGAIN);
    }

    fn has_free_session(&self) -> bool {
        let attempts = self.in_flight.keys().filter(|it| matches!(it, Flight::Attempt(_)));
        attempts.count() + self.admission_deadlines().count() < self.rules.sessions
    }

    fn may_look(&self) -> bool {
        !self.in_flight.contains_key(&Flight::Look)
    }

    pub(super) fn look(&mut self, now: Instant) {
        if !self.may_look() {
            return;
        }
        self.changes.is_stale = false;
        self.changes.has_looked = true;
        self.in_flight.insert(Flight::Look, Lease::new(now));
        let being_written =
            self.changes.writing.keys().filter(|_| self.stays_up()).cloned().collect();
        self.actions.push(Action::Look { being_written });
    }

    pub(super) fn on_looked(&mut self, took: Duration, now: Instant) {
        self.in_flight.remove(&Flight::Look);
        self.changes.earliest_look = now + took * if self.stays_up() { 2 } else { 20 };
        if self.stays_up() && self.tasks.has_running_elsewhere() {
            self.changes.next_poll = self.changes.next_poll.min(now + LOOK_AGAIN);
        }
        self.reconsider();
    }

    /// Catches the changes that no watch has reported.
    pub(super) fn on_polled(
        &mut self,
        stamps: (u64, u64),
        has_orphans: bool,
        took: Duration,
        now: Instant,
    ) {
        self.in_flight.remove(&Flight::Poll);
        let Mode::Loop { rescan: mut pause } = self.rules.mode else { return };
        let before = self.changes.stamps.replace(stamps);
        let is_down = self.halt.as_ref().is_some_and(|halt| halt.cause == Halt::AgentDown);
        if before.is_some_and(|(bell, _)| bell != stamps.0)
            || is_down && now - self.changes.last_try > TRY_AGAIN
        {
            self.on_bell(now);
        }
        self.changes.is_stale |= before != Some(stamps) || has_orphans;
        self.reconsider();
        if !self.changes.writing.is_empty() {
            pause = pause.min(WRITER_PATIENCE);
        }
        if self.tasks.has_running_elsewhere() {
            pause = pause.min(LOOK_AGAIN);
        }
        self.changes.next_poll = now + pause.max(took * 20);
    }

    /// Has the run look anew. One that stays up then also tries the tasks that it had given up.
    pub(super) fn on_bell(&mut self, now: Instant) {
        self.changes.is_stale = true;
        self.changes.last_try = now;
        if self.stays_up() {
            self.tasks.wake_given_up();
            self.halt.take_if(|halt| halt.cause == Halt::AgentDown);
        }
    }

    pub(super) fn on_writing(&mut self, file: PathBuf, now: Instant) {
        self.changes.next_poll = self.changes.next_poll.min(now + WRITER_PATIENCE);
        self.changes.writing.insert(file, now);
    }

    pub(super) fn on_written(&mut self, file: &Path, news: News) {
        self.changes.is_stale |= self.changes.writing.remove(file).is_some();
        self.changes.is_stale |= !matches!(news, News::None);
        if let (News::Task(id), true) = (news, self.stays_up()) {
            self.tasks.reopen(&id, Stage::GivenUp);
        }
    }
}
