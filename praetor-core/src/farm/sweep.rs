//! Removes from the queue, the store and this machine's records what no job needs any more.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::exchange::of_the_seam;
use super::protocol::{job_folder, order_file};
use super::record::JobRecord;
use super::{Exchange, Farm};
use crate::base::beside::Working;
use crate::base::{Result, locked};
use crate::model::EventKind;
use crate::sources::Source;
use crate::steps::Keeper;
use crate::store::Durability;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(super) const DAY: Duration = Duration::from_secs(86_400);
/// How long a project, or a job that nobody has collected, stays unused before it is removed.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(14 * 86_400);
const PAUSE: Duration = Duration::from_secs(2);
/// How often to look for the jobs of commands that have died.
const STRAYS_EVERY: Duration = Duration::from_secs(30);
/// By then a run has surely recorded an outcome that it has collected.
const RECORDED_AFTER: Duration = Duration::from_secs(60);

/// Removes what commands and workers have left that are long gone. Any machine may do this.
pub(crate) fn sweep_store(exchange: &Exchange) -> Result<()> {
    let (now, workers) = exchange.now_and_workers()?;
    let mut spent: Vec<_> = workers.into_iter().filter(|it| it.age(now) > DAY).collect();
    for top in ["jobs", "projects"] {
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for stored in exchange.list(top)? {
            // The store may be a folder that holds other things too.
            if let Some(id) =
                stored.name.split('/').nth(1).filter(|id| super::replica::require_id(id).is_ok())
            {
                folders.entry(id.to_owned()).or_default().push(stored);
            }
        }
        for (id, objects) in folders {
            let is_withdrawn = top == "jobs" && objects.iter().all(|it| it.name != order_file(&id));
            let most = if is_withdrawn { DAY } else { KEPT_FOR };
            if objects.iter().all(|it| it.age(now) > most) {
                spent.extend(objects);
            }
        }
    }
    spent.retain(|it| {
        !it.name.starts_with("workers/") || exchange.read::<serde::de::IgnoredAny>(&it.name).is_ok()
    });
    exchange.remove(&Vec::from_iter(spent.into_iter().map(|it| it.name)))
}

impl Farm {
    /// Notes that a job has ended. Its objects are removed soon.
    pub(super) fn close(&self, mut record: JobRecord) -> Result<()> {
        (record.is_over, record.owner) = (true, self.owner.clone());
        self.save(&record, Durability::Deferred)?;
        locked(&self.followed).remove(&record.job.id);
        locked(&self.over).push((record, Instant::now()));
        Ok(())
    }

    /// Gives up a job that may still be waiting or running. Its worker stops once the order is gone,
    /// and nothing that it sends is read.
    pub(super) fn withdraw(&self, record: JobRecord) -> Result<()> {
        let connection = self.connection()?;
        // Should this fail, the order goes with the job's other objects.
        if self.roster.last().is_none_or(|survey| survey.fault.is_none()) {
            let removed = connection.exchange.remove(&[order_file(&record.job.id)]);
            let _ = removed.and_then(|()| of_the_seam(connection.worker.cancel(&record.job)));
        }
        self.close(JobRecord { collected: None, ..record })
    }

    /// Removes the objects and the records of the jobs that have ended. An outcome is kept for `patience`.
    fn clear_away(&self, patience: Duration) -> Result<()> {
        let Some(Ok(connection)) = self.connection.get() else { return Ok(()) };
        let is_due = |(record, at): &mut (JobRecord, Instant)| {
            record.collected.is_none() || at.elapsed() >= patience
        };
        let mut due: Vec<_> = locked(&self.over).extract_if(.., is_due).collect();
        let cleared = loop {
            let Some((record, _)) = due.last() else { break Ok(()) };
            let id = &record.job.id;
            let forget = |()| self.store.forget_job(id);
            match connection.exchange.remove_folder(&job_folder(id)).and_then(forget) {
                Ok(()) => due.pop(),
                failed => break failed,
            };
        };
        locked(&self.over).extend(due);
        cleared
    }

    /// Beside a run: records which workers there are, and clears away what is over. No task depends
    /// on it, and what fails is tried again.
    pub(crate) fn keep_up(&self, of: &Source, keeper: &dyn Keeper, working: &Working) {
        let (source, give_up_strays) = (of.name(), || self.give_up_strays(of, keeper));
        let (mut shown, mut searched, mut swept) = (None, None::<Instant>, None::<Instant>);
        let is_due = |last: &mut Option<Instant>, every| {
            last.take_if(|at| at.elapsed() > every);
            let is_due = last.is_none();
            last.get_or_insert_with(Instant::now);
            is_due
        };
        if self.connection.get().is_none()
            && self.store.jobs::<JobRecord>(source, None).is_ok_and(|it| it.is_empty())
        {
            return;
        }
        let Ok(connection) = self.connection() else { return };
        loop {
            let survey = self.roster.survey(connection);
            let workers = survey.statuses();
            self.agents.registry.learn_of(survey.workers.iter().flat_map(|it| it.agents.clone()));
            if shown.as_ref() != Some(&workers) {
                shown = Some(workers.clone());
                self.store.emit(source, None, EventKind::Workers { workers });
            }
            if survey.fault.is_none() {
                let _ = is_due(&mut searched, STRAYS_EVERY).then(give_up_strays);
                let _ = self.clear_away(RECORDED_AFTER);
                let _ = is_due(&mut swept, DAY).then(|| sweep_store(&connection.exchange));
            }
            if !working.goes_on_after(PAUSE) {
                let _ = survey.fault.is_none().then(give_up_strays);
                return;
            }
        }
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        // The next command finds what is left.
        if self.roster.last().is_some_and(|survey| survey.fault.is_none()) {
            let _ = self.clear_away(Duration::ZERO);
        }
    }
}
