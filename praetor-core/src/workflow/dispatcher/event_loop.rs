//! The dispatcher's loop: what it waits for, and how it learns of what others have done.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use praetor_turn::Urgency;

use super::admission::Halted;
use super::{Dispatcher, Report, Scope};
use crate::base::{Error, Result};
use crate::board::Board;
use crate::config::keys;
use crate::git::Repo;
use crate::model::{EventKind, Halt, Listed, Task};
use crate::sources::queue;
use crate::workflow::wake::{self, WatchEvent};

/// How often a run that does not stay up looks for what has changed beside it.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// How long a file that is open for writing must be quiet before it is read anyway.
const WRITER_PATIENCE: Duration = Duration::from_secs(2);
/// How often tasks whose agent was down are tried again.
const TRY_AGAIN: Duration = Duration::from_secs(60);

pub(super) enum Input {
    Report(Report),
    WatchEvent(WatchEvent),
    /// The run is asked to stop.
    Stop,
}

/// What the dispatcher knows about changes from outside.
pub(super) struct Changes {
    /// Whether the board is known to be out of date.
    pub(super) stale: bool,
    /// With very many tasks, looking must not become the run's main work.
    earliest_look: Instant,
    next_poll: Instant,
    stamps: (u64, u64),
    /// Task files that are open for writing, and when each last changed.
    writing: HashMap<PathBuf, Instant>,
    /// The faults of the last look, so that each is reported once.
    complaints: HashSet<String>,
    last_try: Instant,
    /// Whether the run has announced that there is nothing to do.
    drained: bool,
}

impl Changes {
    pub(super) fn new() -> Self {
        let (now, (stamps, writing, complaints)) = (Instant::now(), Default::default());
        Self {
            stale: false,
            earliest_look: now,
            next_poll: now + LOOK_AGAIN,
            stamps,
            writing,
            complaints,
            last_try: now,
            drained: false,
        }
    }
}

impl Dispatcher<'_, '_> {
    /// How often a `loop` rereads its tasks unprompted. `None` for any other run.
    pub(super) fn rescan(&self) -> Option<Duration> {
        let Scope::Loop { rescan } = self.scope else { return None };
        Some(rescan.clamp(Duration::from_millis(10), Duration::from_secs(86_400)))
    }

    /// Dispatches until nothing is left to do or, if it stays up, until it is stopped.
    pub(super) fn event_loop(&mut self, inbox: &Receiver<Input>, listens: bool) {
        let (cx, source, stays) = (self.cx, self.board.source, self.rescan().is_some());
        let (events, stops, cancel) =
            (self.reports.clone(), self.reports.clone(), cx.cancel.clone());
        let hear = move |event| drop(events.send(Input::WatchEvent(event)));
        let watcher = listens.then(|| wake::listen(cx.project(), source, hear));
        if let (Some(Err(error)), true) = (&watcher, stays) {
            let message = format!("{}; they are found by looking from time to time", error.brief());
            cx.store().notice(source.name(), None, message);
        }
        let relay = cx.spawn(async move {
            cancel.reached(Urgency::Drain).await;
            drop(stops.send(Input::Stop));
        });
        let (limit, began) = (source.plan().and(cx.settings.limit(&keys::TIMEOUT)), Instant::now());
        // Files may have changed before the watch began.
        self.changes.stale = stays;
        let mut just_looked = true;
        loop {
            if let Some(limit) = limit.filter(|limit| began.elapsed() >= *limit) {
                let reason = format!("the run has reached its timeout ({limit:?})");
                self.halt = Some(Halted { cause: Halt::TimeLimit, reason, until: None });
                cx.cancel.request(Urgency::NextPhase);
            }
            if Instant::now() >= self.changes.next_poll {
                self.poll();
            }
            if self.changes.stale && Instant::now() >= self.changes.earliest_look {
                self.record_fault(Self::look_again);
                // A file that it has just read may have been opened for writing meanwhile.
                just_looked = !self.take_in(inbox.try_iter());
            }
            self.record_fault(Self::apply_control);
            // Status lines in task files are written only once the next steps are under way.
            self.board.lag();
            self.record_fault(Self::fill);
            self.record_fault(Self::catch_up);
            let is_over = self.busy == 0 && !self.awaits_provider() && !self.holds_back();
            if self.busy == 0 && self.draining() || is_over && !stays && just_looked {
                break;
            }
            if is_over && !stays {
                (self.changes.stale, self.changes.earliest_look) = (true, Instant::now());
                continue;
            }
            if stays {
                self.announce();
            }
            let look = self.changes.stale.then_some(self.changes.earliest_look);
            let until = look.into_iter().fold(self.changes.next_poll, Instant::min);
            let first = inbox.recv_timeout(until.saturating_duration_since(Instant::now())).ok();
            just_looked &= !self.take_in(first.into_iter().chain(inbox.try_iter()));
        }
        relay.abort();
    }

