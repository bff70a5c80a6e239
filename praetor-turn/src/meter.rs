//! Counts what a turn spends, and notices when it falls silent.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use crate::budget::BudgetLevel;
use crate::countdown::Countdown;
use crate::{AgentError, Budget, Prices, Recorder, TurnEvent, Usage};

/// Counts what a turn spends. Its clones share the count, and can be given to an
/// [`Inspector`](crate::Inspector), for example.
#[derive(Clone, Debug)]
pub struct Meter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    prices: Prices,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Debug)]
struct State {
    budgets: Vec<Budget>,
    /// Usage that is counted against the budgets, but not yet reported.
    estimates: Vec<Usage>,
    /// How many of the estimates have a cost that the provider itself named.
    billed: usize,
    spent: Vec<Usage>,
    /// Events that the recorder has not been sent yet.
    pending: Vec<PendingEvent>,
    refusal: Option<AgentError>,
    /// How many signs of life there have been.
    activities: u64,
    pauses: usize,
}

#[derive(Debug)]
enum PendingEvent {
    Usage(Usage),
    Budget(Budget, BudgetLevel),
}

impl Meter {
    pub(crate) fn new(prices: Prices) -> Self {
        let state = State {
            budgets: Vec::new(),
            estimates: Vec::new(),
            billed: 0,
            spent: Vec::new(),
            pending: Vec::new(),
            refusal: None,
            activities: 0,
            pauses: 0,
        };
        Self(Arc::new(Shared { prices, state: Mutex::new(state), changed: Notify::new() }))
    }

    /// Counts what was spent since the last such report, in place of all estimates since then.
    /// Usage with no cost is priced by `model`, or else as those estimates were.
    pub fn spend(&self, model: Option<&str>, usage: Usage) {
        let mut state = self.state();
        let estimates = std::mem::take(&mut state.estimates);
        let estimated = estimates.iter().copied().sum::<Usage>().cost;
        let mut usage = self.priced(model, usage);
        usage.cost = usage.cost.or(estimated.filter(|_| !estimates.is_empty()));
        if std::mem::take(&mut state.billed) == estimates.len() && !estimates.is_empty() {
            usage.cost = estimated;
        }
        state.spent.push(usage);
        state.pending.push(PendingEvent::Usage(usage));
        self.charge(&mut state, &estimates, usage);
    }

    /// Counts a request for which the provider's own figure comes later, so that budgets hold
    /// meanwhile. Estimates that no [`Meter::spend`] replaces stand when the turn ends.
    pub fn estimate(&self, model: Option<&str>, usage: Usage) {
        let (mut state, usage) = (self.state(), self.priced(model, usage));
        state.estimates.push(usage);
        self.charge(&mut state, &[], usage);
    }

    /// As [`Meter::estimate`], for usage whose cost the provider named. If all estimates are of this
    /// kind, a later [`Meter::spend`] replaces their tokens but not their cost.
    #[doc(hidden)]
    pub fn estimate_billed(&self, usage: Usage) {
        let mut state = self.state();
        state.estimates.push(usage);
        state.billed += 1;
        self.charge(&mut state, &[], usage);
    }

    /// Asks permission for one more request. A refusal also ends the turn, whatever the agent does
    /// next.
    pub fn permit(&self) -> Result<(), AgentError> {
        let mut state = self.state();
        state.budgets.iter().try_for_each(Budget::permit).inspect_err(|refusal| {
            state.refusal = Some(refusal.clone());
            self.0.changed.notify_one();
        })
    }

    /// Resets the idle timer, for activity that is not an event of the turn, such as part of a
    /// response.
    pub fn touch(&self) {
        self.state().activities += 1;
    }

    /// Everything that the turn has spent so far.
    pub fn total(&self) -> Usage {
        let state = self.state();
        state.spent.iter().chain(&state.estimates).copied().sum()
    }

    pub(crate) fn charge_to(&self, budget: &Budget) {
        let mut state = self.state();
        if !state.budgets.iter().any(|known| known.is_same(budget)) {
            state.budgets.push(budget.clone());
        }
    }

    /// Makes the estimates so far final, because no exact figure will come for them.
    pub fn settle(&self) {
        let mut state = self.state();
        let estimates = std::mem::take(&mut state.estimates);
        state.pending.extend(estimates.iter().copied().map(PendingEvent::Usage));
        state.spent.extend(estimates);
        state.billed = 0;
    }

    pub(crate) fn report(&self, recorder: Option<&dyn Recorder>) {
        let pending = std::mem::take(&mut self.state().pending);
        let Some(recorder) = recorder else { return };
        for item in &pending {
            recorder.event(match item {
                PendingEvent::Usage(usage) => TurnEvent::Usage(*usage),
                PendingEvent::Budget(budget, BudgetLevel::Spent) => TurnEvent::BudgetSpent(budget),
                PendingEvent::Budget(budget, _) => TurnEvent::BudgetLow(budget),
            });
        }
    }

    /// Sends events to `recorder` as they come, until a request is refused. Returns the refusal.
    pub(crate) async fn forward_events(&self, recorder: Option<&dyn Recorder>) -> AgentError {
        loop {
            self.0.changed.notified().await;
            self.report(recorder);
            if let Some(refusal) = self.state().refusal.take() {
                return refusal;
            }
        }
    }

    /// Returns once there has been no activity for `limit`.
    pub(crate) async fn idle_for(&self, limit: Duration) {
        let (mut quiet, mut seen) = (Countdown::new(limit), self.state().activities);
        while !self.has_used_up(&mut quiet) {
            quiet.tick().await;
            let activities = self.state().activities;
            if std::mem::replace(&mut seen, activities) != activities {
                quiet = Countdown::new(limit);
            }
        }
    }

    /// Returns once the turn has run for `limit`.
    pub(crate) async fn ran_for(&self, limit: Duration) {
        let mut running = Countdown::new(limit);
        while !self.has_used_up(&mut running) {
            running.tick().await;
        }
    }

    fn has_used_up(&self, countdown: &mut Countdown) -> bool {
        if self.state().pauses > 0 {
            countdown.excuse(Duration::MAX);
        }
        countdown.is_over()
    }

    /// Stops the turn's time limits until the result is dropped, for a wait that is not the agent's
    /// doing.
    pub(crate) fn pause_limits(&self) -> impl Drop + use<> {
        struct Pause(Meter);
        impl Drop for Pause {
            fn drop(&mut self) {
                self.0.touch();
                self.0.state().pauses -= 1;
            }
        }
        self.state().pauses += 1;
        Pause(self.clone())
    }

    fn priced(&self, model: Option<&str>, usage: Usage) -> Usage {
        Usage { cost: usage.cost.or_else(|| self.0.prices.cost(model?, usage)), ..usage }
    }

    fn charge(&self, state: &mut State, estimates: &[Usage], usage: Usage) {
        for budget in &state.budgets {
            if let Some(level) = budget.adjust(estimates, usage) {
                state.pending.push(PendingEvent::Budget(budget.clone(), level));
            }
        }
        state.activities += 1;
        self.0.changed.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
