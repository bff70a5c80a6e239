//! Carries out what the scheduler decides, and tells it what has happened.
//!
//! The driver's own thread touches only the store and local files. Whatever may wait on an agent, a
//! script, a source or the network runs on another thread, which sends a [`Message`] when it is done.

mod admission;
mod agent_choice;
mod candidates;
mod choosing;
mod completion;
mod doubts;
mod following;
mod judging;
mod not_loaded;
mod obstacles;
mod pipeline;
mod preflight;
mod proof;
mod rechecks;
mod recording;
mod repair;
mod rounds;
mod run;
mod screening;
mod threads;
mod tidy;
mod watching;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use praetor_graph::Key;
use praetor_turn::Urgency;

use self::candidates::Due;
use self::following::Looks;
use self::rechecks::Obstacles;
use self::rounds::Rounds;
use self::threads::Message;
use super::recovery;
use super::state::{Action, Flight, Input, Scheduler, Standing, Stop};
use crate::base::{Change, Error, Result};
use crate::board::Board;
use crate::delivery::{Context, Job, StepHandle, landed_parents};
use crate::model::{Entry, Halt, Id, Record, Status, Target, TaskId};
use crate::steps::hooks::{Choice, Watched};
use crate::workspace::target_of;

pub(crate) use self::agent_choice::await_planner;
pub(crate) use self::preflight::preflight;
pub(crate) use self::run::Run;

struct Driver<'scope, 'env> {
    cx: &'env Context,
    run: &'env Run<'env>,
    board: Board<'env>,
    scheduler: Scheduler,
    threads: &'scope thread::Scope<'scope, 'env>,
    sender: Sender<Message>,
    /// The handle of each step in flight.
    handles: BTreeMap<Flight, Arc<StepHandle>>,
    rounds: Rounds,
    obstacles: Obstacles,
    looks: Looks,
    /// What hooks chose for attempts that have yet to start.
    choices: HashMap<TaskId, Choice>,
    /// The step of a contest for which an agent was last picked, until it starts.
    due: Option<(TaskId, Due)>,
    watched: Watched,
    /// The faults of the last look, so that each is reported once.
    complaints: HashSet<String>,
    /// Tasks whose ancestors are all known to be committed.
    committed_ancestry: HashSet<String>,
    /// Where each base branch was when it was last searched for results that wait.
    base_tips: HashMap<String, Id>,
    /// Done tasks, which are tidied once the next steps are under way.
    untidy: Vec<TaskId>,
    /// What stops the run, once the work under way has come back.
    fault: Option<Error>,
}

/// Runs until nothing can start, and returns the board as it then is, and why ready tasks are left.
pub(crate) fn drive<'env>(
    cx: &'env Context,
    mut board: Board<'env>,
    run: &'env Run<'env>,
) -> Result<(Board<'env>, Option<(Halt, String)>)> {
    let ((sender, inbox), mut base_tips) = (mpsc::channel(), HashMap::new());
    recovery::recognise_waiting(cx, &mut board, &mut base_tips)?;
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
            rounds: Rounds::new(&cx.settings),
            obstacles: Obstacles::default(),
            looks: Looks::new(),
            choices: HashMap::new(),
            due: None,
            watched: Watched::by(&cx.shared.registry.hooks),
            complaints: HashSet::new(),
            committed_ancestry: HashSet::new(),
            base_tips,
            untidy: Vec::new(),
            fault: None,
        };
        driver.event_loop(&inbox);
        let halt = driver.scheduler.halt().or_else(|| driver.red_base());
        let halt = halt.or_else(|| driver.forge_halt());
        match driver.fault {
            Some(error) => Err(error),
            None => Ok((driver.board, halt)),
        }
    })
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
                let is_report = matches!(message, Message::Report(..) | Message::Round(..));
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
            Action::PickAgent(id) => self.advance(Flight::Admission(id), Self::pick_agent),
            Action::Start { task, session, agent, can_wait_for_room, wakes } => self
                .advance(Flight::Admission(task), |driver, key| {
                    driver.start(key, session, agent, can_wait_for_room, wakes)
                }),
            Action::Refuse { task, reason, is_claimed } => self
                .advance(Flight::Admission(task), |driver, key| {
                    driver.refuse(key, reason, is_claimed)
                }),
            Action::Deliver(id) => self.advance(Flight::Delivery(id), Self::deliver),
            Action::Round(members) => self.start_round(members),
            Action::Follow => self.follow(),
            Action::Recheck => self.recheck(),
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
            Message::Finished(attempt, finished) => self.record_finished(attempt, *finished),
            Message::Round(report, watched) => {
                self.watched = watched;
                self.end_round(*report);
            }
            Message::Followed(look) => self.on_followed(*look),
            Message::Rechecked(gone, took) => self.on_rechecked(gone, took),
            Message::AgentPicked(id, chosen) => self
                .advance(Flight::Admission(id), |driver, key| {
                    driver.on_agent_picked(key, (*chosen)?)
                }),
            Message::CandidatesPicked(id, picks) => self
                .advance(Flight::Admission(id), |driver, key| {
                    driver.on_candidates_picked(key, (*picks)?)
                }),
            Message::Listed(listing, took) => self.on_listed(listing, took),
            Message::Polled { bell, source, took } => self.on_polled(bell, source, took),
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

    /// Whether this run has claimed the task, and nobody has taken it back.
    fn owns(&self, entry: &Entry) -> bool {
        entry.record.owner.as_deref() == Some(self.run.owner)
    }

    /// Where the task's result goes. A missing base branch is reported when the task is claimed.
    fn target(&self, key: Key) -> Target {
        let (entry, usual) = (self.board.entry(key), &self.run.target);
        let own = || target_of(self.cx, &self.cx.settings.for_task(&entry.task), usual);
        entry
            .record
            .progress
            .target
            .clone()
            .unwrap_or_else(|| own().unwrap_or_else(|_| usual.clone()))
    }

    /// A job that knows which of its parents have landed.
    fn delivery_job(&self, key: Key) -> Job<'env> {
        Job { parents: landed_parents(&self.board, key), ..self.job(key) }
    }

    fn job(&self, key: Key) -> Job<'env> {
        self.job_with(key, &self.board.entry(key).record)
    }

    /// A job with a record other than the task's own, such as a candidate's.
    fn job_with(&self, key: Key, record: &Record) -> Job<'env> {
        let task = &self.board.entry(key).task;
        let parents = self.board.graph.dependencies(key).map(|parent| self.board.entry(parent));
        let is_unmerged = |it: &&Entry| {
            it.record.status != Status::Done && it.record.progress.candidate.is_some()
        };
        let unmerged: Vec<_> = parents.filter(is_unmerged).collect();
        let with_branch = |parent: &&Entry| {
            let published =
                parent.record.progress.candidate.as_ref().and_then(|it| it.published.clone());
            let branch = published
                .map_or_else(|| self.board.source.branch(&parent.task.id), |(name, _)| name);
            (parent.task.id.to_string(), branch)
        };
        let target = self.target(key);
        Job {
            unmerged: unmerged.iter().map(with_branch).collect(),
            follows_parents: unmerged.iter().all(|parent| self.owns(parent)),
            ..Job::new(self.cx, self.board.source, task, record, target)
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
}
