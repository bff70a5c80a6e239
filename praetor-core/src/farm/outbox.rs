//! A worker's line to home for one job: it sends the job's progress, and follows its order.

use std::fs::File;
use std::io::Read;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use praetor_turn::{AgentError, Cancel, Urgency, Usage};

use super::Exchange;
use super::budgets::Ceiling;
use super::protocol::{
    Entry, Order, Progress, Report, Stop, job_folder, order_file, progress_file,
};
use crate::base::{Cannot, ErrorKind, Result, locked};

/// How often progress is sent, and the order read.
const PAUSE: Duration = Duration::from_secs(1);
/// The same while a request waits for more of the budget.
const SHORT_PAUSE: Duration = Duration::from_millis(50);
/// How long such a request waits. The job then pauses, and keeps its work.
const BUDGET_PATIENCE: Duration = Duration::from_secs(15);
/// A job that cannot reach the store for this long is stopped, since another may have replaced it.
const CUT_OFF_LIMIT: Duration = Duration::from_secs(600);
/// The most of the log that goes with one message.
const LOG_BYTES: u64 = 4 << 20;

pub(super) struct Outbox {
    pub(super) exchange: Exchange,
    pub(super) id: String,
    pub(super) cancel: Cancel,
    worker: String,
    state: Mutex<State>,
    changed: Condvar,
    /// Held while a message is sent, so that they keep their order.
    sender: Mutex<Sender>,
}

struct State {
    order: Order,
    entries: Vec<Entry>,
    spent: Usage,
    obstacle: Option<String>,
    /// How many requests wait for a higher ceiling.
    waiting: usize,
    is_withdrawn: bool,
    is_over: bool,
}

#[derive(Default)]
struct Sender {
    next: u32,
    log: Option<File>,
    spent: Usage,
    ceiling: Option<Ceiling>,
    obstacle: Option<String>,
    /// A message whose writing has failed. Home may have read it, so it is sent again as it is.
    unsent: Option<(Progress, Vec<u8>)>,
}

impl Outbox {
    pub(super) fn new(
        exchange: Exchange,
        [id, worker]: [&str; 2],
        order: Order,
        cancel: Cancel,
    ) -> Self {
        let (entries, spent, obstacle, waiting, is_withdrawn, is_over) = Default::default();
        Self {
            exchange,
            id: id.into(),
            cancel,
            worker: worker.into(),
            state: Mutex::new(State {
                order,
                entries,
                spent,
                obstacle,
                waiting,
                is_withdrawn,
                is_over,
            }),
            changed: Condvar::new(),
            sender: Mutex::default(),
        }
    }

    pub(super) fn order(&self) -> Order {
        locked(&self.state).order.clone()
    }

    pub(super) fn push(&self, entry: Entry) {
        locked(&self.state).entries.push(entry);
    }

    /// From now on, what is added to this file goes along.
    pub(super) fn follow_log(&self, log: File) {
        locked(&self.sender).log = Some(log);
    }

    /// Notes all that the job has spent so far.
    pub(super) fn note_spending(&self, spent: Usage) {
        locked(&self.state).spent = spent;
    }

    /// Waits until home has said whether a job that has spent this much may make a request.
    pub(super) fn permit(&self, spent: Usage) -> Result<(), AgentError> {
        let verdict = |state: &State| {
            state.order.ceiling.as_ref().map_or(Some(Ok(())), |it| it.permit(spent))
        };
        let mut state = locked(&self.state);
        state.spent = spent;
        if let Some(verdict) = verdict(&state) {
            return verdict;
        }
        state.waiting += 1;
        self.changed.notify_all();
        let waits =
            |state: &mut State| verdict(state).is_none() && !self.cancel.is(Urgency::NextPhase);
        let waited = self.changed.wait_timeout_while(state, BUDGET_PATIENCE, waits);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.waiting -= 1;
        verdict(&state).unwrap_or_else(|| {
            let message = "its share of the budget is spent, and the run did not answer with more";
            Err(AgentError::new(praetor_turn::ErrorKind::Budget, message))
        })
    }

