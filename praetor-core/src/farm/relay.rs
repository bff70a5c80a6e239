//! A worker's end of a step's [`Port`]: it leads to the job's outbox.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use praetor_turn::{Cancel, Effect, Journal, Recorder};
use serde_json::Value;

use super::Site;
use super::outbox::Outbox;
use super::protocol::Entry;
use crate::base::{Log, Result, locked};
use crate::model::{AttemptId, EventKind, Id, Proposal};
use crate::steps::{Keeper, Port};

pub(super) struct Relay {
    pub(super) site: Arc<Site>,
    pub(super) journal: Arc<RelayJournal>,
    pub(super) log: Log,
}

/// A copy of the step's journal. What is added to it goes home.
pub(super) struct RelayJournal {
    pub(super) outbox: Arc<Outbox>,
    pub(super) effects: Mutex<HashMap<String, Effect>>,
    pub(super) scratch: Mutex<Value>,
}

impl Port for Relay {
    fn emit(&self, kind: EventKind) {
        self.journal.outbox.push(Entry::Event(kind));
    }

    fn log(&self) -> &Log {
        &self.log
    }

    fn note_prompt(&self, _: u32, prompt: &str) {
        self.journal.outbox.push(Entry::Prompt(prompt.into()));
    }

    fn cancel(&self) -> &Cancel {
        &self.journal.outbox.cancel
    }

    fn messages(&self) -> Result<Vec<String>> {
        Ok(self.journal.outbox.order().told)
    }

    fn propose(&self, proposal: Proposal) -> Result<()> {
        self.journal.outbox.push(Entry::Proposal(proposal));
        self.journal.outbox.flush()
    }

    fn journal(&self) -> Arc<dyn Journal> {
        self.journal.clone()
    }

    fn effects(&self) -> Result<Vec<(String, Effect)>> {
        Ok(locked(&self.journal.effects).clone().into_iter().collect())
    }

    // A pass holds only with the toolchains that it had, so the worker itself remembers it.
    fn has_passed(&self, fingerprint: &str) -> Result<bool> {
        self.site.store.has_passed(fingerprint)
    }

    fn remember_pass(&self, fingerprint: &str) -> Result<()> {
        self.site.store.remember_pass(fingerprint)
    }

    fn keeper(&self) -> &dyn Keeper {
        self
    }

    fn listener(&self) -> Option<&dyn Recorder> {
        None
    }
}

/// Home keeps a result under a ref. Here it stays until git's `gc` finds it two weeks old.
impl Keeper for Relay {
    fn keep(&self, attempt: &AttemptId, start: Id, tree: Id) -> Result<Id> {
        let message = format!("praetor: attempt {} at {}\n", attempt.number, attempt.task);
        self.site.machine.repo()?.objects()?.keep_tree(tree, &[start], &message)
    }

    fn report_rescue(&self, AttemptId { task, number, .. }: &AttemptId, place: &str) {
        let repository = self.site.machine.project().checkout().display();
        (self.site.say)(&format!(
            "the edits of interrupted attempt {number} at {task} are saved in {place}, in {repository}"
        ));
    }
}

impl Journal for RelayJournal {
    fn recall(&self, place: &str) -> io::Result<Option<Effect>> {
        Ok(locked(&self.effects).get(place).cloned())
    }

    fn record(&self, place: &str, effect: &Effect) -> io::Result<()> {
        locked(&self.effects).insert(place.into(), effect.clone());
        self.outbox.push(Entry::Effect(place.into(), effect.clone()));
        match effect.result {
            None => self.outbox.flush().map_err(io::Error::other),
            Some(_) => Ok(()),
        }
    }

    fn scratch(&self) -> Value {
        locked(&self.scratch).clone()
    }

    fn set_scratch(&self, scratch: Value) {
        *locked(&self.scratch) = scratch;
    }

    fn say(&self, line: &str) {
        self.outbox.push(Entry::Said(line.into()));
    }
}