    /// Stops after a report, which may have freed a session. Returns whether there was one.
    fn take_in(&mut self, inputs: impl Iterator<Item = Input>) -> bool {
        for input in inputs {
            match input {
                Input::Report(report) => {
                    (self.busy, self.transitions) = (self.busy - 1, self.transitions + 1);
                    self.board.lag();
                    self.record_fault(|dispatcher| dispatcher.receive(report));
                    return true;
                }
                Input::WatchEvent(event) => self.notice(event),
                Input::Stop => {}
            }
        }
        false
    }

    pub(super) fn is_being_written(&self, task: &Task) -> bool {
        self.rescan().and(task.path()).is_some_and(|path| self.changes.writing.contains_key(path))
    }

    /// Whether a pause keeps the run from starting a ready task.
    fn holds_back(&self) -> bool {
        let could_start = |key| self.board.graph.wait(key) == Some(praetor_graph::Wait::Session);
        self.paused && self.board.graph.keys().any(could_start)
    }

    /// Obeys what people have put in the store: a pause, and the end of a task under way.
    fn apply_control(&mut self) -> Result<()> {
        let (store, source) = (self.cx.store(), self.board.source.name());
        self.paused = !matches!(self.scope, Scope::Merge { .. }) && store.is_paused(source)?;
        for (id, handle) in &self.handle {
            if store.record(source, id.as_str())?.is_some_and(|record| record.owner.is_none()) {
                handle.cancel.request(Urgency::Kill);
            }
        }
        Ok(())
    }

    /// Says when the work has run out, and when there is some again.
    fn announce(&mut self) {
        let (cx, source, is_idle) = (self.cx, self.board.source, self.busy == 0);
        if is_idle && !self.changes.drained && !self.changes.stale {
            self.changes.drained = true;
            if self.transitions > 0 {
                crate::delivery::push(cx, source, &self.target)
                    .unwrap_or_else(|error| cx.store().notice(source.name(), None, error.brief()));
                cx.repo().into_iter().for_each(Repo::rest);
            }
            cx.store().emit(source.name(), None, EventKind::Drained);
        }
    }

    pub(super) fn wake_up(&mut self) {
        if std::mem::take(&mut self.changes.drained) {
            self.cx.store().emit(self.board.source.name(), None, EventKind::Woke);
        }
    }

