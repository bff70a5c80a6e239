//! Tokens and money.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An amount of US dollars, held in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Usd(u64);

impl Usd {
    /// Rounds to the nearest millionth. Negative amounts and NaN become zero.
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as u64)
    }

    /// An amount in millionths of a dollar.
    pub fn from_micros(micros: u64) -> Self {
        Self(micros)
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

    /// Tokens sent and generated.
    pub fn total_tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Adds the price.
    pub fn with_cost(mut self, cost: Usd) -> Self {
        self.cost = Some(cost);
        self
    }
}

/// A sum's cost is unknown if that of any part is.
impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default().with_cost(Usd(0)), |sum, part| Self {
            input_tokens: sum.input_tokens.saturating_add(part.input_tokens),
            cached_tokens: sum.cached_tokens.saturating_add(part.cached_tokens),
            output_tokens: sum.output_tokens.saturating_add(part.output_tokens),
            cost: sum.cost.zip(part.cost).map(|(sum, part)| Usd(sum.0.saturating_add(part.0))),
        })
    }
}
