//! Carries out a task's admission, up to its claim and the start of its attempt.

use std::sync::Arc;
use std::time::SystemTime;

use praetor_graph::Key;

use super::agent_choice::{self, AgentChoice};
use super::candidates::{self, Due};
use super::threads::{Message, Report, guarded};
use super::{Driver, choosing, obstacles, pipeline};
use crate::base::{Result, files};
use crate::config::keys;
use crate::delivery::pull_request::missing_consent;
use crate::delivery::{Job, SessionInfo, attempt_key, keep_gates};
use crate::model::{
    EventKind, MergeStrategy, PickRule, Picked, Reason, Setback, Status, Target, Task,
};
use crate::scheduler::outcome::{Next, Pass};
use crate::scheduler::state::{Flight, Input, Start};
use crate::scheduler::{Scope, contest, recovery};
use crate::store::Durability;
use crate::workspace::{Room, target_of};

/// The parts of a task on which its admission depends.
pub(super) fn needs(task: &Task) -> impl PartialEq {
    (&task.depends_on, &task.agent, task.run.is_some(), task.merge_strategy, &task.candidates)
}

impl Driver<'_, '_> {
    pub(super) fn examine(&mut self, key: Key) -> Result<Option<Input>> {
        let target = self.target(key);
        recovery::recognise(self.cx, &mut self.board, key, &target)?;
        self.ask_for_turn(key);
        Ok(Some(Input::Examined { task: self.id(key), standing: self.standing(key) }))
    }

    pub(super) fn pick_agent(&mut self, key: Key) -> Result<Option<Input>> {
        if let Some(record) = self.contest_record(key) {
            return self.pick_for_candidates(key, record);
        }
        let (job, id, is_merge) = (self.job(key), self.id(key), self.run.is_merge());
        // Hooks are asked once for an attempt, however often it is put off.
        let choice = self.choices.get(&id).cloned();
        if agent_choice::is_instant(&job, choice.as_ref(), is_merge) {
            return self.on_agent_picked(key, agent_choice::pick_agent(&job, choice, is_merge)?);
        }
        self.spawn(move || {
            Message::AgentPicked(
                id,
                Box::new(guarded(|| agent_choice::pick_agent(&job, choice, is_merge))),
            )
        })?;
        Ok(None)
    }

    pub(super) fn on_agent_picked(
        &mut self,
        key: Key,
        AgentChoice { task, choice, availability }: AgentChoice,
    ) -> Result<Option<Input>> {
        if needs(&task) != needs(&self.board.entry(key).task) {
            return self.pick_agent(key);
        }
        if let Some(choice) = choice {
            self.choices.insert(task.id.clone(), choice);
        }
        self.due = None;
        Ok(Some(Input::AgentPicked { task: task.id.clone(), availability }))
    }

    pub(super) fn defer(&mut self, key: Key, reason: Reason, announce: bool) -> Result<()> {
        if self.board.entry(key).record.reason.as_ref() == Some(&reason) {
            return Ok(());
        }
        self.board.update_as(key, Durability::Deferred, |entry, events| {
            if matches!(entry.record.status, Status::Pending | Status::Running) {
                events.extend(announce.then(|| EventKind::Notice { message: reason.to_string() }));
                entry.record.reason = Some(reason);
            }
        })
    }

    pub(super) fn refuse(
        &mut self,
        key: Key,
        reason: Reason,
        is_claimed: bool,
    ) -> Result<Option<Input>> {
        let next = if is_claimed {
            self.conclude(key, Pass::stopped(Setback::Postponed(reason)), None)?
        } else {
            self.board.update(key, |entry, events| {
                events.push(EventKind::Notice { message: reason.to_string() });
                entry.record.reason =
                    Some(reason).filter(|_| entry.record.status == Status::Pending);
                Next::Postpone
            })?
        };
        let outcome = Some((next, self.standing(key)));
        Ok(Some(Input::Ended {
            flight: Flight::Admission(self.id(key)),
            outcome,
            is_progress: false,
        }))
    }

