//! The record of what hooks did, which lets a phase run again without doing it twice.

use std::collections::HashMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Keeps what one task's hooks did and noted.
pub trait Journal: Send + Sync {
    /// The effect that was recorded at this place.
    fn recall(&self, place: &str) -> io::Result<Option<Effect>>;

    /// Records an effect, in place of any other there. One without a result is about to fire, so
    /// its record must be durable on return.
    fn record(&self, place: &str, effect: &Effect) -> io::Result<()>;

    /// What hooks keep for the task; `Null` at first.
    fn scratch(&self) -> Value;

    /// Replaces what [`Journal::scratch`] returns.
    fn set_scratch(&self, scratch: Value);

    /// Logs a line for the hooks' author.
    fn say(&self, line: &str);

    /// Whether effects are only to be recorded, and none fired.
    fn is_rehearsal(&self) -> bool {
        false
    }
}

/// A side effect that a hook requested, such as running a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// What was asked, as a person would read it. Equal requests have equal texts.
    pub request: String,
    /// The [attempt](crate::Subject::attempt) that asked.
    pub attempt: u32,
    /// The effect's value or error; `None` if it has begun but not finished.
    pub result: Option<Result<Value, String>>,
}

impl Effect {
    /// An effect that has no result yet.
    pub fn new(request: impl Into<String>, attempt: u32) -> Self {
        Self { request: request.into(), attempt, result: None }
    }
}

/// A journal in memory. A turn that is given no journal uses one of these.
#[derive(Debug, Default)]
pub struct MemoryJournal(Mutex<Contents>);

#[derive(Debug, Default)]
struct Contents {
    effects: HashMap<String, Effect>,
    scratch: Value,
    said: Vec<String>,
}

impl MemoryJournal {
    /// The lines that hooks have logged.
    pub fn said(&self) -> Vec<String> {
        self.contents().said.clone()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Journal for MemoryJournal {
    fn recall(&self, place: &str) -> io::Result<Option<Effect>> {
        Ok(self.contents().effects.get(place).cloned())
    }

    fn record(&self, place: &str, effect: &Effect) -> io::Result<()> {
        self.contents().effects.insert(place.into(), effect.clone());
        Ok(())
    }

    fn scratch(&self) -> Value {
        self.contents().scratch.clone()
    }

    fn set_scratch(&self, scratch: Value) {
        self.contents().scratch = scratch;
    }

    fn say(&self, line: &str) {
        self.contents().said.push(line.into());
    }
}
