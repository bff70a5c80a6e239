//! Counts what a turn spends, and notices when it falls silent.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::budget::Standing;
use crate::{AgentError, Budget, Prices, Recorder, TurnEvent, Usage};

/// A turn's account. Its clones can go anywhere, such as into an [`Inspector`](crate::Inspector).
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
    /// Counted against the budgets, but not yet reported.
    estimates: Vec<Usage>,
    spent: Vec<Usage>,
    /// What the recorder has yet to hear.
    news: Vec<News>,
    refusal: Option<AgentError>,
    last_sign: Instant,
    excuses: usize,
}

#[derive(Debug)]
enum News {
    Usage(Usage),
    Budget(Budget, Standing),
}

impl Meter {
    pub(crate) fn new(prices: Prices) -> Self {
        let state = State {
            budgets: Vec::new(),
            estimates: Vec::new(),
            spent: Vec::new(),
            news: Vec::new(),
            refusal: None,
            last_sign: Instant::now(),
            excuses: 0,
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
        state.spent.push(usage);
        state.news.push(News::Usage(usage));
        self.charge(&mut state, &estimates, usage);
    }

    /// Counts a request for which the provider's own figure comes later, so that budgets hold
    /// meanwhile. Estimates that no [`Meter::spend`] replaces stand when the turn ends.
    pub fn estimate(&self, model: Option<&str>, usage: Usage) {
        let (mut state, usage) = (self.state(), self.priced(model, usage));
        state.estimates.push(usage);
        self.charge(&mut state, &[], usage);
    }

    /// Asks leave for one more request. A refusal also ends the turn, whatever the agent does next.
    pub fn permit(&self) -> Result<(), AgentError> {
        let mut state = self.state();
        state.budgets.iter().try_for_each(Budget::permit).inspect_err(|refusal| {
            state.refusal = Some(refusal.clone());
            self.0.changed.notify_one();
        })
    }

    /// Notes a sign of life that is no event of the turn, such as part of a response.
    pub fn touch(&self) {
        self.state().last_sign = Instant::now();
    }

    /// Everything that the turn has spent so far.
    pub fn total(&self) -> Usage {
        let state = self.state();
        state.spent.iter().chain(&state.estimates).copied().sum()
    }

    pub(crate) fn charge_to(&self, budget: &Budget) {
        let mut state = self.state();
        if !state.budgets.iter().any(|known| known.is(budget)) {
            state.budgets.push(budget.clone());
        }
    }

    /// Lets the estimates so far stand, because no figure will come for them.
    pub fn settle(&self) {
        let mut state = self.state();
        let estimates = std::mem::take(&mut state.estimates);
        state.news.extend(estimates.iter().copied().map(News::Usage));
        state.spent.extend(estimates);
    }

    pub(crate) fn report(&self, recorder: Option<&dyn Recorder>) {
        let news = std::mem::take(&mut self.state().news);
        let Some(recorder) = recorder else { return };
        for item in &news {
            recorder.event(match item {
                News::Usage(usage) => TurnEvent::Usage(*usage),
                News::Budget(budget, Standing::Spent) => TurnEvent::BudgetSpent(budget),
                News::Budget(budget, _) => TurnEvent::BudgetLow(budget),
            });
        }
    }

    /// Reports news as it comes, until a request is refused.
    pub(crate) async fn relay(&self, recorder: Option<&dyn Recorder>) -> AgentError {
        loop {
            self.0.changed.notified().await;
            self.report(recorder);
            if let Some(refusal) = self.state().refusal.take() {
                return refusal;
            }
        }
    }

    /// Returns once there has been no sign of life for `limit`.
    pub(crate) async fn silence(&self, limit: Duration) {
        loop {
            let quiet = {
                let state = self.state();
                if state.excuses > 0 { Duration::ZERO } else { state.last_sign.elapsed() }
            };
            if quiet >= limit {
                return;
            }
            tokio::time::sleep(limit - quiet).await;
        }
    }

    /// Until the result is dropped, silence is the turn's own doing.
    pub(crate) fn excuse(&self) -> impl Drop + use<> {
        struct Excuse(Meter);
        impl Drop for Excuse {
            fn drop(&mut self) {
                self.0.touch();
                self.0.state().excuses -= 1;
            }
        }
        self.state().excuses += 1;
        Excuse(self.clone())
    }

    fn priced(&self, model: Option<&str>, usage: Usage) -> Usage {
        Usage { cost: usage.cost.or_else(|| self.0.prices.cost(model?, usage)), ..usage }
    }

    fn charge(&self, state: &mut State, estimates: &[Usage], usage: Usage) {
        for budget in &state.budgets {
            let news = budget.adjust(estimates, usage);
            state.news.extend(news.map(|standing| News::Budget(budget.clone(), standing)));
        }
        state.last_sign = Instant::now();
        self.0.changed.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
