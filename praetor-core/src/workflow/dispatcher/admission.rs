//! Decides whether a ready task may start, and with which agent, and claims it.

use std::sync::Arc;
use std::time::SystemTime;

use praetor_graph::{Key, State};

use super::{Dispatcher, Report, Scope, guarded};
use crate::agents::{self, Pick, Picked};
use crate::base::{ErrorKind, Result};
use crate::config::keys;
use crate::model::{EventKind, Halt, Layer, MergeStrategy, Resume, Status, Target, Task};
use crate::store::Durability;
use crate::workflow::attempt::{LocalWorker, Worker};
use crate::workflow::hooks::Choice;
use crate::workflow::outcome::Next;
use crate::workflow::pipeline::{self, Pass, Verdict};
use crate::workflow::{Job, checks, obstacles, review, settle};

enum Admission {
    /// With the agent that makes the attempt, if it needs one.
    Start(Option<Picked>),
    /// The task waits, for a reason that is worth a notice.
    Obstacle(String),
    /// The task waits for a reason that many may share, so there is no notice.
    Queue(String),
    /// No agent can take it in this run.
    Refuse(String),
}

/// What keeps ready tasks from starting though sessions are free.
pub(super) struct Halted {
    pub(super) cause: Halt,
    pub(super) reason: String,
    /// When the halt ends by itself.
    pub(super) until: Option<SystemTime>,
}

/// The parts of a task on which its admission depends.
fn needs(task: &Task) -> impl PartialEq {
    (&task.depends_on, &task.agent, task.run.is_some())
}

impl Dispatcher<'_, '_> {
    pub(super) fn begin(&mut self, key: Key) -> Result<()> {
        if settle::recognise(self.cx, &mut self.board, key, &self.target)? {
            return self.proceed(key, Next::Release);
        }
        let (reason, announce) = match self.admit(key)? {
            Admission::Start(picked) => {
                let worker = self.idle.pop().unwrap_or_else(|| {
                    self.workers_made += 1;
                    Arc::new(LocalWorker::new(format!("session-{:02}", self.workers_made), None))
                });
                return self.take(key, worker, picked);
            }
            Admission::Refuse(reason) => return self.refuse(key, reason),
            Admission::Obstacle(reason) => (reason, true),
            Admission::Queue(reason) => (reason, false),
        };
        self.board.graph.set(key, State::Parked);
        self.deferred.push(key);
        if self.board.entry(key).record.reason.as_ref() == Some(&reason) {
            return Ok(());
        }
        self.board.update_as(key, Durability::Deferred, |entry, events| {
            if matches!(entry.record.status, Status::Pending | Status::Running) {
                events.extend(announce.then(|| EventKind::Notice { message: reason.clone() }));
                entry.record.reason = Some(reason);
            }
        })
    }

    fn refuse(&mut self, key: Key, reason: String) -> Result<()> {
        if self.flights.contains_key(&self.board.entry(key).task.id) {
            let next = self.conclude(key, Pass::of(Verdict::Postponed(reason)))?;
            return self.proceed(key, next);
        }
        self.halt.get_or_insert(Halted {
            cause: Halt::AgentDown,
            reason: reason.clone(),
            until: None,
        });
        self.board.update(key, |entry, events| {
            events.push(EventKind::Notice { message: reason.clone() });
            entry.record.reason = Some(reason).filter(|_| entry.record.status == Status::Pending);
        })?;
        self.proceed(key, Next::Postpone)
    }

    fn admit(&mut self, key: Key) -> Result<Admission> {
        if !self.scope.needs_attempt(self.board.entry(key)) {
            return Ok(Admission::Start(None));
        }
        if self.is_being_written(&self.board.entry(key).task) {
            return Ok(Admission::Queue("its file is being written".into()));
        }
        let most = self.cx.settings.count(&keys::MAX_PENDING);
        let is_new = self.board.entry(key).record.status == Status::Pending;
        if is_new && (1..=self.awaiting_merge).contains(&most) {
            let reason = format!("max-pending ({most}) is reached; merge or reject a result");
            return Ok(Admission::Queue(reason));
        }
        let steps =
            [(keys::MAX_ITERATIONS, self.attempts), (keys::MAX_TRANSITIONS, self.transitions)];
        for (limit, taken) in steps.into_iter().filter(|_| self.board.source.plan().is_some()) {
            if (1..=taken).contains(&self.cx.settings.count(&limit)) {
                let reason = format!(
                    "the run has reached {} ({})",
                    limit.name,
                    self.cx.settings.count(&limit)
                );
                self.halt =
                    Some(Halted { cause: Halt::StepLimit, reason: reason.clone(), until: None });
                return Ok(Admission::Queue(reason));
            }
        }
        let staffed = match self.staff(key) {
            Err(error) if matches!(error.kind(), ErrorKind::Usage | ErrorKind::Unavailable) => {
                Admission::Refuse(error.brief())
            }
            staffed => staffed?,
        };
        match staffed {
            Admission::Start(_) => Ok(self.obstacle(key)?.map_or(staffed, Admission::Obstacle)),
            waits => Ok(waits),
        }
    }

