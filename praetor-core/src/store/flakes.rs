//! Which checks have failed by chance lately.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use rusqlite::params;

use super::{Store, to_micros};
use crate::base::Result;

/// How long a check counts as flaky after its last flake.
const LATELY: Duration = Duration::from_secs(86_400);

impl Store {
    /// The tasks whose checks have flaked since then, by the names of those checks.
    pub(crate) fn flakes_since(
        &self,
        source: &str,
        since: SystemTime,
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let sql = "SELECT DISTINCT kind ->> 'name', task FROM events
                   WHERE source = ? AND kind ->> 'type' = 'flaked' AND micros >= ? AND task NOT NULL";
        let mut flakes = BTreeMap::<_, Vec<_>>::new();
        for (name, task) in
            self.rows(sql, params![source, to_micros(since)], |row| Ok((row.get(0)?, row.get(1)?)))?
        {
            flakes.entry(name).or_default().push(task);
        }
        Ok(flakes)
    }

    pub(crate) fn has_flaked(&self, source: &str, command: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM events WHERE source = ? AND kind ->> 'type' = 'flaked'
                   AND micros > ? AND kind ->> 'command' = ? LIMIT 1";
        let since = to_micros(SystemTime::now()).saturating_sub(LATELY.as_micros() as i64);
        self.rows(sql, params![source, since, command], |_| Ok(())).map(|found| !found.is_empty())
    }
}
