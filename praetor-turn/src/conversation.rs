//! What has been said so far.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, ToolCall, ToolResult};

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
    /// An image that belongs to the next prompt.
    Image(Image),
    /// What the model thought before the text and the calls that follow.
    Reasoning(Reasoning),
}

/// A model's thoughts, in its provider's own form. They may be signed, so compaction drops them
/// with their round and never shortens them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reasoning {
    /// The provider and model that wrote them. No other should be sent them.
    pub author: String,
    /// What that provider wants back.
    pub fields: Value,
}

impl Reasoning {
    /// Thoughts that `author` wrote.
    pub fn new(author: impl Into<String>, fields: Value) -> Self {
        Self { author: author.into(), fields }
    }
}

impl Message {
    /// The images that the message holds.
    pub fn images(&self) -> &[Image] {
        match self {
            Self::Image(image) => std::slice::from_ref(image),
            Self::Result(result) => &result.images,
            _ => &[],
        }
    }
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

    /// How many different calls have been answered. An agent that only repeats itself after each
    /// failure does not raise it.
    #[doc(hidden)]
    pub fn progress(&self) -> usize {
        let calls = self.messages.iter().filter_map(|message| match message {
            Message::Call(call) => Some((&call.name, call.input.to_string())),
            _ => None,
        });
        calls.collect::<HashSet<_>>().len()
    }
}
