//! The journal of moves of a base branch.

use rusqlite::params;

use super::{Durability, Store, json, text};
use crate::base::Result;
use crate::model::{Id, Landing};

impl Store {
    /// Writes down the landings of one batch. Only the last is open, since the branch moves to that.
    pub(crate) fn open_landing(&self, branch: &str, landings: &[Landing]) -> Result<()> {
        self.write(Durability::Synced, |store| {
            let mut insert =
                store.prepare_cached("INSERT OR REPLACE INTO landings VALUES (?, ?, ?, ?, ?)")?;
            landings.iter().try_for_each(|landing| {
                let (merge, kept) = (landing.merge.to_string(), landing.kept.to_string());
                let is_open = landing.batch.is_none();
                insert.execute(params![merge, branch, kept, text(landing)?, is_open]).map(drop)
            })
        })
    }

    /// Writes down a landing that is over, unless its commit is known as another's.
    pub(crate) fn note_landing(&self, branch: &str, landing: &Landing) -> Result<()> {
        let (merge, kept) = (landing.merge.to_string(), landing.kept.to_string());
        let sql = "INSERT OR IGNORE INTO landings VALUES (?, ?, ?, ?, 0)";
        self.write(Durability::Deferred, |store| {
            store.execute(sql, params![merge, branch, kept, text(landing)?]).map(drop)
        })
    }

    pub(crate) fn close_landing(&self, merge: Id) -> Result<()> {
        self.execute(
            Durability::Deferred,
            "UPDATE landings SET open = 0 WHERE merge = ?",
            [merge.to_string()],
        )
    }

    pub(crate) fn open_landings(&self, branch: &str) -> Result<Vec<Landing>> {
        self.rows("SELECT landing FROM landings WHERE branch = ? AND open", [branch], |row| {
            json(row, 0)
        })
    }

    pub(crate) fn landing(&self, merge: Id) -> Result<Option<Landing>> {
        let sql = "SELECT landing FROM landings WHERE merge = ?";
        Ok(self.rows(sql, [merge.to_string()], |row| json(row, 0))?.pop())
    }

    /// Every try at landing one candidate.
    pub(crate) fn landings_of(&self, kept: Id) -> Result<Vec<Landing>> {
        self.rows("SELECT landing FROM landings WHERE kept = ?", [kept.to_string()], |row| {
            json(row, 0)
        })
    }
}
