//! What home writes down of each job before it starts, so that another run can collect it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use praetor_turn::{Usage, Usd};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::exchange::Blob;
use super::protocol::Spec;
use super::{Farm, Job, Request};
use crate::base::{Lock, Result, locked};
use crate::config::Project;
use crate::model::{
    AttemptId, AttemptOutcome, EventKind, Feedback, Id, Role, Status, TaskId, Work,
};
use crate::store::{Durability, Store};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct JobRecord {
    pub(super) job: Job,
    pub(super) attempt: AttemptId,
    /// The command that follows it, which holds a lock of this name.
    pub(super) owner: String,
    /// The name of its kind of step.
    pub(super) kind: String,
    /// The same for every job that asks for the same work. Without one, no later run collects it.
    pub(super) key: Option<String>,
    pub(super) description: Blob,
    pub(super) avoid: Vec<String>,
    /// The worker that has taken it.
    pub(super) worker: Option<String>,
    /// How many of its messages have been acted on.
    pub(super) read: u32,
    /// Its agent, all that it has spent as far as it has said, and how much of that events show.
    pub(super) payer: Option<(String, Role)>,
    pub(super) spent: Usage,
    pub(super) recorded: Usage,
    pub(super) begun: Option<Begun>,
    /// The tasks that it is stacked on, each with the result that it had then.
    pub(super) parents: Vec<(String, Option<Id>)>,
    /// Whether it stands for no job, but for where a stopped one has left an attempt. The saved
    /// conversation belongs to the files in `begun`, so every later job begins with those.
    pub(super) is_handover: bool,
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
    pub(super) fn has_result_to_come(&self) -> bool {
        !self.is_over || self.collected.is_some()
    }

    pub(super) fn note_recorded(&mut self, usage: Usage) {
        let priced = |usage: Usage| usage.with_cost(usage.cost.unwrap_or_default());
        self.recorded = [self.recorded, usage].into_iter().map(priced).sum();
    }

    /// The event for what it has spent in a turn that never ended.
    pub(super) fn settle(&mut self) -> Option<EventKind> {
        let (usage, (agent, role)) = (beyond(self.spent, self.recorded), self.payer.clone()?);
        self.note_recorded(usage);
        (usage.total_tokens() > 0).then_some(EventKind::Spent { agent, role, usage })
    }
}

/// What `all` has more than its `part`. A budget does not tell kinds of tokens apart.
pub(super) fn beyond(all: Usage, part: Usage) -> Usage {
    let mut more = Usage::tokens(all.total_tokens().saturating_sub(part.total_tokens()), 0);
    let [all, part] = [all, part].map(|it| it.cost.map_or(0, Usd::micros));
    more.cost = (all > part).then(|| Usd::from_micros(all - part));
    more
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
        self.store.save_job([&record.job.id, source, task.as_str()], record, durability)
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

    /// The result that a task has now.
    pub(super) fn result_of(&self, source: &str, task: &str) -> Result<Option<Id>> {
        Ok(self.store.record(source, task)?.and_then(|it| Some(it.progress.candidate?.kept)))
    }

    /// Whether the job does the work that has this key, on results that still stand.
    fn is_for(&self, record: &JobRecord, key: &str) -> bool {
        let stands = |(parent, result): &(String, Option<Id>)| {
            self.result_of(&record.attempt.source, parent).is_ok_and(|now| now == *result)
        };
        record.key.as_deref() == Some(key) && record.parents.iter().all(stands)
    }

    /// What the attempt with this key goes on from, if workers have had it before.
    pub(crate) fn begun(&self, source: &str, task: &str, key: &str) -> Result<Option<Begun>> {
        let own = self.strays(source, task)?.into_iter().filter(|it| self.is_for(it, key));
        Ok(own.max_by_key(|it| it.is_handover).and_then(|it| it.begun))
    }

    /// Takes over what an earlier run left of the same work: its job, and its handover. Any other job
    /// that it started for such a step of this task is given up.
    pub(super) fn adopt(&self, spec: &Spec, request: &Request) -> Result<[Option<JobRecord>; 2]> {
        let (attempt, mut found) = (&spec.step().attempt, [None, None]);
        let Some(key) = &request.key else { return Ok(found) };
        for mut record in self.strays(&attempt.source, attempt.task.as_str())? {
            let place = &mut found[usize::from(record.is_handover)];
            if self.is_for(&record, key) && place.is_none() {
                locked(&self.followed).insert(record.job.id.clone());
                record.owner.clone_from(&self.owner);
                self.save(&record, Durability::Deferred)?;
                *place = Some(record);
            } else if (&*record.kind, record.attempt.candidate) == (spec.name(), attempt.candidate)
            {
                self.give_up(record, request.port.log(), request.port.keeper())?;
            }
        }
        Ok(found)
    }

    /// Writes down that the attempt of a stopped job goes on from `work`.
    pub(super) fn hand_over(&self, stopped: &JobRecord, work: &Work) -> Result<JobRecord> {
        let id = format!("{:.32}", stopped.key.as_deref().unwrap_or_default());
        let handover = JobRecord {
            job: Job { id, ..stopped.job.clone() },
            begun: stopped.begun.clone().map(|it| Begun { work: work.clone(), ..it }),
            payer: None,
            is_handover: true,
            ..stopped.clone()
        };
        locked(&self.followed).insert(handover.job.id.clone());
        self.save(&handover, Durability::Synced).map(|()| handover)
    }
}
