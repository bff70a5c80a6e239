//! Reading results: one task's, an attempt's, what changed between two, or several tasks' as one.

mod answer;
mod combine;
mod files;
mod generated;
mod query;
mod versions;

use std::collections::HashSet;

use praetor_graph::Key;

pub use self::answer::{
    Blob, ChangedFile, Diff, DiffKind, DiffedTask, FileKind, FileSide, FileStatus, LastReview,
};
use self::files::Part;
pub(super) use self::files::find_blob;
pub use self::query::DiffQuery;
use self::query::Since;
use self::versions::Versions;
pub(super) use self::versions::{attempt_of, latest_result, left_by, waits};
use crate::api::Runtime;
use crate::base::{Error, Result, text};
use crate::board::Board;
use crate::delivery::Context;
use crate::model::{EventKind, Status};
use crate::sources::Source;

impl Runtime {
    /// A task's latest result as a unified diff, whether or not it was accepted. For a task that has
    /// landed, it is what landed.
    pub async fn diff(&self, source: &Source, name: &str) -> Result<String> {
        self.result(source, name).await.map(|diff| diff.text)
    }

    /// The same as [`Runtime::diff`], with its commit and its files.
    pub async fn result(&self, source: &Source, name: &str) -> Result<Diff> {
        self.changes(source, DiffQuery::task(name)).await
    }

    /// Like [`Runtime::result`], for any attempt, comparison or choice of tasks.
    pub async fn changes(&self, source: &Source, query: DiffQuery) -> Result<Diff> {
        let source = source.clone();
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load_despite_faults(&cx.shared, &source)?.0;
            match query.only_task() {
                Some(name) => one(&cx, &board, board.find(name)?, &query),
                None => several(&cx, &board, &query),
            }
        })
        .await
    }

    /// One version of a file, by the [id](FileSide::blob) that a diff gave. Fails above 8 MiB.
    pub async fn blob(&self, id: &str) -> Result<Blob> {
        let id = id.to_owned();
        self.command(self.settings(), move |cx| files::read_blob(&*cx.repo()?.objects()?, &id))
            .await
    }

    /// Notes that a person has read these tasks' waiting results, each as this [commit](Diff::commit).
    /// Once a task has another, [`DiffQuery::since_review`] starts from here. Any other commit is ignored.
    pub async fn mark_read(
        &self,
        source: &Source,
        results: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<()> {
        let named = results.into_iter().map(|(name, commit)| (name.into(), commit.into()));
        let (source, results): (_, Vec<(String, String)>) = (source.clone(), named.collect());
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load_despite_faults(&cx.shared, &source)?.0;
            for (name, commit) in results {
                let key = board.find(&name)?;
                if !waits(board.entry(key)) {
                    continue;
                }
                let versions = Versions::of(&cx, &board, key)?;
                let now = versions.latest(&mut Vec::new())?.1;
                if now.commit.to_string() == commit && !versions.was_last_read(now) {
                    let (attempt, start) = (now.attempt.unwrap_or_default(), now.start.into());
                    let read = EventKind::Read { attempt, start, commit };
                    cx.store().emit(source.name(), Some(board.graph.id(key)), read);
                }
            }
            Ok(())
        })
        .await
    }
}

/// One task's whole result.
pub(super) fn of_task(cx: &Context, board: &Board<'_>, key: Key) -> Result<Diff> {
    one(cx, board, key, &DiffQuery::default())
}

fn one(cx: &Context, board: &Board<'_>, key: Key, query: &DiffQuery) -> Result<Diff> {
    let mut notes = Vec::new();
    let (part, kind, review) = part(cx, board, key, query, &mut notes)?;
    let commit = part.task.commit.clone();
    Ok(Diff { commit, review, notes, ..files::assemble(cx, kind, &[part], query)? })
}

