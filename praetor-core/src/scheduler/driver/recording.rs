//! Records what steps report, by the rules in `outcome`.

use std::sync::Arc;

use praetor_graph::Key;

use super::Driver;
use super::threads::Report;
use crate::agents;
use crate::base::{Error, ErrorKind, Result};
use crate::config::keys;
use crate::delivery::StepHandle;
use crate::model::{
    AttemptId, Candidate, Delivered, Entry, EventKind, Feedback, Reason, Setback, Status, Step,
};
use crate::scheduler::contest;
use crate::scheduler::outcome::{self, Finished, Next, Pass};
use crate::scheduler::stall::StallRules;
use crate::scheduler::state::{Flight, Input};
use crate::store::Durability;

impl Driver<'_, '_> {
    pub(super) fn record_report(
        &mut self,
        key: Key,
        flight: Flight,
        report: Report,
        handle: Option<Arc<StepHandle>>,
    ) -> Result<Input> {
        let (owned, mut is_progress) = (handle, false);
        let handle = owned.as_deref();
        let attempt = match &flight {
            Flight::Attempt(attempt) => Some(attempt.number),
            _ => None,
        };
        let competing = attempt.filter(|_| handle.is_some_and(|it| it.is_competing));
        let mut ended = |driver: &mut Self, mut pass: Pass, size| {
            driver.fault = driver.fault.take().or(pass.shortage.take());
            // `max-wait` counts from the start of an outage, however long the attempt had run.
            is_progress = match &pass.result {
                Err(Setback::Paused(reason)) => {
                    matches!(reason, Reason::ProviderDown { .. } | Reason::ToolServerDown { .. })
                }
                _ => true,
            };
            match competing {
                Some(attempt) => driver.record_candidate(key, (attempt, size), pass, handle),
                None => driver.conclude(key, pass, handle),
            }
        };
        let next = match report {
            Report::Attempted(pass) => Some(ended(self, pass, None)?),
            Report::Competed(pass, size) => Some(ended(self, pass, size)?),
            Report::Failed(error) if attempt.is_some() => {
                let failed = |reason| Setback::Fatal(Feedback::new(Step::Setup, reason));
                let setback = self.absorb(error).map_or(Setback::Interrupted, failed);
                Some(ended(self, Pass::stopped(setback), None)?)
            }
            Report::Chose(verdict) => {
                Some(self.record(key, false, handle, Durability::Synced, |entry, events| {
                    contest::conclude(entry, verdict, events)
                })?)
            }
            Report::Delivered(candidate, Ok(Delivered::Queued(commit))) => {
                Some(self.enqueue(key, candidate, commit, owned.clone())?)
            }
            Report::Delivered(candidate, delivered) => Some(self.record_delivery(
                key,
                (candidate, delivered),
                handle,
                Durability::Synced,
            )?),
            Report::Completed(completion) => {
                if let Some((completion, handle)) = completion.zip(handle) {
                    completion.record(self.cx, &mut self.board, key, handle)?;
                }
                None
            }
            Report::Failed(error) => {
                if let Some(why) = self.absorb(error) {
                    self.job(key).notice(format!("its hooks did not run: {why}"));
                }
                None
            }
        };
        Ok(Input::Ended {
            flight,
            outcome: next.map(|next| (next, self.standing(key))),
            is_progress,
        })
    }

    /// A failure to store this costs nothing unless the run dies too, so the attempt goes on.
    pub(super) fn record_finished(&mut self, attempt: AttemptId, finished: Finished) {
        let (key, owner, number) = (self.key(&attempt.task), self.run.owner, attempt.number);
        let Some((key, handle)) = key.zip(self.handles.get(&Flight::Attempt(attempt))) else {
            return;
        };
        let _ = self.board.update_as(key, Durability::Deferred, |entry, _| {
            if handle.is_competing {
                contest::change(entry, number, |own| outcome::after_executor(own, finished));
            } else if entry.record.owner.as_deref() == Some(owner)
                && !handle.is_superseded_in(&entry.record)
            {
                outcome::after_executor(entry, finished);
            }
        });
    }

    pub(super) fn record_delivery(
        &mut self,
        key: Key,
        (candidate, delivered): (Option<Box<Candidate>>, Result<Delivered>),
        handle: Option<&StepHandle>,
        durability: Durability,
    ) -> Result<Next> {
        let stuck = |error| Delivered::Stuck(Reason::HostError { error });
        let delivered = delivered
            .unwrap_or_else(|error| self.absorb(error).map_or(Delivered::Interrupted, stuck));
        self.looks.forget(&self.board.entry(key).task.id);
        let arrived = matches!(delivered, Delivered::Arrived(_));
        if arrived {
            self.obstacles.on_arrival(&self.board.entry(key).task.id);
        }
        self.record(key, arrived, handle, durability, |entry, events| {
            entry.record.progress.candidate = candidate;
            outcome::after_delivery(entry, delivered, events)
        })
    }

