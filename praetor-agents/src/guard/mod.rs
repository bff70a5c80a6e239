//! Stands at the broker between a program and its provider, for one turn.
//!
//! Every request passes here, so this is where budgets hold and where the truth about failures is
//! known. Some programs report success after a refused request, and some retry for ever.

mod request;
mod response;
mod tally;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind, Inspector, Meter, Observer, Route, Usage};
use tokio::sync::watch;

use self::response::Reader;
pub(crate) use self::tally::{Progress, Tally};
use crate::Wire;

/// The longest pause that a program is left to sit out by itself.
const SHORT_WAIT: Duration = Duration::from_secs(60);
/// How many requests in a row may fail. The runtime decides what follows.
const FAILURES: u32 = 4;

/// What becomes of the provider's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counts {
    /// They are the turn's usage.
    Final,
    /// The program's own figure replaces them.
    Provisional,
}

#[derive(Clone)]
pub(crate) struct Guard {
    meter: Meter,
    counts: Counts,
    record: watch::Sender<Record>,
}

#[derive(Default)]
struct Record {
    /// A provider may repeat it in a refusal, which goes into logs.
    key: String,
    requests: u64,
    /// Requests that were made right after a failure.
    retries: u64,
    failures_in_a_row: u32,
    /// The newest request with tools that has ended, and the newest without.
    work: Option<Ended>,
    errand: Option<Ended>,
    /// Why the program must stop.
    halt: Option<AgentError>,
}

struct Ended {
    number: u64,
    failure: Option<AgentError>,
}

impl Guard {
    pub(crate) fn new(meter: &Meter, counts: Counts) -> Self {
        Self { meter: meter.clone(), counts, record: watch::Sender::default() }
    }

    /// Takes up its post on a route that carries this format.
    pub(crate) fn inspect(&self, wire: Wire, route: Route) -> Route {
        self.record.send_modify(|record| record.key.clone_from(&route.secret));
        route.inspect(Post { guard: self.clone(), wire })
    }

    /// How many model requests were made.
    pub(crate) fn requests(&self) -> u64 {
        self.record.borrow().requests
    }

    /// How many of them followed one that failed.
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
        // Pinned here, so that the requests which die with a halted program count for nothing.
        tokio::pin!(work);
        tokio::select! {
            biased;
            Some(halt) = halted => Err(halt),
            outcome = &mut work => self.correct(outcome),
        }
    }

    fn correct<T>(&self, outcome: Result<T, AgentError>) -> Result<T, AgentError> {
        use ErrorKind::{Auth, Failed, Overflow, RateLimit, Transient};
        let record = self.record.borrow();
        let ended = [&record.work, &record.errand].into_iter().flatten();
        // A failed errand, such as asking for a title, matters only if the program fails too.
        let mut ended = ended.take(if outcome.is_ok() { 1 } else { 2 });
        let Some(mut seen) = ended.find_map(|ended| ended.failure.clone()) else { return outcome };
        let Err(said) = outcome else { return Err(seen) };
        Err(match (said.kind, seen.kind) {
            (Auth | Overflow, Failed) => said,
            (Auth | Overflow | RateLimit | Transient | Failed, _) => {
                seen.resets_at = seen.resets_at.or(said.resets_at);
                seen
            }
            // The turn's own reasons to stop.
            _ => said,
        })
    }

    fn without_key(&self, words: &str) -> String {
        match &*self.record.borrow().key {
            "" => words.to_owned(),
            key => words.replace(key, "[the key]"),
        }
    }

    fn count(&self, model: Option<&str>, usage: Usage) {
        match self.counts {
            Counts::Final => self.meter.spend(model, usage),
            Counts::Provisional => self.meter.estimate(model, usage),
        }
    }

    /// Notes how a request went. Only its `last` word counts toward a halt.
    fn record(&self, number: u64, has_tools: bool, failure: Option<AgentError>, last: bool) {
        self.record.send_modify(|record| {
            if last {
                record.failures_in_a_row =
                    failure.as_ref().map_or(0, |_| record.failures_in_a_row + 1);
                let soon = SystemTime::now().checked_add(SHORT_WAIT);
                let hopeless = |failure: &AgentError| {
                    record.failures_in_a_row >= FAILURES || failure.resets_at > soon
                };
                let halt = failure.clone().filter(hopeless);
                record.halt = record.halt.take().or(halt);
            }
            let newest = if has_tools { &mut record.work } else { &mut record.errand };
            if newest.as_ref().is_none_or(|newest| newest.number <= number) {
                *newest = Some(Ended { number, failure });
            }
        });
    }
}

/// A guard on one route.
struct Post {
    guard: Guard,
    wire: Wire,
}

impl Inspector for Post {
    fn request(&self, path: &str, body: &[u8]) -> Result<Option<Box<dyn Observer>>, String> {
        let Self { guard, wire } = self;
        let asked = request::admit(*wire, path, body)?;
        if let Err(refusal) = guard.meter.permit() {
            guard.record.send_modify(|record| record.halt = Some(refusal));
        }
        if let Some(halt) = &guard.record.borrow().halt {
            return Err(halt.message.clone());
        }
        guard.meter.touch();
        // Counting is free, and programs do without it where it fails.
        if path.ends_with("/count_tokens") || path.ends_with(":countTokens") {
            return Ok(None);
        }
        let mut number = 0;
        guard.record.send_modify(|record| {
            record.requests += 1;
            record.retries += u64::from(record.failures_in_a_row > 0);
            number = record.requests;
        });
        Ok(Some(Box::new(Reader::new(guard.clone(), *wire, number, asked, body.len()))))
    }
}
