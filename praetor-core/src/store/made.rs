//! What praetor has made in the repository, and may therefore delete.

use rusqlite::params;

use super::{Durability, Store};
use crate::base::Result;

/// Something that praetor made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Made {
    Branch,
    Ref,
    Worktree,
    /// A pack of git's objects.
    Pack,
}

impl Made {
    fn name(self) -> &'static str {
        match self {
            Self::Branch => "branch",
            Self::Ref => "ref",
            Self::Worktree => "worktree",
            Self::Pack => "pack",
        }
    }
}

impl Store {
    /// Call this before making the thing, so that a crash cannot leave it without an owner.
    /// `task` is empty for what belongs to no one task, and `source` too for what belongs to none.
    pub(crate) fn note_made(&self, kind: Made, name: &str, source: &str, task: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO made VALUES (?, ?, ?, ?)";
        self.execute(Durability::Deferred, sql, [kind.name(), name, source, task])
    }

    pub(crate) fn made(&self, kind: Made, source: &str, task: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM made WHERE source = ? AND task = ? AND kind = ?";
        self.rows(sql, [source, task, kind.name()], |row| row.get(0))
    }

    pub(crate) fn note_deleted(&self, kind: Made, name: &str) -> Result<()> {
        self.execute(
            Durability::Deferred,
            "DELETE FROM made WHERE kind = ? AND name = ?",
            [kind.name(), name],
        )
    }

    /// The refs that keep the results with which tasks are done. Such a ref's name ends with the
    /// start of its commit's id.
    pub(crate) fn refs_of_done(&self, source: &str) -> Result<Vec<String>> {
        let sql = "SELECT name FROM made CROSS JOIN tasks ON (tasks.source, id) = (made.source, task)
                   WHERE made.source = ? AND kind = ? AND record ->> 'status' = 'done'
                   AND substr(name, -8) = '-' || substr(record ->> '$.progress.candidate.kept', 1, 7)";
        self.rows(sql, [source, Made::Ref.name()], |row| row.get(0))
    }

    /// How many results were imported or have landed since a place in the log.
    pub(crate) fn results_since(&self, source: &str, seq: i64) -> Result<i64> {
        let sql = "SELECT count(*) FROM events
                   WHERE source = ? AND kind ->> 'type' IN ('imported', 'merged') AND seq > ?";
        Ok(self.rows(sql, params![source, seq], |row| row.get(0))?.pop().unwrap_or(0))
    }
}