    /// Picks the agent that is needed first: the executor, or the reviewer if only the review is left.
    fn staff(&mut self, key: Key) -> Result<Admission> {
        let choice = self.choose(key)?;
        let (cx, entry) = (self.cx, self.board.entry(key));
        let (settings, progress) = (cx.settings.for_task(&entry.task), &entry.record.progress);
        let reviewer = review::reviewer(&settings);
        // Nothing is spent on work that could never be reviewed.
        reviewer.map(|name| cx.agents.pick(&settings, name)).transpose()?;
        let executor = progress.stall.agent.as_deref().or(choice.agent.as_deref());
        // `merge` does not have the flags of the run that chose the result's agent.
        let merging = matches!(self.scope, Scope::Merge { .. });
        let spares = || agents::fallbacks(&settings, settings.agent()).into_iter();
        let author = progress.candidate.as_ref().map(|result| &*result.agent).filter(|author| {
            merging
                && settings.layer(&keys::AGENT) != Layer::Flag
                && *author != "run"
                && spares().all(|(_, spare)| spare != *author)
        });
        let executor = executor.or(author).unwrap_or(settings.agent());
        let preferred = match progress.rework.as_ref().map(|rework| &rework.from) {
            Some(Resume::Review(_)) => reviewer,
            _ => Some(executor).filter(|_| entry.task.run.is_none()),
        };
        let Some(preferred) = preferred else { return Ok(Admission::Start(None)) };
        if let Some(spent) = cx.agents.budgets().find(|budget| budget.is_exhausted()) {
            self.halt = Some(Halted {
                cause: Halt::Budget,
                reason: format!("{spent}, and is spent"),
                until: None,
            });
            return Ok(Admission::Queue(format!("the {}'s budget is spent", spent.name())));
        }
        let pick = cx.agents.pick(&settings, preferred)?;
        let until = if let Pick::Parked(_, until) = pick { Some(until) } else { None };
        let picked = match pick.or_reason() {
            Ok(picked) => picked,
            Err(reason) => {
                if self
                    .halt
                    .as_ref()
                    .is_none_or(|known| known.until.is_none() || until < known.until)
                {
                    self.halt =
                        Some(Halted { cause: Halt::RateLimit, reason: reason.clone(), until });
                }
                return Ok(Admission::Queue(reason));
            }
        };
        let busy = self.agent_by_task.values().filter(|agent| **agent == picked.name).count();
        Ok(match cx.agents.caps()?.of(&picked.name) {
            Some(most) if busy >= most => Admission::Queue(format!(
                "{} has all the sessions that it may have ({most})",
                picked.name
            )),
            _ => Admission::Start(Some(picked)),
        })
    }

    /// Hooks are asked once for an attempt, however often it is put off.
    fn choose(&mut self, key: Key) -> Result<Choice> {
        let id = &self.board.entry(key).task.id;
        let choice = self.choices.remove(id).map_or_else(|| Choice::ask(&self.job(key)), Ok)?;
        self.choices.insert(id.clone(), choice.clone());
        Ok(choice)
    }

    fn obstacle(&mut self, key: Key) -> Result<Option<String>> {
        let entry = self.board.entry(key);
        match obstacles::require_room(self.cx) {
            Err(error) if self.busy > 0 || self.rescan().is_some() => {
                return Ok(Some(format!("paused: {error}")));
            }
            other => other?,
        }
        let under_way = self.flights.iter().filter(|(_, state)| **state != State::Pending);
        let mut others = under_way.filter_map(|(id, _)| self.board.graph.key(id.as_str()));
        let overlaps =
            |other: &Key| obstacles::overlap(&entry.task, &self.board.entry(*other).task);
        if let Some(other) = others.find(overlaps) {
            return Ok(Some(format!("its paths overlap those of {}", self.board.graph.id(other))));
        }
        let target = entry.record.progress.target.as_ref().unwrap_or(&self.target);
        if *target == Target::Checkout
            && let Some((parent, base)) = obstacles::parent_elsewhere(self.cx, &self.board, key)?
        {
            let id = self.board.graph.id(parent);
            let reason = format!(
                "the result of {id} is on {base} but not in your checkout; bring it in first"
            );
            return Ok(Some(reason));
        }
        if let Some(reason) = obstacles::withdrawn_parent(self.cx, &self.board, key, target)? {
            return Ok(Some(reason));
        }
        let Target::Branch(base) = target else { return Ok(None) };
        let clear = &mut self.committed_ancestry;
        let ancestor = obstacles::uncommitted_ancestor(self.cx, &self.board, key, base, clear)?;
        Ok(ancestor.map(|ancestor| {
            let id = self.board.graph.id(ancestor);
            format!("the result of {id} is in your checkout but not on {base}; commit it first")
        }))
    }

