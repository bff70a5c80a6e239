//! The reports that a runtime gives on its sources and their runs.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::Runtime;
use crate::base::{Result, files, watch};
use crate::model::Event;
use crate::reports::{self, DiagnoseQuery, Overview, TaskGraph, Timeline};
use crate::sources::Source;

impl Runtime {
    /// Answers a query about a source's run with this id, or else its latest, in the JSON of
    /// `praetor diagnose --format json`.
    pub fn diagnose(
        &self,
        source: &Source,
        run: Option<&str>,
        query: &DiagnoseQuery,
    ) -> Result<Value> {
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

    /// The run with this id or number, from 1, or else the last that did any work. `None` if the source
    /// has never run.
    pub fn timeline(&self, source: &Source, run: Option<&str>) -> Result<Option<Timeline>> {
        reports::timeline(&self.shared, source, run)
    }

    /// A source's tasks in the order of their dependencies, and its critical path.
    pub fn graph(&self, source: &Source) -> Result<TaskGraph> {
        reports::graph(&self.shared, source)
    }

    /// The stored events of all sources that follow the one numbered `seq`, oldest first; 0 starts
    /// at the beginning. They come in batches, so ask again from the last [`Event::seq`] until none
    /// is returned. It sees what every process has written, unlike [`Runtime::subscribe`].
    pub fn events_after(&self, seq: u64) -> Result<Vec<Event>> {
        self.events_since(seq, SystemTime::UNIX_EPOCH)
    }

    /// Like [`Runtime::events_after`], but it leaves out events from before `time`.
    #[doc(hidden)]
    pub fn events_since(&self, seq: u64, time: SystemTime) -> Result<Vec<Event>> {
        self.shared.store.events_after(seq, time)
    }

    /// The tasks, and what a live run is doing with them.
    pub fn overview(&self, source: &Source) -> Result<Overview> {
        self.overview_despite_faults(source)?.sound()
    }

    /// Like [`Runtime::overview`], but a fault in a task's file is never an error, and hides no task.
    /// That task is shown as far as it can be read, and the fault is in [`Overview::faults`].
    pub fn overview_despite_faults(&self, source: &Source) -> Result<Overview> {
        reports::overview(&self.shared, source)
    }

    /// Whether some process is running the source.
    pub fn is_running(&self, source: &Source) -> Result<bool> {
        reports::live_run(&self.shared, source).map(|run| run.is_some())
    }

    /// A number that changes with each event, and when a task's file or a plan's does. It is far
    /// cheaper than any other query, for clients that ask again only when there is news.
    pub fn change_stamp(&self) -> Result<u64> {
        let plans = files::list(&self.project().state("plans")).into_iter().map(watch::stamp);
        let tasks = Source::queue().tasks.stamp(self.project());
        let events = self.shared.store.last_place()?.unsigned_abs();
        Ok(plans.chain([tasks]).fold(events, u64::wrapping_add))
    }
}
