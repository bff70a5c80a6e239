//! The scheduler: `apply(input, now) -> actions`. It does no I/O and reads no clock.

mod admission;
mod changes;
mod ending;
mod following;
mod merging;
mod overlap;
mod protocol;
mod rechecks;
mod tasks;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use self::changes::Changes;
use self::following::Following;
use self::rechecks::Rechecks;
use self::tasks::{Stage, Tasks};
use self::turns::Turns;
use super::outcome::Next;
use crate::model::{Halt, Status, Task, TaskId};

pub(super) use self::admission::Availability;
pub(super) use self::protocol::{
    Action, Flight, Input, Mode, News, Rules, Standing, Start, StepLimit, Stop,
};

/// What keeps ready tasks from starting though sessions are free.
struct Halted {
    cause: Halt,
    words: String,
    /// When the halt ends by itself.
    until: Option<Instant>,
}

/// What a flight holds until it ends.
struct Lease {
    since: Instant,
    session: Option<usize>,
    agent: Option<String>,
}

impl Lease {
    fn new(since: Instant) -> Self {
        Self { since, session: None, agent: None }
    }
}

pub(super) struct Scheduler {
    rules: Rules,
    tasks: Tasks,
    /// All that the driver has yet to report the end of.
    in_flight: BTreeMap<Flight, Lease>,
    /// Results in line for their delivery, and then ended tasks in line for their hooks. One of
    /// them all is under way at a time.
    deliveries: VecDeque<TaskId>,
    completions: VecDeque<TaskId>,
    /// The results in the merge queue, those of the present round included.
    queue: Vec<TaskId>,
    turns: Turns,
    /// The files that no result of the round under way may change.
    round_reserved: Option<Vec<String>>,
    /// Whether anything has happened that may end or begin a wait in those two.
    are_waits_stale: bool,
    rechecks: Rechecks,
    following: Following,
    /// The tasks whose due hooks this run has taken on. If those fail, it does not try again.
    hooks_queued: BTreeSet<TaskId>,
    /// The numbers of the sessions that are open and free, the last one freed last.
    free_sessions: Vec<usize>,
    sessions_opened: usize,
    changes: Changes,
    is_paused: bool,
    stop: Stop,
    halt: Option<Halted>,
    /// What a plan's limits count: the attempts started, and all starts and ends of steps.
    attempts: u64,
    transitions: u64,
    began: Instant,
    /// When an attempt last ended in anything but a pause.
    progressed: Instant,
    is_finished: bool,
    /// What the input that is being applied has led to so far.
    actions: Vec<Action>,
}

impl Scheduler {
    pub(super) fn new(rules: Rules, listed: Vec<(Arc<Task>, Standing)>, now: Instant) -> Self {
        let mut scheduler = Self {
            completions: VecDeque::new(),
            queue: Vec::new(),
            turns: Turns::default(),
            round_reserved: None,
            are_waits_stale: false,
            rechecks: Rechecks::new(now),
            following: Following::default(),
            hooks_queued: BTreeSet::new(),
            changes: Changes::new(rules.mode, now),
            rules,
            tasks: Tasks::new(),
            in_flight: BTreeMap::new(),
            deliveries: VecDeque::new(),
            free_sessions: Vec::new(),
            sessions_opened: 0,
            is_paused: false,
            stop: Stop::No,
            halt: None,
            attempts: 0,
            transitions: 0,
            began: now,
            progressed: now,
            is_finished: false,
            actions: Vec::new(),
        };
        scheduler.load(listed);
        scheduler
    }

