//! Holds the budgets that jobs share, though each job spends on a machine of its own.
//!
//! Home keeps the budgets, and lets each job spend one session's share of what is left. A job that
//! has used that up makes no further request until home has counted its spending and given it more.

use std::sync::Arc;

use praetor_turn::{AgentError, Budget, ErrorKind, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::model::EventKind;

/// How far a job's spending may go before it has to hear from home again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ceiling {
    /// The spending of the job that home had counted when it set this.
    counted: [u64; 2],
    /// In millionths of a dollar, and in tokens.
    most: [Option<u64>; 2],
    /// Where a budget stands that is spent.
    refusal: Option<String>,
}

fn amounts(usage: Usage) -> [u64; 2] {
    [usage.cost.map_or(0, Usd::micros), usage.total_tokens()]
}

impl Ceiling {
    /// Whether a job that has spent this much may make a request. `None` until home has said.
    pub(super) fn permit(&self, spent: Usage) -> Option<Result<(), AgentError>> {
        let is_below = |(spent, most): (u64, Option<u64>)| most.is_none_or(|most| spent < most);
        match &self.refusal {
            Some(refusal) => Some(Err(AgentError::new(ErrorKind::Budget, refusal))),
            None => amounts(spent).into_iter().zip(self.most).all(is_below).then_some(Ok(())),
        }
    }

    fn room(&self, unit: usize) -> u64 {
        self.most[unit].map_or(u64::MAX, |most| most.saturating_sub(self.counted[unit]))
    }

    /// Whether it may stand in place of a `newer` one, which saves a write for each request of
    /// every other job.
    pub(super) fn is_as_good_as(&self, newer: &Self) -> bool {
        (self.counted, &self.refusal) == (newer.counted, &newer.refusal)
            && (0..2)
                .all(|unit| self.room(unit).abs_diff(newer.room(unit)) <= newer.room(unit) / 16)
    }
}

/// One job's part in the budgets, at home.
pub(super) struct Account {
    /// Those of the run and the plan.
    shared: Vec<Budget>,
    /// That of the task, if its candidates share it. The worker itself reports on it.
    task: Option<Arc<Budget>>,
    sessions: u64,
    counted: Usage,
}

impl Account {
    /// `counted` is what the budgets hold of the job already.
    pub(super) fn new(
        shared: Vec<Budget>,
        task: Option<Arc<Budget>>,
        sessions: u64,
        counted: Usage,
    ) -> Self {
        Self { shared, task, sessions: sessions.max(1), counted }
    }

    fn all(&self) -> impl Iterator<Item = &Budget> {
        self.shared.iter().chain(self.task.as_deref())
    }

    /// Counts all that the job has spent so far. Returns the warnings that are now due.
    pub(super) fn count(&mut self, spent: Usage) -> Vec<EventKind> {
        if spent == Usage::default() || spent == self.counted {
            return Vec::new();
        }
        let before = std::mem::replace(&mut self.counted, spent);
        self.task.iter().for_each(|budget| _ = budget.recount(before, spent));
        let warning = |budget: &Budget| {
            let (spent, scope) = (budget.recount(before, spent)?, budget.name().into());
            Some(EventKind::Budget { scope, spent, message: budget.to_string() })
        };
        self.shared.iter().filter_map(warning).collect()
    }

    /// `None` if there is no budget.
    pub(super) fn ceiling(&self) -> Option<Ceiling> {
        self.all().next()?;
        let counted = amounts(self.counted);
        let most = [0, 1].map(|unit| {
            let left = self.all().filter_map(|budget| budget.left()[unit]).min()?;
            Some(counted[unit].saturating_add(left.div_ceil(self.sessions)))
        });
        let spent = self.all().find(|budget| budget.is_exhausted());
        Some(Ceiling { counted, most, refusal: spent.map(|it| format!("{it}, and is spent")) })
    }
}
