//! A limit on spending, which many turns can share.

use std::fmt;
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
    tally: Arc<Mutex<Tally>>,
}

#[derive(Debug, Default)]
struct Tally {
    micros: u64,
    tokens: u64,
    /// The worst that has been reported.
    told: Standing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    #[default]
    Ample,
    Low,
    Spent,
}

impl Budget {
    /// A budget with no limit yet. Its name, such as "run", appears in messages.
    pub fn new(name: &str) -> Self {
        let (name, tally) = (name.into(), Arc::default());
        Self { name, dollars: None, tokens: None, threshold: 0.8, enforced: true, tally }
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

    /// With `false`, it is only reported, and refuses nothing.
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

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it refuses further requests.
    pub fn is_exhausted(&self) -> bool {
        self.enforced && self.standing(&self.tally()) == Standing::Spent
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.tally, &other.tally)
    }

    pub(crate) fn permit(&self) -> Result<(), AgentError> {
        match self.is_exhausted() {
            true => Err(AgentError::new(ErrorKind::Budget, format!("{self}, and is spent"))),
            false => Ok(()),
        }
    }

    /// Replaces estimates by `usage`. Returns the standing if it is worse than any before.
    pub(crate) fn adjust(&self, estimates: &[Usage], usage: Usage) -> Option<Standing> {
        let micros = |usage: &Usage| usage.cost.map_or(0, Usd::micros);
        let mut tally = self.tally();
        for estimate in estimates {
            tally.micros = tally.micros.saturating_sub(micros(estimate));
            tally.tokens = tally.tokens.saturating_sub(estimate.total_tokens());
        }
        tally.micros = tally.micros.saturating_add(micros(&usage));
        tally.tokens = tally.tokens.saturating_add(usage.total_tokens());
        let standing = self.standing(&tally);
        let is_news = standing > tally.told;
        tally.told = tally.told.max(standing);
        is_news.then_some(standing)
    }

    fn standing(&self, tally: &Tally) -> Standing {
        let limits = [(tally.micros, self.dollars.map(Usd::micros)), (tally.tokens, self.tokens)];
        let standings = limits.into_iter().map(|(spent, limit)| match limit {
            Some(limit) if spent >= limit => Standing::Spent,
            Some(limit) if spent as f64 >= limit as f64 * self.threshold => Standing::Low,
            _ => Standing::Ample,
        });
        standings.max().unwrap_or_default()
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// As in "the run budget stands at $0.8000 of $1.0000".
impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tally = self.tally();
        let dollars =
            self.dollars.map(|all| format!("{} of {all}", Usd::from_micros(tally.micros)));
        let tokens = self.tokens.map(|all| format!("{} of {all} tokens", tally.tokens));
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