    /// The one way in which the scheduler's state changes.
    pub(super) fn apply(&mut self, input: Input, now: Instant) -> Vec<Action> {
        let could_start = self.may_start();
        match input {
            _ if self.is_finished => {}
            Input::Clock => self.on_clock(now),
            Input::Dispatch => self.dispatch(now),
            Input::Idle => self.on_idle(now),
            Input::Paused(is_paused) => {
                self.is_paused = is_paused && self.rules.mode != Mode::Merge
            }
            Input::Stop(stop) => self.stop = self.stop.max(stop),
            Input::Bell => self.on_bell(now),
            Input::Writing(file) => self.on_writing(file, now),
            Input::Written { file, news } => self.on_written(&file, news),
            Input::NeedsTurn { task, files, is_repair } => {
                self.turns.want(task, files, is_repair);
                self.are_waits_stale = true;
                // A result that waits keeps no task with the same paths from starting.
                if !is_repair {
                    self.reconsider();
                }
            }
            Input::RoundEnded(left) => self.on_round_ended(left),
            Input::Rechecked { freed, are_left, took } => {
                self.on_rechecked(freed, are_left, took, now)
            }
            Input::Followed(changed) => self.on_followed(changed),
            Input::NothingToFollow { next, is_awaited } => {
                self.on_nothing_to_follow(next, is_awaited)
            }
            Input::Examined { task, standing } => self.on_examined(task, standing),
            Input::AgentPicked { task, availability } => {
                self.on_agent_picked(task, availability, now)
            }
            Input::Started { task, start } => self.on_started(task, start),
            Input::Polled { bell, source, has_orphans, took } => {
                self.on_polled((bell, source), has_orphans, took, now)
            }
            Input::Looked { tasks, took } => {
                if let Some(tasks) = tasks {
                    self.load(tasks);
                }
                self.on_looked(took, now);
            }
            Input::Ended { flight, outcome, is_progress } => {
                if is_progress {
                    self.progressed = now;
                }
                self.on_ended(&flight, outcome, now);
            }
        }
        self.are_waits_stale |= could_start != self.may_start();
        std::mem::take(&mut self.actions)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// The time by which it needs [`Input::Clock`], if nothing else happens.
    pub(super) fn wake_at(&self, now: Instant) -> Instant {
        let admission = self.admission_ends().filter(|end| now < *end);
        let deadlines = self.admission_deadlines().map(|(_, deadline)| deadline);
        let unparked = self.halt.as_ref().and_then(|halt| halt.until);
        let times =
            admission.into_iter().chain(deadlines).chain(unparked).chain(self.next_recheck());
        times
            .chain(self.next_push())
            .chain(self.next_follow())
            .fold(self.next_look_or_poll(), Instant::min)
    }

    /// The tasks whose records name this run as their owner.
    pub(super) fn claimed(&self) -> impl Iterator<Item = &TaskId> {
        self.tasks.claimed()
    }

    /// Why ready tasks are left, and the same in words.
    pub(super) fn halt(&self) -> Option<(Halt, String)> {
        self.halt.as_ref().map(|halt| (halt.cause, halt.words.clone()))
    }

    /// Takes the tasks as they have been read. Hooks are due for any whose last owner died too soon.
    fn load(&mut self, listed: Vec<(Arc<Task>, Standing)>) {
        for (_, standing) in &listed {
            self.rechecks.note(standing);
            self.following.note(standing);
        }
        self.tasks.load(listed);
        let due: Vec<_> = self.tasks.with_hooks_due().collect();
        let known = std::mem::replace(&mut self.hooks_queued, due.iter().cloned().collect());
        self.completions.extend(due.into_iter().filter(|id| !known.contains(id)));
    }

    /// Starts an admission. If there is none, it starts what comes after attempts.
    fn dispatch(&mut self, now: Instant) {
        self.review_waits();
        if !self.admit_next(now) && self.stop < Stop::Now {
            self.advance_line(now);
            self.start_round(now);
            self.follow(now);
        }
    }

    /// Starts a delivery, or else a task's completion hooks, unless either is under way.
    fn advance_line(&mut self, now: Instant) {
        let is_in_line =
            |flight: &Flight| matches!(flight, Flight::Delivery(_) | Flight::CompletionHooks(_));
        if self.in_flight.keys().any(is_in_line) {
            return;
        }
        if let Some(id) = self.deliveries.pop_front() {
            self.in_flight.insert(Flight::Delivery(id.clone()), Lease::new(now));
            self.actions.push(Action::Deliver(id));
        } else if self.stop < Stop::Fault
            && let Some(id) = self.completions.pop_front()
        {
            self.in_flight.insert(Flight::CompletionHooks(id.clone()), Lease::new(now));
            self.actions.push(Action::RunCompletionHooks(id));
        }
    }

    fn on_ended(&mut self, flight: &Flight, outcome: Option<(Next, Standing)>, now: Instant) {
        self.end_flight(flight);
        if *flight == Flight::Push {
            self.on_pushed(now);
        }
        let Some(id) = flight.task() else { return };
        if !matches!(flight, Flight::Admission(_)) {
            self.transitions += 1;
            self.after_step();
        }
        if matches!(flight, Flight::CompletionHooks(_)) {
            // The hooks may have added follow-ups.
            self.changes.is_stale = true;
            return;
        }
        if matches!(flight, Flight::Attempt(_)) {
            self.tasks.set_candidates(id, self.tasks.candidates(id).saturating_sub(1));
        }
        self.on_outcome(id, outcome);
        // A retry goes before any task that has not started.
        if matches!((flight, outcome), (Flight::Attempt(_), Some((Next::Attempt, _))))
            && !self.has_flights(id)
            && self.may_start()
        {
            self.admit(id.clone(), now);
        }
    }

    /// Whether the task's next step, or its next candidate's, is being admitted.
    pub(super) fn is_admitting(&self, id: &TaskId) -> bool {
        self.in_flight.contains_key(&Flight::Admission(id.clone()))
    }

    /// Whether any of the task's candidates is under way, or being admitted.
    fn has_flights(&self, id: &TaskId) -> bool {
        self.tasks.candidates(id) > 0 || self.is_admitting(id)
    }

    fn after_step(&mut self) {
        (self.changes.has_looked, self.rechecks.is_fresh) = (false, false);
        self.changes.is_push_due = true;
    }

    fn on_outcome(&mut self, id: &TaskId, outcome: Option<(Next, Standing)>) {
        let Some((next, standing)) = outcome else {
            self.turns.leave(id);
            self.are_waits_stale = true;
            if !self.is_admitting(id) {
                self.tasks.set_stage(id, Stage::Outdated);
            }
            return;
        };
        if standing.hooks_due {
            self.hooks_queued.insert(id.clone());
            self.completions.push_back(id.clone());
        }
        self.proceed(id, next, standing);
    }

    /// Frees what the flight held.
    fn end_flight(&mut self, flight: &Flight) {
        self.free_sessions.extend(self.in_flight.remove(flight).and_then(|lease| lease.session));
    }

    fn proceed(&mut self, id: &TaskId, next: Next, standing: Standing) {
        // A task goes on only when the last of its flights has ended.
        if self.has_flights(id) {
            self.tasks.set_standing(id, standing);
            if !self.is_admitting(id) {
                self.tasks.set_stage(id, Stage::Idle);
            }
            return self.reconsider();
        }
        let (was_claimed, is_merge) = (self.tasks.is_claimed(id), self.rules.mode == Mode::Merge);
        let stage = match next {
            Next::Attempt => {
                self.turns.pause(id);
                Stage::Idle
            }
            Next::Queue => {
                self.enqueue(id);
                Stage::Queued { is_waiting: false }
            }
            Next::Deliver => {
                self.deliveries.push_back(id.clone());
                // The next task must start from a checkout that holds this result.
                Stage::Delivering { keeps_session: standing.goes_to_checkout || is_merge }
            }
            Next::Postpone => Stage::GivenUp,
            Next::Release if standing.is_obstructed => Stage::Idle,
            // A repair that was paused is pending, and the merge waits for it.
            Next::Release if is_merge && standing.status != Status::Pending => Stage::GivenUp,
            Next::Release => Stage::Idle,
        };
        let is_claimed = matches!(next, Next::Attempt | Next::Deliver | Next::Queue);
        if !is_claimed {
            self.turns.leave(id);
        }
        self.rechecks.note(&standing);
        self.following.note(&standing);
        self.tasks.set_standing(id, standing);
        self.tasks.set_claimed(id, is_claimed);
        self.tasks.set_stage(id, stage);
        if was_claimed && !is_claimed {
            self.actions.push(Action::Tidy(id.clone()));
        }
        self.reconsider();
    }

    /// Lets the deferred tasks start again. Any that must still wait halt the run anew.
    fn reconsider(&mut self) {
        self.halt.take_if(|halt| halt.until.is_some());
        self.tasks.wake_deferred();
        self.are_waits_stale = true;
    }
}
