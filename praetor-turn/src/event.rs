//! What a turn tells its host.

use std::io;
use std::time::Duration;

use crate::{AgentError, Budget, Conversation, Phase, ToolCall, ToolResult, Usage};

/// Something that happened during a turn.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum TurnEvent<'a> {
    /// The turn entered a phase.
    Phase(Phase),
    /// The agent said something.
    Text(&'a str),
    /// The next part of what the agent is saying. The whole follows as [`TurnEvent::Text`].
    Fragment(&'a str),
    /// Output that is not part of the conversation, such as a program's warnings.
    Note(&'a str),
    /// A tool is about to run.
    Call(&'a ToolCall),
    /// A tool has run.
    Result(&'a ToolResult),
    /// Tokens and money were spent, in addition to any reported before.
    Usage(Usage),
    /// A budget has passed its warning threshold.
    BudgetLow(&'a Budget),
    /// A budget has reached its limit.
    BudgetSpent(&'a Budget),
    /// A request failed, and is made again after a pause.
    #[non_exhaustive]
    Retrying {
        /// The failure.
        cause: &'a AgentError,
        /// The pause.
        delay: Duration,
    },
    /// Another agent takes the turn over.
    #[non_exhaustive]
    Switched {
        /// The name of the agent that takes over.
        to: &'a str,
        /// Why the previous agent failed.
        cause: &'a AgentError,
    },
    /// The conversation was shortened to fit the model.
    #[non_exhaustive]
    Compacted {
        /// Its size before, in bytes.
        before: usize,
        /// Its size now.
        after: usize,
    },
}

/// Receives a turn's events and keeps its conversation.
pub trait Recorder: Send + Sync {
    /// Called for each event, in order.
    fn event(&self, event: TurnEvent<'_>);

    /// Asked between two rounds of tool calls that the turn runs itself. Any text joins the
    /// conversation as a further prompt.
    fn interject(&self) -> Option<String> {
        None
    }

    /// Called in the `persist` phase, whether or not the turn succeeded.
    fn persist(&self, conversation: &Conversation) -> io::Result<()> {
        let _ = conversation;
        Ok(())
    }
}
