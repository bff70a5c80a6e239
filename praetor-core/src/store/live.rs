//! What the event log says about the run that is under way.

use rusqlite::params;

use super::{Store, event};
use crate::base::Result;
use crate::model::Event;

impl Store {
    /// The latest event of a type, with its place in the log.
    pub(crate) fn latest(&self, source: &str, name: &str) -> Result<Option<(i64, Event)>> {
        let sql = "SELECT micros, task, kind, seq, source FROM events
                   WHERE source = ? AND kind ->> 'type' = ? ORDER BY seq DESC LIMIT 1";
        Ok(self.rows(sql, params![source, name], |row| Ok((row.get(3)?, event(row)?)))?.pop())
    }

    /// A task's last few checks and rejections, latest first.
    pub(crate) fn last_verdicts(&self, source: &str, task: &str) -> Result<Vec<Event>> {
        let sql = "SELECT micros, task, kind, seq, source FROM events INDEXED BY events_of_task
                   WHERE source = ? AND task = ? AND kind ->> 'type' IN ('checked', 'rejected')
                   ORDER BY seq DESC LIMIT 16";
        self.rows(sql, [source, task], event)
    }

    /// Whether the run between two places in the log began an attempt or a merge.
    pub(crate) fn has_worked(&self, source: &str, first: i64, last: i64) -> Result<bool> {
        let sql = "SELECT kind ->> 'type' != 'run_finished' FROM events NOT INDEXED
                   WHERE seq BETWEEN ? AND ? AND source = ?
                     AND kind ->> 'type' IN ('attempt_started', 'attempt_adopted', 'merge_started', 'run_finished')
                   ORDER BY seq LIMIT 1";
        Ok(self.rows(sql, params![first, last, source], |row| row.get(0))?.pop() == Some(true))
    }

    /// The place of the latest event of any source.
    pub(crate) fn last_place(&self) -> Result<i64> {
        let sql = "SELECT seq FROM events ORDER BY seq DESC LIMIT 1";
        Ok(self.rows(sql, [], |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// The place in the log from which a source's present progress dates, as seen from `before`.
    pub(crate) fn last_reset(&self, source: &str, before: i64) -> Result<i64> {
        let resets = self.events_of_type(source, "source_reset", 0)?.into_iter();
        Ok(resets.map(|(seq, _)| seq).filter(|seq| *seq < before).max().unwrap_or(0))
    }

    /// What was spent since the source was last reset.
    pub(crate) fn spending(&self, source: &str) -> Result<Vec<Event>> {
        let spent = self.events_of_type(source, "spent", self.last_reset(source, i64::MAX)?)?;
        Ok(spent.into_iter().map(|(_, event)| event).collect())
    }

    /// A pause ends with its run.
    pub(crate) fn is_paused(&self, source: &str) -> Result<bool> {
        let place = |name| self.latest(source, name).map(|found| found.map(|(place, _)| place));
        let paused = place("paused")?;
        Ok(paused.is_some() && paused > place("resumed")? && paused > place("run_started")?)
    }
}
