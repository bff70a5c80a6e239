//! The work that the driver gives to other threads, and what they send back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use praetor_graph::Key;

use super::Driver;
use super::agent_choice::AgentChoice;
use super::candidates::Picks;
use super::completion::Completion;
use super::following::Look;
use super::rounds::RoundReport;
use crate::base::{Cannot, Change, Error, Result};
use crate::delivery::{self, Job};
use crate::model::{AttemptId, Candidate, ChangeSize, Delivered, Reason, TaskId, Why};
use crate::scheduler::outcome::{Finished, Pass};
use crate::scheduler::state::{Flight, Input};
use crate::sources::Listing;
use crate::steps::hooks::Watched;
use crate::workspace::Room;

/// What other threads tell the driver.
pub(super) enum Message {
    /// A step is over. With it comes which endings have hooks by now, which takes a script to know.
    Report(Flight, Box<Report>, Watched),
    /// An attempt goes on, now with its checks.
    Finished(AttemptId, Box<Finished>),
    Round(Box<RoundReport>, Watched),
    /// The tasks whose obstacles have gone, each with that obstacle.
    Rechecked(Vec<(TaskId, Reason)>, Duration),
    Followed(Box<Look>),
    AgentPicked(TaskId, Box<Result<AgentChoice>>),
    CandidatesPicked(TaskId, Box<Result<Picks>>),
    Listed(Result<Listing>, Duration),
    Polled {
        bell: u64,
        source: u64,
        took: Duration,
    },
    Pushed,
    Bell,
    Change(Change),
    /// The run is asked to stop.
    Cancelled,
}

pub(super) enum Report {
    Attempted(Pass),
    /// A candidate's pass, with the size of what it left.
    Competed(Pass, Option<ChangeSize>),
    /// The candidate that a reviewer's answer has led to, if one was asked.
    Chose(Option<(u32, Why)>),
    /// With the result as the delivery left it.
    Delivered(Option<Box<Candidate>>, Result<Delivered>),
    Completed(Option<Completion>),
    Failed(Error),
}

impl<'scope, 'env> Driver<'scope, 'env> {
    pub(super) fn deliver(&mut self, key: Key) -> Result<Option<Input>> {
        let job = self.delivery_job(key);
        self.spawn_step(Flight::Delivery(self.id(key)), job, |job| {
            let mut candidate = job.record.progress.candidate.clone();
            let delivered = guarded(|| delivery::deliver(job, &mut candidate));
            Ok(Report::Delivered(candidate, delivered.map_err(|error| job.cx.explained(error))))
        })?;
        Ok(None)
    }

    pub(super) fn complete(&mut self, key: Key) -> Result<Option<Input>> {
        let flight = Flight::CompletionHooks(self.id(key));
        self.spawn_step(flight, self.job(key), |job| Completion::run(job).map(Report::Completed))?;
        Ok(None)
    }

    pub(super) fn push(&mut self) {
        let (cx, source, delivery) =
            (self.cx, self.board.source, self.cx.delivery(&self.run.target));
        let push = move || {
            if let Err(error) = guarded(|| delivery.push(cx, source)) {
                cx.tell_of_push(source, error.brief());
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

    pub(super) fn spawn_step(
        &mut self,
        flight: Flight,
        job: Job<'env>,
        step: impl FnOnce(&Job<'env>) -> Result<Report> + Send + 'scope,
    ) -> Result<()> {
        let (handle, reported, known) = (Arc::clone(&job.handle), flight.clone(), self.watched);
        self.spawn(move || {
            let failed = |error| Report::Failed(job.cx.explained(error));
            let report = guarded(|| step(&job)).unwrap_or_else(failed);
            // A report that cannot be stored is lost. If no room comes, storing it says so.
            let tell = |message| job.notice(message);
            let _ = job.cx.patience(Room::ToSave, &job.handle.cancel, &tell).await_room();
            let watched = guarded(|| Ok(Watched::by(&job.cx.shared.registry.hooks)));
            Message::Report(reported, Box::new(report), watched.unwrap_or(known))
        })?;
        self.handles.insert(flight, handle);
        Ok(())
    }

    pub(super) fn spawn(&self, work: impl FnOnce() -> Message + Send + 'scope) -> Result<()> {
        let sender = self.sender.clone();
        let thread = thread::Builder::new().stack_size(8 << 20);
        thread
            .spawn_scoped(self.threads, move || drop(sender.send(work())))
            .cannot("start a thread")?;
        Ok(())
    }
}

/// An embedder's agent or hook may panic. The driver must still hear back.
pub(super) fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::host("the agent or a hook panicked")))
}
