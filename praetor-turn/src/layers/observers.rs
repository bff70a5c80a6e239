//! Layers that only watch.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tracing::Instrument;

use super::Layer;
use crate::{Agent, AgentError, Reply, Turn};

/// Puts each request in a `tracing` span, and logs how it ended. It logs no prompt and no answer.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Logging;

#[async_trait]
impl Layer for Logging {
    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
        let subject = turn.subject();
        let span = tracing::info_span!("stream", subject.task, subject.attempt, subject.session);
        let began = Instant::now();
        let outcome = next.stream(turn).instrument(span.clone()).await;
        match &outcome {
            Ok(reply) => {
                tracing::info!(parent: &span, took = ?began.elapsed(), calls = reply.calls.len());
            }
            Err(error) => tracing::warn!(parent: &span, class = error.kind.name(), %error),
        }
        outcome
    }
}

/// Counts the requests of every agent that it is put around. Its clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<Totals>>);

/// What [`Metrics`] has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Calls of [`Agent::stream`] that have returned.
    pub requests: u64,
    /// Calls that failed.
    pub failures: u64,
    /// The tokens that they sent and generated.
    pub tokens: u64,
    /// The time that they took, added up.
    pub time: Duration,
}

impl Metrics {
    /// The counts so far.
    pub fn totals(&self) -> Totals {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Layer for Metrics {
    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
        let (began, before) = (Instant::now(), turn.meter().total().total_tokens());
        let outcome = next.stream(turn).await;
        let tokens = turn.meter().total().total_tokens().saturating_sub(before);
        let mut totals = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        totals.requests += 1;
        totals.failures += u64::from(outcome.is_err());
        totals.tokens = totals.tokens.saturating_add(tokens);
        totals.time += began.elapsed();
        outcome
    }
}
