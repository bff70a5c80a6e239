//! The jobs that workers have been given, so that a later run can collect them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Durability, Store, text};
use crate::base::Result;

impl Store {
    pub(crate) fn save_job(
        &self,
        [id, source, task]: [&str; 3],
        record: &impl Serialize,
        durability: Durability,
    ) -> Result<()> {
        self.write(durability, |store| {
            let mut insert =
                store.prepare_cached("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?)")?;
            insert.execute([id, source, task, &text(record)?]).map(drop)
        })
    }

    pub(crate) fn forget_job(&self, id: &str) -> Result<()> {
        self.execute(Durability::Deferred, "DELETE FROM jobs WHERE id = ?", [id])
    }

    /// The jobs of a source, or of one of its tasks. Those of another version are left out, since
    /// their results could not be read either.
    pub(crate) fn jobs<T: DeserializeOwned>(
        &self,
        source: &str,
        task: Option<&str>,
    ) -> Result<Vec<T>> {
        if !self.has_table("jobs")? {
            return Ok(Vec::new());
        }
        let read =
            |row: &rusqlite::Row<'_>| Ok(serde_json::from_str(&row.get::<_, String>(0)?).ok());
        let records = match task {
            Some(task) => self.rows(
                "SELECT record FROM jobs WHERE source = ? AND task = ?",
                [source, task],
                read,
            ),
            None => self.rows("SELECT record FROM jobs WHERE source = ?", [source], read),
        };
        Ok(records?.into_iter().flatten().collect())
    }
}
