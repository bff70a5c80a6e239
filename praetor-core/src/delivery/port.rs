//! The user's end of a step's [`Port`]: it leads to the store, the log and the repository.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use praetor_turn::{Cancel, Effect, Journal, Recorder};

use super::step_journal::StepJournal;
use super::{Context, Job, SentPrompts};
use crate::base::{Log, Result};
use crate::model::{AttemptId, EventKind, Id, Proposal, Record, TaskId};
use crate::sources::Source;
use crate::steps::{Keeper, Port};
use crate::store::{Durability, Held, Made, Store};
use crate::workspace::Machine;

/// Shared by a job and the run's driver, which keeps it until the job's end is recorded.
pub(crate) struct StepHandle {
    pub(crate) cancel: Cancel,
    pub(crate) journal: Arc<StepJournal>,
    /// Whether the job is that of one candidate, before the choice.
    pub(crate) is_competing: bool,
    pub(super) delivery_lock: Mutex<Option<Held>>,
    /// The unmerged parents on which its attempt starts, if that starts afresh.
    pub(crate) stacked_on: Mutex<Option<Vec<(String, Id)>>>,
    /// The task's count of attempts, and when the first since a reset began, as the job has them.
    attempts: u32,
    began: Option<SystemTime>,
}

impl StepHandle {
    pub(super) fn new(cx: &Context, source: &Source, id: &TaskId, record: &Record) -> Arc<Self> {
        let journal = Arc::new(StepJournal::new(cx, source, id, &record.progress));
        Arc::new(Self {
            cancel: cx.cancel.child(),
            journal,
            is_competing: record.progress.competing_as().is_some(),
            delivery_lock: Mutex::default(),
            stacked_on: Mutex::default(),
            attempts: record.attempts,
            began: record.progress.began,
        })
    }

    /// Whether the task has been started again since the job began.
    pub(crate) fn is_superseded_in(&self, record: &Record) -> bool {
        (self.attempts, self.began) != (record.attempts, record.progress.began)
    }
}

pub(super) struct TaskPort {
    store: Arc<Store>,
    source: String,
    task: TaskId,
    candidate: Option<u32>,
    is_silent: bool,
    log: Arc<Log>,
    handle: Arc<StepHandle>,
    keeper: RefKeeper,
    listener: Option<Arc<dyn Recorder>>,
}

impl TaskPort {
    pub(super) fn new(job: &Job<'_>, log: &Arc<Log>) -> Self {
        Self {
            store: Arc::clone(&job.cx.shared.store),
            source: job.source.name().into(),
            task: job.task.id.clone(),
            candidate: job.record.progress.competing_as(),
            is_silent: job.is_silent,
            log: Arc::clone(log),
            handle: Arc::clone(&job.handle),
            keeper: job.cx.keeper(),
            listener: job.session.listener.clone(),
        }
    }
}

impl Port for TaskPort {
    fn emit(&self, kind: EventKind) {
        if !self.is_silent {
            self.store.emit_about(&self.source, (Some(self.task.as_str()), self.candidate), kind);
        }
    }

    fn log(&self) -> &Log {
        &self.log
    }

    fn note_prompt(&self, attempt: u32, prompt: &str) {
        let prompts = SentPrompts::of(self.keeper.machine.project(), &self.source, &self.task);
        // Like a line of the log, it is not worth losing the work for.
        if let Err(error) = prompts.save(attempt, prompt) {
            self.log.line(&format!("praetor: the prompt was not saved: {}", error.brief()));
        }
    }

    fn cancel(&self) -> &Cancel {
        &self.handle.cancel
    }

    fn messages(&self) -> Result<Vec<String>> {
        let record = self.store.record(&self.source, self.task.as_str())?;
        Ok(record.map(|record| record.progress.told).unwrap_or_default())
    }

    fn propose(&self, proposal: Proposal) -> Result<()> {
        let kinds = vec![EventKind::Proposed(proposal)];
        self.store.commit(&self.source, Some(self.task.as_str()), None, kinds, Durability::Synced)
    }

    fn journal(&self) -> Arc<dyn Journal> {
        self.handle.journal.open();
        self.handle.journal.clone()
    }

    fn effects(&self) -> Result<Vec<(String, Effect)>> {
        self.handle.journal.effects()
    }

    fn has_passed(&self, fingerprint: &str) -> Result<bool> {
        self.store.has_passed(fingerprint)
    }

    fn remember_pass(&self, fingerprint: &str) -> Result<()> {
        self.store.remember_pass(fingerprint)
    }

    fn keeper(&self) -> &dyn Keeper {
        &self.keeper
    }

    fn listener(&self) -> Option<&dyn Recorder> {
        self.listener.as_deref()
    }
}

/// Keeps what attempts leave under `refs/praetor/`.
pub(crate) struct RefKeeper {
    pub(super) machine: Arc<Machine>,
    pub(super) store: Arc<Store>,
}

impl Keeper for RefKeeper {
    fn keep(
        &self,
        AttemptId { source, task, number, candidate }: &AttemptId,
        start: Id,
        tree: Id,
    ) -> Result<Id> {
        let (repo, message) =
            (self.machine.repo()?, format!("praetor: attempt {number} at {task}\n"));
        let commit = repo.objects()?.keep_tree(tree, &[start], &message)?;
        let reference = format!("refs/praetor/{source}/{task}/{number}-{commit:.7}");
        self.store.note_made(Made::Ref, &reference, source, task.as_str())?;
        repo.keep(&reference, commit)?;
        let imported =
            EventKind::Imported { attempt: *number, reference, commit: commit.to_string() };
        let record = candidate.and_then(|_| self.store.record(source, task.as_str()).ok()?);
        let is_competing = record.is_some_and(|it| it.progress.open_contest().is_some());
        let about = (Some(task.as_str()), candidate.filter(|_| is_competing));
        self.store.emit_about(source, about, imported);
        Ok(commit)
    }

    fn report_rescue(&self, AttemptId { source, task, number, .. }: &AttemptId, place: &str) {
        let message = format!("the edits of interrupted attempt {number} are saved in {place}");
        self.store.notice(source, Some(task.as_str()), message);
    }
}
