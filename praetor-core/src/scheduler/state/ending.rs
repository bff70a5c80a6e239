//! When a run has nothing left to do, and what it does then.

use std::time::Instant;

use super::Scheduler;
use super::protocol::{Action, Stop};
use crate::model::EventKind;

impl Scheduler {
    /// Ends the run, or says that it has nothing to do, once no step is under way.
    pub(super) fn on_idle(&mut self, now: Instant) {
        if !self.in_flight.is_empty() {
            return;
        }
        if self.stop != Stop::No {
            self.finish();
        } else if self.stays_up() {
            self.announce_drained(now);
        } else if self.awaits_provider()
            || self.awaits_forge()
            || self.is_paused && self.tasks.has_ready()
        {
            // A poll or the bell ends this wait.
        } else if !self.rechecks.is_fresh && self.next_recheck().is_some() {
            self.recheck(now);
        } else if self.changes.has_looked {
            self.finish();
        } else {
            self.look(now);
        }
    }

    fn announce_drained(&mut self, now: Instant) {
        if self.changes.is_drained || self.changes.is_stale {
            return;
        }
        if self.changes.is_push_due {
            self.push(now);
        } else {
            self.changes.is_drained = true;
            self.actions.push(Action::Emit(EventKind::Drained));
        }
    }

    fn finish(&mut self) {
        for id in self.tasks.claimed().cloned().collect::<Vec<_>>() {
            self.tasks.set_claimed(&id, false);
            self.actions.push(Action::HandBack(id));
        }
        self.is_finished = true;
    }
}
