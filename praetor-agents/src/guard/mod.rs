//! Inspects the requests between a program and its provider at the broker, for one turn.
//!
//! Every request passes here, so this is where budgets are enforced and failures are classified.
//! The programs cannot be trusted with that: some report success after a refused request, and some
//! retry for ever.

mod frames;
mod request;
mod response;
mod summary;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind, Inspector, Meter, Observer, Route, Usage, countdown};
use tokio::sync::watch;

use self::response::ResponseReader;
pub(crate) use self::summary::{Progress, ResponseSummary};
use crate::Wire;
use crate::failure::{redact, secrets};

/// The longest pause that a program is left to wait through. For a longer one it is stopped.
const SHORT_WAIT: Duration = Duration::from_secs(60);
/// How many requests in a row may fail. The runtime decides what follows.
const MAX_FAILURES: u32 = 4;
/// How long a halted program may go on, with every request refused. Programs save their
/// conversation in the background, and one that is killed at once loses its last steps.
const SAVING: Duration = Duration::from_secs(2);

/// Whether the usage in the provider's responses is final.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UsageSource {
    /// The provider's counts are the turn's usage.
    Final,
    /// The provider's counts are estimates, which the program's own report replaces.
    Provisional,
}

#[derive(Clone)]
pub(crate) struct Guard {
    meter: Meter,
    counts: UsageSource,
    record: watch::Sender<History>,
}

#[derive(Default)]
struct History {
    /// The key and the other secret headers, to redact them.
    secrets: Vec<String>,
    /// Whether each start of the program gets a new key.
    key_expires: bool,
    has_been_served: bool,
    requests: u64,
    /// Requests that were made right after a failure.
    retries: u64,
    failures_in_a_row: u32,
    /// The newest finished request that offered tools.
    last_with_tools: Option<FinishedRequest>,
    /// The newest finished request that offered none, such as one for a title.
    last_without_tools: Option<FinishedRequest>,
    /// Why the program must stop.
    halt: Option<AgentError>,
}

struct FinishedRequest {
    number: u64,
    failure: Option<AgentError>,
}

impl Guard {
    pub(crate) fn new(meter: &Meter, counts: UsageSource) -> Self {
        Self { meter: meter.clone(), counts, record: watch::Sender::default() }
    }

    /// Attaches the guard to a route that carries this format.
    pub(crate) fn inspect(&self, wire: Wire, route: Route) -> Route {
        self.record.send_modify(|record| record.secrets = secrets(&route));
        route.inspect(RouteInspector { guard: self.clone(), wire })
    }

    /// Makes the refusal of a key that worked before a passing fault: the conversation is resumed
    /// with a new key.
    pub(crate) fn expect_key_to_expire(&self) {
        self.record.send_modify(|record| record.key_expires = true);
    }

    /// How many model requests were made.
    pub(crate) fn requests(&self) -> u64 {
        self.record.borrow().requests
    }

    /// How many requests followed a failed one.
    pub(crate) fn retries(&self) -> u64 {
        self.record.borrow().retries
    }

    /// Runs `work`, and corrects its outcome by what the provider really answered.
    ///
    /// Gives up when requests keep failing, or when the provider asks for a long pause, which a
    /// program would spend holding its session.
    pub(crate) async fn watch<T>(
        &self,
        work: impl Future<Output = Result<T, AgentError>>,
    ) -> Result<T, AgentError> {
        let mut record = self.record.subscribe();
        let halted = async {
            let halt = record.wait_for(|record| record.halt.is_some()).await.ok()?;
            halt.halt.clone()
        };
        // Pinned here so that `work` is dropped after the outcome is chosen: requests that die with
        // a halted program must not change it.
        tokio::pin!(work);
        tokio::select! {
            biased;
            Some(halt) = halted => {
                let _ = countdown::timeout(SAVING, &mut work).await;
                Err(halt)
            }
            outcome = &mut work => self.correct(outcome),
        }
    }

