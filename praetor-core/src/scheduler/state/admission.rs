//! Decides whether a ready task may start: it is examined, given an agent, and then claimed.

use std::time::{Duration, Instant};

use super::protocol::{Action, Flight, Standing, Start, Stop};
use super::tasks::Stage;
use super::{Halted, Lease, Scheduler};
use crate::model::{Halt, Picked, Reason, Status, TaskId};
use crate::scheduler::outcome::Next;

/// Tasks are admitted one at a time, so that they start in the graph's order. One whose script or
/// probe takes longer than this keeps its session, and holds the others up no longer.
const ADMISSION_PATIENCE: Duration = Duration::from_millis(250);
/// After this long it gives its session up too, and asks for one again once it has its agent.
const SESSION_PATIENCE: Duration = Duration::from_secs(2);

/// Who can make a task's next attempt.
#[derive(Debug)]
pub(crate) enum Availability {
    /// It runs a command.
    Nobody,
    /// With how many sessions that agent may have.
    Agent {
        picked: Picked,
        cap: Option<usize>,
    },
    RateLimited {
        reason: Reason,
        until: Instant,
    },
    /// Its provider is down or refuses the account, and is probed again at `until`.
    AwaitsProbe {
        cause: Halt,
        reason: Reason,
        until: Instant,
    },
    /// `account` says where the budget stands.
    BudgetSpent {
        reason: Reason,
        account: String,
    },
    /// Another thread is waiting for its agent to answer a probe.
    BeingProbed,
    /// No agent can take it in this run.
    Down(Reason),
}

impl Availability {
    /// Why nobody can, if that is so.
    pub(crate) fn reason(&self) -> Option<&Reason> {
        match self {
            Self::RateLimited { reason, .. }
            | Self::AwaitsProbe { reason, .. }
            | Self::BudgetSpent { reason, .. }
            | Self::Down(reason) => Some(reason),
            Self::Nobody | Self::Agent { .. } | Self::BeingProbed => None,
        }
    }

    /// Sorts the wait first that is the first to end by itself.
    pub(crate) fn patience(&self) -> (u8, Option<Instant>) {
        match self {
            Self::AwaitsProbe { cause: Halt::AgentDown, until, .. } => (1, Some(*until)),
            Self::RateLimited { until, .. } | Self::AwaitsProbe { until, .. } => (0, Some(*until)),
            _ => (2, None),
        }
    }
}

impl Scheduler {
    /// Whether a ready task waits for a rate limit or an outage that may end soon enough. A run does
    /// not wait for a person to mend an account.
    pub(super) fn awaits_provider(&self) -> bool {
        let deadline = self.rules.max_wait.and_then(|wait| self.progressed.checked_add(wait));
        let halt = self.halt.as_ref().filter(|halt| halt.cause != Halt::AgentDown);
        let until = halt.and_then(|halt| halt.until);
        until.is_some_and(|until| deadline.is_none_or(|deadline| until <= deadline))
    }

    pub(super) fn may_start(&self) -> bool {
        self.stop == Stop::No && !self.is_paused
    }

    /// Until when an admission under way keeps the next from beginning.
    pub(super) fn admission_ends(&self) -> Option<Instant> {
        let admissions =
            self.in_flight.iter().filter(|(flight, _)| matches!(flight, Flight::Admission(_)));
        admissions.map(|(_, lease)| lease.since + ADMISSION_PATIENCE).max()
    }

    /// The admissions that still have a session, each with the time at which it gives that up.
    pub(super) fn admission_deadlines(&self) -> impl Iterator<Item = (&TaskId, Instant)> {
        self.in_flight.iter().filter_map(|(flight, lease)| match flight {
            Flight::Admission(id) if self.tasks.stage(id) == Stage::InSession => {
                Some((id, lease.since + SESSION_PATIENCE))
            }
            _ => None,
        })
    }

