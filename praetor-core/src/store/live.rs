//! What the event log says about the run that is under way.

use rusqlite::params;

use super::{Store, event};
use crate::{Event, Result};

impl Store {
    /// The latest event of a type, with its place in the log.
    pub(crate) fn latest(&self, source: &str, name: &str) -> Result<Option<(i64, Event)>> {
        let sql = "SELECT micros, task, kind, seq FROM events
                   WHERE source = ? AND kind ->> 'type' = ? ORDER BY seq DESC LIMIT 1";
        Ok(self.rows(sql, params![source, name], |row| Ok((row.get(3)?, event(row)?)))?.pop())
    }

    /// The place of the latest event of any source.
    pub(crate) fn last_place(&self) -> Result<i64> {
        let sql = "SELECT seq FROM events ORDER BY seq DESC LIMIT 1";
        Ok(self.rows(sql, [], |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// A pause ends with its run.
    pub(crate) fn is_paused(&self, source: &str) -> Result<bool> {
        let place = |name| self.latest(source, name).map(|found| found.map(|(place, _)| place));
        let paused = place("paused")?;
        Ok(paused.is_some() && paused > place("resumed")? && paused > place("run_started")?)
    }
}
