//! What home writes down of each job before it starts, so that another run can collect it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use praetor_turn::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::exchange::Blob;
use super::protocol::Spec;
use super::{Farm, Job, Request};
use crate::base::{Lock, Result, locked};
use crate::config::Project;
use crate::model::{AttemptId, AttemptOutcome, Feedback, Id, Status, TaskId, Work};
use crate::store::{Durability, Store};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct JobRecord {
    pub(super) job: Job,
    pub(super) attempt: AttemptId,
    /// The command that follows it, which holds a lock of this name.
    pub(super) owner: String,
    /// The name of its kind of step.
    pub(super) kind: String,
    /// The same for every job that asks for the same work. Without one, it is not stored.
    pub(super) key: Option<String>,
    pub(super) description: Blob,
    pub(super) avoid: Vec<String>,
    /// The worker that has taken it.
    pub(super) worker: Option<String>,
    /// How many of its messages have been acted on, and the spending that they told of.
    pub(super) read: u32,
    pub(super) recorded: Usage,
    pub(super) begun: Option<Begun>,
    /// Whether nothing more is wanted from the queue or the store.
    pub(super) is_over: bool,
    /// An attempt's outcome and its hooks' `scratch`, until the task's record surely has them.
    pub(super) collected: Option<(AttemptOutcome, Option<[Value; 1]>)>,
}

/// What an attempt began with. The base may have moved by the time that it is collected.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Begun {
    pub(crate) work: Work,
    pub(crate) feedback: Option<Vec<Feedback>>,
    pub(crate) stacked_on: Option<Vec<(String, Id)>>,
}

pub(super) fn owner_lock(project: &Project, owner: &str) -> PathBuf {
    project.state("locks").join(format!("jobs-{owner}"))
}

impl JobRecord {
    fn has_result_to_come(&self) -> bool {
        !self.is_over || self.collected.is_some()
    }
}

/// The pending tasks whose attempts workers have from a run that is gone.
pub(crate) fn stray_attempts(
    project: &Project,
    store: &Store,
    source: &str,
) -> Result<BTreeSet<TaskId>> {
    let mut tasks = BTreeSet::new();
    for record in store.jobs::<JobRecord>(source, None)? {
        let task = store.record(source, record.attempt.task.as_str())?;
        if record.begun.is_some()
            && record.has_result_to_come()
            && !Lock::is_held(&owner_lock(project, &record.owner))
            && task.is_some_and(|it| {
                it.status == Status::Pending && it.attempts == record.attempt.number
            })
        {
            tasks.insert(record.attempt.task);
        }
    }
    Ok(tasks)
}

impl Farm {
    pub(super) fn save(&self, record: &JobRecord, durability: Durability) -> Result<()> {
        let AttemptId { source, task, .. } = &record.attempt;
        match record.key {
            Some(_) => {
                self.store.save_job([&record.job.id, source, task.as_str()], record, durability)
            }
            None => Ok(()),
        }
    }

    /// Whether nobody follows the job.
    pub(super) fn is_stray(&self, record: &JobRecord) -> bool {
        match record.owner == self.owner {
            true => !record.is_over && !locked(&self.followed).contains(&record.job.id),
            false => !Lock::is_held(&owner_lock(self.machine.project(), &record.owner)),
        }
    }

    fn strays(&self, source: &str, task: &str) -> Result<Vec<JobRecord>> {
        let mut records: Vec<JobRecord> = self.store.jobs(source, Some(task))?;
        records.retain(|record| record.has_result_to_come() && self.is_stray(record));
        Ok(records)
    }

    /// What the attempt with this key began with, if it waits to be collected.
    pub(crate) fn begun(&self, source: &str, task: &str, key: &str) -> Result<Option<Begun>> {
        let mut strays = self.strays(source, task)?.into_iter();
        Ok(strays.find(|it| it.key.as_deref() == Some(key)).and_then(|it| it.begun))
    }

    /// Takes over the job that an earlier run started for the same work. Any other that it started
    /// for such a step of this task is withdrawn.
    pub(super) fn adopt(&self, spec: &Spec, request: &Request) -> Result<Option<JobRecord>> {
        let (attempt, mut found) = (&spec.step().attempt, None);
        if request.key.is_none() {
            return Ok(None);
        }
        for mut record in self.strays(&attempt.source, attempt.task.as_str())? {
            if record.key == request.key && found.is_none() {
                locked(&self.followed).insert(record.job.id.clone());
                record.owner.clone_from(&self.owner);
                self.save(&record, Durability::Deferred)?;
                found = Some(record);
            } else if (&*record.kind, record.attempt.candidate) == (spec.name(), attempt.candidate)
            {
                self.withdraw(record)?;
            }
        }
        Ok(found)
    }
}