    pub(super) fn start(
        &mut self,
        key: Key,
        session: usize,
        picked: Option<Picked>,
        can_wait_for_room: bool,
        wakes: bool,
    ) -> Result<Option<Input>> {
        let (task, source) = (self.id(key), self.board.source.name());
        if let Some(reason) = self.obstacle(key, can_wait_for_room)? {
            return Ok(Some(Input::Started { task, start: Start::Obstacle(reason) }));
        }
        if wakes {
            self.cx.store().emit(source, None, EventKind::Woke);
        }
        let session = self.run.session.clone().unwrap_or_else(|| SessionInfo::numbered(session));
        let due = self.due.take().filter(|(of, _)| *of == task).map(|(_, due)| due);
        let next = self.claim(key, &session.name, picked.as_ref(), due)?;
        if matches!(self.run.scope, Scope::Merge(_) | Scope::Task(_)) {
            // A loop beside this merge takes the task back if the merge dies, so it must know of it.
            let _ = self.cx.store().ring(source);
        }
        let start = match next {
            Next::Deliver | Next::Queue => Start::Delivery(self.standing(key)),
            Next::Postpone | Next::Release => Start::Changed(self.standing(key)),
            Next::Attempt => {
                let job = self.job_for(key, due);
                // Only an attempt of the whole task can go on in a session's conversation.
                let has_conversation =
                    session.has_conversation && job.attempt_id().candidate.is_none();
                let session = SessionInfo { has_conversation, ..session };
                let mut job = Job { agent: picked.map(|picked| picked.name), session, ..job };
                let (attempt, choice) =
                    (job.attempt_id(), self.choices.remove(&task).unwrap_or_default());
                let (sender, id) = (self.sender.clone(), attempt.clone());
                let on_finished =
                    move |it| drop(sender.send(Message::Finished(id.clone(), Box::new(it))));
                let spawned = choice.apply(&mut job.settings).and_then(|()| {
                    self.spawn_step(Flight::Attempt(attempt.clone()), job, move |job| match due {
                        None => pipeline::run(job, &on_finished).map(Report::Attempted),
                        Some(Due::Candidate(_)) => pipeline::run(job, &on_finished)
                            .map(|pass| candidates::report(job, pass)),
                        Some(Due::Choice) => choosing::run(job),
                    })
                });
                if let Err(error) = spawned {
                    return self.hand_back(key).and(Err(error));
                }
                match due {
                    Some(Due::Candidate(_)) => Start::Candidate(attempt, self.standing(key)),
                    _ => Start::Attempt(attempt, self.standing(key)),
                }
            }
        };
        Ok(Some(Input::Started { task, start }))
    }

    fn obstacle(&mut self, key: Key, can_wait_for_room: bool) -> Result<Option<Reason>> {
        let entry = self.board.entry(key);
        if let Some(reason) = missing_consent(self.cx, entry)? {
            return Ok(Some(reason));
        }
        if !self.run.scope.needs_attempt(entry) {
            return Ok(None);
        }
        match self.cx.require_room(Room::ToStart) {
            Err(error) if can_wait_for_room => {
                return Ok(Some(Reason::Shortage { error: error.to_string() }));
            }
            other => other?,
        }
        let target = self.target(key);
        obstacles::missing_work(self.cx, &self.board, key, &target, &mut self.committed_ancestry)
    }

