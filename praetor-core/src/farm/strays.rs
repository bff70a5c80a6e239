//! Ends the jobs that dead commands have left and nobody wants, and keeps what they have done.

use std::time::Instant;

use super::exchange::of_the_seam;
use super::follow::{PAUSE, STOP_PATIENCE};
use super::protocol::{Entry, Order, Outcome, Progress, Report, Stop, order_file, progress_file};
use super::record::JobRecord;
use super::{Farm, JobState};
use crate::base::{Log, Result};
use crate::model::{AttemptOutcome, EventKind, Status};
use crate::sources::Source;
use crate::steps::Keeper;
use crate::store::Durability;

impl Farm {
    /// Gives up the jobs that no task will ask for again.
    pub(super) fn give_up_strays(&self, source: &Source, keeper: &dyn Keeper) -> Result<()> {
        let strays = || {
            let all = self.store.jobs::<JobRecord>(source.name(), None)?;
            Result::<_>::Ok(Vec::from_iter(all.into_iter().filter(|it| self.is_stray(it))))
        };
        if strays()?.is_empty() {
            return Ok(());
        }
        let (project, mut unwanted) = (self.machine.project(), Vec::new());
        let listing = source.tasks.list(project)?;
        // All are judged at once, since the run adopts and finishes the others meanwhile.
        for record in strays()? {
            let id = &record.attempt.task;
            let is_open = self.store.record(source.name(), id.as_str())?.is_some_and(|it| {
                matches!(it.status, Status::Pending | Status::Running)
                    && it.progress.target.is_some()
            });
            let may_exist =
                !listing.faults.is_empty() || listing.tasks.iter().any(|it| it.task.id == *id);
            if !(is_open && may_exist && record.key.is_some() && record.has_result_to_come()) {
                unwanted.push(record);
            }
        }
        unwanted.into_iter().try_for_each(|record| {
            let log = match record.key.is_some() && !record.is_over {
                true => Log::open(&source.log_path(project, &record.attempt.task), false)?,
                false => Log::discard(),
            };
            self.give_up(record, &log, keeper)
        })
    }

    /// Stops a job whose outcome is not wanted. Its spending, its log and its files are kept all the same.
    pub(super) fn give_up(
        &self,
        mut record: JobRecord,
        log: &Log,
        keeper: &dyn Keeper,
    ) -> Result<()> {
        if !record.is_over && !record.is_handover {
            // A step and the run's upkeep may both have found it.
            if !self.machine.is_first_mention(&format!("the end of {}", record.job.id)) {
                return Ok(());
            }
            let (task, step) = (record.attempt.clone(), record.kind.clone());
            let kept = match self.salvage(&mut record, log, keeper) {
                Ok(true) => "`praetor diff` shows what it had done".into(),
                Ok(false) => "it has left no files".into(),
                Err(error) => format!("what it had done is out of reach: {}", error.brief()),
            };
            let message =
                format!("an earlier run's {step} on a worker is no longer wanted; {kept}");
            let notice = record.begun.is_some().then_some(EventKind::Notice { message });
            for kind in record.settle().into_iter().chain(notice) {
                self.store.emit(&task.source, Some(task.task.as_str()), kind);
            }
        }
        self.withdraw(record)
    }

    /// Returns whether the job has left a tree.
    fn salvage(&self, record: &mut JobRecord, log: &Log, keeper: &dyn Keeper) -> Result<bool> {
        let (connection, began) = (self.connection()?, Instant::now());
        let (exchange, id) = (&connection.exchange, record.job.id.clone());
        let Some(order) = exchange.read::<Order>(&order_file(&id))? else { return Ok(false) };
        exchange.write(&order_file(&id), &Order { stop: Some(Stop::NextPhase), ..order })?;
        let mut is_running = true;
        let report = loop {
            match exchange.read_with::<Progress>(&progress_file(&id, record.read))? {
                Some((Progress { entries, spent, report, .. }, text)) => {
                    log.write(&text);
                    (record.spent, record.read) = (spent, record.read + 1);
                    for entry in entries {
                        if let Entry::Event(kind @ EventKind::Spent { usage, .. }) = entry {
                            record.note_recorded(usage);
                            let task = Some(record.attempt.task.as_str());
                            self.store.emit(&record.attempt.source, task, kind);
                        }
                    }
                    self.save(record, Durability::Deferred)?;
                    if report.is_some() {
                        break report;
                    }
                }
                None if is_running && record.read > 0 && record.begun.is_some() => {
                    let state = of_the_seam(connection.worker.wait(&record.job, PAUSE))?;
                    is_running = matches!(state, JobState::Open) && began.elapsed() < STOP_PATIENCE;
                }
                None => break None,
            }
        };
        let (Some(Report::Done(done)), Some(begun)) = (report, &record.begun) else {
            return Ok(false);
        };
        let Outcome::Attempt(AttemptOutcome { evidence: Some(left), .. }) = &done.outcome else {
            return Ok(false);
        };
        let tree = self.import(&done, begun.work.tree, left.tree)?.tree;
        keeper.keep(&record.attempt, begun.work.start, tree).map(|_| true)
    }
}
