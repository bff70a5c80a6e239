//! When a run looks at its pull requests. It looks at one at a time, beside all other work.

use std::time::Instant;

use super::protocol::{Action, Flight, Standing, Stop};
use super::{Lease, Scheduler};
use crate::model::TaskId;
use crate::scheduler::outcome::Next;

#[derive(Default)]
pub(super) struct Following {
    /// Whether any task has had a pull request, or a result for one.
    is_needed: bool,
    /// Whether a task has changed since the driver last found nothing to look at.
    is_due: bool,
    /// When the driver will have something again.
    next: Option<Instant>,
    /// Whether a result waits for the forge to come back then.
    is_awaited: bool,
}

impl Following {
    pub(super) fn note(&mut self, standing: &Standing) {
        self.is_needed |= standing.is_followed;
        self.is_due |= self.is_needed;
    }
}

impl Scheduler {
    fn may_follow(&self) -> bool {
        self.stop <= Stop::Drain && !self.in_flight.contains_key(&Flight::Follow)
    }

    /// When the next look at a pull request is due, if time alone makes one due.
    pub(super) fn next_follow(&self) -> Option<Instant> {
        self.following.next.filter(|_| self.may_follow() && self.stop == Stop::No)
    }

    pub(super) fn follow(&mut self, now: Instant) {
        let is_time = self.next_follow().is_some_and(|next| next <= now);
        if self.may_follow() && (self.following.is_due || is_time) {
            (self.following.is_due, self.following.next) = (false, None);
            self.in_flight.insert(Flight::Follow, Lease::new(now));
            self.actions.push(Action::Follow);
        }
    }

    /// Whether the run must not end yet: a result waits for a forge that may be back soon enough.
    pub(super) fn awaits_forge(&self) -> bool {
        let deadline = self.rules.max_wait.and_then(|wait| self.progressed.checked_add(wait));
        let next = self.next_follow().filter(|_| self.following.is_awaited);
        next.is_some_and(|next| deadline.is_none_or(|deadline| next <= deadline))
    }

    pub(super) fn on_followed(&mut self, changed: Option<(TaskId, Standing)>) {
        self.end_flight(&Flight::Follow);
        self.following.is_due = true;
        if let Some((id, standing)) = changed {
            self.after_step();
            self.on_outcome(&id, Some((Next::Release, standing)));
            self.actions.push(Action::Tidy(id));
        }
    }

    pub(super) fn on_nothing_to_follow(&mut self, next: Option<Instant>, is_awaited: bool) {
        self.end_flight(&Flight::Follow);
        (self.following.next, self.following.is_awaited) = (next, is_awaited);
    }
}
