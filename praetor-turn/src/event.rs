//! What a turn tells its host.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::{Conversation, Phase, ToolCall, ToolResult};

/// Something that happened during a turn.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum TurnEvent<'a> {
    /// The turn entered a phase.
    Phase(Phase),
    /// The agent said something.
    Text(&'a str),
    /// Output that is not part of the conversation, such as a program's warnings.
    Note(&'a str),
    /// A tool is about to run.
    Call(&'a ToolCall),
    /// A tool has run.
    Result(&'a ToolResult),
    /// Tokens and money were spent, in addition to any reported before.
    Usage(Usage),
}

/// Receives a turn's events and keeps its conversation.
pub trait Recorder: Send + Sync {
    /// Called for each event, in order.
    fn event(&self, event: TurnEvent<'_>);

    /// Called in the `persist` phase, whether or not the turn succeeded.
    fn persist(&self, conversation: &Conversation) -> io::Result<()> {
        let _ = conversation;
        Ok(())
    }
}

/// An amount of US dollars, held in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usd(u64);

impl Usd {
    /// Rounds to the nearest millionth. Negative amounts and NaN become zero.
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as u64)
    }

    /// The amount in millionths of a dollar.
    pub fn micros(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.4}", self.0 as f64 / 1e6)
    }
}

/// What some model requests consumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent, those read from a cache included.
    pub input_tokens: u64,
    /// The part of the input that was read from a cache.
    pub cached_tokens: u64,
    /// Tokens generated.
    pub output_tokens: u64,
    /// The price. `None` means unknown, not free.
    #[serde(rename = "cost_micros")]
    pub cost: Option<Usd>,
}

impl Usage {
    /// Token counts, at an unknown price.
    pub fn tokens(input: u64, output: u64) -> Self {
        Self { input_tokens: input, output_tokens: output, ..Self::default() }
    }

    /// Says how much of the input came from a cache.
    pub fn with_cached(mut self, tokens: u64) -> Self {
        self.cached_tokens = tokens;
        self
    }

    /// Adds the price.
    pub fn with_cost(mut self, cost: Usd) -> Self {
        self.cost = Some(cost);
        self
    }
}
