//! Carries out what the scheduler decides, and tells it what has happened.
//!
//! The driver's own thread touches only the store and local files. Whatever may wait on an agent, a
//! script, a source or the network runs on another thread, which sends a [`Message`] when it is done.

mod admission;
mod completion;
mod obstacles;
mod pipeline;
mod preflight;
mod recording;
mod repair;
mod staffing;
mod tidy;
mod watching;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use praetor_graph::Key;
use praetor_turn::Urgency;

use self::completion::Completion;
use self::staffing::Staffed;
use super::outcome::Pass;
use super::state::{Action, Flight, Input, Mode, Rules, Scheduler, Standing, StepLimit, Stop};
use crate::base::{Cannot, Change, Error, Result};
use crate::board::Board;
use crate::config::{Settings, keys};
use crate::delivery::{self, Context, Job, SessionInfo, StepHandle};
use crate::model::{Candidate, Delivered, Entry, Halt, Record, Status, Target, Task, TaskId};
use crate::scheduler::Scope;
use crate::sources::{Listing, Source};
use crate::steps::hooks::{Choice, Watched};

pub(crate) use self::preflight::preflight;

/// What one run or merge is to do.
pub(crate) struct Run<'a> {
    pub(crate) scope: Scope,
    /// The name by which task records say that this run has claimed them.
    pub(crate) owner: &'a str,
    /// Where tasks go that have not started yet.
    pub(crate) target: Target,
    /// The caller's own session, which is then the only one.
    pub(crate) session: Option<SessionInfo>,
    /// Called once a rejection of a task is stored.
    pub(crate) on_rejection: &'a dyn Fn(&TaskId) -> Result<()>,
}

/// What other threads tell the driver.
enum Message {
    /// A step is over. With it comes which endings have hooks by now, which takes a script to know.
    Report(Flight, Box<Report>, Watched),
    Staffed(TaskId, Box<Result<Staffed>>),
    Listed(Result<Listing>, Duration),
    Pushed,
    Bell,
    Change(Change),
    /// The run is asked to stop.
    Cancelled,
}

enum Report {
    Attempted(Pass),
    /// With the result as the delivery left it.
    Delivered(Option<Box<Candidate>>, Result<Delivered>),
    Completed(Option<Completion>),
    Failed(Error),
}

struct Driver<'scope, 'env> {
    cx: &'env Context,
    run: &'env Run<'env>,
    board: Board<'env>,
    scheduler: Scheduler,
    threads: &'scope thread::Scope<'scope, 'env>,
    sender: Sender<Message>,
    /// The handle of each step in flight.
    handles: BTreeMap<Flight, Arc<StepHandle>>,
    /// What hooks chose for attempts that have yet to start.
    choices: HashMap<TaskId, Choice>,
    watched: Watched,
    /// The faults of the last look, so that each is reported once.
    complaints: HashSet<String>,
    /// Tasks whose ancestors are all known to be committed.
    committed_ancestry: HashSet<String>,
    /// Done tasks, which are tidied once the next steps are under way.
    untidy: Vec<TaskId>,
    /// What stops the run, once the work under way has come back.
    fault: Option<Error>,
}

/// Runs until nothing can start, and returns the board as it then is, and why ready tasks are left.
pub(crate) fn drive<'env>(
    cx: &'env Context,
    board: Board<'env>,
    run: &'env Run<'env>,
) -> Result<(Board<'env>, Option<(Halt, String)>)> {
    let (sender, inbox) = mpsc::channel();
    let scheduler = Scheduler::new(
        run.rules(&cx.settings, board.source),
        run.standings(cx, &board),
        Instant::now(),
    );
    thread::scope(|threads| {
        let mut driver = Driver {
            cx,
            run,
            board,
            scheduler,
            threads,
            sender,
            handles: BTreeMap::new(),
            choices: HashMap::new(),
            watched: Watched::by(&cx.shared.registry.hooks),
            complaints: HashSet::new(),
            committed_ancestry: HashSet::new(),
            untidy: Vec::new(),
            fault: None,
        };
        driver.event_loop(&inbox);
        match driver.fault {
            Some(error) => Err(error),
            None => Ok((driver.board, driver.scheduler.halt())),
        }
    })
}

