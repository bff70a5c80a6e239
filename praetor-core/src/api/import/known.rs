//! What the queue and the store already have for a tracker's items.

use std::collections::{HashMap, HashSet};

use praetor_graph::{Key, State};

use super::branches;
use crate::base::{Result, files};
use crate::board::Board;
use crate::delivery::Context;
use crate::model::{Entry, Origin, Reason, Record, Status};
use crate::store::ItemRow;

pub(super) struct Known<'b> {
    pub(super) board: &'b Board<'b>,
    /// Those that the store has come first.
    pub(super) earlier: Vec<Earlier>,
    /// The branch that is checked out, if any task is [`Found::OnBranch`].
    pub(super) branch: String,
    /// The tasks whose trackers have been told that they are done.
    pub(super) shown_done: HashSet<String>,
}

/// An item that some import has given a task, here or in another clone.
pub(super) struct Earlier {
    pub(super) origin: Origin,
    pub(super) title: String,
    pub(super) row: Option<ItemRow>,
    pub(super) found: Found,
}

/// What has become of an item's task.
#[derive(Clone, PartialEq)]
pub(super) enum Found {
    Nothing,
    Task(Key),
    /// A person has deleted its file.
    Deleted {
        was_done: bool,
    },
    /// Its file is committed on another branch, and this one has never had it.
    OnBranch {
        name: String,
        has_started: bool,
    },
}

impl<'b> Known<'b> {
    pub(super) fn read(
        cx: &Context,
        board: &'b Board<'b>,
        shown_done: Vec<String>,
    ) -> Result<Self> {
        let (store, mut earlier, mut seen) = (&board.shared.store, Vec::new(), HashSet::new());
        let origin_of = |key| board.entry(key).task.origin.as_ref();
        let by_origin: HashMap<_, _> =
            board.graph.keys().filter_map(|key| Some((origin_of(key)?, key))).collect();
        let rows = store.imported()?;
        let by_id = |row: &ItemRow| {
            let created = |key: &Key| board.entry(*key).task.created;
            board
                .graph
                .key(&row.task)
                .filter(|key| created(key).is_none_or(|it| Some(it) == row.created))
        };
        seen.extend(rows.iter().filter_map(by_id));
        let mut missing = Vec::new();
        for row in rows {
            // A person may have given the task another id.
            let renamed = || {
                by_origin
                    .get(&row.origin)
                    .copied()
                    .filter(|key| board.entry(*key).task.title() == row.title && seen.insert(*key))
            };
            let found = match by_id(&row).or_else(renamed) {
                Some(key) => Found::Task(key),
                None => match store
                    .record(board.source.name(), &row.task)?
                    .filter(|it| it.created == row.created)
                {
                    Some(record) if is_set_by_import(&record) => Found::Nothing,
                    Some(record) if record.status == Status::Done => {
                        Found::Deleted { was_done: true }
                    }
                    record => {
                        let has_started = record.is_some_and(|it| {
                            it.progress.began.is_some()
                                || !matches!(it.status, Status::Pending | Status::Blocked)
                        });
                        missing.extend(
                            (!row.traits.is_deleted).then_some((earlier.len(), has_started)),
                        );
                        Found::Deleted { was_done: false }
                    }
                },
            };
            earlier.push(Earlier {
                origin: row.origin.clone(),
                title: row.title.clone(),
                row: Some(row),
                found,
            });
        }
        let rows: Vec<_> = missing.iter().filter_map(|(at, _)| earlier[*at].row.as_ref()).collect();
        let (branch, elsewhere) = branches::with_task_files(cx, &rows)?;
        for ((at, has_started), name) in missing.into_iter().zip(elsewhere) {
            if let Some(name) = name {
                earlier[at].found = Found::OnBranch { name, has_started };
            }
        }
        for key in board.graph.keys().filter(|key| !seen.contains(key)) {
            let (title, found) = (board.entry(key).task.title().to_owned(), Found::Task(key));
            earlier.extend(origin_of(key).cloned().map(|origin| Earlier {
                origin,
                title,
                row: None,
                found,
            }));
        }
        Ok(Self { board, earlier, branch, shown_done: shown_done.into_iter().collect() })
    }

    /// The ids and file names that a new task must not have. Some file systems ignore case.
    pub(super) fn taken_names(&self) -> HashSet<String> {
        let files = files::list(&self.board.shared.project.file("tasks"));
        let stems = files.iter().filter_map(|file| file.file_stem()?.to_str());
        let ids = self.board.graph.keys().map(|key| self.board.graph.id(key));
        stems.chain(ids).map(str::to_lowercase).collect()
    }

    pub(super) fn entry(&self, earlier: &Earlier) -> Option<&Entry> {
        if let Found::Task(key) = earlier.found { Some(self.board.entry(key)) } else { None }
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
