//! A task's journal: its effects in the store, and its `scratch` on the way to its record.
//!
//! A step is whatever runs between two changes that the dispatcher records. Its effects are stored
//! under a name that only such a change alters, and its `scratch` is committed with that change. So
//! a step that a crash cut off finds the same effects, and starts from the same `scratch`.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use praetor_turn::{Effect, Journal};
use serde_json::Value;

use crate::base::{Log, Result, locked};
use crate::board::Shared;
use crate::model::{Entry, Progress, TaskId};
use crate::store::StepKey;
use crate::workflow::Job;

/// The journals of one command's steps under way.
#[derive(Default)]
pub(crate) struct Journals(Mutex<HashMap<(TaskId, String), Arc<StepJournal>>>);

pub(crate) struct StepJournal {
    shared: Arc<Shared>,
    key: StepKey,
    log: PathBuf,
    scratch: Mutex<Value>,
}

fn step_name(progress: &Progress) -> String {
    let began = progress.began.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    format!("{}-{}-{}", began.unwrap_or_default().as_micros(), progress.retries(), progress.steps)
}

impl Journals {
    pub(super) fn open(&self, job: &Job<'_>) -> Arc<dyn Journal> {
        let (id, progress) = (&job.task.id, &job.record.progress);
        let name = step_name(progress);
        let mut open = locked(&self.0);
        let journal = open.entry((id.clone(), name.clone())).or_insert_with(|| {
            // Work that no dispatcher has claimed is never taken up again.
            let step = progress.target.as_ref().map_or(uuid::Uuid::new_v4().to_string(), |_| name);
            Arc::new(StepJournal {
                shared: Arc::clone(&job.cx.shared),
                key: StepKey { source: job.source.name().into(), task: id.to_string(), step },
                log: job.source.log_path(job.cx.project(), id),
                scratch: Mutex::new(progress.scratch.clone()),
            })
        });
        Arc::clone(journal) as _
    }

    /// Ends the step that a task is in. Call [`StepJournal::discard`] once the entry is committed.
    pub(in crate::workflow) fn close(&self, entry: &mut Entry) -> Option<Arc<StepJournal>> {
        let progress = &mut entry.record.progress;
        let journal = locked(&self.0).remove(&(entry.task.id.clone(), step_name(progress)))?;
        (progress.steps, progress.scratch) = (progress.steps.wrapping_add(1), journal.scratch());
        Some(journal)
    }
}

impl StepJournal {
    pub(in crate::workflow) fn discard(&self) -> Result<()> {
        self.shared.store.forget_effects(&self.key)
    }
}

impl Journal for StepJournal {
    fn recall(&self, place: &str) -> io::Result<Option<Effect>> {
        self.shared.store.effect(&self.key, place).map_err(io::Error::other)
    }

    fn record(&self, place: &str, effect: &Effect) -> io::Result<()> {
        self.shared.store.record_effect(&self.key, place, effect).map_err(io::Error::other)
    }

    fn scratch(&self) -> Value {
        locked(&self.scratch).clone()
    }

    fn set_scratch(&self, scratch: Value) {
        *locked(&self.scratch) = scratch;
    }

    fn say(&self, line: &str) {
        let message = format!("hooks: {line}");
        Log::open(&self.log, false).iter().for_each(|log| log.line(&message));
        self.shared.store.notice(&self.key.source, Some(&self.key.task), message);
    }
}
