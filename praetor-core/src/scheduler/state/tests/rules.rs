//! What must hold of every action, whenever the driver waits, and at the end. All of it is judged
//! from the simulated driver's own records.

use std::time::{Duration, Instant};

use super::world::{CAPS, World, index};
use crate::model::{Reason, Status};
use crate::scheduler::state::{Action, Flight, Mode, Stop};

impl World {
    fn tasks_in(&self, wanted: impl Fn(&Flight) -> bool) -> impl Iterator<Item = usize> {
        let flights = self.flights.iter().filter(move |(flight, _)| wanted(flight));
        flights.filter_map(|(flight, _)| flight.task().map(index))
    }

    fn attempting(&self) -> impl Iterator<Item = usize> {
        self.tasks_in(|flight| matches!(flight, Flight::Attempt(_)))
    }

    /// A task gives its session up if picking its agent takes two seconds.
    fn picking_agents(&self) -> impl Iterator<Item = usize> {
        let with_session = |(flight, since): &&(Flight, Instant)| {
            matches!(flight, Flight::Admission(_)) && self.now - *since < Duration::from_secs(2)
        };
        self.flights.iter().filter(with_session).filter_map(|(flight, _)| flight.task().map(index))
    }

    fn is_in_flight(&self, task: usize) -> bool {
        let admitting = self.tasks_in(|flight| matches!(flight, Flight::Admission(_)));
        self.under_way()
            .chain(admitting)
            .chain(self.queue.iter().copied())
            .any(|other| other == task)
    }

    /// Whether the task has candidates under way, and no further one is being admitted.
    fn has_only_candidates(&self, task: usize) -> bool {
        let mut admitting = self.tasks_in(|flight| matches!(flight, Flight::Admission(_)));
        self.items[task].has_running_candidates() && admitting.all(|other| other != task)
    }

    fn delivering(&self) -> impl Iterator<Item = usize> {
        self.tasks_in(|flight| matches!(flight, Flight::Delivery(_)))
            .chain(self.line.iter().copied())
            .chain(self.mergeable())
    }

    /// Whether a repair of another task is under way in this one's file.
    fn is_file_held(&self, task: usize) -> bool {
        let (file, mut others) = (self.items[task].sketch.file(), self.items.iter().enumerate());
        others.any(|(other, item)| other != task && item.holds_file && item.sketch.file() == file)
    }

    /// The results in the merge queue that wait for nothing but a round.
    fn mergeable(&self) -> impl Iterator<Item = usize> {
        self.queue
            .iter()
            .copied()
            .filter(|it| !self.items[*it].was_held_back || !self.is_file_wanted(*it))
    }

    /// Whether another task is in line for this one's file, or has it.
    fn is_file_wanted(&self, task: usize) -> bool {
        let (file, mut others) = (self.items[task].sketch.file(), self.items.iter().enumerate());
        others.any(|(other, item)| {
            other != task
                && (item.has_conflicted || item.was_held_back)
                && item.sketch.file() == file
        })
    }

    fn may_round_change(&self, task: usize) -> bool {
        let file = self.items[task].sketch.file();
        self.round.iter().any(|(other, reserved)| {
            self.items[index(other)].sketch.file() == file && !reserved.contains(&file)
        })
    }

    /// A result that was held back may or may not be waiting, if others want its file.
    fn has_doubtful_result(&self) -> bool {
        self.mergeable().count() < self.queue.len()
    }

    fn is_in_round(&self) -> bool {
        self.flights.iter().any(|(flight, _)| *flight == Flight::Round)
    }

    fn under_way(&self) -> impl Iterator<Item = usize> {
        self.attempting().chain(self.picking_agents()).chain(self.delivering())
    }

    fn sessions_taken(&self) -> usize {
        let to_checkout = self.delivering().filter(|it| self.items[*it].sketch.goes_to_checkout);
        self.attempting().chain(self.picking_agents()).chain(to_checkout).count()
    }

    fn is_line_busy(&self) -> bool {
        self.tasks_in(|it| matches!(it, Flight::Delivery(_) | Flight::CompletionHooks(_))).count()
            > 0
    }

