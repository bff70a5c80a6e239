//! Admits a task's candidates one by one, and records what each has made.

use std::sync::Arc;

use praetor_graph::Key;
use praetor_turn::Urgency;

use super::Driver;
use super::admission::needs;
use super::agent_choice;
use super::threads::{Message, Report, guarded};
use crate::agents;
use crate::base::Result;
use crate::delivery::{Job, StepHandle};
use crate::model::{ChangeSize, EventKind, PickRule, Progress, Record, Resume, Status, Task};
use crate::scheduler::contest;
use crate::scheduler::outcome::{Next, Pass};
use crate::scheduler::state::{Availability, Flight, Input};
use crate::steps::hooks::Choice;
use crate::store::Durability;

/// A step of a contest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Due {
    /// A pass of the candidate with this number.
    Candidate(u32),
    /// The choice, without any that have not passed by then.
    Choice,
}

impl Due {
    pub(super) fn number(self) -> Option<u32> {
        match self {
            Self::Candidate(number) => Some(number),
            Self::Choice => None,
        }
    }

    /// Whether the step that was admitted is still one for the task. `None` is one outside a contest.
    pub(super) fn still_holds(due: Option<Self>, progress: &Progress) -> bool {
        match (due, progress.open_contest()) {
            (Some(Self::Candidate(number)), _) => {
                contest::startable(progress).iter().any(|it| it.number() == number)
            }
            (Some(Self::Choice), open) => open.is_some(),
            (None, open) => open.is_none(),
        }
    }
}

/// Who can take each of a contest's possible next steps.
pub(super) struct Picks {
    /// The task and its progress when that was asked.
    task: Arc<Task>,
    progress: Progress,
    /// What hooks chose, if they were asked.
    choice: Option<Choice>,
    /// In the order of preference.
    steps: Vec<(Due, Availability)>,
}

