//! The agents that get no work for a while.

use std::time::SystemTime;

use rusqlite::params;

use super::{Durability, Store, from_micros, to_micros};
use crate::base::Result;

/// Starts the name in a row that is for an outage. The run that met the outage owns such a row,
/// and other processes only show it or delete it.
const OUTAGE: &str = "outage:";

impl Store {
    pub(crate) fn park(&self, agent: &str, until: SystemTime) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO parked VALUES (?, ?)";
        self.execute(Durability::Synced, sql, params![agent, to_micros(until)])
    }

    pub(crate) fn unpark_all(&self) -> Result<()> {
        self.execute(Durability::Synced, "DELETE FROM parked", [])
    }

    pub(crate) fn park_for_outage(&self, agent: &str, until: SystemTime) -> Result<()> {
        self.park(&format!("{OUTAGE}{agent}"), until)
    }

    pub(crate) fn end_outage(&self, agent: &str) -> Result<()> {
        let sql = "DELETE FROM parked WHERE agent = ?";
        self.execute(Durability::Synced, sql, [format!("{OUTAGE}{agent}")])
    }

    /// Whether an outage was recorded for the agent, and nobody has unparked it since.
    pub(crate) fn has_outage(&self, agent: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM parked WHERE agent = ?";
        Ok(!self.rows(sql, [format!("{OUTAGE}{agent}")], |_| Ok(()))?.is_empty())
    }

    /// When the agent's rate limit ends, if it has one now.
    pub(crate) fn rate_limit(&self, agent: &str) -> Result<Option<SystemTime>> {
        let sql = "SELECT until_micros FROM parked WHERE agent = ? AND until_micros > ?";
        let given = params![agent, to_micros(SystemTime::now())];
        Ok(self.rows(sql, given, |row| row.get(0).map(from_micros))?.pop())
    }

    /// The agents that are parked now for any reason, and until when, the soonest first.
    pub(crate) fn parked(&self) -> Result<Vec<(String, SystemTime)>> {
        let sql = "SELECT agent, until_micros FROM parked WHERE until_micros > ? ORDER BY 2";
        self.rows(sql, [to_micros(SystemTime::now())], |row| {
            let name: String = row.get(0)?;
            Ok((name.strip_prefix(OUTAGE).unwrap_or(&name).into(), from_micros(row.get(1)?)))
        })
    }
}
