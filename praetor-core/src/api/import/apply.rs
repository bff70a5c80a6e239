//! Carries an import's plan out, beside any run.
//!
//! The order keeps the queue sound at every step, and lets no task start too early: what stops comes
//! first, and what frees other tasks comes last.

use super::ImportAction;
use super::known::{is_set_by_import, is_unstarted, may_become};
use super::plan::{EDITED, NewStatus, Plan, Rewrite, STARTED};
use crate::base::{Result, files};
use crate::board::Board;
use crate::model::{Reason, Status};
use crate::sources::queue;
use crate::store::Durability;

pub(super) fn reason(why: Option<&str>) -> Option<Reason> {
    why.map(|why| Reason::ByTracker { why: why.into() })
}

pub(super) fn apply(board: &mut Board<'_>, plan: &mut Plan) -> Result<()> {
    let statuses = std::mem::take(&mut plan.statuses);
    let has_changes = !(statuses.is_empty() && plan.added.is_empty() && plan.rewrites.is_empty());
    let set_all = |board: &mut Board<'_>, plan: &mut Plan, status| {
        let mut wanted = statuses.iter().filter(|it| it.status == status);
        wanted.try_for_each(|it| set_status(board, plan, it))
    };
    set_all(board, plan, Status::Cancelled)?;
    queue::add_all(&board.shared.project, &plan.added)?;
    let mut is_whole = true;
    for change in std::mem::take(&mut plan.rewrites) {
        if let Some(why) = rewrite(board, &change)? {
            keep(plan, change.item, why);
            plan.rows.entry(change.item).and_modify(|row| row.digest.clear());
            is_whole = false;
        }
    }
    set_all(board, plan, Status::Pending)?;
    set_all(board, plan, Status::Done)?;
    // A task that was not rewritten may still depend on one of these.
    for key in plan.removals.iter().filter(|_| is_whole) {
        let entry = board.entry(*key);
        match entry.task.path() {
            Some(path) if is_set_by_import(&entry.record) && queue::is_unedited(path) => {
                files::remove(path)?
            }
            _ => break,
        }
    }
    if has_changes { board.shared.store.ring(board.source.name()) } else { Ok(()) }
}

fn keep(plan: &mut Plan, item: usize, why: &str) {
    let item = &mut plan.items[item];
    (item.action, item.why) = (ImportAction::Kept, Some(why.into()));
}

fn set_status(board: &mut Board<'_>, plan: &mut Plan, new: &NewStatus) -> Result<()> {
    board.update_as(new.key, Durability::Deferred, |entry, _| {
        if may_become(entry, new.status) {
            entry.set(new.status, reason(new.why.as_deref()));
        } else {
            keep(plan, new.item, STARTED);
        }
    })
}

/// Returns why the file was left as it is, if it was. No run can claim the task meanwhile.
fn rewrite(board: &mut Board<'_>, change: &Rewrite) -> Result<Option<&'static str>> {
    board.update_as(change.key, Durability::Deferred, |entry, _| {
        let Some(path) = entry.task.path().filter(|_| is_unstarted(entry)) else {
            return Ok(Some(STARTED));
        };
        let done = queue::rewrite(path, &change.task, entry.record.mirrored)?;
        Ok((!done).then_some(EDITED))
    })?
}
