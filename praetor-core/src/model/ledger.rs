//! What was spent, by task, role and agent.

use std::collections::BTreeMap;
use std::fmt;

use praetor_turn::{Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::model::{Event, EventKind};

/// An agent's job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Does the work.
    Executor,
    /// Judges it.
    Reviewer,
    /// Writes a plan.
    Planner,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Executor => "executor",
            Self::Reviewer => "reviewer",
            Self::Planner => "planner",
        })
    }
}

/// Tokens, and as much of their cost as is known. It displays as that cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Spending {
    /// Tokens sent.
    pub input_tokens: u64,
    /// Tokens generated.
    pub output_tokens: u64,
    /// The cost of those that have a price; `None` if none has.
    #[serde(rename = "cost_micros")]
    pub cost: Option<Usd>,
    /// How many have no price.
    pub unpriced_tokens: u64,
}

impl Spending {
    /// Tokens sent and generated.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl From<Usage> for Spending {
    fn from(usage: Usage) -> Self {
        let Usage { input_tokens, output_tokens, cost, .. } = usage;
        let unpriced_tokens = if cost.is_none() { usage.total_tokens() } else { 0 };
        Self { input_tokens, output_tokens, cost, unpriced_tokens }
    }
}

impl std::iter::Sum for Spending {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            input_tokens: sum.input_tokens.saturating_add(part.input_tokens),
            output_tokens: sum.output_tokens.saturating_add(part.output_tokens),
            cost: ([sum.cost, part.cost].into_iter().flatten().map(Usd::micros))
                .reduce(u64::saturating_add)
                .map(Usd::from_micros),
            unpriced_tokens: sum.unpriced_tokens.saturating_add(part.unpriced_tokens),
        })
    }
}

impl fmt::Display for Spending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.cost, self.unpriced_tokens) {
            (None, _) => f.write_str("unknown"),
            (Some(cost), 0) => write!(f, "{cost}"),
            (Some(cost), _) => write!(f, "{cost}+unknown"),
        }
    }
}

/// What one agent spent in one role on one task.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Charge {
    /// The task's id.
    pub task: String,
    /// The role.
    pub role: Role,
    /// The agent's name.
    pub agent: String,
    /// How much.
    #[serde(flatten)]
    pub spent: Spending,
}

pub(crate) fn charges(events: &[Event]) -> Vec<Charge> {
    let mut sums = BTreeMap::<_, Spending>::new();
    for event in events {
        if let (Some(task), EventKind::Spent { agent, role, usage }) = (&event.task, &event.kind) {
            let sum = sums.entry((task, *role, agent)).or_default();
            *sum = [*sum, (*usage).into()].into_iter().sum();
        }
    }
    let charge = |((task, role, agent), spent): ((&String, _, &String), _)| Charge {
        task: task.clone(),
        role,
        agent: agent.clone(),
        spent,
    };
    sums.into_iter().map(charge).collect()
}