    fn notice(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Bell => self.try_again(),
            WatchEvent::Writing(path) => {
                self.changes.next_poll =
                    self.changes.next_poll.min(Instant::now() + WRITER_PATIENCE);
                self.changes.writing.insert(path, Instant::now());
            }
            WatchEvent::Changed(path) => {
                self.changes.stale |= self.changes.writing.remove(&path).is_some();
                self.changes.stale |= self.is_news(&path);
            }
        }
    }

    /// Most changes are the status lines that this run has written itself.
    fn is_news(&mut self, path: &Path) -> bool {
        let Ok(Listed { task, status }) = queue::read(path) else { return true };
        let known = self.board.graph.key(task.id.as_str()).map(|key| self.board.entry(key));
        let is_known = known.is_some_and(|known| {
            (known.record.mirrored, known.task.path()) == (status, Some(path))
                && *known.task == Task { origin: known.task.origin.clone(), ..Task::clone(&task) }
        });
        if !is_known && self.rescan().is_some() {
            self.finished.remove(&task.id);
        }
        !is_known
    }

    /// Looks anew, and in a run that stays up, also at the tasks that it had given up on.
    fn try_again(&mut self) {
        (self.changes.stale, self.changes.last_try) = (true, Instant::now());
        if self.rescan().is_some() {
            self.finished.clear();
            self.halt.take_if(|halt| halt.cause == Halt::AgentDown);
        }
    }

    /// Looks for changes that the file watcher did not report.
    fn poll(&mut self) {
        let (began, writers) = (Instant::now(), self.changes.writing.len());
        self.changes.writing.retain(|_, changed| changed.elapsed() < WRITER_PATIENCE);
        self.changes.stale |= self.changes.writing.len() < writers;
        let Some(rescan) = self.rescan() else {
            self.changes.stale |= self.busy - usize::from(self.delivering) < self.sessions;
            self.changes.next_poll = began + LOOK_AGAIN;
            return;
        };
        let stamps = wake::stamps(self.cx.project(), self.board.source);
        let before = std::mem::replace(&mut self.changes.stamps, stamps);
        let is_down = self.halt.as_ref().is_some_and(|halt| halt.cause == Halt::AgentDown);
        if before.0 != stamps.0 && before.0 != 0
            || is_down && self.changes.last_try.elapsed() > TRY_AGAIN
        {
            self.try_again();
        }
        self.changes.stale |= before != stamps;
        self.reconsider();
        let pause =
            if self.changes.writing.is_empty() { rescan } else { rescan.min(WRITER_PATIENCE) };
        self.changes.next_poll = began + pause.max(began.elapsed() * 20);
    }

    fn look_again(&mut self) -> Result<()> {
        let (began, stays) = (Instant::now(), self.rescan().is_some());
        self.changes.stale = false;
        self.reconsider();
        let (shared, source) = (self.board.shared, self.board.source);
        let loaded = match stays {
            true => self.load_settled(),
            false => Board::load(shared, source).map(|board| (board, Vec::new())),
        };
        let faults = match loaded {
            Ok((board, faults)) => {
                // A task under way keeps its place even if its file is gone.
                if self.flights.keys().all(|id| board.graph.key(id.as_str()).is_some()) {
                    self.board = board;
                    self.board.reconcile()?;
                    self.board.graph.keys().for_each(|key| self.place(key));
                }
                faults
                    .iter()
                    .map(|fault| format!("a task is left out: {}", fault.brief()))
                    .collect()
            }
            Err(error) => {
                vec![format!("changes to the tasks are not picked up: {}", error.brief())]
            }
        };
        let known =
            std::mem::replace(&mut self.changes.complaints, faults.iter().cloned().collect());
        let new = faults.into_iter().filter(|fault| !known.contains(fault));
        new.for_each(|fault| shared.store.notice(source.name(), None, fault));
        let rest = began.elapsed() * if stays { 2 } else { 20 };
        self.changes.earliest_look = Instant::now() + rest;
        Ok(())
    }
}

impl<'env> Dispatcher<'_, 'env> {
    /// The tasks whose files are whole and sound, and those under way whatever became of theirs.
    fn load_settled(&self) -> Result<(Board<'env>, Vec<Error>)> {
        let is_whole = |path: &Path| !self.changes.writing.contains_key(path);
        let (mut listed, unreadable) = queue::load_readable(self.cx.project(), is_whole)?;
        let mut missing: HashSet<_> = self.flights.keys().collect();
        listed.iter().for_each(|listed| _ = missing.remove(&listed.task.id));
        let entries = self.board.graph.keys().map(|key| self.board.entry(key));
        // Those without a file come from hooks, and are added again.
        let entries = entries.filter(|entry| entry.task.path().is_some());
        listed.extend(
            entries.filter(|entry| missing.contains(&entry.task.id)).map(|entry| Listed {
                task: Arc::clone(&entry.task),
                status: entry.record.mirrored,
            }),
        );
        let (board, faults) = Board::of(self.board.shared, self.board.source, listed)?;
        Ok((board, unreadable.iter().flat_map(Error::all).cloned().chain(faults).collect()))
    }
}