    /// Claims a task, if it is still as the board has it. Returns what it needs next.
    fn claim(
        &mut self,
        key: Key,
        session: &str,
        picked: Option<&Picked>,
        due: Option<Due>,
    ) -> Result<Next> {
        let listed = Arc::clone(&self.board.entry(key).task);
        let (cx, scope, owner, target) =
            (self.cx, &self.run.scope, self.run.owner, &self.run.target);
        let (source, needed_attempt) =
            (self.board.source, scope.needs_attempt(self.board.entry(key)));
        let was_only_judged = self.board.entry(key).record.progress.needs_only_judging();
        let (has_rivals, candidate) =
            (self.attempts_at(key).next().is_some(), due.and_then(Due::number));
        self.board.update_about((key, candidate), Durability::Synced, |entry, events| {
            let ours = entry.record.owner.as_deref() == Some(owner);
            if has_rivals && !ours {
                return Ok(Next::Release);
            }
            let as_listed =
                has_rivals || entry.unreadable.is_none() && needs(&entry.task) == needs(&listed);
            if ours && !as_listed && entry.unreadable.is_none() {
                entry.set(Status::Pending, None);
                return Ok(Next::Release);
            }
            if !(ours || as_listed && scope.covers(entry)) {
                return Ok(Next::Release);
            }
            let attempt = scope.needs_attempt(entry);
            // A person has taken its work back since it was admitted with no executor.
            if attempt && !needed_attempt
                || was_only_judged && !entry.record.progress.needs_only_judging()
            {
                if ours {
                    entry.set(Status::Pending, None);
                }
                return Ok(Next::Release);
            }
            let settings = cx.settings.for_task(&entry.task);
            if !ours {
                contest::resume(&mut entry.record.progress);
            }
            let takes_first = settings.pick() == PickRule::First;
            if attempt && contest::open(entry, takes_first, settings.check_flags().1) {
                files::remove(&source.log_path(cx.project(), &entry.task.id))?;
            }
            if attempt && !Due::still_holds(due, &entry.record.progress) {
                if ours && !has_rivals {
                    entry.set(Status::Pending, None);
                }
                return Ok(Next::Release);
            }
            if let (Scope::Merge(order), false) = (scope, ours) {
                let (id, progress) = (&entry.task.id, &mut entry.record.progress);
                progress.candidate.iter_mut().try_for_each(|it| keep_gates(cx, source, id, it))?;
                order.approve(id, progress, settings.is_on(&keys::AUTO_MERGE));
                if entry.record.status == Status::MergeFailed && progress.is_for_pull_request() {
                    progress.renew_rounds();
                }
            }
            entry.set(Status::Running, None);
            entry.record.owner = Some(owner.into());
            let (progress, merging) =
                (&mut entry.record.progress, matches!(scope, Scope::Merge { .. }));
            progress.has_lost_turn |= !ours && !progress.contested.is_empty();
            // Work that has yet to be done is as automatic as the run that does it.
            if progress.candidate.is_none() && progress.unjudged().is_none() && !merging {
                (progress.automatic, progress.land) = (false, false);
            }
            progress.automatic |= !merging && settings.merge_strategy() == MergeStrategy::Auto;
            progress.land |= progress.automatic;
            progress.redone.take_if(|_| progress.automatic);
            // A base branch that is named for the merge beats the one that the task started from.
            let renamed = merging
                && settings.is_set(keys::BASE_BRANCH.name)
                && progress.target != Some(Target::Checkout);
            if renamed && !progress.is_for_pull_request() {
                progress.target = Some(target.clone());
            } else if progress.target.is_none() {
                progress.target = Some(target_of(cx, &settings, target)?);
            }
            progress.stacks |= progress.is_for_pull_request() && settings.is_on(&keys::STACK);
            if !attempt {
                return Ok(Next::Deliver);
            }
            // The attempt that a worker has gone on with is still the same one.
            let key = || attempt_key(&entry.task, &entry.record.progress);
            let begun =
                cx.farm.as_ref().map(|it| it.begun(source.name(), entry.task.id.as_str(), &key()));
            let is_begun = begun.transpose()?.flatten().is_some();
            let (agent, record) = (picked.map_or("run", |picked| &picked.name), &mut entry.record);
            let attempt = match due {
                Some(Due::Candidate(number)) => contest::start(record, number, agent),
                Some(Due::Choice) => None,
                None if record.progress.needs_only_judging() => None,
                None => {
                    record.attempts += u32::from(!is_begun);
                    Some(record.attempts)
                }
            };
            let Some(attempt) = attempt else { return Ok(Next::Attempt) };
            record.progress.began.get_or_insert_with(SystemTime::now);
            events.extend(picked.and_then(|picked| picked.switch.clone()));
            let (session, agent) = (session.into(), agent.into());
            events.push(match is_begun {
                true => EventKind::AttemptAdopted { attempt, session, agent },
                false => EventKind::AttemptStarted { attempt, session, agent },
            });
            Ok(Next::Attempt)
        })?
    }
}