    /// Claims a task, if it is still as the board has it, and starts its attempt or its delivery.
    fn take(&mut self, key: Key, worker: Arc<dyn Worker>, picked: Option<Picked>) -> Result<()> {
        self.wake_up();
        let listed = Arc::clone(&self.board.entry(key).task);
        let (cx, scope, owner, target) = (self.cx, &self.scope, self.owner, &self.target);
        let source = self.board.source;
        let next = self.board.update(key, |entry, events| -> Result<Next> {
            let ours = entry.record.owner.as_deref() == Some(owner);
            let as_listed = entry.unreadable.is_none() && needs(&entry.task) == needs(&listed);
            if ours && !as_listed && entry.unreadable.is_none() {
                entry.set(Status::Pending, None);
                return Ok(Next::Release);
            }
            if !(ours || as_listed && scope.covers(entry)) {
                return Ok(Next::Release);
            }
            let attempt = scope.needs_attempt(entry);
            let settings = cx.settings.for_task(&entry.task);
            if let (Scope::Merge(order), false) = (scope, ours) {
                let (id, progress) = (&entry.task.id, &mut entry.record.progress);
                progress
                    .candidate
                    .iter_mut()
                    .try_for_each(|it| checks::keep_gates(cx, source, id, it))?;
                order.approve(id, progress);
            }
            entry.set(Status::Running, None);
            entry.record.owner = Some(owner.into());
            let (progress, merging) =
                (&mut entry.record.progress, matches!(scope, Scope::Merge { .. }));
            // Work that has yet to be done is as automatic as the run that does it.
            if progress.candidate.is_none() && !merging {
                (progress.automatic, progress.land) = (false, false);
            }
            progress.automatic |= !merging && settings.merge_strategy() == MergeStrategy::Auto;
            progress.land |= progress.automatic;
            progress.redone.take_if(|_| progress.automatic);
            // A base branch that is named for the merge beats the one that the task started from.
            let renamed = merging
                && settings.is_set(keys::BASE_BRANCH.name)
                && progress.target != Some(Target::Checkout);
            if renamed || progress.target.is_none() {
                progress.target = Some(target.clone());
            }
            if !attempt {
                return Ok(Next::Deliver);
            }
            entry.record.attempts += 1;
            entry.record.progress.began.get_or_insert_with(SystemTime::now);
            let agent = picked.as_ref().map_or("run", |picked| &picked.name).into();
            events.extend(picked.as_ref().and_then(|picked| picked.switch.clone()));
            events.push(EventKind::AttemptStarted {
                attempt: entry.record.attempts,
                session: worker.name().into(),
                agent,
            });
            Ok(Next::Attempt)
        })??;
        if next != Next::Attempt {
            self.idle.push(worker);
            if next == Next::Release && self.wants(self.board.entry(key)) {
                // Its file changed under us. The next look reads the graph anew.
                self.changes.stale = true;
                self.flights.remove(&listed.id);
                self.board.graph.set(key, State::Parked);
                return Ok(());
            }
            return self.proceed(key, next);
        }
        self.mark_in_flight(key, State::Running);
        (self.attempts, self.transitions) = (self.attempts + 1, self.transitions + 1);
        let mut job = Job { agent: picked.map(|picked| picked.name), ..self.job(key) };
        self.choices.remove(&job.task.id).unwrap_or_default().apply(&mut job)?;
        self.handle.insert(job.task.id.clone(), Arc::clone(&job.handle));
        self.agent_by_task.extend(job.agent.clone().map(|agent| (job.task.id.clone(), agent)));
        self.spawn(move || {
            let pass = guarded(|| pipeline::run(&job, worker.as_ref()));
            Report::Attempted(job.task.id.clone(), worker, Box::new(pass))
        })
    }
}
