//! What the queue and the store already have for a tracker's items.

use std::collections::{HashMap, HashSet};

use praetor_graph::{Key, State};

use crate::base::{Result, files};
use crate::board::Board;
use crate::model::{Entry, Origin, Reason, Record, Status};
use crate::store::ItemRow;

pub(super) struct Known<'b> {
    pub(super) board: &'b Board<'b>,
    pub(super) rows: HashMap<Origin, ItemRow>,
    /// The tasks that have an origin, by its source and id.
    by_id: HashMap<(&'b str, &'b str), Vec<(&'b Origin, Key)>>,
}

/// What has become of an earlier import's task for an item.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Found {
    Nothing,
    Task(Key),
    /// A person has deleted its file.
    Deleted {
        was_done: bool,
    },
}

impl<'b> Known<'b> {
    pub(super) fn read(board: &'b Board<'b>) -> Result<Self> {
        let rows = board.shared.store.imported()?.into_iter().map(|row| (row.origin.clone(), row));
        let mut by_id = HashMap::<_, Vec<_>>::new();
        for key in board.graph.keys() {
            if let Some(origin) = &board.entry(key).task.origin {
                by_id.entry((&*origin.source, &*origin.id)).or_default().push((origin, key));
            }
        }
        Ok(Self { board, rows: rows.collect(), by_id })
    }

    /// The ids and file names that a new task must not have. Some file systems ignore case.
    pub(super) fn taken_names(&self) -> HashSet<String> {
        let files = files::list(&self.board.shared.project.file("tasks"));
        let stems = files.iter().filter_map(|file| file.file_stem()?.to_str());
        let ids = self.board.graph.keys().map(|key| self.board.graph.id(key));
        stems.chain(ids).map(str::to_lowercase).collect()
    }

    pub(super) fn task_of(&self, row: &ItemRow) -> Option<Key> {
        let key = self.board.graph.key(&row.task)?;
        let task = &self.board.entry(key).task;
        (task.path().is_some() && (task.created == row.created || task.created.is_none()))
            .then_some(key)
    }

    pub(super) fn find(&self, origin: &Origin, title: &str) -> Result<Found> {
        let row = self.rows.get(origin);
        let alike = self.by_id.get(&(&*origin.source, &*origin.id)).map_or(&[][..], Vec::as_slice);
        let has_moved = |(old, key): &&(&Origin, Key)| {
            let file = old.location.split('#').next().unwrap_or_default();
            self.board.entry(*key).task.title() == title
                && !self.board.shared.project.root().join(file).exists()
        };
        let by_origin = || {
            let same = alike.iter().find(|(old, _)| *old == origin);
            same.or_else(|| alike.iter().find(has_moved)).map(|(_, key)| *key)
        };
        if let Some(key) = row.and_then(|row| self.task_of(row)).or_else(by_origin) {
            return Ok(Found::Task(key));
        }
        let Some(row) = row else { return Ok(Found::Nothing) };
        let record = self.board.shared.store.record(self.board.source.name(), &row.task)?;
        Ok(match record.filter(|record| record.created == row.created) {
            Some(record) if is_set_by_import(&record) => Found::Nothing,
            record => {
                Found::Deleted { was_done: record.is_some_and(|it| it.status == Status::Done) }
            }
        })
    }
}

pub(super) fn is_set_by_import(record: &Record) -> bool {
    matches!(record.reason, Some(Reason::ByTracker { .. }))
}

/// Whether nobody is working on the task, it has no result, and no person has stopped it.
fn is_idle(entry: &Entry) -> bool {
    entry.state() == State::Pending && entry.record.progress.candidate.is_none()
}

/// Whether an import may replace the task's text.
pub(super) fn is_unstarted(entry: &Entry) -> bool {
    (is_idle(entry) || is_set_by_import(&entry.record)) && entry.record.progress.began.is_none()
}

/// Whether an import may give the task this status. A person's `reset` counts for more than the tracker.
pub(super) fn may_become(entry: &Entry, status: Status) -> bool {
    is_set_by_import(&entry.record)
        || status != Status::Pending && is_idle(entry) && !entry.record.was_reset
        || (entry.record.status, status) == (Status::Failed, Status::Done)
}