impl Run<'_> {
    fn rules(&self, settings: &Settings, source: &Source) -> Rules {
        let is_plan = source.plan().is_some();
        let of_plan = |key: crate::config::Key| StepLimit {
            setting: key.name,
            most: if is_plan { settings.count(&key) } else { 0 },
        };
        Rules {
            mode: match self.scope {
                Scope::Pending => Mode::Run,
                Scope::Loop { rescan } => Mode::Loop {
                    rescan: rescan.clamp(Duration::from_millis(10), Duration::from_secs(86_400)),
                },
                Scope::Merge(_) => Mode::Merge,
            },
            sessions: if self.session.is_some() {
                1
            } else {
                settings.count(&keys::MAX_PARALLEL) as usize
            },
            max_pending: settings.count(&keys::MAX_PENDING),
            max_attempts: of_plan(keys::MAX_ITERATIONS),
            max_transitions: of_plan(keys::MAX_TRANSITIONS),
            time_limit: settings.limit(&keys::TIMEOUT).filter(|_| is_plan),
            max_wait: settings.limit(&keys::MAX_WAIT),
        }
    }

    fn is_merge(&self) -> bool {
        matches!(self.scope, Scope::Merge(_))
    }

    fn standing(&self, cx: &Context, entry: &Entry) -> Standing {
        let Record { status, progress, .. } = &entry.record;
        let is_free = |result: &Candidate| result.held.is_empty() && result.published.is_some();
        Standing {
            status: *status,
            state: entry.state(),
            is_wanted: self.scope.covers(entry),
            needs_attempt: self.scope.needs_attempt(entry),
            is_stackable: *status == Status::PendingMerge
                && !self.is_merge()
                && self.target != Target::Checkout
                && cx.settings.is_on(&keys::STACK)
                && progress.candidate.as_deref().is_some_and(is_free),
            lands: progress.land,
            goes_to_checkout: progress.target == Some(Target::Checkout),
            hooks_due: progress.ending_due,
        }
    }

    fn standings(&self, cx: &Context, board: &Board<'_>) -> Vec<(Arc<Task>, Standing)> {
        let entries = board.graph.keys().map(|key| board.entry(key));
        entries.map(|entry| (Arc::clone(&entry.task), self.standing(cx, entry))).collect()
    }
}

impl<'scope, 'env> Driver<'scope, 'env> {
    fn event_loop(&mut self, inbox: &Receiver<Message>) {
        let _watches = self.watch();
        let (sender, cancel) = (self.sender.clone(), self.cx.cancel.clone());
        let relay = self.cx.spawn(async move {
            cancel.reached(Urgency::Drain).await;
            drop(sender.send(Message::Cancelled));
        });
        while !self.scheduler.is_finished() {
            // Statuses go to the source only once the next steps are under way.
            self.board.hold_outbox();
            self.or_stop(Self::apply_control);
            self.feed(Input::Clock);
            while self.acts_on(Input::Dispatch) {}
            self.or_stop(Self::catch_up);
            if self.acts_on(Input::Idle) || self.scheduler.is_finished() {
                continue;
            }
            let now = Instant::now();
            let first =
                inbox.recv_timeout(self.scheduler.wake_at(now).saturating_duration_since(now));
            for message in first.into_iter().chain(inbox.try_iter()) {
                // A report may have freed a session, which must not wait for the others.
                let is_report = matches!(message, Message::Report(..));
                self.board.hold_outbox();
                self.receive(message);
                if is_report {
                    break;
                }
            }
        }
        relay.abort();
    }

    fn feed(&mut self, input: Input) {
        self.acts_on(input);
    }

