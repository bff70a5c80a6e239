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

    /// Replaces that.
    fn set_scratch(&self, scratch: Value);

    /// Takes a line that is meant for the hooks' author.
    fn say(&self, line: &str);

    /// Whether effects are only to be recorded, and none fired.
    fn is_rehearsal(&self) -> bool {
        false
    }
}

/// Something that a hook asked of the world.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// What was asked, as a person would read it. Equal requests have equal texts.
    pub request: String,
    /// The [attempt](crate::Subject::attempt) that asked.
    pub attempt: u32,
    /// Its value or its error; `None` if it has only begun.
    pub result: Option<Result<Value, String>>,
}

impl Effect {
    /// An effect that has no result yet.
    pub fn new(request: impl Into<String>, attempt: u32) -> Self {
        Self { request: request.into(), attempt, result: None }
    }
}

/// A journal that lasts as long as the value does. A turn that is given no journal has one.
#[derive(Debug, Default)]
pub struct MemoryJournal(Mutex<Pages>);

#[derive(Debug, Default)]
struct Pages {
    effects: HashMap<String, Effect>,
    scratch: Value,
    said: Vec<String>,
}

impl MemoryJournal {
    /// The lines that hooks have said.
    pub fn said(&self) -> Vec<String> {
        self.pages().said.clone()
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Journal for MemoryJournal {
    fn recall(&self, place: &str) -> io::Result<Option<Effect>> {
        Ok(self.pages().effects.get(place).cloned())
    }

    fn record(&self, place: &str, effect: &Effect) -> io::Result<()> {
        self.pages().effects.insert(place.into(), effect.clone());
        Ok(())
    }

    fn scratch(&self) -> Value {
        self.pages().scratch.clone()
    }

    fn set_scratch(&self, scratch: Value) {
        self.pages().scratch = scratch;
    }

    fn say(&self, line: &str) {
        self.pages().said.push(line.into());
    }
}