impl<'env> Driver<'_, 'env> {
    /// The task's record as a claim would leave it, if its next step belongs to a contest.
    pub(super) fn contest_record(&self, key: Key) -> Option<Record> {
        let entry = self.board.entry(key);
        if entry.task.candidates.is_none() && entry.record.progress.contest.is_none() {
            return None;
        }
        let mut claimed = entry.clone();
        if !self.owns(entry) {
            contest::resume(&mut claimed.record.progress);
        }
        let settings = self.cx.settings.for_task(&entry.task);
        contest::open(&mut claimed, settings.pick() == PickRule::First, settings.check_flags().1);
        Some(claimed.record).filter(|it| it.progress.open_contest().is_some())
    }

    /// The handles of the task's attempts that are in flight.
    pub(super) fn attempts_at(&self, key: Key) -> impl Iterator<Item = &Arc<StepHandle>> {
        let id = &self.board.entry(key).task.id;
        let is_its = move |flight: &Flight| matches!(flight, Flight::Attempt(it) if it.task == *id);
        self.handles.iter().filter(move |(flight, _)| is_its(flight)).map(|(_, handle)| handle)
    }

    /// The job for a step that has been claimed.
    pub(super) fn job_for(&self, key: Key, due: Option<Due>) -> Job<'env> {
        let record = &self.board.entry(key).record;
        let number = due.and_then(Due::number);
        match number.and_then(|number| record.progress.open_contest()?.entrant(number)) {
            Some(entrant) => self.job_with(key, &record.of_entrant(entrant)),
            None => self.job(key),
        }
    }

    pub(super) fn pick_for_candidates(
        &mut self,
        key: Key,
        record: Record,
    ) -> Result<Option<Input>> {
        let (id, task, progress) = (self.id(key), &self.board.entry(key).task, &record.progress);
        let jobs = contest::startable(progress).into_iter().map(|entrant| {
            (
                Due::Candidate(entrant.number()),
                self.job_with(key, &contest::record_of(&record, entrant)),
            )
        });
        let mut jobs: Vec<_> = jobs.collect();
        if contest::finalists(progress).len() > 1 && self.has_reviewer(key) {
            jobs.push((Due::Choice, self.job_with(key, &record)));
        }
        let (task, mut choice) = (Arc::clone(task), self.choices.get(&id).cloned());
        let is_instant =
            jobs.iter().all(|(_, job)| agent_choice::is_instant(job, choice.as_ref(), false));
        let pick = move || {
            let mut steps = Vec::new();
            for (due, job) in jobs {
                // Hooks choose only for a candidate that an agent is to work on.
                let is_attempt = due != Due::Choice && !job.record.progress.needs_only_judging();
                let known = if is_attempt { choice.clone() } else { Some(Choice::default()) };
                let picked = agent_choice::pick_agent(&job, known, false)?;
                choice = picked.choice.filter(|_| is_attempt).or(choice);
                let is_certain = matches!(
                    picked.availability,
                    Availability::Nobody | Availability::Agent { cap: None, .. }
                );
                steps.push((due, picked.availability));
                if is_certain {
                    break;
                }
            }
            Ok(Picks { task, progress: record.progress, choice, steps })
        };
        if is_instant {
            return self.on_candidates_picked(key, pick()?);
        }
        self.spawn(move || Message::CandidatesPicked(id, Box::new(guarded(pick))))?;
        Ok(None)
    }

    pub(super) fn on_candidates_picked(&mut self, key: Key, picks: Picks) -> Result<Option<Input>> {
        let (task, Picks { task: asked, progress, choice, mut steps }) = (self.id(key), picks);
        let is_same = self.contest_record(key).is_some_and(|now| now.progress == progress);
        if !is_same || needs(&asked) != needs(&self.board.entry(key).task) {
            return self.pick_agent(key);
        }
        let for_choice = steps.pop_if(|(due, _)| *due == Due::Choice).map(|(_, it)| it);
        let is_idle = self.attempts_at(key).next().is_none();
        let (due, availability) = match self.next_candidate(&progress, &mut steps) {
            Some(step) => step,
            None if is_idle && may_choose_without(&progress, &steps) => {
                self.note_unavailable(key, &steps)?;
                (Due::Choice, for_choice.unwrap_or(Availability::Nobody))
            }
            // It waits as a pending task, and for what its other candidates wait for.
            None if is_idle && self.owns(self.board.entry(key)) => {
                let next = self.record(key, false, None, Durability::Synced, contest::release)?;
                let outcome = Some((next, self.standing(key)));
                let flight = Flight::Admission(task);
                return Ok(Some(Input::Ended { flight, outcome, is_progress: false }));
            }
            None => {
                let soonest = steps.into_iter().min_by_key(|(_, it)| it.patience());
                soonest.unwrap_or((Due::Choice, Availability::BeingProbed))
            }
        };
        let entrant = due.number().and_then(|number| progress.open_contest()?.entrant(number));
        match choice.filter(|_| entrant.is_some_and(|it| !it.progress.needs_only_judging())) {
            Some(choice) => self.choices.insert(task.clone(), choice),
            None => self.choices.remove(&task),
        };
        self.due = Some((task.clone(), due));
        Ok(Some(Input::AgentPicked { task, availability }))
    }

    /// Takes the step that can start, or else one that can in a moment. A candidate does not get
    /// ahead of one with fewer attempts that only waits for a session.
    fn next_candidate(
        &self,
        progress: &Progress,
        steps: &mut Vec<(Due, Availability)>,
    ) -> Option<(Due, Availability)> {
        let ranks = steps.iter().enumerate().filter_map(|(place, (due, availability))| {
            let must_wait = match availability {
                Availability::Nobody => false,
                Availability::Agent { picked, cap } => {
                    cap.is_some_and(|most| self.scheduler.sessions_of(&picked.name) >= most)
                }
                Availability::BeingProbed => true,
                _ => return None,
            };
            let entrant = progress.open_contest()?.entrant(due.number()?)?;
            Some((entrant.progress.retries_used, must_wait, place))
        });
        let (.., place) = ranks.min()?;
        Some(steps.remove(place))
    }

    /// Records why candidates are about to be left out of the choice.
    fn note_unavailable(&mut self, key: Key, steps: &[(Due, Availability)]) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        }
        self.board.update_as(key, Durability::Deferred, |entry, _| {
            let Some(contest) = &mut entry.record.progress.contest else { return };
            for (due, availability) in steps {
                if let Some(entrant) = due.number().and_then(|it| contest.entrant_mut(it)) {
                    entrant.reason = availability.reason().cloned();
                }
            }
        })
    }

    fn has_reviewer(&self, key: Key) -> bool {
        let entry = self.board.entry(key);
        agents::reviewer(&Job::settings_for(self.cx, &entry.task, &entry.record)).is_some()
    }

    /// Records the end of a candidate's pass, and what follows for the task if it was the last.
    pub(super) fn record_candidate(
        &mut self,
        key: Key,
        ended @ (attempt, _): (u32, Option<ChangeSize>),
        pass: Pass,
        handle: Option<&StepHandle>,
    ) -> Result<Next> {
        let (rule, mut is_rejected, mut closed) = (self.rule_for(key, pass), false, None);
        let entrants = self.board.entry(key).record.progress.open_contest().map(|it| &it.entrants);
        let number =
            entrants.and_then(|all| Some(all.iter().find(|it| it.attempt == attempt)?.number()));
        self.board.update_about((key, number), Durability::Synced, |entry, events| {
            contest::after_attempt(entry, ended, events, |own, events| {
                closed = handle.filter(|it| it.journal.close(&mut own.record.progress));
                rule(own, events)
            });
            // That was why another could not start, which is asked anew.
            entry.record.reason.take_if(|_| entry.record.status == Status::Running);
            is_rejected = events.iter().any(|event| matches!(event, EventKind::Rejected(_)));
        })?;
        closed.map(|handle| handle.journal.discard()).transpose()?;
        if is_rejected {
            (self.run.on_rejection)(&self.id(key))?;
        }
        let entry = self.board.entry(key);
        if contest::has_first(&entry.record.progress) {
            self.attempts_at(key).for_each(|rival| rival.cancel.request(Urgency::Kill));
        }
        if !self.owns(entry) {
            return Ok(Next::Release);
        }
        if self.attempts_at(key).next().is_some() || self.scheduler.is_admitting(&entry.task.id) {
            return Ok(Next::Attempt);
        }
        let has_reviewer = self.has_reviewer(key);
        self.record(key, false, None, Durability::Synced, |entry, events| {
            contest::advance(entry, has_reviewer, events)
        })
    }
}

/// Whether the choice is made without these candidates, whose agents cannot be had. It waits for
/// any whose work is finished, and needs only its review.
fn may_choose_without(progress: &Progress, steps: &[(Due, Availability)]) -> bool {
    let left_out =
        steps.iter().filter_map(|(due, _)| progress.open_contest()?.entrant(due.number()?));
    steps.is_empty()
        || contest::has_pass(progress)
            && left_out.into_iter().all(|it| !it.progress.needs_only_judging())
}

/// The report of a candidate's pass.
pub(super) fn report(job: &Job<'_>, pass: Pass) -> Report {
    let work = match (&pass.result, &pass.resume) {
        (Ok(result), _) | (_, Some(Resume::Review(result))) => Some(&result.work),
        (_, Some(Resume::Tree(work))) => Some(work),
        _ => pass.judged.as_ref().map(|kept| &kept.work),
    };
    let size = work.and_then(|work| {
        let objects = job.cx.repo().ok()?.objects().ok()?;
        objects.change_size(objects.tree_of(work.start).ok()?, work.tree).ok()
    });
    Report::Competed(pass, size)
}
