//! A limit on spending, which many turns can share.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use crate::layers::Layer;
use crate::{Agent, AgentError, ErrorKind, Reply, Turn, Usage, Usd};

/// A limit in dollars, in tokens, or both. Its clones share what is spent.
///
/// As a [`Layer`], it counts what a turn spends and refuses the next request once it is spent.
/// Requests under way are paid for, so each session can go past the limit by one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Budget {
    name: Arc<str>,
    dollars: Option<Usd>,
    tokens: Option<u64>,
    threshold: f64,
    enforced: bool,
    totals: Arc<Mutex<Totals>>,
    keeper: Option<Keeper>,
}

/// Decides on each request of a budget whose limit is kept elsewhere.
#[derive(Clone)]
struct Keeper(Arc<dyn Fn(Usage) -> Result<(), AgentError> + Send + Sync>);

// A budget changes nothing of its own while it asks its keeper.
impl UnwindSafe for Keeper {}
impl RefUnwindSafe for Keeper {}

impl fmt::Debug for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keeper")
    }
}

#[derive(Debug, Default)]
struct Totals {
    micros: u64,
    tokens: u64,
    /// The worst level that has been reported, so that each is reported once.
    worst_reported: BudgetLevel,
    /// Whether its keeper has refused a request.
    is_refused: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BudgetLevel {
    #[default]
    Fine,
    Low,
    Spent,
}

impl Budget {
    /// A budget with no limit yet. Its name, such as "run", appears in messages.
    pub fn new(name: &str) -> Self {
        let (name, totals, keeper) = (name.into(), Arc::default(), None);
        Self { name, dollars: None, tokens: None, threshold: 0.8, enforced: true, totals, keeper }
    }

    /// Has `permit` decide on each request, given all that was spent so far. It may block.
    #[doc(hidden)]
    pub fn kept_by(
        self,
        permit: impl Fn(Usage) -> Result<(), AgentError> + Send + Sync + 'static,
    ) -> Self {
        Self { keeper: Some(Keeper(Arc::new(permit))), ..self }
    }

    /// All that counts against it, with every token as input.
    #[doc(hidden)]
    pub fn total(&self) -> Usage {
        let Totals { micros, tokens, .. } = *self.totals();
        let cost = (micros > 0).then(|| Usd::from_micros(micros));
        Usage { input_tokens: tokens, cost, ..Usage::default() }
    }

    /// The millionths of a dollar and the tokens that are left, of each limit that is enforced.
    #[doc(hidden)]
    pub fn left(&self) -> [Option<u64>; 2] {
        let totals = self.totals();
        [(self.dollars.map(Usd::micros), totals.micros), (self.tokens, totals.tokens)]
            .map(|(limit, spent)| Some(limit.filter(|_| self.enforced)?.saturating_sub(spent)))
    }

    /// Counts `now` in place of `before`. If that makes it low or spent, returns whether it is spent.
    #[doc(hidden)]
    pub fn recount(&self, before: Usage, now: Usage) -> Option<bool> {
        self.adjust(&[before], now).map(|level| level == BudgetLevel::Spent)
    }

    /// Limits the cost. Usage at an unknown price does not count against this.
    pub fn dollars(self, dollars: Option<Usd>) -> Self {
        Self { dollars, ..self }
    }

    /// Limits the tokens sent and generated.
    pub fn tokens(self, tokens: Option<u64>) -> Self {
        Self { tokens, ..self }
    }

    /// The share of a limit at which it is reported as low; 0.8 unless set.
    pub fn warn_at(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// With `false`, the budget only reports, and refuses nothing.
    pub fn enforced(self, enforced: bool) -> Self {
        Self { enforced, ..self }
    }

    /// Counts what was spent earlier.
    pub fn after(self, earlier: impl IntoIterator<Item = Usage>) -> Self {
        for usage in earlier {
            self.adjust(&[], usage);
        }
        self
    }

    /// The budget's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the budget refuses further requests.
    pub fn is_exhausted(&self) -> bool {
        let totals = self.totals();
        totals.is_refused || self.enforced && self.level(&totals) == BudgetLevel::Spent
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.totals, &other.totals)
    }

    pub(crate) fn permit(&self) -> Result<(), AgentError> {
        if let Some(Keeper(permit)) = &self.keeper {
            return permit(self.total()).inspect_err(|_| self.totals().is_refused = true);
        }
        match self.is_exhausted() {
            true => Err(AgentError::new(ErrorKind::Budget, format!("{self}, and is spent"))),
            false => Ok(()),
        }
    }

    /// Replaces estimates by `usage`. Returns the level if it is worse than any before.
    pub(crate) fn adjust(&self, estimates: &[Usage], usage: Usage) -> Option<BudgetLevel> {
        let micros = |usage: &Usage| usage.cost.map_or(0, Usd::micros);
        let mut totals = self.totals();
        for estimate in estimates {
            totals.micros = totals.micros.saturating_sub(micros(estimate));
            totals.tokens = totals.tokens.saturating_sub(estimate.total_tokens());
        }
        totals.micros = totals.micros.saturating_add(micros(&usage));
        totals.tokens = totals.tokens.saturating_add(usage.total_tokens());
        let level = self.level(&totals);
        let is_worse = level > totals.worst_reported;
        totals.worst_reported = totals.worst_reported.max(level);
        is_worse.then_some(level)
    }

    fn level(&self, totals: &Totals) -> BudgetLevel {
        let limits = [(totals.micros, self.dollars.map(Usd::micros)), (totals.tokens, self.tokens)];
        let levels = limits.into_iter().map(|(spent, limit)| match limit {
            Some(limit) if spent >= limit => BudgetLevel::Spent,
            Some(limit) if spent as f64 >= limit as f64 * self.threshold => BudgetLevel::Low,
            _ => BudgetLevel::Fine,
        });
        levels.max().unwrap_or_default()
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// As in "the run budget stands at $0.8000 of $1.0000".
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let totals = self.totals();
        let dollars =
            self.dollars.map(|all| format!("{} of {all}", Usd::from_micros(totals.micros)));
        let tokens = self.tokens.map(|all| format!("{} of {all} tokens", totals.tokens));
        let parts: Vec<_> = dollars.into_iter().chain(tokens).collect();
        write!(f, "the {} budget stands at {}", self.name, parts.join(" and "))
    }
}

#[async_trait]
impl Layer for Budget {
    async fn preflight(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<(), AgentError> {
        turn.meter().charge_to(self);
        self.permit()?;
        next.preflight(turn).await
    }

    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
        next.stream(turn).await
    }
}
