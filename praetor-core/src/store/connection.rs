//! Opening the database: for reading, which changes nothing, or for writing.

use std::path::Path;

use rusqlite::Connection;

use super::{Store, schema};
use crate::base::{Cannot, Cause, Lock, Result, locked, sqlite};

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
        // A new connection counts the changes of others anew.
        self.count_change();
        let path = self.path();
        // SQLite does not wait for another process while it switches a new database to WAL.
        let _lock = Lock::take(&path.with_extension("lock"))?;
        self.exists()?;
        let mut connection = Connection::open(&path).cannot_at("open", &path)?;
        connection.busy_timeout(sqlite::BUSY_TIMEOUT).cannot_at("open", &path)?;
        connection.pragma_update(None, "journal_mode", "WAL").cannot_at("open", &path)?;
        // On macOS a plain sync stops at the drive's cache.
        connection.pragma_update(None, "fullfsync", true).cannot_at("open", &path)?;
        schema::migrate(&mut connection)?;
        Ok(connection)
    }
}

/// `None` for a database that another process has yet to give its tables.
fn open_reader(path: &Path) -> Result<Option<Connection>> {
    let connection = sqlite::open_read_only(path).cannot_at("open", path)?;
    Ok((schema::version(&connection)? > 0).then_some(connection))
}
