//! What a program says that its session has cost, in `usage_update`.

use praetor_turn::{Meter, Usage, Usd};
use serde_json::Value;

/// A program gives totals for the whole session, which may have begun in an earlier run.
#[derive(Default)]
pub(super) struct SessionCost {
    /// The last total, which has been counted.
    pub(super) total: Option<Usd>,
    /// This run's share, once the program has named a cost.
    pub(super) of_run: Option<Usd>,
}

impl SessionCost {
    /// Takes a total from before this run's prompt.
    pub(super) fn start_from(&mut self, update: &Value) {
        self.total = dollars(update).or(self.total);
    }

    /// Counts what was added since the last total, so that budgets hold while the program runs.
    pub(super) fn add(&mut self, update: &Value, meter: &Meter) {
        let Some(total) = dollars(update) else { return };
        let before = self.total.replace(total).unwrap_or_default().micros();
        // A total that falls has started again from zero.
        let added = total.micros().checked_sub(before).unwrap_or(total.micros());
        let of_run = self.of_run.unwrap_or_default().micros().saturating_add(added);
        self.of_run = Some(Usd::from_micros(of_run));
        meter.estimate(None, Usage::default().with_cost(Usd::from_micros(added)));
    }
}

/// A cost in another currency stays unknown.
fn dollars(update: &Value) -> Option<Usd> {
    let cost = &update["cost"];
    let is_in_dollars = cost["currency"].as_str()?.eq_ignore_ascii_case("USD");
    cost["amount"].as_f64().filter(|it| is_in_dollars && *it >= 0.0).map(Usd::from_dollars)
}
