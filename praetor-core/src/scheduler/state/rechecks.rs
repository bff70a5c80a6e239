//! When a run looks whether obstacles outside it have gone, such as a red base or a lock of git's.

use std::time::{Duration, Instant};

use super::protocol::{Action, Flight, Standing};
use super::{Lease, Scheduler};
use crate::model::TaskId;

const PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Rechecks {
    /// Whether some task may be waiting for an obstacle.
    are_needed: bool,
    /// Whether one has begun since the last step ended. A run ends only then.
    pub(super) is_fresh: bool,
    next: Instant,
}

impl Rechecks {
    pub(super) fn new(now: Instant) -> Self {
        Self { are_needed: false, is_fresh: false, next: now }
    }

    pub(super) fn note(&mut self, standing: &Standing) {
        self.are_needed |= standing.is_obstructed;
    }
}

impl Scheduler {
    /// When the next recheck is due, if one is.
    pub(super) fn next_recheck(&self) -> Option<Instant> {
        let is_free = self.may_start() && !self.in_flight.contains_key(&Flight::Recheck);
        (self.rechecks.are_needed && is_free).then_some(self.rechecks.next)
    }

    pub(super) fn recheck(&mut self, now: Instant) {
        (self.rechecks.are_needed, self.rechecks.is_fresh) = (false, true);
        self.in_flight.insert(Flight::Recheck, Lease::new(now));
        self.actions.push(Action::Recheck);
    }

    pub(super) fn on_rechecked(
        &mut self,
        freed: Vec<(TaskId, Standing)>,
        are_left: bool,
        took: Duration,
        now: Instant,
    ) {
        self.end_flight(&Flight::Recheck);
        self.rechecks.are_needed |= are_left;
        self.rechecks.next = now + PAUSE.max(took * 20);
        for (id, standing) in &freed {
            self.tasks.set_standing(id, *standing);
        }
        if !freed.is_empty() {
            self.reconsider();
        }
    }
}