/// What one task adds to a diff.
fn part(
    cx: &Context,
    board: &Board<'_>,
    key: Key,
    query: &DiffQuery,
    notes: &mut Vec<String>,
) -> Result<(Part, DiffKind, Option<LastReview>)> {
    let (versions, id) = (Versions::of(cx, board, key)?, &board.entry(key).task.id);
    let (kind, new) = match query.attempt {
        Some(number) => (DiffKind::Attempt, versions.attempt(number)?),
        None => versions.latest(notes)?,
    };
    let (reviewed, review) = versions.last_review(new).unzip();
    let earlier = match query.since {
        Some(Since::Attempt(number)) => Some(versions.attempt(number)?),
        Some(Since::Review) => reviewed,
        None => None,
    };
    let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
    let (start, tree) = (objects.tree_of(new.start)?, objects.tree_of(new.commit)?);
    let (mut old, mut conflicts) = (start, Vec::new());
    if let Some(earlier) = earlier {
        // The earlier change is made again on the later start, so that the base's own moves cancel out.
        let earlier_start = objects.tree_of(earlier.start)?;
        let replayed = repo.merge(earlier_start, start, objects.tree_of(earlier.commit)?)?;
        (old, conflicts) = (replayed.tree, replayed.conflicts);
        if earlier_start != start {
            notes.push(format!(
                "The base of {id} has moved meanwhile; what it gained is not shown."
            ));
        }
        if !conflicts.is_empty() {
            notes.push(format!(
                "The earlier version conflicts with that base in {}, so the old side there is the conflict.",
                text::enumerate(conflicts.iter().map(|path| path.display()))
            ));
        }
    }
    let held = match kind {
        DiffKind::Result => files::holds(cx, board, key, (start, tree))?,
        _ => Vec::new(),
    };
    let task = DiffedTask { id: id.clone(), commit: new.commit.into(), attempt: new.attempt };
    let part = Part { task, start, old, new: tree, conflicts, held, landed: versions.landed_at() };
    Ok((part, if earlier.is_some() { DiffKind::Since } else { kind }, review))
}

fn several(cx: &Context, board: &Board<'_>, query: &DiffQuery) -> Result<Diff> {
    if query.attempt.is_some() || matches!(query.since, Some(Since::Attempt(_))) {
        return Err(Error::usage("an attempt belongs to one task").with_hint("name only that task"));
    }
    let filter = board.resolve(&query.filter)?;
    let mut open = board.chosen(&filter);
    let mut chosen: HashSet<_> = open.iter().copied().collect();
    while let Some(key) = open.pop().filter(|_| query.stack) {
        let next = board.graph.dependencies(key).chain(board.graph.dependents(key));
        open.extend(next.filter(|it| waits(board.entry(*it)) && chosen.insert(*it)));
    }
    let (mut parts, mut notes) = (Vec::new(), Vec::new());
    let (mut without, mut unread) = (Vec::new(), Vec::new());
    for key in board.parents_first().into_iter().filter(|key| chosen.contains(key)) {
        let (id, status) = (board.graph.id(key), board.status(key));
        // Work that has not passed is shown only if a person has asked for it by name.
        let is_wanted = status == Status::Done
            || waits(board.entry(key))
            || filter.ids.iter().any(|named| named == id);
        match is_wanted && Versions::of(cx, board, key)?.has_any() {
            true => {
                let (part, kind, _) = part(cx, board, key, query, &mut notes)?;
                unread.extend((query.since.is_some() && kind != DiffKind::Since).then_some(id));
                parts.push(part);
            }
            false => without.push(format!("{id} ({status})")),
        }
    }
    let without = text::enumerate(without);
    if parts.is_empty() {
        let hint = match without.is_empty() {
            true => "name a task or a label".into(),
            false => format!("they are {without}"),
        };
        return Err(Error::invalid("none of these tasks has a result").with_hint(hint));
    }
    if !without.is_empty() {
        notes.push(format!("Left out, with no result: {without}."));
    }
    if !unread.is_empty() {
        let unread = text::enumerate(unread);
        notes.push(format!("Shown whole, since no earlier result was read: {unread}."));
    }
    parts.sort_by_key(|part| part.landed.unwrap_or(u64::MAX));
    let mut diff = files::assemble(cx, DiffKind::Combined, &parts, query)?;
    diff.notes.splice(..0, notes);
    Ok(diff)
}
