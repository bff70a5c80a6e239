//! Reasons outside the graph for which a ready task must not start yet.

use std::collections::HashSet;

use praetor_graph::Key;

use crate::base::Result;
use crate::board::Board;
use crate::delivery::{self, Context};
use crate::git::Branch;
use crate::model::{Reason, Status, Target};
use crate::workspace::{checkout_tree, revision, starting_point};

/// What keeps the task from starting on `target`, if a parent's work is not there.
/// `clear` is for [`uncommitted_ancestor`].
pub(super) fn missing_work(
    cx: &Context,
    board: &Board<'_>,
    key: Key,
    target: &Target,
    clear: &mut HashSet<String>,
) -> Result<Option<Reason>> {
    let id = |key| board.graph.id(key).to_owned();
    if *target == Target::Checkout
        && let Some((parent, base)) = parent_elsewhere(cx, board, key)?
    {
        return Ok(Some(Reason::ParentNotInCheckout { parent: id(parent), base: base.into() }));
    }
    if let Some(reason) = withdrawn_parent(cx, board, key, target)? {
        return Ok(Some(reason));
    }
    let Some(base) = target.branch() else { return Ok(None) };
    let ancestor = uncommitted_ancestor(cx, board, key, target, clear)?;
    Ok(ancestor
        .map(|ancestor| Reason::ParentUncommitted { parent: id(ancestor), base: base.into() }))
}

/// An ancestor whose result was left in the checkout and has not reached the base branch.
/// `clear` remembers tasks that have no such ancestor and are none themselves.
fn uncommitted_ancestor(
    cx: &Context,
    board: &Board<'_>,
    key: Key,
    target: &Target,
    clear: &mut HashSet<String>,
) -> Result<Option<Key>> {
    let (mut pending, mut seen): (Vec<_>, HashSet<_>) =
        (board.graph.dependencies(key).collect(), HashSet::new());
    let mut trees = None;
    while let Some(ancestor) = pending.pop() {
        if clear.contains(board.graph.id(ancestor)) || !seen.insert(ancestor) {
            continue;
        }
        pending.extend(board.graph.dependencies(ancestor));
        let record = &board.entry(ancestor).record;
        let applied =
            record.status == Status::Done && record.progress.target == Some(Target::Checkout);
        let Some(work) =
            record.progress.candidate.as_ref().filter(|_| applied).map(|candidate| &candidate.work)
        else {
            continue;
        };
        let repo = cx.repo()?;
        let objects = repo.objects()?;
        let (committed, checkout) = match trees {
            Some(known) => known,
            None => {
                *trees.insert((objects.tree_of(starting_point(cx, target)?)?, checkout_tree(cx)?))
            }
        };
        // `gc` may have let go of a result that is long finished.
        let changes = objects
            .tree_of(work.start)
            .and_then(|before| objects.changes(before, work.tree))
            .unwrap_or_default();
        // The user may have edited it further, or thrown it away, before committing.
        if changes.iter().any(|change| {
            ![change.new, objects.entry(checkout, &change.path)]
                .contains(&objects.entry(committed, &change.path))
        }) {
            return Ok(Some(ancestor));
        }
    }
    clear.extend(seen.into_iter().map(|ancestor| board.graph.id(ancestor).to_owned()));
    Ok(None)
}

/// A dependency that has landed on a branch, and that branch, if the checkout has none of its result.
fn parent_elsewhere<'b>(
    cx: &Context,
    board: &'b Board<'_>,
    key: Key,
) -> Result<Option<(Key, &'b str)>> {
    let mut checkout = None;
    for parent in board.graph.dependencies(key) {
        let progress = &board.entry(parent).record.progress;
        let (Some(base), Some(result)) =
            (progress.target.as_ref().and_then(Target::branch), &progress.candidate)
        else {
            continue;
        };
        let (git, objects) = (cx.repo()?.require_git()?, cx.repo()?.objects()?);
        let elsewhere =
            |branch: &Branch| branch.worktree.as_deref() != Some(cx.project().checkout());
        let Some(branch) = git.branch(base)?.filter(elsewhere) else { continue };
        let now = checkout.map_or_else(|| checkout_tree(cx), Ok)?;
        checkout = Some(now);
        // By files, not by history, which the user may have rebased or squashed.
        let changes = objects
            .tree_of(result.work.start)
            .and_then(|before| objects.changes(before, result.work.tree))
            .unwrap_or_default();
        let lacks = |tree| changes.iter().all(|one| objects.entry(tree, &one.path) == one.old);
        if lacks(now) && !lacks(objects.tree_of(branch.tip)?) {
            return Ok(Some((parent, base)));
        }
    }
    Ok(None)
}

/// Why a task waits, if a person has taken the landed work of a parent away from where it starts.
fn withdrawn_parent(
    cx: &Context,
    board: &Board<'_>,
    key: Key,
    target: &Target,
) -> Result<Option<Reason>> {
    let parents = delivery::landed_parents(board, key);
    let Some(tip) = (!parents.is_empty()).then(|| revision(cx, target)).flatten() else {
        return Ok(None);
    };
    let checkout = || checkout_tree(cx);
    let (base, checkout) = match target {
        Target::Branch(base) | Target::PullRequest(base) => (base.as_str(), None),
        Target::Checkout => (cx.checked_out(), Some(&checkout as _)),
    };
    delivery::missing_parent(cx, board.source, &parents, (base, tip), checkout)
}
