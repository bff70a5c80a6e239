//! A task's journal: its effects in the store, and its `scratch` on the way to its record.
//!
//! A step is whatever runs between two changes that a run records. Its effects are stored
//! under a name that only such a change alters, and its `scratch` is committed with that change. So
//! a step that a crash cut off finds the same effects, and starts from the same `scratch`.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use praetor_turn::{Effect, Journal};
use serde_json::Value;

use super::Context;
use crate::base::{Log, Result, locked};
use crate::model::{Progress, TaskId};
use crate::sources::Source;
use crate::store::{StepKey, Store};

pub(crate) struct StepJournal {
    store: Arc<Store>,
    key: StepKey,
    /// Tells the step from the task's others.
    name: String,
    log: PathBuf,
    scratch: Mutex<Value>,
    /// Whether hooks have had it.
    is_open: AtomicBool,
}

fn step_name(progress: &Progress) -> String {
    let began = progress.began.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let candidate =
        progress.identity.as_ref().map(|it| format!("-{}", it.number)).unwrap_or_default();
    let began = began.unwrap_or_default().as_micros();
    format!("{began}-{}-{}{candidate}", progress.retries(), progress.steps)
}

impl StepJournal {
    pub(super) fn new(cx: &Context, source: &Source, id: &TaskId, progress: &Progress) -> Self {
        let name = step_name(progress);
        // Work that no run has claimed is never taken up again.
        let step = match progress.target {
            Some(_) => name.clone(),
            None => uuid::Uuid::new_v4().to_string(),
        };
        Self {
            store: Arc::clone(&cx.shared.store),
            key: StepKey { source: source.name().into(), task: id.to_string(), step },
            name,
            log: source.log_path(cx.project(), id),
            scratch: Mutex::new(progress.scratch.clone()),
            is_open: AtomicBool::new(false),
        }
    }

    pub(super) fn open(&self) {
        self.is_open.store(true, Relaxed);
    }

    /// Ends the step, if hooks had a part in it and the task is still in it. If this returns true,
    /// call [`StepJournal::discard`] once `progress` is committed.
    pub(crate) fn close(&self, progress: &mut Progress) -> bool {
        let is_current = self.is_open.load(Relaxed) && self.name == step_name(progress);
        if is_current {
            progress.steps = progress.steps.wrapping_add(1);
            progress.scratch = self.scratch();
        }
        is_current
    }

    pub(super) fn effects(&self) -> Result<Vec<(String, Effect)>> {
        self.store.effects(&self.key)
    }

    pub(crate) fn discard(&self) -> Result<()> {
        self.store.forget_effects(&self.key)
    }
}

impl Journal for StepJournal {
    fn recall(&self, place: &str) -> io::Result<Option<Effect>> {
        self.store.effect(&self.key, place).map_err(io::Error::other)
    }

    fn record(&self, place: &str, effect: &Effect) -> io::Result<()> {
        self.store.record_effect(&self.key, place, effect).map_err(io::Error::other)
    }

    fn scratch(&self) -> Value {
        locked(&self.scratch).clone()
    }

    fn set_scratch(&self, scratch: Value) {
        *locked(&self.scratch) = scratch;
    }

    fn say(&self, line: &str) {
        let message = format!("hooks: {line}");
        if let Ok(log) = Log::open(&self.log, false) {
            log.line(&message);
        }
        self.store.notice(&self.key.source, Some(&self.key.task), message);
    }
}
