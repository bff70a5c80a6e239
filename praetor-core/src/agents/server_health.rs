//! What one command has learnt about the MCP servers of its executors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::base::locked;
use crate::model::AttemptId;

/// A task that loses a server more often than this is the cause itself.
const MOST_LOSSES: u32 = 6;

#[derive(Default)]
pub(crate) struct ServerHealth {
    answered: Mutex<BTreeSet<String>>,
    /// By source and task.
    losses: Mutex<BTreeMap<(String, String), u32>>,
}

impl ServerHealth {
    pub(crate) fn note_answer(&self, server: &str) {
        locked(&self.answered).insert(server.into());
    }

    /// A server that has answered is set up correctly, so its silence is an outage.
    pub(crate) fn has_answered(&self, server: &str) -> bool {
        locked(&self.answered).contains(server)
    }

    /// How many turns of this attempt's task have ended without one of their servers.
    pub(crate) fn losses(&self, attempt: &AttemptId) -> u32 {
        let task = (attempt.source.clone(), attempt.task.to_string());
        locked(&self.losses).get(&task).copied().unwrap_or(0)
    }

    /// Counts a turn that ended without one of its servers. Returns whether it costs no attempt.
    pub(crate) fn excuses_loss(&self, attempt: &AttemptId) -> bool {
        let mut losses = locked(&self.losses);
        let count = losses.entry((attempt.source.clone(), attempt.task.to_string())).or_default();
        *count += 1;
        *count <= MOST_LOSSES
    }
}
