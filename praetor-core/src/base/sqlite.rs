//! Opens a SQLite database without changing it or the files beside it.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

/// How long to wait for another process's transaction.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn open_read_only(path: &Path) -> rusqlite::Result<Connection> {
    // A writable connection checkpoints the write-ahead log into the database as it closes, and a
    // read-only one leaves behind the empty log that it made. So open read-only exactly when a log
    // exists.
    let access = match path.with_extension("sqlite-wal").exists() {
        true => OpenFlags::SQLITE_OPEN_READ_ONLY,
        false => OpenFlags::SQLITE_OPEN_READ_WRITE,
    };
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "query_only", true)?;
    Ok(connection)
}
