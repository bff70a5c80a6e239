//! One SQLite database for each project.

mod bell;
mod bus;
mod connection;
mod edition;
mod effects;
mod flakes;
mod imports;
mod jobs;
mod landings;
mod live;
mod locks;
mod made;
mod parked;
mod schema;
mod snapshot;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Params, Row, TransactionBehavior, params};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use self::connection::Open;
use crate::base::{Cannot, Cause, Error, ErrorKind, Result};
use crate::config::Project;
use crate::model::{Event, Listed, Record};

pub use bus::Events;
pub(crate) use edition::Edition;
pub(crate) use effects::StepKey;
pub(crate) use imports::{ImportRow, ItemRow, Shown, Traits};
pub(crate) use locks::{Held, LockName};
pub(crate) use made::Made;

/// Whether a write must survive a power cut before anything acts on it. Either kind survives the
/// death of the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    Deferred,
}

/// Opened on first use. Only a write creates it or updates its schema, so looking leaves no trace.
pub(crate) struct Store {
    project: Project,
    connection: Mutex<Option<Open>>,
    /// The part of an [`Edition`] that SQLite does not count.
    own_changes: AtomicU64,
    subscribers: Mutex<Vec<tokio::sync::mpsc::UnboundedSender<Event>>>,
}

impl Cause for rusqlite::Error {
    fn into_error(self) -> Error {
        if let Self::FromSqlConversionFailure(_, _, cause) = &self
            && cause.is::<serde_json::Error>()
        {
            let cause = cause.to_string();
            let cause = cause.split(", expected").next().unwrap_or_default();
            let message = format!("it holds a value that this version does not know: {cause:.200}");
            return Error::unavailable(message).with_source(self).with_hint(
                "a newer praetor wrote it; upgrade praetor. The value is left as it is",
            );
        }
        let error = match self.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Error::new(ErrorKind::DiskFull, self.to_string()),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(self.to_string()),
            _ => Error::host(self.to_string()),
        };
        error.with_source(self)
    }
}

fn damaged(finding: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, finding).with_hint(
        "`praetor run`, or `praetor plan run`, sets the damaged store aside and restores its \
         latest snapshot",
    )
}

impl Store {
    pub(crate) fn new(project: Project) -> Self {
        Self {
            project,
            connection: Mutex::new(None),
            own_changes: AtomicU64::new(0),
            subscribers: Mutex::default(),
        }
    }

    /// The records of the `listed` tasks, and of any that have follow-ups. The rest is history, which
    /// a run that stays up must not hold in memory.
    pub(crate) fn records(
        &self,
        source: &str,
        listed: &[Listed],
    ) -> Result<HashMap<String, Record>> {
        let (ids, mut records): (HashSet<_>, _) =
            (listed.iter().map(|listed| listed.task.id.as_str()).collect(), HashMap::new());
        let sql = "SELECT id, record FROM tasks WHERE source = ?";
        self.rows(sql, [source], |row| {
            let (id, record): (String, Record) = (row.get(0)?, json(row, 1)?);
            if ids.contains(id.as_str()) || !record.follow_ups.is_empty() {
                records.insert(id, record);
            }
            Ok(())
        })?;
        Ok(records)
    }

    pub(crate) fn count(&self, source: &str, status: crate::model::Status) -> Result<i64> {
        let sql = "SELECT count(*) FROM tasks WHERE source = ? AND record ->> 'status' = ?";
        Ok(self.rows(sql, [source, status.name()], |row| row.get(0))?.pop().unwrap_or(0))
    }

    pub(crate) fn record(&self, source: &str, id: &str) -> Result<Option<Record>> {
        let sql = "SELECT record FROM tasks WHERE source = ? AND id = ?";
        Ok(self.rows(sql, [source, id], |row| json(row, 0))?.pop())
    }

