//! All that a step can tell or ask while it runs.

use std::sync::Arc;

use praetor_turn::{Cancel, Effect, Journal, Recorder};

use crate::base::{Log, Result};
use crate::model::{AttemptId, EventKind, Id, Proposal};

/// Connects one step with the run that it belongs to.
pub(crate) trait Port: Send + Sync {
    /// Records an event of the step's task.
    fn emit(&self, kind: EventKind);

    /// The task's log.
    fn log(&self) -> &Log;

    /// Keeps the prompt that an attempt's executor is sent.
    fn note_prompt(&self, attempt: u32, prompt: &str);

    /// Asks the step to stop.
    fn cancel(&self) -> &Cancel;

    /// All that people have said to the task's agent so far, oldest first.
    fn messages(&self) -> Result<Vec<String>>;

    /// Stores a proposal, so that it survives a power cut.
    fn propose(&self, proposal: Proposal) -> Result<()>;

    /// Where hooks record their effects, so that none fires twice.
    fn journal(&self) -> Arc<dyn Journal>;

    /// The effects that the journal holds, each with its place.
    fn effects(&self) -> Result<Vec<(String, Effect)>>;

    /// Whether a check with this fingerprint has passed before.
    fn has_passed(&self, fingerprint: &str) -> Result<bool>;

    fn remember_pass(&self, fingerprint: &str) -> Result<()>;

    fn keeper(&self) -> &dyn Keeper;

    /// Whoever follows the executor's turn as it happens.
    fn listener(&self) -> Option<&dyn Recorder>;
}

/// Saves what attempts leave. That includes the attempts of other tasks, whose process died in a
/// workspace that is needed again.
pub(crate) trait Keeper: Send + Sync {
    /// Puts a tree under a ref, and returns the commit on top of `start` that holds it.
    fn keep(&self, attempt: &AttemptId, start: Id, tree: Id) -> Result<Id>;

    /// Tells the user where the edits of an interrupted attempt are.
    fn report_rescue(&self, attempt: &AttemptId, place: &str);
}
