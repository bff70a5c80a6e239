//! Holds the budgets that jobs share, though each job spends on a machine of its own.
//!
//! Home keeps the budgets, and lets each job spend one session's share of what is left. A job that
//! has used that up makes no further request until home has counted its spending and given it more.
//! What one job may still spend is given to no other, so the shares never add up to more than is left.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use praetor_turn::{AgentError, Budget, ErrorKind, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::base::locked;
use crate::model::{EventKind, TaskId};

/// Millionths of a dollar, and tokens.
type Amounts = [u64; 2];

/// How far a job's spending may go before it has to hear from home again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ceiling {
    most: [Option<u64>; 2],
    /// Where a budget stands that is spent.
    refusal: Option<String>,
}

fn amounts(usage: Usage) -> Amounts {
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
}

/// By job: its task, and what it may spend beyond what the budgets have counted.
#[derive(Default)]
pub(super) struct Shares(Mutex<BTreeMap<String, (TaskId, Amounts)>>);

/// One job's part in the budgets, at home.
pub(super) struct Account<'a> {
    pub(super) shares: &'a Shares,
    pub(super) job: String,
    pub(super) task: TaskId,
    /// Those of the run and the plan.
    pub(super) budgets: Vec<Budget>,
    /// That of the task, if its candidates share it. The worker itself reports on it.
    pub(super) of_task: Option<Arc<Budget>>,
    pub(super) sessions: u64,
    /// What the budgets hold of the job.
    pub(super) counted: Usage,
    pub(super) ceiling: Option<Ceiling>,
    /// The highest ceiling that the worker may be going by. A lower one counts once it is confirmed.
    pub(super) promised: Amounts,
}

impl Account<'_> {
    pub(super) fn has_budget(&self) -> bool {
        !self.budgets.is_empty() || self.of_task.is_some()
    }

    fn beyond_counted(&self, most: Amounts) -> Amounts {
        [0, 1].map(|unit| most[unit].saturating_sub(amounts(self.counted)[unit]))
    }

    /// Counts all that the job has spent so far, which it has said while it went by `seen`. Returns
    /// the warnings that are now due.
    pub(super) fn count(&mut self, spent: Usage, seen: Option<&Ceiling>) -> Vec<EventKind> {
        if !self.has_budget() {
            return Vec::new();
        }
        let mut shares = locked(&self.shares.0);
        if let Some(seen) = seen.filter(|_| seen == self.ceiling.as_ref()) {
            self.promised = seen.most.map(Option::unwrap_or_default);
        }
        // An earlier run may have read further.
        let spent = if spent == Usage::default() { self.counted } else { spent };
        let before = std::mem::replace(&mut self.counted, spent);
        shares.insert(self.job.clone(), (self.task.clone(), self.beyond_counted(self.promised)));
        self.of_task.iter().for_each(|budget| _ = budget.recount(before, spent));
        let warning = |budget: &Budget| {
            let (spent, scope) = (budget.recount(before, spent)?, budget.name().into());
            Some(EventKind::Budget { scope, spent, message: budget.to_string() })
        };
        self.budgets.iter().filter_map(warning).collect()
    }

    /// The ceiling that the job is to have now. `None` if there is no budget.
    pub(super) fn renew(&mut self) -> Option<Ceiling> {
        if !self.has_budget() {
            return None;
        }
        let (mut shares, sessions) = (locked(&self.shares.0), self.sessions.max(1));
        let all = || {
            self.budgets
                .iter()
                .map(|it| (it, false))
                .chain(self.of_task.iter().map(|it| (&**it, true)))
        };
        let share = |unit: usize, (budget, is_tasks): (&Budget, bool)| {
            let others = shares
                .iter()
                .filter(|(job, (task, _))| **job != self.job && (!is_tasks || *task == self.task));
            let held = others.map(|(_, (_, held))| held[unit]).fold(0, u64::saturating_add);
            let left = budget.left()[unit]?;
            // A last scrap is not worth waiting for.
            Some(if left < sessions {
                left.min(1)
            } else {
                (left / sessions).min(left.saturating_sub(held))
            })
        };
        let most = [0, 1].map(|unit| {
            let (room, counted) =
                (all().filter_map(|it| share(unit, it)).min()?, amounts(self.counted)[unit]);
            // Keeping one that is near enough saves a write for each request of every job.
            let near = room.div_ceil(2)..=room.saturating_add(room / 16);
            let before = self.ceiling.as_ref().and_then(|it| it.most[unit]);
            before
                .filter(|most| near.contains(&most.saturating_sub(counted)))
                .or(Some(counted.saturating_add(room)))
        });
        let spent = all().map(|(budget, _)| budget).find(|budget| budget.is_exhausted());
        self.ceiling =
            Some(Ceiling { most, refusal: spent.map(|it| format!("{it}, and is spent")) });
        self.promised = [0, 1].map(|unit| self.promised[unit].max(most[unit].unwrap_or_default()));
        shares.insert(self.job.clone(), (self.task.clone(), self.beyond_counted(self.promised)));
        self.ceiling.clone()
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        locked(&self.shares.0).remove(&self.job);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each step is a job and what happens to it: a request, a message to home, a new order, or
        /// the reading of that.
        #[test]
        fn however_late_the_messages_each_job_passes_the_budget_by_one_request_at_most(
            steps in proptest::collection::vec((0..4_usize, 0..8_u8), 0..2000),
        ) {
            const LIMIT: u64 = 1000;
            const REQUEST: u64 = 10;
            let (shares, budget) = (Shares::default(), Budget::new("run").tokens(Some(LIMIT)));
            let mut jobs = Vec::from_iter((0..4).map(|number| {
                let mut account = Account {
                    shares: &shares,
                    job: number.to_string(),
                    task: "a".parse().unwrap(),
                    budgets: vec![budget.clone()],
                    of_task: None,
                    sessions: 4,
                    counted: Usage::default(),
                    ceiling: None,
                    promised: [0; 2],
                };
                (account.renew().unwrap(), account, Usage::default())
            }));
            // Once all messages get through, the budget is used up, too.
            let to_the_end = (0..400).flat_map(|round| [0, 5, 6, 7].map(|act| (round % 4, act)));
            for (job, act) in steps.into_iter().chain(to_the_end) {
                let (seen, account, spent) = &mut jobs[job];
                match act {
                    5 => drop(account.count(*spent, Some(seen))),
                    6 => drop(account.renew()),
                    7 => *seen = account.ceiling.clone().unwrap(),
                    _ if matches!(seen.permit(*spent), Some(Ok(()))) => spent.input_tokens += REQUEST,
                    _ => {}
                }
            }
            let total: u64 = jobs.iter().map(|(_, _, spent)| spent.input_tokens).sum();
            prop_assert!((LIMIT..=LIMIT + 4 * REQUEST).contains(&total), "{total}");
        }
    }
}
