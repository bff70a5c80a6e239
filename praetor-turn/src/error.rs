//! Failures, classified so that the runtime can decide what follows.

use std::io;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The class of an [`AgentError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The agent cannot run here: its program or a setting is missing.
    Unavailable,
    /// The provider did not accept the credentials, or there are none.
    Auth,
    /// The provider asks to wait; see [`AgentError::resets_at`].
    RateLimit,
    /// A temporary fault of the network or the provider.
    Transient,
    /// The conversation does not fit the model.
    Overflow,
    /// A hook refused the phase.
    Hook,
    /// A budget is spent.
    Budget,
    /// The turn was silent, or ran, for too long.
    TimeLimit,
    /// The model keeps repeating the same tool calls.
    Stalled,
    /// The turn was cancelled.
    Cancelled,
    /// The agent ran and did not succeed.
    Failed,
}

impl ErrorKind {
    /// The name used in events and messages, such as `rate_limit`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unavailable => "unavailable",
            Self::Auth => "auth",
            Self::RateLimit => "rate_limit",
            Self::Transient => "transient",
            Self::Overflow => "overflow",
            Self::Hook => "hook",
            Self::Budget => "budget",
            Self::TimeLimit => "time_limit",
            Self::Stalled => "stalled",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }
}

/// Why a turn ended without an answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct AgentError {
    /// The class.
    pub kind: ErrorKind,
    /// What happened.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
    /// When a rate limit ends, if the provider said.
    pub resets_at: Option<SystemTime>,
    /// After an overflow, about how many bytes of messages would fit, if that is known.
    pub room: Option<usize>,
}

impl AgentError {
    /// An error of the given class.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, resets_at: None, room: None }
    }

    /// Adds what the user can do about the error.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Adds how many bytes of messages the model has room for.
    pub fn with_room(mut self, bytes: usize) -> Self {
        self.room = Some(bytes);
        self
    }

    /// Adds the time at which a rate limit ends.
    pub fn with_reset(mut self, time: SystemTime) -> Self {
        self.resets_at = Some(time);
        self
    }
}

impl From<io::Error> for AgentError {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Failed, error.to_string())
    }
}
