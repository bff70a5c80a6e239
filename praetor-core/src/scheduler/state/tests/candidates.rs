//! The simulated driver's candidates.

use super::world::{Item, Sketch, World, index};
use crate::model::{AttemptId, Status};
use crate::scheduler::outcome::Next;
use crate::scheduler::state::{Flight, Input};

pub(super) struct Contest {
    idle: u32,
    running: u32,
    has_passed: bool,
}

impl Contest {
    pub(super) fn of(sketch: Sketch) -> Option<Self> {
        let idle = sketch.candidates as u32;
        (idle > 0).then_some(Self { idle, running: 0, has_passed: false })
    }

    /// Returns the number of the candidate that starts, or `None` for the choice.
    pub(super) fn start(&mut self) -> Option<u32> {
        self.idle = self.idle.checked_sub(1)?;
        self.running += 1;
        Some(self.idle + 1)
    }
}

impl Item {
    pub(super) fn has_idle_candidate(&self) -> bool {
        self.status == Status::Running && self.contest.as_ref().is_some_and(|it| it.idle > 0)
    }

    pub(super) fn needs_only_choice(&self) -> bool {
        self.contest.as_ref().is_some_and(|it| it.idle + it.running == 0)
    }

    pub(super) fn has_running_candidates(&self) -> bool {
        self.contest.as_ref().is_some_and(|it| it.running > 0)
    }
}

impl World {
    /// A candidate passes, fails, or is to go on later. After the last, some choices need a step.
    pub(super) fn end_candidate(&mut self, attempt: AttemptId, how: u8) {
        let admission = Flight::Admission(attempt.task.clone());
        let is_admitting = self.flights.iter().any(|(flight, _)| *flight == admission);
        let item = &mut self.items[index(&attempt.task)];
        item.sessions.remove(&attempt.number);
        let contest = item.contest.as_mut().unwrap();
        contest.running -= 1;
        contest.has_passed |= how < 6;
        contest.idle += u32::from(how > 9);
        let flight = Flight::Attempt(attempt);
        if contest.running > 0 || is_admitting {
            let next = if item.status == Status::Running { Next::Attempt } else { Next::Release };
            let outcome = Some((next, item.tell()));
            self.feed(Input::Ended { flight, outcome, is_progress: true });
        } else if contest.idle > 0 || how % 2 == 1 {
            self.end(flight, Next::Attempt, Status::Running);
        } else if contest.has_passed {
            self.end(flight, Next::Deliver, Status::Running);
        } else {
            self.end(flight, Next::Release, Status::Failed);
        }
    }
}
