//! The one owner of a run: it starts what is ready, and records what comes back.

mod admission;
mod event_loop;
mod scope;

use std::collections::{HashMap, HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::SystemTime;

use admission::Halted;
use event_loop::{Changes, Input};
use praetor_graph::{Key, State};
use praetor_turn::Urgency;

use super::attempt::{LocalWorker, Worker};
use super::hooks::{self, Choice, CompletionHooks};
use super::outcome::{self, Next};
use super::pipeline::{Pass, Verdict};
use super::{Job, StepHandle, run, stall};
use crate::base::{Cannot, Error, ErrorKind, Result};
use crate::board::Board;
use crate::compat::feedback;
use crate::config::keys;
use crate::delivery::{self, Context, Delivered};
use crate::model::{Candidate, Entry, EventKind, Feedback, Halt, Status, Step, Target, TaskId};

pub(crate) use scope::{MergeOrder, Scope, Seen};

enum Report {
    Attempted(TaskId, Arc<dyn Worker>, Box<Result<Pass>>),
    Delivered(TaskId, Option<Box<Candidate>>, Result<Delivered>),
    Ended(TaskId, Result<Option<CompletionHooks>>),
}

struct Dispatcher<'scope, 'env> {
    cx: &'env Context,
    board: Board<'env>,
    scope: Scope,
    /// The name by which task records say that this dispatcher has claimed them.
    owner: &'env str,
    /// Where tasks go that have not started yet.
    target: Target,
    threads: &'scope thread::Scope<'scope, 'env>,
    reports: Sender<Input>,
    sessions: usize,
    idle: Vec<Arc<dyn Worker>>,
    workers_made: usize,
    /// The claimed tasks, and their states in the graph.
    flights: HashMap<TaskId, State>,
    /// The agent of each attempt under way.
    agent_by_task: HashMap<TaskId, String>,
    halt: Option<Halted>,
    /// What a plan's limits count: the attempts started, and all starts, verdicts and deliveries.
    attempts: u64,
    transitions: u64,
    /// When a step last ended in anything but a pause.
    progressed: SystemTime,
    /// Threads that have yet to report.
    busy: usize,
    deliveries: VecDeque<TaskId>,
    delivering: bool,
    /// Ended tasks whose hooks have yet to run. They take their turn after the deliveries.
    endings: VecDeque<TaskId>,
    /// What hooks chose for attempts that have yet to start.
    choices: HashMap<TaskId, Choice>,
    /// Ready tasks that wait for some other task to end.
    deferred: Vec<Key>,
    /// Finished tasks whose leftovers are still to be cleared away.
    untidy: Vec<TaskId>,
    /// Tasks that this run will not take again.
    finished: HashSet<TaskId>,
    committed_ancestry: HashSet<String>,
    changes: Changes,
    /// The handle of each attempt and delivery under way.
    handle: HashMap<TaskId, Arc<StepHandle>>,
    /// Whether a person has paused the run.
    paused: bool,
    /// How many results wait for a merge, if that is limited.
    awaiting_merge: u64,
    /// What stops the run, once the work under way has come back.
    fault: Option<Error>,
}

/// Runs until nothing can start, and returns the board as it then is, and why ready tasks are left.
pub(super) fn drive<'env>(
    cx: &'env Context,
    board: Board<'env>,
    scope: Scope,
    owner: &'env str,
    target: Target,
    worker: Option<Arc<LocalWorker>>,
) -> Result<(Board<'env>, Option<(Halt, String)>)> {
    let ((reports, inbox), has_own_worker) = (mpsc::channel(), worker.is_some());
    thread::scope(|threads| {
        let mut dispatcher = Dispatcher {
            cx,
            board,
            scope,
            owner,
            target,
            threads,
            reports,
            sessions: if worker.is_some() {
                1
            } else {
                cx.settings.count(&keys::MAX_PARALLEL) as usize
            },
            idle: worker.into_iter().map(|worker| worker as _).collect(),
            workers_made: 0,
            flights: HashMap::new(),
            agent_by_task: HashMap::new(),
            halt: None,
            attempts: 0,
            transitions: 0,
            progressed: SystemTime::now(),
            busy: 0,
            deliveries: VecDeque::new(),
            delivering: false,
            endings: VecDeque::new(),
            choices: HashMap::new(),
            deferred: Vec::new(),
            untidy: Vec::new(),
            finished: HashSet::new(),
            committed_ancestry: HashSet::new(),
            changes: Changes::new(),
            handle: HashMap::new(),
            paused: false,
            awaiting_merge: 0,
            fault: None,
        };
        dispatcher.board.graph.keys().for_each(|key| dispatcher.place(key));
        dispatcher.board.graph.keys().for_each(|key| dispatcher.queue_completion_hooks(key));
        dispatcher.event_loop(&inbox, !has_own_worker);
        dispatcher.record_fault(Dispatcher::let_go);
        let halted = dispatcher.halt.map(|halt| (halt.cause, halt.reason));
        dispatcher.fault.map_or(Ok((dispatcher.board, halted)), Err)
    })
}

