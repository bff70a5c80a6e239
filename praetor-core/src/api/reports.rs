//! The reports that a runtime gives on its sources and their runs.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::Runtime;
use crate::base::{Result, files};
use crate::reports::{self, Logged, Outline, Overview, Query, Timeline};
use crate::sources::Source;
use crate::workflow::wake;

impl Runtime {
    /// Answers a query about a source's run with this id, or else its latest.
    #[doc(hidden)]
    pub fn diagnose(&self, source: &Source, run: Option<&str>, query: &Query) -> Result<Value> {
        reports::diagnose(&self.shared.store, source, run, query)
    }

    /// A report on each task, and a verdict, as of a source's run with this id, or else its latest.
    #[doc(hidden)]
    pub fn evaluate(&self, source: &Source, run: Option<&str>) -> Result<Value> {
        reports::evaluate(&self.shared, source, run)
    }

    /// The latest run of the queue and of each plan, if it began within `window`, worst first.
    #[doc(hidden)]
    pub fn evaluate_project(&self, window: Option<Duration>) -> Result<Value> {
        reports::evaluate_project(&self.shared, self.sources(), window)
    }

    /// The run with this id, or else the latest. `None` if the source has never run.
    #[doc(hidden)]
    pub fn timeline(&self, source: &Source, run: Option<&str>) -> Result<Option<Timeline>> {
        reports::timeline(&self.shared, source, run)
    }

    /// A source's tasks in the order of their dependencies, and its critical path.
    #[doc(hidden)]
    pub fn outline(&self, source: &Source) -> Result<Outline> {
        reports::outline(&self.shared, source)
    }

    /// The next events of every source after the one numbered `seq`, leaving out those from before
    /// `since`. It returns a few at a time, and none at the end of the log.
    #[doc(hidden)]
    pub fn events_after(&self, seq: i64, since: SystemTime) -> Result<Vec<Logged>> {
        reports::events_after(&self.shared.store, seq, since)
    }

    /// The tasks, and what a live run is doing with them.
    #[doc(hidden)]
    pub fn overview(&self, source: &Source) -> Result<Overview> {
        reports::overview(&self.shared, source)
    }

    /// Whether some process is running the source.
    #[doc(hidden)]
    pub fn is_up(&self, source: &Source) -> Result<bool> {
        reports::live_run(&self.shared, source).map(|run| run.is_some())
    }

    /// A number that changes with each event, and when a task's file or a plan's does. It is far
    /// cheaper than any other query, for clients that ask again only when there is news.
    #[doc(hidden)]
    pub fn stamp(&self) -> Result<u64> {
        let plans = files::list(&self.project().state("plans")).into_iter().map(wake::stamp);
        let (_, tasks) = wake::stamps(self.project(), &Source::queue());
        let events = self.shared.store.last_place()?.unsigned_abs();
        Ok(plans.chain([tasks]).fold(events, u64::wrapping_add))
    }
}
