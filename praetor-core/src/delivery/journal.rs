//! Landings that were cut short.
//!
//! A move of the base branch is written down before it begins. One that did not happen is always
//! rolled back, never finished: by then a person may have taken the result back or changed the
//! gates. A result that is still wanted simply goes through the merge queue again.

use super::{Host, apply};
use crate::base::Result;
use crate::delivery::Context;
use crate::model::{Candidate, Id, Landing, Record, Status, Target};
use crate::store::{Held, LockName};

/// Where a result has arrived.
pub(crate) enum Arrival {
    /// In the checkout.
    Applied,
    Landed {
        branch: String,
        commit: Id,
    },
    /// Nowhere, since it changes nothing.
    Unchanged {
        branch: Option<String>,
    },
}

/// Takes the branch's lock, and rolls back any landing that was left halfway.
pub(super) fn take_turn(cx: &Context, base: &str) -> Result<Held> {
    let lock = cx.store().lock(LockName::Branch(base))?;
    roll_back_all(cx, base).map(|()| lock)
}

/// The same without waiting. Whoever has the lock has done the same on taking it.
pub(crate) fn roll_back_interrupted(cx: &Context, base: &str) -> Result<()> {
    if cx.store().open_landings(base)?.is_empty() {
        return Ok(());
    }
    let lock = cx.store().try_lock(LockName::Branch(base))?;
    lock.map_or(Ok(()), |_lock| roll_back_all(cx, base))
}

fn roll_back_all(cx: &Context, base: &str) -> Result<()> {
    for landing in cx.store().open_landings(base)? {
        // Nothing can land by it any more, so other work need not wait for this.
        if let Err(error) = roll_back(cx, base, &landing) {
            let message = format!(
                "your checkout may still have files of its interrupted merge, which `git status` shows: {}",
                error.brief()
            );
            cx.store().notice(&landing.source, Some(&landing.task), message);
        }
    }
    Ok(())
}

/// The landing stays open if git is busy, or has left a lock file for a person to remove.
pub(super) fn roll_back(cx: &Context, base: &str, landing: &Landing) -> Result<()> {
    match cx.repo()?.retreat(&Host, base, landing.from, landing.merge)? {
        true => cx.store().close_landing(landing.merge),
        false => Ok(()),
    }
}

/// The commit by which `tip` has a result: one of its landings, or its own `commit` if a person has
/// merged that.
pub(super) fn landed(cx: &Context, result: &Candidate, commit: Id, tip: Id) -> Result<Option<Id>> {
    let merges = cx.store().landings_of(result.kept)?.into_iter().map(|landing| landing.merge);
    let commits: Vec<_> = merges
        .chain(Some(commit).filter(|it| result.unchanged.is_none() || *it != result.work.start))
        .collect();
    let present = cx.repo()?.objects()?.contained(tip, &commits)?;
    Ok(commits.into_iter().find(|commit| present.contains(commit)))
}

/// Ends a delivery of this task that was cut short, before a person takes the task back. Returns
/// where the result has arrived, if it has; otherwise no part of it is left in the checkout.
///
/// No live process may have the task.
pub(crate) fn settle(cx: &Context, record: &Record) -> Result<Option<Arrival>> {
    let progress = &record.progress;
    let (Some(result), Some(target)) = (&progress.candidate, &progress.target) else {
        return Ok(None);
    };
    let may_be_halfway =
        matches!(record.status, Status::Running | Status::Pending | Status::MergeFailed);
    match target {
        _ if record.status == Status::Done => Ok(None),
        Target::Checkout if may_be_halfway && progress.rework.is_none() => {
            apply::settle(cx, &result.work)
        }
        Target::Checkout => Ok(None),
        Target::Branch(base) => {
            roll_back_interrupted(cx, base)?;
            let Some(branch) = cx.repo()?.require_git()?.branch(base)? else { return Ok(None) };
            let commit = landed(cx, result, result.commit(), branch.tip)?;
            Ok(commit.map(|commit| Arrival::Landed { branch: branch.name, commit }))
        }
    }
}
