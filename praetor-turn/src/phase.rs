//! The order of phases, as a state machine without I/O.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A step of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// The turn is taken on.
    Accept,
    /// The prompt joins the conversation.
    Prepare,
    /// The last moment before a model request.
    Preflight,
    /// The model answers.
    Stream,
    /// The answer and its tool calls are taken in.
    Handle,
    /// The tool calls run, if there are any.
    Execute,
    /// An overflowing conversation is compacted.
    Recover,
    /// The conversation is saved.
    Persist,
    /// The turn ends.
    Finalize,
}

impl Phase {
    /// Every phase, in order.
    pub const ALL: &[Self] = &[
        Self::Accept,
        Self::Prepare,
        Self::Preflight,
        Self::Stream,
        Self::Handle,
        Self::Execute,
        Self::Recover,
        Self::Persist,
        Self::Finalize,
    ];

    /// The name used in events and scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accept => "accept",
            Self::Prepare => "prepare",
            Self::Preflight => "preflight",
            Self::Stream => "stream",
            Self::Handle => "handle",
            Self::Execute => "execute",
            Self::Recover => "recover",
            Self::Persist => "persist",
            Self::Finalize => "finalize",
        }
    }

    /// The phase that follows, given how this one ended.
    pub(crate) fn next(self, phase_end: PhaseEnd) -> Option<Self> {
        Some(match (self, phase_end) {
            (Self::Finalize, _) => return None,
            (Self::Persist, _) => Self::Finalize,
            (_, PhaseEnd::Stopped) | (Self::Recover, PhaseEnd::Overflowed) => Self::Persist,
            (_, PhaseEnd::Overflowed) => Self::Recover,
            (Self::Accept, _) => Self::Prepare,
            (Self::Prepare | Self::Recover, _) | (Self::Execute, PhaseEnd::RanCalls) => {
                Self::Preflight
            }
            (Self::Preflight, _) => Self::Stream,
            (Self::Stream, _) => Self::Handle,
            (Self::Handle, _) => Self::Execute,
            (Self::Execute, _) => Self::Persist,
        })
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How a phase ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PhaseEnd {
    Normally,
    RanCalls,
    Overflowed,
    /// The phase was stopped by a failure or a cancellation.
    Stopped,
}
