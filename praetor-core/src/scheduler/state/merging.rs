//! The line of results in the merge queue, and when a round takes some of them.

use std::collections::HashSet;
use std::time::Instant;

use super::protocol::{Action, Flight, Mode, Standing, Stop};
use super::tasks::Stage;
use super::{Lease, Scheduler};
use crate::model::{Reason, TaskId};
use crate::scheduler::outcome::Next;

/// A round is offered this many batches, since some results will not merge behind others.
const BATCHES_OFFERED: usize = 2;

impl Scheduler {
    /// A repaired result goes first, since others wait for its files.
    pub(super) fn enqueue(&mut self, id: &TaskId) {
        let place = if self.turns.is_held_by(id) { 0 } else { self.queue.len() };
        self.queue.insert(place, id.clone());
    }

    /// Works out who waits for a turn or for a parent, if anything has happened since the last time.
    pub(super) fn review_waits(&mut self) {
        if !std::mem::take(&mut self.are_waits_stale) {
            return;
        }
        let (blocked, mut free) = (self.review_turns(), HashSet::new());
        for id in self.queue.clone() {
            let is_ahead = |parent| !self.tasks.is_claimed(parent) || free.contains(parent);
            let is_waiting = blocked.contains_key(&id) || !self.tasks.parents(&id).all(is_ahead);
            if self.tasks.stage(&id) != (Stage::Queued { is_waiting }) {
                self.tasks.set_stage(&id, Stage::Queued { is_waiting });
                if let Some(files) = blocked.get(&id) {
                    let reason = Reason::AwaitsTurn { files: files.clone() };
                    self.actions.push(Action::Defer { task: id.clone(), reason, announce: false });
                }
            }
            free.extend((!is_waiting).then_some(id));
        }
    }

    /// The results that a round may take, in their order.
    pub(super) fn mergeable(&self) -> impl Iterator<Item = &TaskId> {
        self.queue.iter().filter(|id| self.tasks.stage(id) == Stage::Queued { is_waiting: false })
    }

    /// Starts a round, if none is under way and one can. A run never waits for more results. A
    /// merge knows that more are a moment away.
    pub(super) fn start_round(&mut self, now: Instant) {
        let is_merge = self.rules.mode == Mode::Merge;
        let last = if is_merge { Stop::No } else { Stop::Fault };
        if self.stop > last || self.in_flight.contains_key(&Flight::Round) {
            return;
        }
        let most = self.rules.batch.saturating_mul(BATCHES_OFFERED);
        let members: Vec<_> = self.mergeable().take(most).collect();
        let is_delivering = self.in_flight.keys().any(|it| matches!(it, Flight::Delivery(_)));
        let is_filling = is_merge && is_delivering && members.len() < self.rules.batch;
        if members.is_empty() || is_filling {
            return;
        }
        let members: Vec<_> =
            members.into_iter().map(|id| (id.clone(), self.turns.held_against(id))).collect();
        let is_member = |holder| members.iter().any(|(id, _)| id == holder);
        let reserved = self.turns.held().filter(|(holder, _)| !is_member(*holder));
        self.round_reserved = Some(reserved.map(|(_, file)| file.clone()).collect());
        self.in_flight.insert(Flight::Round, Lease::new(now));
        self.actions.push(Action::Round(members));
    }

    pub(super) fn on_round_ended(&mut self, left: Vec<(TaskId, Option<(Next, Standing)>)>) {
        self.end_flight(&Flight::Round);
        (self.round_reserved, self.are_waits_stale) = (None, true);
        self.queue.retain(|id| left.iter().all(|(other, _)| other != id));
        for (id, outcome) in left {
            self.on_outcome(&id, outcome);
        }
        self.after_step();
    }
}
