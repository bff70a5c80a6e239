//! Budgets and prices, as the settings give them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use praetor_turn::{Budget, Price, Prices, Usage, Usd};

use super::AgentPool;
use crate::base::{Result, locked};
use crate::config::{Key, Settings, keys};
use crate::model::{EventKind, StepSpec, TaskId};
use crate::sources::Source;

/// The budgets of the tasks whose candidates have a step under way, by source and task.
pub(super) type TaskBudgets = Mutex<BTreeMap<(String, TaskId), Weak<Budget>>>;

/// The budget of each task, if the settings give one.
pub(crate) fn task_budget(settings: &Settings) -> Option<Budget> {
    budget(settings, "task", keys::TASK_DOLLARS, keys::TASK_TOKENS)
}

/// `None` if neither key sets a limit.
fn budget(settings: &Settings, name: &str, dollars: Key, tokens: Key) -> Option<Budget> {
    let dollars = Some(settings.number(&dollars)).filter(|limit| *limit > 0.0);
    let tokens = Some(settings.count(&tokens)).filter(|limit| *limit > 0);
    let budget = governed(settings, name).dollars(dollars.map(Usd::from_dollars)).tokens(tokens);
    (dollars.is_some() || tokens.is_some()).then_some(budget)
}

fn governed(settings: &Settings, name: &str) -> Budget {
    let budget = Budget::new(name).warn_at(settings.number(&keys::BUDGET_WARNING));
    budget.enforced(settings.is_on(&keys::BUDGET_ENFORCE))
}

impl AgentPool {
    /// Counts what a plan has cost in earlier runs against its budget.
    pub(crate) fn open_budgets(&self, source: &Source) -> Result<()> {
        let (Some(plan), dollars @ 1e-6..) =
            (source.plan(), self.machine.settings.number(&keys::PLAN_DOLLARS))
        else {
            return Ok(());
        };
        let spent =
            self.store.spending(source.name())?.into_iter().filter_map(|event| match event.kind {
                EventKind::Spent { usage, .. } => Some(usage),
                _ => None,
            });
        let adopted = Usage::default().with_cost(Usd::from_micros(plan.adopted_cost()));
        let budget =
            governed(&self.machine.settings, "plan").dollars(Some(Usd::from_dollars(dollars)));
        let _ = self.plan_budget.set(budget.after(spent.chain([adopted])));
        Ok(())
    }

    /// What is left of a task's budget for one step. The steps of candidates that run side by side
    /// share it for as long as any of them holds it.
    pub(crate) fn budget_of(&self, settings: &Settings, step: &StepSpec) -> Option<Arc<Budget>> {
        let own = Arc::new(task_budget(settings)?.after(step.spent.iter().copied()));
        if step.attempt.candidate.is_none() {
            return Some(own);
        }
        let mut shared = locked(&self.task_budgets);
        shared.retain(|_, budget| budget.strong_count() > 0);
        let known =
            shared.entry((step.attempt.source.clone(), step.attempt.task.clone())).or_default();
        let budget = known.upgrade().unwrap_or(own);
        *known = Arc::downgrade(&budget);
        Some(budget)
    }

    /// The budgets that all tasks share.
    pub(crate) fn budgets(&self) -> impl Iterator<Item = &Budget> {
        let read = || budget(&self.machine.settings, "run", keys::RUN_DOLLARS, keys::RUN_TOKENS);
        self.budget.get_or_init(read).iter().chain(self.plan_budget.get())
    }

    /// The runtime's prices, with the user's on top.
    pub(crate) fn prices(&self) -> Result<Prices> {
        let mut models = BTreeMap::<_, (_, BTreeMap<_, _>)>::new();
        for field in self.machine.settings.table(&keys::PRICES) {
            let (model, part) = field.split(&["input", "cached", "output"])?;
            let expected = "dollars for a million tokens, such as 2.5";
            let price = Some(field.parse::<f64>(expected)?).filter(|n| n.is_finite() && *n >= 0.0);
            let price = price.ok_or_else(|| field.fault(format!("a price must be {expected}")))?;
            models.entry(model).or_insert((field, BTreeMap::new())).1.insert(part, price);
        }
        models.into_iter().try_fold(
            self.registry.prices.clone(),
            |prices, (model, (field, parts))| {
                let (Some(&input), Some(&output)) = (parts.get("input"), parts.get("output"))
                else {
                    return Err(
                        field.fault(format!("the price of `{model}` needs `input` and `output`"))
                    );
                };
                let cached = parts.get("cached").copied().unwrap_or(input);
                Ok(prices.with(model, Price::new(input, output).cached(cached)))
            },
        )
    }
}
