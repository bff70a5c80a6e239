//! Telling whether anybody has changed a task's record, without reading any.

use std::sync::atomic::Ordering::SeqCst;

use super::Store;
use crate::base::Result;

/// Two are equal only if no record was written between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edition {
    /// SQLite's count of the changes that other connections have made.
    of_others: Option<i64>,
    own: u64,
}

impl Edition {
    /// The edition after this process has written one more record.
    pub(crate) fn next(self) -> Self {
        Self { own: self.own + 1, ..self }
    }
}

impl Store {
    pub(crate) fn edition(&self) -> Result<Edition> {
        let own = self.own_changes.load(SeqCst);
        let of_others = self.rows("PRAGMA data_version", [], |row| row.get(0))?.pop();
        Ok(Edition { of_others, own })
    }

    /// Call this while the connection is locked, for a change of records or of the connection.
    pub(super) fn count_change(&self) {
        self.own_changes.fetch_add(1, SeqCst);
    }
}
