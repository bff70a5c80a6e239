//! Results that wait for a merge, and that somebody has merged, rebased or squashed elsewhere.

use std::collections::{HashMap, HashSet};

use crate::base::Result;
use crate::board::Board;
use crate::config::keys;
use crate::delivery::{self, Branches, Context};
use crate::model::{Arrival, Candidate, Entry, EventKind, Id, Status, Target};
use crate::scheduler::outcome;
use crate::steps::hooks::Watched;

/// Makes the tasks done whose waiting results somebody has brought to their base branch. `seen` has
/// the tip of each branch at the last call, so that one which has not moved is not searched again.
pub(crate) fn recognise_waiting(
    cx: &Context,
    board: &mut Board<'_>,
    seen: &mut HashMap<String, Id>,
) -> Result<()> {
    let waiting: Vec<_> =
        board.graph.keys().filter(|key| waits_on(board.entry(*key)).is_some()).collect();
    let Some(git) = waiting.first().and_then(|_| cx.repo().ok()?.git()) else { return Ok(()) };
    let bases: HashSet<_> =
        waiting.iter().filter_map(|key| Some(waits_on(board.entry(*key))?.0)).collect();
    let mut moved = HashMap::new();
    for base in bases {
        if let Some(branch) = git.branch(base)?
            && seen.insert(base.into(), branch.tip) != Some(branch.tip)
        {
            moved.insert(branch.name, branch.tip);
        }
    }
    if moved.is_empty() {
        return Ok(());
    }
    let (source, tips, mut found) = (board.source, git.branch_tips()?, HashMap::new());
    let commit_of = |result: &Candidate| {
        result
            .published
            .as_ref()
            .and_then(|(name, _)| tips.get(name).copied())
            .unwrap_or(result.commit())
    };
    for &key in &waiting {
        let entry = board.entry(key);
        let Some((base, result)) = waits_on(entry) else { continue };
        let Some(&tip) = moved.get(base).filter(|tip| **tip != result.work.start) else { continue };
        let (task, commit) = ((&*entry.task, &entry.record), commit_of(result));
        let Some(landed) = delivery::landed_as(cx, source, task, (result, commit), (base, tip))?
        else {
            continue;
        };
        found.insert(key, landed);
        // One squash of a whole stack shows nothing of a parent whose lines its child has replaced.
        let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
        if entry.record.progress.stacked_on.is_empty() || !objects.has_commit(commit) {
            continue;
        }
        let (below, tree) = (objects.parent_of(landed).unwrap_or(landed), objects.tree_of(landed)?);
        let whole = delivery::merge_stacked(cx, source, entry.task.id.as_str(), below, commit)?;
        if !whole.adds_nothing_to(tree) {
            continue;
        }
        for &other in &waiting {
            if let Some((_, parent)) = waits_on(board.entry(other))
                && !found.contains_key(&other)
                && repo.contains(commit, commit_of(parent))?
            {
                let parent = (parent, commit_of(parent));
                delivery::note_copy(cx, source, &board.entry(other).task, parent, (base, landed))?;
                found.insert(other, landed);
            }
        }
    }
    for (key, commit) in waiting.iter().filter_map(|key| Some((*key, *found.get(key)?))) {
        let kept = waits_on(board.entry(key)).map(|(_, result)| result.kept);
        let hooks_due = Watched::by(&cx.shared.registry.hooks).has(Status::Done);
        let is_done = board.update(key, |entry, events| {
            let Some((base, _)) = waits_on(entry).filter(|(_, it)| Some(it.kept) == kept) else {
                return false;
            };
            let (message, branch) =
                (format!("{base} has it already, as {commit:.10}"), base.into());
            events.push(EventKind::Notice { message });
            outcome::arrive(entry, Arrival::Landed { branch, commit, checked_as: None }, events);
            entry.record.progress.ending_due = hooks_due;
            true
        })?;
        if is_done && !cx.settings.is_on(&keys::KEEP_WORKTREES) {
            // What is left over is `gc`'s to remove.
            let _ = Branches::new(cx, source, &board.entry(key).task.id)?.clear(true, false);
            super::forget_conversation(cx, board, key)?;
        }
    }
    Ok(())
}

/// The base branch and the result of a task whose changes wait on a branch of their own.
pub(crate) fn waits_on(entry: &Entry) -> Option<(&str, &Candidate)> {
    let (status, progress) = (entry.record.status, &entry.record.progress);
    let (Some(Target::Branch(base)), Some(result)) = (&progress.target, &progress.candidate) else {
        return None;
    };
    let has_changes = result.published.is_some() && result.unchanged.is_none();
    (has_changes && matches!(status, Status::PendingMerge | Status::MergeFailed))
        .then_some((base, result))
}
