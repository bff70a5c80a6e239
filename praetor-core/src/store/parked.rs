//! The agents that get no work for a while.

use std::time::SystemTime;

use rusqlite::params;

use super::{Durability, Store, from_micros, to_micros};
use crate::base::Result;

impl Store {
    pub(crate) fn park(&self, agent: &str, until: SystemTime) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO parked VALUES (?, ?)";
        self.execute(Durability::Synced, sql, params![agent, to_micros(until)])
    }

    pub(crate) fn unpark_all(&self) -> Result<()> {
        self.execute(Durability::Synced, "DELETE FROM parked", [])
    }

    /// The agents that are parked now, and until when.
    pub(crate) fn parked(&self) -> Result<Vec<(String, SystemTime)>> {
        let sql = "SELECT agent, until_micros FROM parked WHERE until_micros > ?";
        let now = to_micros(SystemTime::now());
        self.rows(sql, [now], |row| Ok((row.get(0)?, from_micros(row.get(1)?))))
    }
}
