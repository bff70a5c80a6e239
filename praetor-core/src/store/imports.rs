//! What was imported into the queue, and what each tracker has been told since.

use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{Durability, Store, json, text};
use crate::base::Result;
use crate::model::{Origin, Priority, Record, Status, TrackerEdit};

/// The choices that last from one import of a source to the next.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ImportRow {
    pub(crate) name: String,
    /// The keys for every task, as a task file.
    pub(crate) defaults: String,
    /// The priority of every task, in place of its item's.
    pub(crate) priority: Option<Priority>,
    pub(crate) write_back: bool,
}

/// An item that has been given a task.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ItemRow {
    pub(crate) origin: Origin,
    pub(crate) import: String,
    pub(crate) task: String,
    /// Tells that task from a later one with its id.
    pub(crate) created: Option<Timestamp>,
    /// The digest of the task as an import last wrote it.
    pub(crate) digest: String,
    /// The item's title at the last import.
    pub(crate) title: String,
    pub(crate) traits: Traits,
}

/// What else is remembered of an item. A stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Traits {
    /// The item's fingerprints at the last import.
    pub(crate) fingerprints: Vec<String>,
    /// The branch on which an import last wrote the task's file because only another one had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) copied_to: Option<String>,
    /// Whether an import has found that a person deleted the task's file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_deleted: bool,
}

/// The last status that was sent to a tracker. A stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shown {
    pub(crate) status: Status,
    pub(crate) reason: Option<String>,
    pub(crate) pull_request: Option<String>,
    /// Whether the tracker had no such item.
    pub(crate) is_missed: bool,
}

/// An item, with what its tracker was last sent and its task's record.
type ItemState = (ItemRow, Option<Shown>, Option<Record>);

fn item(row: &Row<'_>) -> rusqlite::Result<ItemRow> {
    // Reading does not migrate, so an older store may lack the column.
    let has_traits = row.as_ref().column_name(8).is_ok_and(|name| name == "traits");
    Ok(ItemRow {
        origin: json(row, 0)?,
        import: row.get(1)?,
        task: row.get(2)?,
        created: json(row, 3)?,
        digest: row.get(4)?,
        title: row.get(5)?,
        traits: if has_traits { json(row, 8)? } else { Traits::default() },
    })
}

impl Store {
    pub(crate) fn imports(&self) -> Result<Vec<ImportRow>> {
        if !self.has_table("imports")? {
            return Ok(Vec::new());
        }
        self.rows("SELECT name, defaults, priority, write_back FROM imports", [], |row| {
            Ok(ImportRow {
                name: row.get(0)?,
                defaults: row.get(1)?,
                priority: json(row, 2)?,
                write_back: row.get(3)?,
            })
        })
    }

    pub(crate) fn imported(&self) -> Result<Vec<ItemRow>> {
        if !self.has_table("imports")? {
            return Ok(Vec::new());
        }
        self.rows("SELECT * FROM imported", [], item)
    }

    pub(crate) fn imported_with_records(
        &self,
        import: &str,
        source: &str,
    ) -> Result<Vec<ItemState>> {
        let sql = "SELECT imported.*, ifnull(shown, 'null'), ifnull(record, 'null')
                   FROM imported LEFT JOIN tasks ON (source, id) = (?, task)
                   WHERE import = ? ORDER BY created";
        self.rows(sql, [source, import], |row| {
            let last = row.as_ref().column_count() - 1;
            Ok((item(row)?, json(row, last - 1)?, json(row, last)?))
        })
    }

    /// Stores an import and those of its `items` that changed, and forgets the `moved` origins.
    pub(crate) fn save_import(
        &self,
        import: &ImportRow,
        items: &[ItemRow],
        moved: &[Origin],
    ) -> Result<()> {
        self.write(Durability::Synced, |store| {
            let ImportRow { name, defaults, priority, write_back } = import;
            let sql = "INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?)";
            store.execute(sql, params![name, defaults, text(priority)?, write_back])?;
            for origin in moved {
                store.execute("DELETE FROM imported WHERE origin = ?", [text(origin)?])?;
            }
            let mut save = store.prepare_cached(
                "INSERT INTO imported VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL, NULL, ?7) ON CONFLICT (origin)
                 DO UPDATE SET import = ?2, task = ?3, created = ?4, digest = ?5, title = ?6, traits = ?7,
                    shown = iif((task, created) = (?3, ?4), shown, NULL)",
            )?;
            items.iter().try_for_each(|ItemRow { origin, import, task, created, digest, title, traits }| {
                let (origin, created, traits) = (text(origin)?, text(created)?, text(traits)?);
                save.execute([&origin, import, task, &created, digest, title, &traits]).map(drop)
            })
        })
    }

    pub(crate) fn note_shown(&self, sent: &[(Origin, Shown, Option<TrackerEdit>)]) -> Result<()> {
        self.write(Durability::Deferred, |store| {
            let sql = "UPDATE imported SET shown = ?, edit = ifnull(?, edit) WHERE origin = ?";
            let mut note = store.prepare_cached(sql)?;
            sent.iter().try_for_each(|(origin, shown, edit)| {
                let edit = edit.as_ref().map(text).transpose()?;
                note.execute(params![text(shown)?, edit, text(origin)?]).map(drop)
            })
        })
    }

    /// The tasks whose trackers have been told that they are done.
    pub(crate) fn shown_done(&self) -> Result<Vec<String>> {
        if !self.has_table("imports")? {
            return Ok(Vec::new());
        }
        let sql = "SELECT task FROM imported WHERE shown ->> 'status' = 'done' AND NOT shown ->> 'is_missed'";
        self.rows(sql, [], |row| row.get(0))
    }

    /// What write-back has changed in the file at `path`, with each edit's item.
    pub(crate) fn tracker_edits(&self, path: &str) -> Result<Vec<(Origin, TrackerEdit)>> {
        if !self.has_table("imports")? {
            return Ok(Vec::new());
        }
        let sql = "SELECT origin, edit FROM imported JOIN imports ON name = import
                   WHERE write_back AND edit ->> 'path' = ?";
        self.rows(sql, [path], |row| Ok((json(row, 0)?, json(row, 1)?)))
    }

    /// Has these items' statuses sent again.
    pub(crate) fn forget_shown(&self, origins: &[Origin]) -> Result<()> {
        self.write(Durability::Synced, |store| {
            // Write-back looks again when the edition has changed.
            self.count_change();
            let mut forget =
                store.prepare_cached("UPDATE imported SET shown = NULL WHERE origin = ?")?;
            origins.iter().try_for_each(|origin| forget.execute([text(origin)?]).map(drop))
        })
    }

    pub(crate) fn forget_imports(&self) -> Result<()> {
        if self.imports()?.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM imports; DELETE FROM imported";
        self.write(Durability::Synced, |store| store.execute_batch(sql))
    }
}
