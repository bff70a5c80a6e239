//! Landings that were cut short.
//!
//! A move of the base branch is written down before it begins. One that did not happen is always
//! rolled back, never finished: by then a person may have taken the result back or changed the
//! gates. A result that is still wanted simply goes through the merge queue again.

use super::{Host, tracker_edits};
use crate::base::Result;
use crate::delivery::Context;
use crate::git::{Advance, Branch};
use crate::model::{Candidate, Id, Landing};
use crate::store::{Held, LockName};

/// Takes the branch's lock, and rolls back any landing that was left halfway.
pub(super) fn lock_branch(cx: &Context, base: &str) -> Result<Held> {
    let lock = cx.store().lock(LockName::Branch(base))?;
    roll_back_all(cx, base).map(|()| lock)
}

/// Rolls back any landing that was left halfway, unless someone has the branch's lock. They have
/// rolled it back on taking the lock.
pub(super) fn roll_back_interrupted(cx: &Context, base: &str) -> Result<()> {
    if cx.store().open_landings(base)?.is_empty() {
        return Ok(());
    }
    let lock = cx.store().try_lock(LockName::Branch(base))?;
    lock.map_or(Ok(()), |_lock| roll_back_all(cx, base))
}

/// Moves the branch from `tip` to the last of `landings`, which it writes down as one batch first.
/// The caller holds the branch's lock.
pub(super) fn advance(
    cx: &Context,
    base: &str,
    tip: Id,
    landings: &mut [Landing],
) -> Result<Advance> {
    let Some(to) = landings.last().map(|last| last.merge) else { return Ok(Advance::Moved) };
    for landing in landings.iter_mut() {
        (landing.from, landing.batch) = (tip, Some(to).filter(|to| *to != landing.merge));
    }
    cx.store().open_landing(base, landings)?;
    // The user may have switched branches meanwhile, without moving this one.
    let branch = Branch { tip, ..cx.repo()?.require_git()?.base(base)? };
    let try_once = || cx.repo()?.advance(&Host, &branch, to);
    let advance = try_once().and_then(|first| {
        let Advance::InTheWay(edited) = &first else { return Ok(first) };
        let locks = tracker_edits::take_back(cx, &branch, edited)?;
        if locks.is_empty() { Ok(first) } else { try_once() }
    });
    let advance = advance.inspect_err(|_| {
        // If this fails as well, the landing stays open, and the next command tries again.
        let _ = roll_back(cx, base, tip, to);
    })?;
    cx.store().close_landing(to).map(|()| advance)
}

fn roll_back_all(cx: &Context, base: &str) -> Result<()> {
    for landing in cx.store().open_landings(base)? {
        // Nothing can land by it any more, so other work need not wait for this.
        if let Err(error) = roll_back(cx, base, landing.from, landing.merge) {
            let message = format!(
                "your checkout may still have files of its interrupted merge, which `git status` shows: {}",
                error.brief()
            );
            cx.store().notice(
                &landing.source,
                Some(&*landing.task).filter(|it| !it.is_empty()),
                message,
            );
        }
    }
    Ok(())
}

/// Moves the base branch forward to the remote's `tip`, where that needs no merge and nothing of the
/// user's is in the way. `landing` says for whose sake. Returns whether the branch has `tip` now.
pub(super) fn fast_forward(cx: &Context, base: &str, tip: Id, landing: Landing) -> Result<bool> {
    let Some(_lock) = cx.store().try_lock(LockName::Branch(base))? else { return Ok(false) };
    roll_back_all(cx, base)?;
    let (repo, branch) = (cx.repo()?, cx.repo()?.require_git()?.base(base)?);
    if branch.tip == tip || !repo.contains(tip, branch.tip)? {
        return repo.contains(branch.tip, tip);
    }
    repo.fetch_missing(tip)?;
    Ok(advance(cx, base, branch.tip, &mut [Landing { merge: tip, ..landing }])? == Advance::Moved)
}

/// The landing stays open if git is busy, or has left a lock file for a person to remove.
fn roll_back(cx: &Context, base: &str, from: Id, to: Id) -> Result<()> {
    match cx.repo()?.undo_advance(&Host, base, from, to)? {
        true => cx.store().close_landing(to),
        false => Ok(()),
    }
}

/// The commit by which a result has landed on `base`, which is at `tip`: one of its landings, or its
/// own `commit` if a person has merged that.
pub(super) fn landed(
    cx: &Context,
    result: &Candidate,
    commit: Id,
    (base, tip): (&str, Id),
) -> Result<Option<Id>> {
    let repo = cx.repo()?;
    let landings = cx.store().landings_of(result.kept)?;
    let own = Some(commit).filter(|it| result.unchanged.is_none() || *it != result.work.start);
    for commit in landings.iter().map(|it| it.merge).chain(own) {
        if repo.contains(tip, commit)? {
            return Ok(Some(commit));
        }
    }
    if landings.is_empty() {
        return Ok(None);
    }
    // A person may have taken a landing off the branch before it was recorded. It must not return.
    let former_tips = repo.require_git()?.former_tips(base);
    let was_there = |it: &&Landing| former_tips.contains(&it.batch.unwrap_or(it.merge));
    Ok(landings.iter().find(was_there).map(|it| it.merge))
}
