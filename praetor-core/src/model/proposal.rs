//! A task that an agent suggests. It is only an event until a person or a hook accepts it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::EventKind;

/// A task that an agent suggests. All its text is the agent's: see [`printable`](crate::printable).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proposal {
    /// The id that the task would have.
    pub id: String,
    /// The task whose agent suggests it, and which it would depend on.
    pub after: String,
    /// Its prompt, which begins with its title.
    pub body: String,
}

impl Proposal {
    /// The task that accepting it adds, as [`Task::from_json`](crate::Task::from_json) takes it.
    pub(crate) fn task(&self) -> Value {
        json!({"id": self.id, "body": self.body, "depends_on": [self.after]})
    }

    pub(crate) fn decided(&self, accepted: bool) -> EventKind {
        EventKind::Decided { proposal: self.id.clone(), accepted }
    }
}