impl<'scope, 'env> Dispatcher<'scope, 'env> {
    /// An error stops the run, but only after the work under way has been recorded.
    fn record_fault(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = step(self) {
            self.fault.get_or_insert(error);
        }
    }

    fn draining(&self) -> bool {
        self.fault.is_some() || self.cx.cancel.is(Urgency::Drain)
    }

    /// Whether a ready task waits for a rate limit that ends soon enough.
    fn awaits_provider(&self) -> bool {
        let patience = self.cx.settings.limit(&keys::MAX_WAIT);
        let deadline = patience.and_then(|patience| self.progressed.checked_add(patience));
        let until = self.halt.as_ref().and_then(|halt| halt.until).filter(|_| !self.draining());
        until.is_some_and(|until| deadline.is_none_or(|deadline| until <= deadline))
    }

    /// Makes the deferred tasks eligible to start again.
    fn reconsider(&mut self) {
        self.halt.take_if(|halt| halt.until.is_some());
        std::mem::take(&mut self.deferred).into_iter().for_each(|key| self.place(key));
    }

    fn wants(&self, entry: &Entry) -> bool {
        !self.finished.contains(&entry.task.id) && self.scope.covers(entry)
    }

    /// Gives a task its state in the graph, as this run sees it.
    fn place(&mut self, key: Key) {
        let entry = self.board.entry(key);
        let candidate = entry.record.progress.candidate.as_ref();
        let stackable = entry.record.status == Status::PendingMerge
            && matches!(
                (&self.scope, &self.target),
                (Scope::Pending | Scope::Loop { .. }, Target::Branch(_))
            )
            && self.cx.settings.is_on(&keys::STACK)
            && candidate.is_some_and(|result| result.held.is_empty() && result.published.is_some());
        let state = match (self.flights.get(&entry.task.id), entry.state()) {
            (Some(&state), _) => state,
            _ if self.wants(entry) => State::Pending,
            _ if stackable => State::Done,
            (None, State::Pending) if entry.record.status == Status::Blocked => State::Pending,
            (None, State::Pending | State::Running) => State::Parked,
            (None, state) => state,
        };
        if state != self.board.graph.state(key) {
            self.board.graph.set(key, state);
        }
    }

    fn mark_in_flight(&mut self, key: Key, state: State) {
        self.flights.insert(self.board.entry(key).task.id.clone(), state);
        self.place(key);
    }

    /// Starts every task that can start, and the next delivery.
    fn fill(&mut self) -> Result<()> {
        if self.cx.settings.count(&keys::MAX_PENDING) > 0 {
            let waits = |key: &Key| {
                let record = &self.board.entry(*key).record;
                // A result that is on its way to its branch will wait in a moment.
                record.status == Status::PendingMerge
                    || self.board.graph.state(*key) == State::Settling && !record.progress.land
            };
            self.awaiting_merge = self.board.graph.keys().filter(waits).count() as u64;
        }
        while !self.draining() && !self.paused {
            let Some(key) = self.board.graph.start_next(self.sessions) else { break };
            self.begin(key)?;
        }
        if !self.delivering && !self.cx.cancel.is(Urgency::NextPhase) {
            self.deliveries.pop_front().map(|id| self.deliver(&id)).transpose()?;
        }
        while !self.delivering && self.fault.is_none() && !self.cx.cancel.is(Urgency::NextPhase) {
            let Some(id) = self.endings.pop_front() else { break };
            let Some(job) = self.board.graph.key(id.as_str()).map(|key| self.job(key)) else {
                continue;
            };
            self.delivering = true;
            self.spawn(move || Report::Ended(id, guarded(|| CompletionHooks::run(&job))))?;
        }
        Ok(())
    }

