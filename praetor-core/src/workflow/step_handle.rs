//! What connects one step of a task with the people who steer it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use praetor_turn::Cancel;

use super::Job;
use super::pipeline::Verdict;
use super::transcript::Setback;
use crate::base::{Result, locked};
use crate::delivery::Context;
use crate::model::{Entry, EventKind, Resume, Status};
use crate::sources::queue;
use crate::store::{Held, LockName};

const UNHEARD: &str = "its agent has a message to hear";

/// Shared by a step and the dispatcher, which keeps it until the step's end is recorded.
pub(crate) struct StepHandle {
    pub(super) cancel: Cancel,
    /// How many of the task's messages its conversation holds.
    heard: AtomicUsize,
    pub(super) question: Mutex<Option<String>>,
    arrival: Mutex<Option<Held>>,
}

impl StepHandle {
    pub(super) fn new(cx: &Context, heard: usize) -> Arc<Self> {
        let (question, arrival) = Default::default();
        Arc::new(Self { cancel: cx.cancel.child(), heard: heard.into(), question, arrival })
    }

    pub(super) fn heard(&self) -> usize {
        self.heard.load(Relaxed)
    }

    pub(super) fn rewind(&self, heard: usize) {
        self.heard.store(heard, Relaxed);
    }

    /// Notes what the attempt heard and asked. A result does not pass while a message is unheard.
    pub(super) fn settle(
        &self,
        entry: &mut Entry,
        verdict: &mut Verdict,
        events: &mut Vec<EventKind>,
    ) {
        let progress = &mut entry.record.progress;
        progress.heard = self.heard();
        match verdict {
            Verdict::Passed(result) if progress.told.len() > progress.heard => {
                *verdict = Verdict::Paused(UNHEARD.into(), Resume::Tree(result.work.clone()));
            }
            Verdict::Paused(reason, _) => {
                progress.question = locked(&self.question).take();
                if let Some(question) = progress.question.clone() {
                    *reason = format!("asks: {question}");
                    events.push(EventKind::Asked { question });
                }
            }
            _ => {}
        }
    }
}

impl Job<'_> {
    fn told(&self) -> Result<Vec<String>> {
        let record = self.cx.store().record(self.source.name(), self.task.id.as_str())?;
        Ok(record.map(|record| record.progress.told).unwrap_or_default())
    }

    /// The messages that the agent has yet to hear, as part of a prompt. They now count as heard.
    pub(super) fn collect_messages(&self) -> Result<Option<String>> {
        let told = self.told()?;
        let unheard = told.get(self.handle.heard.swap(told.len(), Relaxed)..).unwrap_or_default();
        Ok((!unheard.is_empty()).then(|| {
            format!("From the person who gave you this task:\n\n{}", unheard.join("\n\n"))
        }))
    }

    /// Why the agent needs another turn, though it has ended this one well.
    pub(super) fn unfinished_talk(&self) -> Result<Option<Setback>> {
        let reason = match locked(&self.handle.question).is_some() {
            true => Some("its agent has a question"),
            false => (self.told()?.len() > self.handle.heard()).then_some(UNHEARD),
        };
        Ok(reason.map(|reason| Setback::Paused(reason.into())))
    }

    /// Takes the delivery lock, after which nobody can cancel the task. Returns false if a person has
    /// taken it back already.
    pub(crate) fn lock_delivery(&self) -> Result<bool> {
        self.unlock_delivery();
        let (cx, id) = (self.cx, &self.task.id);
        *locked(&self.handle.arrival) = Some(
            cx.store()
                .lock(LockName::Delivery { source: self.source.name(), task: id.as_str() })?,
        );
        // A command that takes the task back clears its owner; an edit of its file has yet to.
        let stored = cx.store().record(self.source.name(), id.as_str())?;
        let filed = self.task.path().and_then(|path| queue::read(path).ok()).map(|now| now.status);
        Ok(stored.is_some_and(|it| it.owner == self.record.owner)
            && filed != Some(Status::Cancelled))
    }

    pub(crate) fn unlock_delivery(&self) {
        locked(&self.handle.arrival).take();
    }
}
