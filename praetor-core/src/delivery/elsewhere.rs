//! Results that somebody has brought to the base branch without the merge queue: by a merge, a
//! rebase or a squash, here or on a forge.

use super::parents::survives;
use super::{Context, fork, journal, trailers};
use crate::base::Result;
use crate::model::{Candidate, Id, Landing, Record, Task};
use crate::sources::Source;

/// How far back the base branch is searched for a result's changes.
const MOST_COMMITS: usize = 1000;

/// The commit by which `base`, which is at `tip`, has a task's result, however that got there.
/// `commit` is the result with whatever people have added to it.
pub(crate) fn landed_as(
    cx: &Context,
    source: &Source,
    (task, record): (&Task, &Record),
    (result, commit): (&Candidate, Id),
    (base, tip): (&str, Id),
) -> Result<Option<Id>> {
    // This comes first since it reads the history of `tip`, which the questions after it reuse.
    let by_trailers = trailers::landed_elsewhere(cx, source, task, record, tip)?;
    if let Some(landed) = journal::landed(cx, result, commit, (base, tip))? {
        return Ok(Some(landed));
    }
    // Trailers say nothing of what people have added.
    let copy = match by_trailers.filter(|_| result.published.is_none() || commit == result.commit())
    {
        // Only a result that has a branch can have been taken from there.
        None if result.published.is_some() => by_changes(cx, result, commit, (base, tip))?,
        found => found,
    };
    copy.map(|copy| note_copy(cx, source, task, (result, commit), (base, copy)).map(|()| copy))
        .transpose()
}

/// Writes down that `copy` stands for `commit`, so that what is stacked on that can follow.
pub(crate) fn note_copy(
    cx: &Context,
    source: &Source,
    task: &Task,
    (result, commit): (&Candidate, Id),
    (base, copy): (&str, Id),
) -> Result<()> {
    let landing =
        Landing { copy_of: Some(commit), ..Landing::of(source.name(), task, result, copy, copy) };
    cx.store().note_landing(base, &landing)
}

/// The first commit of the base branch to which the result's own change would add nothing.
fn by_changes(
    cx: &Context,
    result: &Candidate,
    commit: Id,
    (base, tip): (&str, Id),
) -> Result<Option<Id>> {
    let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
    // Git may have collected the commit of a branch that was deleted.
    let (start, tree) = match objects.tree_of(commit) {
        Ok(tree) => (fork(repo, base, Some(result), commit)?.unwrap_or(result.work.start), tree),
        Err(_) => (result.work.start, result.work.tree),
    };
    let Ok(before) = objects.tree_of(start) else { return Ok(None) };
    let changes = objects.changes(before, tree).unwrap_or_default();
    // The whole line is searched, since a later commit may have reverted the one that is sought.
    for candidate in objects.line_since(start, tip, MOST_COMMITS)?.into_iter().rev() {
        let then = objects.tree_of(candidate)?;
        if changes.is_empty() || changes.iter().any(|it| objects.entry(then, &it.path) == it.old) {
            continue;
        }
        // What the merge queue landed is another task's, though it may make the same change.
        let is_queued =
            |landing: Landing| !landing.task.is_empty() && landing.from != landing.merge;
        if cx.store().landing(candidate)?.is_some_and(is_queued) {
            continue;
        }
        if changes.iter().any(|change| survives(&objects, change, then))
            && repo.merge(before, then, tree)?.adds_nothing_to(then)
        {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}