    fn has_parents_done(&self, task: usize) -> bool {
        self.items[task].sketch.parents_of(task).all(|it| self.items[it].told == Some(Status::Done))
    }

    fn is_at_cap(&self, task: usize) -> bool {
        let agent = self.items[task].sketch.agent;
        let busy = self.attempting().filter(|other| self.items[*other].sketch.agent == agent);
        CAPS[agent].is_some_and(|most| busy.count() >= most)
    }

    fn is_overlapped(&self, task: usize) -> bool {
        let path = self.items[task].sketch.path;
        let mut others = self.attempting().chain(self.delivering());
        path < 2 && others.any(|other| other != task && self.items[other].sketch.path == path)
    }

    fn is_at_max_pending(&self) -> bool {
        let waiting = self.items.iter().filter(|item| item.told == Some(Status::PendingMerge));
        let coming = self.delivering().map(|it| self.items[it].sketch);
        let coming = coming.filter(|sketch| !sketch.lands && !sketch.goes_to_checkout);
        (1..=(waiting.count() + coming.count()) as u64).contains(&self.rules.max_pending)
    }

    fn is_out_of_attempts(&self) -> bool {
        (1..=self.attempts).contains(&self.rules.max_attempts.most)
    }

    pub(super) fn assert_allowed(&self, action: &Action) {
        match action {
            Action::Examine(task) => {
                let task = index(task);
                assert!(
                    !self.is_in_flight(task) || self.has_only_candidates(task),
                    "it is under way already"
                );
                assert!(self.sessions_taken() < self.rules.sessions, "no session is free");
                assert!(self.has_parents_done(task), "a parent is not done");
                let is_alone = |task: usize| self.items[task].sketch.is_alone;
                let mut others = self.under_way().filter(|other| *other != task);
                assert!(others.all(|other| !is_alone(task) && !is_alone(other)));
            }
            Action::Start { task, session, agent, wakes, .. } => {
                let (task, item) = (index(task), &self.items[index(task)]);
                assert!(!self.is_paused && self.stop == Stop::No, "the run may not start tasks");
                assert!(self.sessions_taken() < self.rules.sessions, "no session is free");
                assert!((1..=self.rules.sessions).contains(session));
                assert!(
                    self.items.iter().flat_map(|it| it.sessions.values()).all(|it| it != session)
                );
                assert!(
                    item.sessions.is_empty() || item.contest.is_some() && !item.needs_only_choice(),
                    "only candidates run side by side"
                );
                assert_eq!(*wakes, self.is_drained);
                if item.needs_attempt() {
                    assert_eq!(agent.is_some(), item.sketch.agent > 0);
                    assert!(!self.is_at_cap(task), "its agent is at its cap");
                    assert!(!self.is_overlapped(task), "its paths overlap another's");
                    assert!(
                        !item.has_conflicted || !self.is_file_held(task),
                        "two repairs share a file"
                    );
                    assert!(
                        !item.has_conflicted || !self.may_round_change(task),
                        "the round can overtake a repair"
                    );
                }
                if item.needs_attempt() && !item.needs_only_choice() {
                    assert!(!self.is_out_of_attempts(), "the run has had its attempts");
                    assert!(item.told != Some(Status::Pending) || !self.is_at_max_pending());
                }
            }
            Action::Deliver(task) => {
                assert!(!self.is_line_busy() && self.stop < Stop::Now);
                assert!(self.items[index(task)].sessions.is_empty(), "a candidate still runs");
                assert_eq!(self.line.front(), Some(&index(task)), "it is not its turn");
            }
            Action::Round(members) => {
                assert!(!self.is_in_round() && self.stop < Stop::Now && !members.is_empty());
                for (task, reserved) in members {
                    let (task, item) = (index(task), &self.items[index(task)]);
                    assert!(self.queue.contains(&task), "it is not in the merge queue");
                    let is_kept_off = reserved.contains(&item.sketch.file());
                    assert!(is_kept_off || !self.is_file_held(task), "a repair can be overtaken");
                    assert!(
                        !is_kept_off || self.is_file_wanted(task),
                        "a file is reserved for nobody"
                    );
                }
            }
            Action::RunCompletionHooks(_) => {
                assert!(!self.is_line_busy() && self.line.is_empty() && self.stop < Stop::Fault);
            }
            Action::HandBack(task) => assert!(self.items[index(task)].is_claimed),
            Action::Look { .. } => assert!(self.flights.iter().all(|(it, _)| *it != Flight::Look)),
            Action::Push | Action::Emit(_) => {
                assert!(self.flights.is_empty() && self.line.is_empty())
            }
            _ => {}
        }
    }