    fn correct<T>(&self, outcome: Result<T, AgentError>) -> Result<T, AgentError> {
        use ErrorKind::{Auth, Failed, Overflow, RateLimit, Transient};
        let record = self.record.borrow();
        let finished = [&record.last_with_tools, &record.last_without_tools].into_iter().flatten();
        // A failed request without tools, such as one for a title, matters only if the program
        // fails too.
        let mut finished = finished.take(if outcome.is_ok() { 1 } else { 2 });
        let Some(mut observed) = finished.find_map(|finished| finished.failure.clone()) else {
            return outcome;
        };
        let Err(reported) = outcome else { return Err(observed) };
        Err(match (reported.kind, observed.kind) {
            (Auth | Overflow, Failed) => reported,
            (Auth | Overflow | RateLimit | Transient | Failed, _) => {
                observed.resets_at = observed.resets_at.or(reported.resets_at);
                observed
            }
            // The turn's own reasons to stop, such as a cancellation, take precedence.
            _ => reported,
        })
    }

    fn redact_key(&self, text: &str) -> String {
        redact(text, &self.record.borrow().secrets)
    }

    fn count(&self, model: Option<&str>, usage: Usage) {
        match self.counts {
            UsageSource::Final => self.meter.spend(model, usage),
            // A program knows only list prices.
            UsageSource::Provisional if usage.cost.is_some() => self.meter.estimate_billed(usage),
            UsageSource::Provisional => self.meter.estimate(model, usage),
        }
    }

    /// Records a request's outcome. It may be recorded early, from the status alone; only the
    /// `last` record counts toward a halt.
    fn record(&self, number: u64, has_tools: bool, failure: Option<AgentError>, last: bool) {
        self.record.send_modify(|record| {
            let mut failure = failure;
            match &mut failure {
                None => record.has_been_served = true,
                Some(it)
                    if it.kind == ErrorKind::Auth
                        && record.key_expires
                        && record.has_been_served =>
                {
                    it.kind = ErrorKind::Transient;
                    it.message.insert_str(0, "the key has expired: ");
                }
                Some(_) => {}
            }
            if last {
                record.failures_in_a_row =
                    failure.as_ref().map_or(0, |_| record.failures_in_a_row + 1);
                let soon = SystemTime::now().checked_add(SHORT_WAIT);
                let is_fatal = |failure: &AgentError| {
                    record.failures_in_a_row >= MAX_FAILURES || failure.resets_at > soon
                };
                let halt = failure.clone().filter(is_fatal);
                record.halt = record.halt.take().or(halt);
            }
            let newest = if has_tools {
                &mut record.last_with_tools
            } else {
                &mut record.last_without_tools
            };
            if newest.as_ref().is_none_or(|newest| newest.number <= number) {
                *newest = Some(FinishedRequest { number, failure });
            }
        });
    }
}

/// A guard on one route.
struct RouteInspector {
    guard: Guard,
    wire: Wire,
}

impl Inspector for RouteInspector {
    fn request(&self, path: &str, body: &[u8]) -> Result<Option<Box<dyn Observer>>, String> {
        let (guard, wire) = (&self.guard, Wire::of_path(path).unwrap_or(self.wire));
        let info = request::admit(wire, path, body)?;
        if let Err(refusal) = guard.meter.permit() {
            guard.record.send_modify(|record| record.halt = Some(refusal));
        }
        if let Some(halt) = &guard.record.borrow().halt {
            return Err(halt.message.clone());
        }
        guard.meter.touch();
        // Requests to count tokens are free, and programs carry on if they fail.
        let counting = ["/count_tokens", ":countTokens", "/count-tokens:rawPredict"];
        if counting.iter().any(|end| path.ends_with(end)) {
            return Ok(None);
        }
        let mut number = 0;
        guard.record.send_modify(|record| {
            record.requests += 1;
            record.retries += u64::from(record.failures_in_a_row > 0);
            number = record.requests;
        });
        Ok(Some(Box::new(ResponseReader::new(guard.clone(), wire, number, info, body.len()))))
    }
}
