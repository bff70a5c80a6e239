//! Opening the database: for reading, which changes nothing, or for writing.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::{Made, Store, schema};
use crate::Result;
use crate::error::{Cause, Context};
use crate::lock::Lock;
use crate::runtime::locked;

/// How long to wait for another process's transaction.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Open {
    connection: Connection,
    is_writable: bool,
}

impl Store {
    /// Runs a query. `None` if there is no store yet.
    pub(super) fn reading<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let mut slot = locked(&self.connection);
        if slot.is_none() && self.exists()? {
            *slot = open_reader(&self.path())?
                .map(|connection| Open { connection, is_writable: false });
        }
        slot.as_ref().map(|open| query(&open.connection)).transpose().map_err(Cause::into_error)
    }

    /// Runs a change, on a store that it creates or brings up to date first.
    pub(super) fn writing<T>(
        &self,
        change: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut slot = locked(&self.connection);
        let open = match slot.take() {
            Some(open) if open.is_writable => open,
            _ => Open { connection: self.open_writer()?, is_writable: true },
        };
        change(&mut slot.insert(open).connection).map_err(Cause::into_error)
    }

    fn open_writer(&self) -> Result<Connection> {
        self.project.claim_state()?;
        let path = self.path();
        // SQLite does not wait for another process while it switches a new database to WAL.
        let _lock = Lock::take(&path.with_extension("lock"))?;
        self.exists()?;
        let mut connection = Connection::open(&path).cannot_at("open", &path)?;
        connection.busy_timeout(PATIENCE).cannot_at("open", &path)?;
        connection.pragma_update(None, "journal_mode", "WAL").cannot_at("open", &path)?;
        // On macOS a plain sync stops at the drive's cache.
        connection.pragma_update(None, "fullfsync", true).cannot_at("open", &path)?;
        schema::migrate(&mut connection)?;
        Ok(connection)
    }
}

/// `None` for a database that another process has yet to give its tables.
fn open_reader(path: &Path) -> Result<Option<Connection>> {
    // A connection that may write folds the log into the database as it closes. One that may not
    // leaves behind the empty log that it made. So the choice depends on whether there is a log.
    let access = match path.with_extension("sqlite-wal").exists() {
        true => OpenFlags::SQLITE_OPEN_READ_ONLY,
        false => OpenFlags::SQLITE_OPEN_READ_WRITE,
    };
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)
        .cannot_at("open", path)?;
    connection.busy_timeout(PATIENCE).cannot_at("open", path)?;
    connection.pragma_update(None, "query_only", true).cannot_at("open", path)?;
    Ok((schema::version(&connection)? > 0).then_some(connection))
}

/// The refs under `refs/praetor/` that the store at `path` has a record of making, if it can be read.
pub(crate) fn refs_made_in(path: &Path) -> Option<Vec<String>> {
    let connection = open_reader(path).ok()??;
    let mut query = connection.prepare("SELECT name FROM made WHERE kind = ?").ok()?;
    let names = query.query_map([Made::Ref.name()], |row| row.get(0)).ok()?;
    names.collect::<rusqlite::Result<_>>().ok()
}