    fn queue_completion_hooks(&mut self, key: Key) {
        let Entry { task, record, .. } = self.board.entry(key);
        self.endings.extend(record.progress.ending_due.then(|| task.id.clone()));
    }

    fn deliver(&mut self, id: &TaskId) -> Result<()> {
        let Some(key) = self.board.graph.key(id.as_str()) else { return Ok(()) };
        let job = Job { parents: delivery::landed_parents(&self.board, key), ..self.job(key) };
        self.delivering = true;
        self.handle.insert(id.clone(), Arc::clone(&job.handle));
        self.spawn(move || {
            let mut candidate = job.record.progress.candidate.clone();
            let delivered = guarded(|| delivery::deliver(&job, &mut candidate));
            Report::Delivered(job.task.id.clone(), candidate, delivered)
        })
    }

    fn job(&self, key: Key) -> Job<'env> {
        let Entry { task, record, .. } = self.board.entry(key);
        let parents = self.board.graph.dependencies(key).map(|parent| self.board.entry(parent));
        let unmerged =
            parents.filter(|parent| parent.record.status != Status::Done).filter_map(|parent| {
                let (branch, _) = parent.record.progress.candidate.as_ref()?.published.clone()?;
                Some((parent.task.id.to_string(), branch))
            });
        Job {
            cx: self.cx,
            source: self.board.source,
            task: Arc::clone(task),
            settings: self.cx.settings.for_task(task),
            record: record.clone(),
            target: record.progress.target.clone().unwrap_or_else(|| self.target.clone()),
            agent: None,
            unmerged: unmerged.collect(),
            parents: Vec::new(),
            handle: StepHandle::new(self.cx, record.progress.heard),
        }
    }

    fn spawn(&mut self, step: impl FnOnce() -> Report + Send + 'scope) -> Result<()> {
        let reports = self.reports.clone();
        let thread = thread::Builder::new().stack_size(8 << 20);
        thread
            .spawn_scoped(self.threads, move || drop(reports.send(Input::Report(step()))))
            .cannot("start a thread")?;
        self.busy += 1;
        Ok(())
    }

    fn receive(&mut self, report: Report) -> Result<()> {
        let (Report::Attempted(id, ..) | Report::Delivered(id, ..) | Report::Ended(id, _)) =
            &report;
        self.delivering &= matches!(report, Report::Attempted(..));
        let Some(key) = self.board.graph.key(id.as_str()) else { return Ok(()) };
        match report {
            Report::Attempted(id, worker, pass) => {
                self.agent_by_task.remove(&id);
                self.idle.push(worker);
                let failed = |reason| Verdict::Rejected(Feedback::new(Step::Setup, reason), None);
                let pass = (*pass).unwrap_or_else(|error| {
                    Pass::of(self.absorb(error).map_or(Verdict::Interrupted, failed))
                });
                if !matches!(pass.verdict, Verdict::Paused(..)) {
                    self.progressed = SystemTime::now();
                }
                let next = self.conclude(key, pass)?;
                self.proceed(key, next)?;
                // A retry goes before any task that has not started.
                match next == Next::Attempt && !self.draining() && !self.paused {
                    true => self.begin(key),
                    false => Ok(()),
                }
            }
            Report::Ended(_, Ok(ending)) => {
                // The hooks may have added follow-up tasks.
                self.changes.stale = true;
                ending.map_or(Ok(()), |ending| ending.record(self.cx, &mut self.board, key))
            }
            Report::Ended(_, Err(error)) => {
                let reason = self.absorb(error).into_iter();
                reason
                    .for_each(|why| self.job(key).notice(format!("its hooks did not run: {why}")));
                Ok(())
            }
            Report::Delivered(id, candidate, delivered) => {
                let _until_recorded = self.handle.remove(&id);
                let delivered = delivered.unwrap_or_else(|error| {
                    self.absorb(error).map_or(Delivered::Interrupted, Delivered::Stuck)
                });
                let arrived = matches!(delivered, Delivered::Arrived(_));
                let next = self.record(key, arrived, |entry, events| {
                    entry.record.progress.candidate = candidate;
                    outcome::after_delivery(entry, delivered, events)
                })?;
                self.proceed(key, next)
            }
        }
    }

    fn conclude(&mut self, key: Key, pass: Pass) -> Result<Next> {
        let Pass { mut verdict, stacked_on, fingerprint } = pass;
        let settings = self.cx.settings.for_task(&self.board.entry(key).task);
        let handle = self.handle.remove(&self.board.entry(key).task.id);
        self.record(key, false, |entry, events| {
            handle.inspect(|handle| handle.settle(entry, &mut verdict, events));
            let progress = &mut entry.record.progress;
            progress.stacked_on = stacked_on.unwrap_or_else(|| progress.stacked_on.clone());
            if let Some(fingerprint) = fingerprint {
                stall::watch(entry, &settings, fingerprint, &mut verdict, events);
            }
            outcome::after_attempt(entry, verdict, settings.count(&keys::RETRY), events)
        })
    }

    /// Returns the reason if an error fails only its task. Any other error stops the run.
    fn absorb(&mut self, error: Error) -> Option<String> {
        if error.kind() == ErrorKind::Host {
            return Some(error.brief());
        }
        self.fault.get_or_insert(error);
        None
    }

    /// Applies a rule to a task under way. If a person has changed its status meanwhile, the result
    /// is kept and their status stands, unless the result has `arrived` already.
    fn record(
        &mut self,
        key: Key,
        arrived: bool,
        rule: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> Next,
    ) -> Result<Next> {
        let (cx, owner, mut journal) = (self.cx, self.owner, None);
        let (next, rejected) = self.board.update(key, |entry, events| {
            let overruled = (entry.record.owner.as_deref() != Some(owner) && !arrived)
                .then_some(entry.record.status);
            journal = cx.journals.close(entry);
            let next = rule(entry, events);
            overruled.inspect(|status| entry.set(*status, None));
            let (status, progress) = (entry.record.status, &mut entry.record.progress);
            progress.ending_due = hooks::watches_ending(cx, status);
            if status == Status::Done && !progress.ending_due {
                progress.scratch.take();
            }
            (
                overruled.map_or(next, |_| Next::Release),
                events.iter().any(|event| matches!(event, EventKind::Rejected(_))),
            )
        })?;
        journal.map_or(Ok(()), |journal| journal.discard())?;
        self.queue_completion_hooks(key);
        if rejected {
            feedback::export(self.cx, self.board.source, &self.board.entry(key).task.id)?;
        }
        Ok(next)
    }

    fn proceed(&mut self, key: Key, next: Next) -> Result<()> {
        let id = self.board.entry(key).task.id.clone();
        match next {
            Next::Attempt => self.mark_in_flight(key, State::Pending),
            Next::Deliver => {
                // The next task must start from a checkout that holds this result; and merges that a
                // person asked for go strictly one after the other.
                let holds_session = self.board.entry(key).record.progress.target
                    == Some(Target::Checkout)
                    || matches!(self.scope, Scope::Merge { .. });
                self.mark_in_flight(
                    key,
                    if holds_session { State::Running } else { State::Settling },
                );
                self.deliveries.push_back(id);
            }
            Next::Postpone | Next::Release => {
                let was_ours = self.flights.remove(&id).is_some();
                if next == Next::Postpone || matches!(self.scope, Scope::Merge { .. }) {
                    self.finished.insert(id.clone());
                }
                match self.board.entry(key).record.status {
                    Status::Done if was_ours => self.untidy.push(id),
                    _ if was_ours => run::tidy(&self.job(key), &mut self.board, key)?,
                    _ => {}
                }
                self.place(key);
            }
        }
        self.reconsider();
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        self.board.catch_up()?;
        for id in std::mem::take(&mut self.untidy) {
            // A person may have reset it meanwhile, and then `tidy` leaves it alone.
            let Some(key) = self.board.graph.key(id.as_str()) else { continue };
            run::tidy(&self.job(key), &mut self.board, key)?;
        }
        Ok(())
    }

    /// Hands back the tasks that were between two steps when the run stopped.
    fn let_go(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.flights).into_keys() {
            let Some(key) = self.board.graph.key(id.as_str()) else { continue };
            self.record(key, false, |entry, _| {
                entry.set(Status::Pending, None);
                Next::Release
            })?;
        }
        Ok(())
    }
}

/// An embedder's agent or hook may panic. The dispatcher must still hear back.
fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::host("the agent or a hook panicked")))
}