    pub(super) fn free_slow_sessions(&mut self, now: Instant) {
        let slow = self.admission_deadlines().filter(|(_, deadline)| now >= *deadline);
        for id in slow.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.tasks.set_stage(&id, Stage::AwaitingAgent);
            self.are_waits_stale = true;
            self.actions.push(Action::Defer {
                task: id,
                reason: Reason::AwaitsAgent,
                announce: false,
            });
        }
    }

    /// Begins the admission of the next ready task. Returns whether there was one.
    pub(super) fn admit_next(&mut self, now: Instant) -> bool {
        if !self.may_start() || self.admission_ends().is_some_and(|end| now < end) {
            return false;
        }
        let Some(id) = self.tasks.start_next(self.rules.sessions) else { return false };
        self.admit(id, now);
        true
    }

    pub(super) fn admit(&mut self, id: TaskId, now: Instant) {
        self.tasks.set_stage(&id, Stage::InSession);
        self.in_flight.insert(Flight::Admission(id.clone()), Lease::new(now));
        self.actions.push(Action::Examine(id));
    }

    pub(super) fn on_examined(&mut self, id: TaskId, standing: Standing) {
        self.tasks.set_standing(&id, standing);
        if standing.status == Status::Done && !self.tasks.is_claimed(&id) {
            self.end_flight(&Flight::Admission(id.clone()));
            self.proceed(&id, Next::Release, standing);
        } else if !standing.needs_attempt {
            self.start(id, None);
        } else if let Some(reason) = self.limit_on(&id) {
            self.defer(id, reason, false);
        } else {
            self.actions.push(Action::PickAgent(id));
        }
    }

    pub(super) fn on_agent_picked(&mut self, id: TaskId, availability: Availability, now: Instant) {
        // The answer may have taken long, so what was true before it is asked again.
        let needs_session = self.tasks.stage(&id) == Stage::AwaitingAgent
            && matches!(availability, Availability::Nobody | Availability::Agent { .. });
        let since = self.in_flight.get(&Flight::Admission(id.clone())).map(|lease| lease.since);
        if since.is_some_and(|since| now >= since + ADMISSION_PATIENCE)
            && !matches!(availability, Availability::BeingProbed)
        {
            // Others may have been deferred until the end of this one's probe.
            self.reconsider();
        }
        if needs_session || !self.may_start() || self.tasks.get(&id).is_none() {
            self.end_flight(&Flight::Admission(id.clone()));
            return self.tasks.set_stage(&id, Stage::Idle);
        }
        if let Some(reason) = self.limit_on(&id) {
            return self.defer(id, reason, false);
        }
        let agent = match availability {
            Availability::Nobody => None,
            Availability::Agent { picked, cap: Some(most) }
                if self.sessions_of(&picked.name) >= most =>
            {
                return self.defer(id, Reason::AgentAtCap { agent: picked.name, most }, false);
            }
            Availability::Agent { picked, .. } => Some(picked),
            Availability::RateLimited { reason, until } => {
                return self.wait_for_agent(id, Halt::RateLimit, reason, until);
            }
            Availability::AwaitsProbe { cause, reason, until } => {
                return self.wait_for_agent(id, cause, reason, until);
            }
            Availability::BudgetSpent { reason, account } => {
                let words = format!("{account}, and is spent");
                self.halt = Some(Halted { cause: Halt::Budget, words, until: None });
                return self.defer(id, reason, false);
            }
            Availability::BeingProbed => return self.defer(id, Reason::AwaitsAgent, false),
            // The end of the others decides what becomes of the task.
            Availability::Down(reason) if self.tasks.candidates(&id) > 0 => {
                return self.defer(id, reason, false);
            }
            Availability::Down(reason) => {
                let is_claimed = self.tasks.is_claimed(&id);
                if !is_claimed && self.halt.is_none() {
                    self.halt = Some(Halted {
                        cause: Halt::AgentDown,
                        words: reason.to_string(),
                        until: None,
                    });
                }
                return self.actions.push(Action::Refuse { task: id, reason, is_claimed });
            }
        };
        if let Some(files) = self.awaited_turns().remove(&id).or_else(|| self.unsettled_files(&id))
        {
            self.defer(id.clone(), Reason::AwaitsTurn { files }, false);
            return self.tasks.set_stage(&id, Stage::AwaitingTurn);
        }
        match self.overlapping(&id) {
            Some(reason) => self.defer(id, reason, true),
            None => self.start(id, agent),
        }
    }

    /// Of several waits, the run's halt is the first that ends by itself.
    fn wait_for_agent(&mut self, id: TaskId, cause: Halt, reason: Reason, until: Instant) {
        let needs_person = |cause| cause == Halt::AgentDown;
        let comes_first = self.halt.as_ref().is_none_or(|known| match known.until {
            Some(end) => (needs_person(cause), until) < (needs_person(known.cause), end),
            None => !needs_person(cause),
        });
        if comes_first {
            self.halt = Some(Halted { cause, words: reason.to_string(), until: Some(until) });
        }
        self.defer(id, reason, false);
    }

    pub(super) fn on_started(&mut self, id: TaskId, start: Start) {
        let admission = Flight::Admission(id.clone());
        if !matches!(start, Start::Obstacle(_)) {
            self.changes.is_drained = false;
        }
        if matches!(start, Start::Candidate(..)) {
            self.tasks.set_candidates(&id, self.tasks.candidates(&id) + 1);
            self.tasks.set_stage(&id, Stage::Idle);
        }
        let is_choice = matches!(start, Start::Attempt(_, it) if it.needs_only_choice);
        match start {
            Start::Attempt(attempt, standing) | Start::Candidate(attempt, standing) => {
                self.tasks.set_claimed(&id, true);
                self.tasks.set_standing(&id, standing);
                self.attempts += u64::from(!is_choice);
                self.transitions += 1;
                if let Some(lease) = self.in_flight.remove(&admission) {
                    self.in_flight.insert(Flight::Attempt(attempt), lease);
                }
            }
            Start::Delivery(standing) => {
                self.end_flight(&admission);
                self.proceed(&id, Next::Deliver, standing);
            }
            Start::Changed(standing) => {
                self.end_flight(&admission);
                self.proceed(&id, Next::Release, standing);
                if standing.is_wanted {
                    self.tasks.set_stage(&id, Stage::Outdated);
                    self.changes.is_stale = true;
                    self.changes.has_looked = false;
                }
            }
            Start::Obstacle(reason) => self.defer(id, reason, true),
        }
    }

    /// Why no attempt at the task may start, whoever would make it.
    fn limit_on(&mut self, id: &TaskId) -> Option<Reason> {
        let (task, standing) = self.tasks.get(id)?;
        if self.is_being_written(task) {
            return Some(Reason::BeingWritten);
        }
        if standing.needs_only_choice {
            return None;
        }
        let most = self.rules.max_pending;
        if standing.status == Status::Pending && (1..=self.tasks.awaiting_merge()).contains(&most) {
            return Some(Reason::MaxPending { most });
        }
        let limits = [
            (self.rules.max_attempts, self.attempts),
            (self.rules.max_transitions, self.transitions),
        ];
        let (limit, _) =
            limits.into_iter().find(|(limit, taken)| (1..=*taken).contains(&limit.most))?;
        let reason = Reason::StepLimit { setting: limit.setting.into(), most: limit.most };
        self.halt = Some(Halted { cause: Halt::StepLimit, words: reason.to_string(), until: None });
        Some(reason)
    }

    pub(crate) fn sessions_of(&self, agent: &str) -> usize {
        self.in_flight.values().filter(|lease| lease.agent.as_deref() == Some(agent)).count()
    }

    fn start(&mut self, id: TaskId, agent: Option<Picked>) {
        let session = self.free_sessions.pop().unwrap_or_else(|| {
            self.sessions_opened += 1;
            self.sessions_opened
        });
        if let Some(lease) = self.in_flight.get_mut(&Flight::Admission(id.clone())) {
            lease.session = Some(session);
            lease.agent = agent.as_ref().map(|picked| picked.name.clone());
        }
        self.turns.take(&id);
        self.are_waits_stale = true;
        // Another step may give room back.
        let is_other_step = |flight: &Flight| {
            *flight == Flight::Round || flight.task().is_some_and(|other| *other != id)
        };
        let can_wait_for_room = self.stays_up()
            || self.tasks.candidates(&id) > 0
            || self.in_flight.keys().any(is_other_step);
        self.actions.push(Action::Start {
            task: id,
            session,
            agent,
            can_wait_for_room,
            wakes: self.changes.is_drained,
        });
    }

    fn defer(&mut self, id: TaskId, reason: Reason, announce: bool) {
        self.end_flight(&Flight::Admission(id.clone()));
        self.tasks.set_stage(&id, Stage::Deferred);
        self.turns.pause(&id);
        self.are_waits_stale = true;
        self.actions.push(Action::Defer { task: id, reason, announce });
    }
}
