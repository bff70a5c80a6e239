//! Sending a task back: to the start with `reset`, or to its agent with `reject`.

use std::collections::HashSet;

use praetor_graph::Key;

use super::change_settled;
use crate::base::{Error, ErrorKind, Result};
use crate::board::Board;
use crate::delivery::{self, Branches, Context};
use crate::model::{
    Entry, EventKind, Feedback, Id, Progress, Record, Resume, Revision, Rework, Status, Target,
    TaskFilter, TaskId, Work,
};
use crate::sources::Source;
use crate::steps::ConversationDir;
use crate::store::Durability;

/// Which tasks a reset is for.
#[derive(Clone, Debug)]
pub(crate) enum Selection {
    Named(Vec<String>),
    /// Those that are marked as running though their runner is gone.
    Stale,
    Failed,
    /// Those that are stale, have failed, could not be merged, or are cancelled.
    Stopped,
}

impl Default for Selection {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

/// Makes tasks pending, and with `labels` only those that have one. Returns each task that changed,
/// with the status that it had.
pub(crate) fn reset(
    cx: &Context,
    source: &Source,
    which: &Selection,
    labels: Option<&TaskFilter>,
    clean: bool,
) -> Result<Vec<(TaskId, Status)>> {
    let mut board = Board::load(&cx.shared, source)?;
    let is_live = |key: &Key| board.is_live(board.entry(*key));
    let with =
        |status| board.graph.keys().filter(|key| board.status(*key) == status).collect::<Vec<_>>();
    let mut keys = match which {
        Selection::Named(names) => {
            names.iter().map(|name| board.find(name)).collect::<Result<Vec<_>>>()?
        }
        Selection::Stale => with(Status::Running).into_iter().filter(|key| !is_live(key)).collect(),
        Selection::Failed => with(Status::Failed),
        Selection::Stopped => {
            let all = [Status::Running, Status::Failed, Status::MergeFailed, Status::Cancelled];
            all.into_iter().flat_map(with).filter(|key| !is_live(key)).collect()
        }
    };
    if let Some(labels) = labels.map(|labels| board.resolve(labels)).transpose()? {
        keys.retain(|key| labels.has_any_of(&board.entry(*key).task.labels));
    }
    if let Some(live) =
        keys.iter().find(|key| is_live(key) && !board.entry(**key).record.is_queued())
    {
        return Err(is_running(&board, *live));
    }
    cx.project().create_state()?;
    let before: Vec<_> = board.graph.keys().map(|key| (key, board.status(key))).collect();
    let (keeps_stale, is_by_label) =
        (matches!(which, Selection::Stale | Selection::Stopped) && !clean, labels.is_some());
    let mut left_alone = HashSet::new();
    let holding_up = with_descendants_to_release(&board);
    board.in_bulk(keys.len(), |board| {
        for &key in &keys {
            // A stale task's result may be halfway to the base branch, and must not be made again.
            if keeps_stale && board.status(key) == Status::Running {
                super::take_back(board, key)?;
                continue;
            }
            let live = live_on_top(board, key);
            match restart(cx, board, key, Cause::Reset { named: !is_by_label })? {
                true => {}
                // It has turned out to be done, or a run has taken it meanwhile.
                false if is_by_label => {
                    left_alone.insert(key);
                    continue;
                }
                false => return Err(is_running(board, key)),
            }
            if clean {
                let branches = Branches::new(cx, source, &board.entry(key).task.id)?;
                branches.adopt()?;
                branches.clear(false, true)?;
            }
            if holding_up.contains(&key) || !live.is_empty() {
                release_descendants(cx, board, key, &live)?;
            }
        }
        Ok(())
    })?;
    keys.retain(|key| !left_alone.contains(key));
    let before = before.into_iter().filter(|(key, _)| !left_alone.contains(key));
    Ok(changes(&board, &keys, before.collect()))
}

fn is_running(board: &Board<'_>, key: Key) -> Error {
    Error::new(ErrorKind::Busy, format!("task `{}` is running", board.graph.id(key)))
        .with_hint("stop the run first, or wait for the task to end")
}

/// Hands a waiting result back to its agent, provided that its commit's id starts with `read`. A
/// command starts afresh, since it would only do its work twice. Returns what changed, as [`reset`] does.
pub(crate) fn reject(
    cx: &Context,
    mut board: Board<'_>,
    key: Key,
    feedback: Feedback,
    read: &str,
) -> Result<Vec<(TaskId, Status)>> {
    let source = board.source;
    let before: Vec<_> = board.graph.keys().map(|key| (key, board.status(key))).collect();
    let (id, live) = (board.entry(key).task.id.clone(), live_on_top(&board, key));
    let is_on_remote = change_settled(cx, &mut board, key, |entry, events| {
        let target = entry
            .record
            .progress
            .target
            .clone()
            .map_or_else(|| cx.base().map(Target::Branch), Ok)?;
        entry.record.require_own_pull_request()?;
        let work = waiting_work(cx, source, entry, &target)?;
        let status = entry.record.status;
        let waits = matches!(status, Status::PendingMerge | Status::MergeFailed)
            || entry.record.is_queued();
        let Some((work, commit)) = work.filter(|_| waits) else {
            return Err(Error::invalid(format!(
                "task `{id}` is {status}, with no result that waits for a merge"
            ))
            .with_hint("`praetor reset` starts a task again"));
        };
        if !commit.to_string().starts_with(read) {
            let name = source.qualify(&id);
            return Err(Error::invalid(format!(
                "the result of `{name}` is {commit:.10} now, not {read:.10}"
            ))
            .with_hint(format!("`praetor diff {name}` shows it; nothing was rejected")));
        }
        let start = work.start.into();
        events.push(EventKind::Read { attempt: feedback.attempt, start, commit: commit.into() });
        events.push(EventKind::Rejected(feedback.clone()));
        entry.record.taken_back = true;
        let is_command = entry.task.run.is_some();
        entry.record.progress.rejections.extend((!is_command).then(|| feedback.clone()));
        let untouched =
            is_command.then(|| cx.repo()?.objects()?.tree_of(work.start)).transpose()?;
        if revise(entry, feedback.clone(), untouched) {
            return Ok(true);
        }
        let stacked_on = std::mem::take(&mut entry.record.progress.stacked_on);
        let (stacked_on, rework) = match is_command {
            true => (Vec::new(), None),
            false => {
                (stacked_on, Some(Rework { feedback: vec![feedback], from: Resume::Tree(work) }))
            }
        };
        let Progress { began, steps, scratch, told, heard, rejections, contest, identity, .. } =
            std::mem::take(&mut entry.record.progress);
        entry.record.progress = Progress {
            target: Some(target),
            began,
            steps,
            scratch,
            told,
            heard,
            rejections,
            stacked_on,
            contest,
            identity,
            rework: rework.map(Box::new),
            ..Progress::default()
        };
        entry.set(Status::Pending, None);
        Ok(false)
    })?;
    // The pull requests that are stacked on this one follow its next commit.
    if !is_on_remote {
        release_descendants(cx, &mut board, key, &live)?;
    }
    Ok(changes(&board, &[key], before))
}

/// Sends a task back that has commits on the remote. Its pull request stays open, and the next result
/// goes on top. It starts from the tree `untouched`, if given. Returns false if it has no such commits.
fn revise(entry: &mut Entry, feedback: Feedback, untouched: Option<Id>) -> bool {
    let (attempts, progress) = (entry.record.attempts, &mut entry.record.progress);
    let pull = progress.pull.as_mut().filter(|pull| !pull.passed.is_empty());
    let (Some(pull), Some(result)) = (pull, &mut progress.candidate) else { return false };
    // A commit that has yet to be pushed stays out of the history.
    let resolves =
        Some(result.commit()).filter(|it| pull.passed.contains(it)).or(result.work.resolves);
    let work = Work { resolves, ..Work::new(result.work.start, result.work.tree) };
    if resolves == Some(result.commit()) {
        pull.rejected = Some(work.tree);
    }
    let work = Work { tree: untouched.unwrap_or(work.tree), ..work };
    (result.is_cleared, pull.is_rejected, pull.published) = (false, true, None);
    progress.rework = Some(Box::new(Rework { feedback: vec![feedback], from: Resume::Tree(work) }));
    progress.revision = Some(Box::new(Revision { attempts, ..Revision::default() }));
    progress.merge_attempts_used = 0;
    progress.end_approval();
    entry.set(Status::Pending, None);
    true
}

/// The task's result and its commit, with any that a person has added to its branch.
fn waiting_work(
    cx: &Context,
    source: &Source,
    entry: &Entry,
    target: &Target,
) -> Result<Option<(Work, Id)>> {
    let (repo, result) = (cx.repo()?, entry.record.progress.candidate.as_deref());
    let (Target::Branch(base), Some(branch)) = (target, delivery::branch_of(cx, source, entry)?)
    else {
        return Ok(result.map(|result| (result.work.clone(), result.commit())));
    };
    if let Some(result) = result.filter(|result| result.commit() == branch.tip) {
        return Ok(Some((result.work.clone(), branch.tip)));
    }
    let start = delivery::fork(repo, base, result, branch.tip)?;
    let tree = repo.objects()?.tree_of(branch.tip)?;
    Ok(Some((Work::new(start.unwrap_or(branch.tip), tree), branch.tip)))
}

/// Gives every failed task its attempts again.
pub(crate) fn retry_failed(cx: &Context, board: &mut Board<'_>) -> Result<()> {
    let failed: Vec<_> =
        board.graph.keys().filter(|key| board.status(*key) == Status::Failed).collect();
    failed.into_iter().try_for_each(|key| restart(cx, board, key, Cause::Automatic).map(drop))
}

/// Why a task starts again.
#[derive(Clone, Copy)]
enum Cause {
    /// A person has asked for it, so their rejections and messages are forgotten too.
    Reset { named: bool },
    /// Its parent's result is gone, or its plan runs again.
    Automatic,
}

/// Returns false if a run has claimed the task since the board was read. Only one that a person
/// named is made again if its result has arrived.
fn restart(cx: &Context, board: &mut Board<'_>, key: Key, cause: Cause) -> Result<bool> {
    let named = matches!(cause, Cause::Reset { named: true });
    let (source, owner) = (board.source, board.entry(key).record.owner.clone());
    change_settled(cx, board, key, |entry, _| {
        let is_claimed = entry.record.owner.is_some() && entry.record.owner != owner;
        if is_claimed || entry.record.status == Status::Done && !named {
            return Ok(false);
        }
        // No run can claim it before this change is stored.
        ConversationDir::of_task(cx.project(), source.name(), &entry.task.id).forget()?;
        entry.record.was_reset |= named;
        entry.record.taken_back = true;
        match cause {
            Cause::Reset { .. } => entry.record.progress = Progress::default(),
            Cause::Automatic => entry.record.progress.start_afresh(&entry.task),
        }
        entry.set(Status::Pending, None);
        Ok(true)
    })
}

/// Removes the conversation of a task that has ended, unless a person has reopened it meanwhile.
pub(crate) fn forget_conversation(cx: &Context, board: &mut Board<'_>, key: Key) -> Result<()> {
    let source = board.source;
    board.update_as(key, Durability::Deferred, |entry, _| match entry.record.status {
        Status::Done | Status::Failed | Status::Cancelled => {
            ConversationDir::of_task(cx.project(), source.name(), &entry.task.id).forget()
        }
        _ => Ok(()),
    })?
}

/// The tasks that are running on top of this one's unmerged result, or on top of one that is. Their
/// records say so only once their attempts have ended.
pub(super) fn live_on_top(board: &Board<'_>, key: Key) -> Vec<Key> {
    let (mut open, mut seen, mut live) = (vec![key], HashSet::new(), Vec::new());
    while let Some(task) = open.pop() {
        if board.status(task) == Status::PendingMerge || board.entry(task).record.is_queued() {
            open.extend(board.graph.dependents(task).filter(|child| seen.insert(*child)));
        }
        if task != key && board.is_live(board.entry(task)) {
            live.push(task);
        }
    }
    live
}

/// The tasks below which [`release_descendants`] may find anything. One walk finds them all, where a
/// walk from each task of a long chain would be quadratic.
fn with_descendants_to_release(board: &Board<'_>) -> HashSet<Key> {
    let is_held = |key: &Key| {
        let record = &board.entry(*key).record;
        is_marked_blocked(record) || !record.progress.stacked_on.is_empty()
    };
    let (mut open, mut found): (Vec<_>, HashSet<_>) =
        (board.graph.keys().filter(is_held).collect(), HashSet::new());
    while let Some(key) = open.pop() {
        open.extend(board.graph.dependencies(key).filter(|parent| found.insert(*parent)));
    }
    found
}

fn is_marked_blocked(record: &Record) -> bool {
    record.status == Status::Blocked && record.reason.is_none()
}

/// Unblocks what the task blocked, and restarts what was built on the result that it gave up.
pub(super) fn release_descendants(
    cx: &Context,
    board: &mut Board<'_>,
    key: Key,
    live: &[Key],
) -> Result<()> {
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
        if is_marked_blocked(&entry.record) || built_on_it && is_open || live.contains(&child) {
            restart(cx, board, child, Cause::Automatic)?;
        }
    }
    Ok(())
}

/// The named tasks, then any others whose status is no longer what it was.
pub(super) fn changes(
    board: &Board<'_>,
    named: &[Key],
    mut before: Vec<(Key, Status)>,
) -> Vec<(TaskId, Status)> {
    let named: HashSet<_> = named.iter().collect();
    before.retain(|(key, status)| named.contains(key) || board.status(*key) != *status);
    before.sort_by_key(|(key, _)| !named.contains(key));
    before.into_iter().map(|(key, status)| (board.entry(key).task.id.clone(), status)).collect()
}
