//! Puts right what a dead process left, and takes tasks back for people.

mod pick;
mod reopen;
mod settle;
mod waiting;
mod withdraw;

use praetor_graph::Key;

use crate::base::Result;
use crate::board::Board;
use crate::delivery::Context;
use crate::model::{EventKind, Record, Status, Target};
use crate::steps::rescue_all;

pub(crate) use pick::pick;
pub(crate) use reopen::{Selection, forget_conversation, reject, reset, retry_failed};
pub(crate) use settle::change_settled;
pub(super) use settle::recognise;
pub(super) use waiting::{recognise_waiting, waits_on};
pub(crate) use withdraw::withdraw_now;

/// Puts right what a dead process left: half a landing, unsaved edits, and tasks marked as running.
pub(crate) fn recover(cx: &Context, board: &mut Board<'_>, target: &Target) -> Result<()> {
    cx.delivery(target).recover(cx)?;
    rescue_all(cx, &cx.keeper())?;
    board.reconcile()?;
    for key in board.graph.keys() {
        let entry = board.entry(key);
        let Record { status, progress, .. } = &entry.record;
        if *status == Status::Running && !board.is_live(entry) {
            take_back(board, key)?;
        } else if *status == Status::Cancelled && progress.is_being_merged() {
            // A person may have cancelled it in its file, between its landing and the record of that.
            change_settled(cx, board, key, |entry, _| {
                entry.record.progress.end_approval();
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Makes a task whose runner is gone pending, with all that it had achieved.
fn take_back(board: &mut Board<'_>, key: Key) -> Result<()> {
    let gone = board.entry(key).record.owner.clone();
    board.update(key, |entry, events| {
        if (entry.record.status, &entry.record.owner) == (Status::Running, &gone) {
            entry.set(Status::Pending, None);
            let message = "its last run was cut short; it goes on from there".into();
            events.push(EventKind::Notice { message });
        }
    })
}

/// The tasks that a dead process had claimed.
pub(super) fn orphans<'b>(board: &'b Board<'_>, own: &'b str) -> impl Iterator<Item = Key> + 'b {
    board.graph.keys().filter(move |key| {
        let entry = board.entry(*key);
        let is_foreign = entry.record.owner.as_deref().is_some_and(|owner| owner != own);
        entry.record.status == Status::Running && is_foreign && !board.is_live(entry)
    })
}

/// Takes back the tasks of a process that has died beside a live run, such as a `merge`.
pub(super) fn take_back_orphans(
    cx: &Context,
    board: &mut Board<'_>,
    own: &str,
    target: &Target,
) -> Result<()> {
    let orphans: Vec<_> = orphans(board, own).collect();
    if !orphans.is_empty() {
        cx.delivery(target).recover(cx)?;
    }
    orphans.into_iter().try_for_each(|key| take_back(board, key))
}
