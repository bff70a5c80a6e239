//! Sending a task back: to the start with `reset`, or to its agent with `reject`.

use praetor_graph::Key;

use super::{Branches, Dialogue, run};
use crate::board::Board;
use crate::runtime::Context;
use crate::store::{Progress, Resume, Rework, Work};
use crate::{Error, ErrorKind, EventKind, Feedback, Result, Source, Status, Step, TaskId};

/// Makes the named tasks pending, and with `stale` every task whose runner is gone.
/// Returns each task that changed, with the status that it had.
pub(crate) fn reset(
    cx: &Context,
    source: &Source,
    names: &[String],
    stale: bool,
    clean: bool,
) -> Result<Vec<(TaskId, Status)>> {
    let mut board = Board::load(&cx.shared, source)?;
    let mut keys = names.iter().map(|name| board.find(name)).collect::<Result<Vec<_>>>()?;
    if let Some(live) = keys.iter().find(|key| board.is_live(board.entry(**key))) {
        return Err(Error::new(
            ErrorKind::Busy,
            format!("task `{}` is running", board.graph.id(*live)),
        )
        .with_hint("stop the run first, or wait for the task to end"));
    }
    let is_stale =
        |key: &Key| board.status(*key) == Status::Running && !board.is_live(board.entry(*key));
    keys.extend(board.graph.keys().filter(|key| stale && is_stale(key)));
    cx.project().create_state()?;
    let before: Vec<_> = board.graph.keys().map(|key| (key, board.status(key))).collect();
    for &key in &keys {
        // Its result may be halfway to the base branch, and must not be made a second time.
        if stale && !clean {
            run::take_back(&mut board, key)?;
            continue;
        }
        restart(cx, &mut board, key)?;
        if clean {
            let branches = Branches::new(cx, source, &board.entry(key).task.id)?;
            branches.adopt()?;
            branches.clear(false, true)?;
        }
        release_descendants(cx, &mut board, key)?;
    }
    Ok(changes(&board, &keys, before))
}

/// Hands a waiting result back to its agent. Returns what changed, as [`reset`] does.
pub(crate) fn reject(
    cx: &Context,
    source: &Source,
    name: &str,
    message: &str,
) -> Result<Vec<(TaskId, Status)>> {
    let mut board = Board::load(&cx.shared, source)?;
    let key = board.find(name)?;
    let before: Vec<_> = board.graph.keys().map(|key| (key, board.status(key))).collect();
    let (id, candidate) =
        (board.entry(key).task.id.clone(), board.entry(key).record.progress.candidate.clone());
    // A person may have added commits to the branch. The agent goes on from those.
    let repo = cx.repo()?;
    let branch = candidate
        .as_ref()
        .map_or(Some(source.branch(&id)), |result| result.published.clone().map(|(name, _)| name));
    let tip = repo
        .git()
        .zip(branch)
        .map(|(git, name)| git.branch(&name))
        .transpose()?
        .flatten()
        .map(|branch| branch.tip);
    let objects = repo.objects()?;
    let target = board
        .entry(key)
        .record
        .progress
        .target
        .clone()
        .map_or_else(|| cx.base().map(crate::store::Target::Branch), Ok)?;
    let work = match (tip, candidate) {
        (Some(tip), candidate)
            if candidate.as_ref().is_none_or(|result| {
                result.published.as_ref().is_some_and(|(_, made)| *made != tip)
            }) =>
        {
            let start =
                objects.fork_point(super::starting_point(cx, &target)?, tip)?.unwrap_or(tip);
            Some(Work { start, tree: objects.tree_of(tip)?, resolves: None, conflicts: Vec::new() })
        }
        (_, candidate) => candidate.map(|result| result.work),
    };
    board.update(key, |entry, events| {
        let status = entry.record.status;
        let Some(work) =
            work.filter(|_| matches!(status, Status::PendingMerge | Status::MergeFailed))
        else {
            return Err(Error::invalid(format!(
                "task `{id}` is {status}, with no result that waits for a merge"
            ))
            .with_hint("`praetor reset` starts a task again"));
        };
        let feedback =
            Feedback { attempt: entry.record.attempts, ..Feedback::new(Step::Person, message) };
        events.push(EventKind::Rejected(feedback.clone()));
        let stacked_on = std::mem::take(&mut entry.record.progress.stacked_on);
        let rework = Some(Rework { feedback: vec![feedback], from: Resume::Tree(work) });
        let Progress { began, steps, scratch, told, heard, .. } =
            std::mem::take(&mut entry.record.progress);
        entry.record.progress = Progress {
            target: Some(target),
            began,
            steps,
            scratch,
            told,
            heard,
            stacked_on,
            rework: rework.map(Box::new),
            ..Progress::default()
        };
        entry.set(Status::Pending, None);
        Ok(())
    })??;
    super::feedback::export(cx, source, &id)?;
    release_descendants(cx, &mut board, key)?;
    Ok(changes(&board, &[key], before))
}

/// Gives every failed task its attempts again.
pub(super) fn retry_failed(cx: &Context, board: &mut Board<'_>) -> Result<()> {
    let failed: Vec<_> =
        board.graph.keys().filter(|key| board.status(*key) == Status::Failed).collect();
    failed.into_iter().try_for_each(|key| restart(cx, board, key))
}

fn restart(cx: &Context, board: &mut Board<'_>, key: Key) -> Result<()> {
    let owner = board.entry(key).record.owner.clone();
    board.update(key, |entry, _| {
        // Unless a run has taken it on since the board was read.
        if entry.record.owner.is_none() || entry.record.owner == owner {
            entry.record.progress = Progress::default();
            entry.set(Status::Pending, None);
        }
    })?;
    Dialogue::of_task(cx.project(), board.source, &board.entry(key).task.id).forget()
}

/// Unblocks what the task blocked, and restarts what was built on the result that it gave up.
fn release_descendants(cx: &Context, board: &mut Board<'_>, key: Key) -> Result<()> {
    let descendants = board.descendants(key);
    for &child in &descendants {
        let entry = board.entry(child);
        let mut parents = entry
            .record
            .progress
            .stacked_on
            .iter()
            .filter_map(|(parent, _)| board.graph.key(parent));
        let built_on_it = parents.any(|parent| parent == key || descendants.contains(&parent));
        let is_open = !matches!(entry.record.status, Status::Done | Status::Cancelled)
            && !board.is_live(entry);
        // The graph blocks it again if something else still fails.
        let marked_blocked =
            entry.record.status == Status::Blocked && entry.record.reason.is_none();
        if marked_blocked || built_on_it && is_open {
            restart(cx, board, child)?;
        }
    }
    Ok(())
}

/// The named tasks, then any others whose status is no longer what it was.
fn changes(
    board: &Board<'_>,
    named: &[Key],
    mut before: Vec<(Key, Status)>,
) -> Vec<(TaskId, Status)> {
    before.retain(|(key, status)| named.contains(key) || board.status(*key) != *status);
    before.sort_by_key(|(key, _)| !named.contains(key));
    before.into_iter().map(|(key, status)| (board.entry(key).task.id.clone(), status)).collect()
}