    /// Sends all that is new. The first message goes even if it is empty.
    fn send(&self, mut report: Option<&mut Option<Report>>) -> Result<()> {
        let mut sender = locked(&self.sender);
        self.write_unsent(&mut sender)?;
        loop {
            let mut log = Vec::new();
            if let Some(file) = &mut sender.log {
                file.take(LOG_BYTES).read_to_end(&mut log).cannot("read the log")?;
            }
            let is_whole = (log.len() as u64) < LOG_BYTES;
            let report = report.as_mut().filter(|_| is_whole).and_then(|it| it.take());
            let (entries, spent, ceiling, obstacle) = {
                let mut state = locked(&self.state);
                (
                    std::mem::take(&mut state.entries),
                    state.spent,
                    state.order.ceiling.clone(),
                    state.obstacle.clone(),
                )
            };
            let is_news = !entries.is_empty()
                || !log.is_empty()
                || (spent, &ceiling, &obstacle)
                    != (sender.spent, &sender.ceiling, &sender.obstacle);
            if !is_news && report.is_none() && sender.next > 0 {
                return Ok(());
            }
            let progress =
                Progress { worker: self.worker.clone(), entries, spent, ceiling, obstacle, report };
            sender.unsent = Some((progress, log));
            self.write_unsent(&mut sender)?;
            if is_whole {
                return Ok(());
            }
        }
    }

    fn write_unsent(&self, sender: &mut Sender) -> Result<()> {
        if let Some((progress, log)) = &sender.unsent {
            self.exchange.write_with(&progress_file(&self.id, sender.next), progress, log)?;
            (sender.spent, sender.next) = (progress.spent, sender.next + 1);
            sender.ceiling.clone_from(&progress.ceiling);
            sender.obstacle.clone_from(&progress.obstacle);
            sender.unsent = None;
        }
        Ok(())
    }

    /// Sends all that is new, and waits for the store if need be.
    pub(super) fn flush(&self) -> Result<()> {
        outlast_outage(&self.cancel, || self.send(None))
    }

    /// Like [`outlast_outage`], and tells home why it waits. A withdrawn job waits no longer.
    pub(super) fn outlast<T>(
        &self,
        cancel: &Cancel,
        mut work: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let done = outlast_outage(cancel, || match work() {
            Err(error) if self.is_withdrawn() => Ok(Err(error)),
            Err(error) => {
                locked(&self.state).obstacle.get_or_insert_with(|| error.brief());
                Err(error)
            }
            done => Ok(done),
        });
        locked(&self.state).obstacle = None;
        done?
    }

    fn read_order(&self) -> Result<()> {
        let order: Option<Order> = self.exchange.read(&order_file(&self.id))?;
        match order.as_ref().map_or(Some(Stop::Kill), |order| order.stop) {
            Some(Stop::NextPhase) => self.cancel.request(Urgency::NextPhase),
            Some(Stop::Kill) => self.cancel.request(Urgency::Kill),
            None => {}
        }
        let mut state = locked(&self.state);
        match order {
            Some(order) => state.order = order,
            None => state.is_withdrawn = true,
        }
        self.changed.notify_all();
        Ok(())
    }

    /// Keeps in touch with home until [`Outbox::end`]. `before` runs ahead of each message.
    pub(super) fn pump(&self, before: impl Fn()) {
        let mut reached = Instant::now();
        loop {
            let state = locked(&self.state);
            let (pause, waiting) =
                (if state.waiting > 0 { SHORT_PAUSE } else { PAUSE }, state.waiting);
            let is_calm = |state: &mut State| !state.is_over && state.waiting <= waiting;
            let waited = self.changed.wait_timeout_while(state, pause, is_calm);
            let state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if state.is_over || state.is_withdrawn {
                return;
            }
            drop(state);
            let send = |()| {
                before();
                if self.is_withdrawn() { Ok(()) } else { self.send(None) }
            };
            match self.read_order().and_then(send) {
                Ok(()) => reached = Instant::now(),
                Err(_) if reached.elapsed() > CUT_OFF_LIMIT => {
                    self.cancel.request(Urgency::NextPhase)
                }
                Err(_) => {}
            }
        }
    }

    pub(super) fn end(&self) {
        locked(&self.state).is_over = true;
        self.changed.notify_all();
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        locked(&self.state).is_withdrawn
    }

    /// Sends the report, or else clears away what a withdrawn job has written. It waits for the store
    /// until `worker` is to stop.
    pub(super) fn finish(&self, report: Report, worker: &Cancel) -> Result<()> {
        let mut report = Some(report);
        outlast_outage(worker, || {
            self.read_order().or_else(|error| {
                if error.kind() == ErrorKind::Damaged { Ok(()) } else { Err(error) }
            })?;
            match self.is_withdrawn() {
                true => self.exchange.remove_folder(&job_folder(&self.id)),
                false => self.send(Some(&mut report)),
            }
        })
    }
}

/// Repeats `work` while the store cannot be reached, until `cancel` asks to stop.
pub(super) fn outlast_outage<T>(cancel: &Cancel, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match work() {
            Err(error) if super::exchange::is_outage(&error) && !cancel.is(Urgency::NextPhase) => {
                std::thread::sleep(PAUSE)
            }
            done => return done,
        }
    }
}