    /// Checked each time that the driver is about to wait.
    pub(super) fn assert_nothing_waits_in_vain(&self) {
        if self.scheduler.is_finished() {
            return assert!(self.flights.is_empty(), "the run ends with work under way");
        }
        assert!(self.line.is_empty() || self.is_line_busy() || self.stop == Stop::Now);
        assert!(self.mergeable().count() == 0 || self.is_in_round() || self.stop == Stop::Now);
        let is_admitting = self.flights.iter().any(|(flight, since)| {
            matches!(flight, Flight::Admission(_)) && self.now - *since < Duration::from_millis(250)
        });
        let ready: Vec<_> = (0..self.items.len())
            .filter(|&task| {
                let item = &self.items[task];
                (item.is_claimed || item.told == Some(Status::Pending))
                    && self.has_parents_done(task)
                    && (!self.is_in_flight(task)
                        || self.has_only_candidates(task) && item.has_idle_candidate())
            })
            .collect();
        let has_loner =
            ready.iter().copied().chain(self.under_way()).any(|it| self.items[it].sketch.is_alone);
        if self.is_paused
            || self.stop != Stop::No
            || is_admitting
            || self.sessions_taken() == self.rules.sessions
        {
            return;
        }
        // A further candidate of a task that is under way waits for neither.
        let may_wait = has_loner && self.under_way().count() > 0 || self.has_doubtful_result();
        let is_due = |task: &usize| {
            let item = &self.items[*task];
            !item.was_given_up
                && (!may_wait || item.has_running_candidates() && self.queue.is_empty())
        };
        for task in ready.into_iter().filter(is_due) {
            let is_true = match &self.items[task].deferred {
                Some(Reason::AgentAtCap { .. }) => self.is_at_cap(task),
                Some(Reason::PathsOverlap { .. }) => self.is_overlapped(task),
                Some(Reason::AwaitsTurn { .. }) => self.is_file_wanted(task) || self.is_in_round(),
                Some(Reason::MaxPending { .. }) => self.is_at_max_pending(),
                Some(Reason::StepLimit { .. }) => self.is_out_of_attempts(),
                // Its end is found by the clock, and `assert_at_rest` holds the run to that.
                Some(Reason::RateLimited { .. }) => true,
                Some(Reason::AgentDown { .. }) => self.items[task].has_running_candidates(),
                _ => false,
            };
            assert!(is_true, "task {task} waits for {:?}", self.items[task].deferred);
        }
    }

    pub(super) fn assert_at_rest(&self) {
        if self.stop != Stop::No || self.rules.mode == Mode::Run {
            assert!(self.scheduler.is_finished(), "the run has not ended");
            assert!(self.items.iter().all(|item| !item.is_claimed), "a task is left claimed");
        } else {
            assert!(!self.scheduler.is_finished() && self.is_drained, "the loop is not drained");
        }
        if self.stop != Stop::No {
            return;
        }
        assert!(self.queue.is_empty(), "results are left in the merge queue");
        for (task, item) in self.items.iter().enumerate() {
            assert!(!item.is_claimed || self.is_out_of_attempts(), "task {task} is left claimed");
            assert!(!item.hooks_due, "the hooks of task {task} never ran");
            if self.rules.mode != Mode::Run {
                assert_eq!(item.told, Some(item.status), "a change to task {task} went unnoticed");
                assert!(
                    !item.is_obstructed || item.status != Status::PendingMerge,
                    "an obstacle went unnoticed"
                );
            }
            if item.told == Some(Status::Pending) && self.has_parents_done(task) {
                assert!(
                    item.was_given_up || self.is_at_max_pending() || self.is_out_of_attempts(),
                    "task {task} is left ready"
                );
            }
        }
    }
}