    pub(super) fn conclude(
        &mut self,
        key: Key,
        pass: Pass,
        handle: Option<&StepHandle>,
    ) -> Result<Next> {
        let rule = self.rule_for(key, pass);
        self.record(key, false, handle, Durability::Synced, rule)
    }

    /// What `pass` does to the task, or to one of its candidates.
    pub(super) fn rule_for(
        &self,
        key: Key,
        pass: Pass,
    ) -> impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> Next + use<> {
        let settings = self.cx.settings.for_task(&self.board.entry(key).task);
        move |entry, events| {
            let (task, progress) = (&entry.task, &entry.record.progress);
            let named = progress.identity.as_ref().and_then(|it| it.agent.as_deref());
            let agent = settings.unless_flagged(named).unwrap_or(settings.agent());
            let stall_rules = settings.is_on(&keys::STALL).then(|| {
                let mut spares = agents::fallbacks(&settings, agent).into_iter();
                StallRules {
                    window: settings.count(&keys::STALL_WINDOW),
                    threshold: settings.number(&keys::STALL_THRESHOLD),
                    agent: agent.into(),
                    spare: spares
                        .find(|(kind, _)| kind.is_none() && task.run.is_none())
                        .map(|(_, name)| name),
                }
            });
            let is_revision = progress.is_for_pull_request() && progress.is_being_repaired();
            outcome::after_attempt(
                entry,
                pass,
                settings.count(if is_revision { &keys::PULL_REQUEST_ROUNDS } else { &keys::RETRY }),
                stall_rules.as_ref(),
                events,
            )
        }
    }

    /// Makes a task pending that was between two steps when the run stopped. A result that a merge
    /// has yet to get to waits for a person again.
    pub(super) fn hand_back(&mut self, key: Key) -> Result<()> {
        let (is_merge, delivery) = (self.run.is_merge(), self.rounds.remove(&self.id(key)));
        let release = |entry: &mut Entry, events: &mut Vec<EventKind>| {
            let has_branch =
                entry.record.progress.candidate.as_ref().is_some_and(|it| it.published.is_some());
            let waits = is_merge && entry.record.is_queued() && has_branch;
            outcome::after_delivery(
                entry,
                if waits { Delivered::Waits(None) } else { Delivered::Interrupted },
                events,
            )
        };
        self.record(key, false, delivery.as_deref(), Durability::Synced, release).map(drop)
    }

    /// Returns the reason if an error fails only its task. Any other error stops the run.
    fn absorb(&mut self, error: Error) -> Option<String> {
        let error = self.cx.explained(error);
        if error.kind() == ErrorKind::Host {
            return Some(error.brief());
        }
        self.fault.get_or_insert(error);
        None
    }

    /// Applies a rule to a task under way. If a person has changed its status meanwhile, the result
    /// is kept and their status stands. If they have reset it, the result is not even kept. Neither
    /// holds for a result that has `arrived` already.
    pub(super) fn record(
        &mut self,
        key: Key,
        arrived: bool,
        handle: Option<&StepHandle>,
        durability: Durability,
        rule: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> Next,
    ) -> Result<Next> {
        let (owner, watched) = (self.run.owner, self.watched);
        let (mut journal, mut is_rejected) = (handle.map(|handle| &handle.journal), false);
        let obstacles = &mut self.obstacles;
        let next = self.board.update_as(key, durability, |entry, events| {
            let is_overruled = entry.record.owner.as_deref() != Some(owner) && !arrived;
            // A claim sets the target, and only a reset clears it.
            let is_reset = entry.record.progress.target.is_none()
                || entry.record.owner.is_some()
                || entry.record.status == Status::Pending
                || handle.is_some_and(|handle| handle.is_superseded_in(&entry.record));
            if is_overruled && is_reset {
                journal = None;
                return Next::Release;
            }
            let their_status = entry.record.status;
            journal = journal.filter(|journal| journal.close(&mut entry.record.progress));
            let mut next = rule(entry, events);
            if is_overruled {
                entry.set(their_status, None);
                next = Next::Release;
            }
            if let Some(obstacle) = entry.record.obstacle().filter(|it| obstacles.is_news(it)) {
                events.push(EventKind::Obstructed { reason: obstacle.to_string() });
            }
            let (status, progress) = (entry.record.status, &mut entry.record.progress);
            progress.ending_due = watched.has(status);
            if status == Status::Done && !progress.ending_due {
                progress.scratch.take();
            }
            is_rejected = events.iter().any(|event| matches!(event, EventKind::Rejected(_)));
            next
        })?;
        if let Some(journal) = journal {
            journal.discard()?;
        }
        if is_rejected {
            (self.run.on_rejection)(&self.id(key))?;
        }
        Ok(next)
    }
}
