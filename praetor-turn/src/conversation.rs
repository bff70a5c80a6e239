//! What has been said so far.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ToolCall, ToolResult};

/// How much of each end of a tool's output survives compaction.
const KEPT_BYTES: usize = 1024;

/// One entry of a [`Conversation`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A prompt.
    User(String),
    /// Text from the model.
    Assistant(String),
    /// A call that the model made. Its result follows before the next prompt.
    Call(ToolCall),
    /// What a call returned.
    Result(ToolResult),
}

/// The messages of a session, and whatever its agent needs to resume them.
///
/// Between turns a conversation is always whole: every call has its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub(crate) messages: Vec<Message>,
    #[serde(default)]
    pub(crate) state: Value,
}

impl Conversation {
    /// An empty conversation.
    pub fn new() -> Self {
        Self::default()
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Cuts the middle out of long tool results, and says whether that freed anything.
    pub(crate) fn compact(&mut self) -> bool {
        // An agent with state of its own sends its own history, which this cannot shrink.
        if !self.state.is_null() {
            return false;
        }
        let mut freed = false;
        for message in &mut self.messages {
            if let Message::Result(ToolResult { output, .. }) = message
                && output.len() > 3 * KEPT_BYTES
            {
                let from = output.floor_char_boundary(KEPT_BYTES);
                let to = output.ceil_char_boundary(output.len() - KEPT_BYTES);
                output.replace_range(from..to, &format!("\n[{} bytes left out]\n", to - from));
                freed = true;
            }
        }
        freed
    }
}