    /// Applies an input and carries out its actions. Returns whether there were any.
    fn acts_on(&mut self, input: Input) -> bool {
        let (cancel, now) = (&self.cx.cancel, Instant::now());
        let stop = match self.fault {
            _ if cancel.is(Urgency::NextPhase) => Stop::Now,
            Some(_) => Stop::Fault,
            None if cancel.is(Urgency::Drain) => Stop::Drain,
            None => Stop::No,
        };
        let mut actions = self.scheduler.apply(Input::Stop(stop), now);
        actions.extend(self.scheduler.apply(input, now));
        let has_actions = !actions.is_empty();
        for action in actions {
            self.perform(action);
        }
        has_actions
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Examine(id) => self.advance(Flight::Admission(id), Self::examine),
            Action::Staff(id) => self.advance(Flight::Admission(id), Self::staff),
            Action::Start { task, session, agent, can_wait_for_room, wakes } => self
                .advance(Flight::Admission(task), |driver, key| {
                    driver.start(key, session, agent, can_wait_for_room, wakes)
                }),
            Action::Refuse { task, reason, is_claimed } => self
                .advance(Flight::Admission(task), |driver, key| {
                    driver.refuse(key, reason, is_claimed)
                }),
            Action::Deliver(id) => self.advance(Flight::Delivery(id), Self::deliver),
            Action::RunCompletionHooks(id) => {
                self.advance(Flight::CompletionHooks(id), Self::complete)
            }
            Action::Defer { task, reason, announce } => {
                self.with_task(&task, |driver, key| driver.defer(key, reason, announce))
            }
            Action::HandBack(id) => self.with_task(&id, Self::hand_back),
            Action::Tidy(id) => match self.key(&id) {
                Some(key) if self.board.entry(key).record.status == Status::Done => {
                    self.untidy.push(id)
                }
                Some(key) => tidy::tidy(&self.job(key), &mut self.board, key),
                None => {}
            },
            Action::Poll => self.poll(),
            Action::Look { being_written } => self.look(being_written),
            Action::Push => self.push(),
            Action::Emit(kind) => self.cx.store().emit(self.board.source.name(), None, kind),
            Action::Cancel => self.cx.cancel.request(Urgency::NextPhase),
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Report(flight, report, watched) => {
                self.watched = watched;
                // The handle may hold the delivery lock, so it goes only once the report is recorded.
                let handle = self.handles.remove(&flight);
                self.advance(flight.clone(), |driver, key| {
                    driver.record_report(key, flight, *report, handle).map(Some)
                });
            }
            Message::Staffed(id, staffed) => self
                .advance(Flight::Admission(id), |driver, key| driver.on_staffed(key, (*staffed)?)),
            Message::Listed(listing, took) => self.on_listed(listing, took),
            Message::Pushed => self.end_without_outcome(Flight::Push),
            Message::Bell | Message::Change(Change::Unknown) => self.feed(Input::Bell),
            Message::Change(Change::Writing(file)) => self.feed(Input::Writing(file)),
            Message::Change(Change::Written(file)) => {
                self.feed(Input::Written { news: self.news(&file), file })
            }
            Message::Cancelled => {}
        }
    }

    /// Takes a task's flight one step on. `step` returns what to tell the scheduler, unless a thread
    /// will. If it fails, or the task has left its source, the flight ends.
    fn advance(
        &mut self,
        flight: Flight,
        step: impl FnOnce(&mut Self, Key) -> Result<Option<Input>>,
    ) {
        let key = flight.task().and_then(|id| self.key(id));
        match key.and_then(|key| self.or_stop(|driver| step(driver, key))) {
            Some(Some(answer)) => self.feed(answer),
            Some(None) => {}
            None => self.end_without_outcome(flight),
        }
    }

    fn end_without_outcome(&mut self, flight: Flight) {
        self.feed(Input::Ended { flight, outcome: None, is_progress: false });
    }

    fn with_task(&mut self, id: &TaskId, step: impl FnOnce(&mut Self, Key) -> Result<()>) {
        if let Some(key) = self.key(id) {
            self.or_stop(|driver| step(driver, key));
        }
    }

    /// An error stops the run, but only after the work under way has been recorded.
    fn or_stop<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        step(self).map_err(|error| _ = self.fault.get_or_insert(error)).ok()
    }

    fn key(&self, id: &TaskId) -> Option<Key> {
        self.board.graph.key(id.as_str())
    }

    fn id(&self, key: Key) -> TaskId {
        self.board.entry(key).task.id.clone()
    }

    fn standing(&self, key: Key) -> Standing {
        self.run.standing(self.cx, self.board.entry(key))
    }

    fn job(&self, key: Key) -> Job<'env> {
        let Entry { task, record, .. } = self.board.entry(key);
        let parents = self.board.graph.dependencies(key).map(|parent| self.board.entry(parent));
        let unmerged =
            parents.filter(|parent| parent.record.status != Status::Done).filter_map(|parent| {
                let (branch, _) = parent.record.progress.candidate.as_ref()?.published.clone()?;
                Some((parent.task.id.to_string(), branch))
            });
        let target = record.progress.target.as_ref().unwrap_or(&self.run.target).clone();
        Job {
            unmerged: unmerged.collect(),
            ..Job::new(self.cx, self.board.source, task, record, target)
        }
    }

    fn deliver(&mut self, key: Key) -> Result<Option<Input>> {
        let job = Job { parents: delivery::landed_parents(&self.board, key), ..self.job(key) };
        self.spawn_step(Flight::Delivery(self.id(key)), job, |job| {
            let mut candidate = job.record.progress.candidate.clone();
            let delivered = guarded(|| delivery::deliver(job, &mut candidate));
            Ok(Report::Delivered(candidate, delivered))
        })?;
        Ok(None)
    }

    fn complete(&mut self, key: Key) -> Result<Option<Input>> {
        let flight = Flight::CompletionHooks(self.id(key));
        self.spawn_step(flight, self.job(key), |job| Completion::run(job).map(Report::Completed))?;
        Ok(None)
    }

    fn push(&mut self) {
        let (cx, source, delivery) =
            (self.cx, self.board.source, self.cx.delivery(&self.run.target));
        let push = move || {
            if let Err(error) = guarded(|| delivery.push(cx, source)) {
                cx.store().notice(source.name(), None, error.brief());
            }
            if let Ok(repo) = cx.repo() {
                repo.close_handles();
            }
            Message::Pushed
        };
        if self.or_stop(|driver| driver.spawn(push)).is_none() {
            self.end_without_outcome(Flight::Push);
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        self.board.flush_outbox()?;
        for id in std::mem::take(&mut self.untidy) {
            // A person may have reset it meanwhile, and then `tidy` leaves it alone.
            if let Some(key) = self.key(&id) {
                tidy::tidy(&self.job(key), &mut self.board, key);
            }
        }
        Ok(())
    }

    fn spawn_step(
        &mut self,
        flight: Flight,
        job: Job<'env>,
        step: impl FnOnce(&Job<'env>) -> Result<Report> + Send + 'scope,
    ) -> Result<()> {
        let (handle, reported, known) = (Arc::clone(&job.handle), flight.clone(), self.watched);
        self.spawn(move || {
            let report = guarded(|| step(&job)).unwrap_or_else(Report::Failed);
            let watched = guarded(|| Ok(Watched::by(&job.cx.shared.registry.hooks)));
            Message::Report(reported, Box::new(report), watched.unwrap_or(known))
        })?;
        self.handles.insert(flight, handle);
        Ok(())
    }

    fn spawn(&self, work: impl FnOnce() -> Message + Send + 'scope) -> Result<()> {
        let sender = self.sender.clone();
        let thread = thread::Builder::new().stack_size(8 << 20);
        thread
            .spawn_scoped(self.threads, move || drop(sender.send(work())))
            .cannot("start a thread")?;
        Ok(())
    }
}

/// An embedder's agent or hook may panic. The driver must still hear back.
fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::host("the agent or a hook panicked")))
}