    /// Writes events together with the change of state that they describe, and numbers them.
    fn append(
        &self,
        source: &str,
        change: Option<(&str, &Record)>,
        events: &mut [Event],
        durability: Durability,
    ) -> Result<()> {
        self.write(durability, |store| {
            if let Some((id, record)) = change {
                self.count_change();
                let sql = "INSERT OR REPLACE INTO tasks VALUES (?, ?, ?)";
                store.prepare_cached(sql)?.execute([source, id, &text(record)?])?;
            }
            let mut insert =
                store.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)")?;
            events.iter_mut().try_for_each(|event| {
                let micros = to_micros(event.time);
                let stored = StoredKind { candidate: event.candidate, kind: &event.kind };
                let row = params![micros, source, event.task, text(&stored)?];
                insert.insert(row).map(|seq| event.seq = seq.unsigned_abs())
            })
        })
    }

    /// Forgets where a source's tasks stood. Their events stay.
    pub(crate) fn forget(&self, source: &str) -> Result<()> {
        if !self.path().exists() {
            return Ok(());
        }
        self.write(Durability::Synced, |store| {
            self.count_change();
            store.execute("DELETE FROM tasks WHERE source = ?", [source]).map(drop)
        })
    }

    pub(crate) fn events(&self, source: &str, task: &str) -> Result<Vec<Event>> {
        let sql = "SELECT micros, task, kind, seq, source FROM events WHERE source = ? AND task = ? ORDER BY seq";
        self.rows(sql, [source, task], event)
    }

    /// The events of one type after a place in the log, each with its own place.
    pub(crate) fn events_of_type(
        &self,
        source: &str,
        name: &str,
        after: i64,
    ) -> Result<Vec<(i64, Event)>> {
        let sql = "SELECT micros, task, kind, seq, source FROM events
                   WHERE source = ? AND kind ->> 'type' = ? AND seq > ? ORDER BY seq";
        self.rows(sql, params![source, name, after], |row| Ok((row.get(3)?, event(row)?)))
    }

    /// The events from one place in the log to another, without the phases of turns. Those are most
    /// of the log, and part of no report.
    pub(crate) fn events_between(&self, source: &str, first: i64, last: i64) -> Result<Vec<Event>> {
        let sql = "SELECT micros, task, kind, seq, source FROM events NOT INDEXED
                   WHERE seq BETWEEN ? AND ? AND source = ? AND kind ->> 'type' != 'phase' ORDER BY seq";
        self.rows(sql, params![first, last, source], event)
    }

    /// The latest events of all sources that tell what tasks took and cost, oldest first.
    pub(crate) fn latest_work(&self, most: u32) -> Result<Vec<Event>> {
        let sql = "SELECT micros, task, kind, seq, source FROM events NOT INDEXED
                   WHERE task IS NOT NULL AND kind ->> 'type' IN
                     ('attempt_started', 'spent', 'checked', 'accepted', 'rejected', 'merge_started', 'status',
                      'candidate_ended')
                   ORDER BY seq DESC LIMIT ?";
        let mut events = self.rows(sql, [most], event)?;
        events.reverse();
        Ok(events)
    }

    /// The next events of all sources, leaving out those from before `since`.
    pub(crate) fn events_after(&self, seq: u64, since: SystemTime) -> Result<Vec<Event>> {
        let sql = "SELECT micros, task, kind, seq, source FROM events
                   WHERE seq > ? AND micros >= ? ORDER BY seq LIMIT 1000";
        self.rows(sql, [seq.try_into().unwrap_or(i64::MAX), to_micros(since)], event)
    }

    /// The latest way in which each agent signed in.
    pub(crate) fn sign_ins(&self, source: &str) -> Result<Vec<(String, String)>> {
        let sql = "SELECT kind ->> 'agent', kind ->> 'auth', max(seq) FROM events
                   WHERE source = ? AND kind ->> 'type' = 'signed_in' GROUP BY 1";
        self.rows(sql, [source], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub(crate) fn has_passed(&self, fingerprint: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM passed_checks WHERE fingerprint = ?";
        Ok(!self.rows(sql, [fingerprint], |_| Ok(()))?.is_empty())
    }

    pub(crate) fn remember_pass(&self, fingerprint: &str) -> Result<()> {
        self.execute(
            Durability::Deferred,
            "INSERT OR IGNORE INTO passed_checks VALUES (?)",
            [fingerprint],
        )
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.project.state("store.sqlite")
    }

    /// Reading does not migrate, so an older store may lack a table.
    fn has_table(&self, name: &str) -> Result<bool> {
        Ok(!self.rows("SELECT 1 FROM sqlite_schema WHERE name = ?", [name], |_| Ok(()))?.is_empty())
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows =
            self.reading(|store| store.prepare_cached(sql)?.query_map(params, read)?.collect());
        rows.map(Option::unwrap_or_default).cannot("read the store")
    }

    fn execute(&self, durability: Durability, sql: &str, params: impl Params) -> Result<()> {
        self.write(durability, |store| store.prepare_cached(sql)?.execute(params).map(drop))
    }

    fn write(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let written = self.writing(|store| {
            let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
            store.pragma_update(None, "synchronous", level)?;
            let transaction = store.transaction_with_behavior(TransactionBehavior::Immediate)?;
            change(&transaction)?;
            transaction.commit()
        });
        written.cannot("write to the store")
    }
}

fn to_micros(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}

fn from_micros(micros: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros.unsigned_abs())
}

/// The column `kind` of an event.
#[derive(Serialize, serde::Deserialize)]
struct StoredKind<K> {
    #[serde(skip_serializing_if = "Option::is_none")]
    candidate: Option<u32>,
    #[serde(flatten)]
    kind: K,
}

fn event(row: &Row<'_>) -> rusqlite::Result<Event> {
    let (time, task, seq) = (from_micros(row.get(0)?), row.get(1)?, row.get::<_, i64>(3)?);
    let StoredKind { candidate, kind } = json(row, 2)?;
    Ok(Event { seq: seq.unsigned_abs(), time, source: row.get(4)?, task, candidate, kind })
}

fn text(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

/// Text that is no JSON is damage. JSON of another shape is what a newer version wrote.
fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str().unwrap_or_default();
    serde_json::from_str(text).map_err(|error| {
        if serde_json::from_str::<IgnoredAny>(text).is_ok() {
            return rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into());
        }
        let corrupt = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
        rusqlite::Error::SqliteFailure(corrupt, Some("a stored value cannot be read".into()))
    })
}
