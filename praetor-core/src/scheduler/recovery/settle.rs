//! Brings a task's record in line with git, where its work may have landed without the store
//! hearing of it.

use praetor_graph::Key;

use crate::base::Result;
use crate::board::Board;
use crate::delivery::{self, Context};
use crate::model::{Arrival, Candidate, Entry, EventKind, Status, Target, Work};
use crate::scheduler::outcome;
use crate::steps::hooks::Watched;
use crate::store::LockName;
use crate::workspace::revision;

/// Changes a task for a person, while no result of it can arrive. A delivery that was cut short is
/// settled first, so `change` may find the task done.
pub(crate) fn change_settled<T>(
    cx: &Context,
    board: &mut Board<'_>,
    key: Key,
    change: impl FnOnce(&mut Entry, &mut Vec<EventKind>) -> Result<T>,
) -> Result<T> {
    let (source, id) = (board.source, board.entry(key).task.id.clone());
    cx.project().create_state()?;
    let _no_delivery =
        cx.store().lock(LockName::Delivery { source: source.name(), task: id.as_str() })?;
    // The delivery that held the lock may have changed the record.
    board.update(key, |_, _| ())?;
    if is_new(board.entry(key))
        && let Ok(base) = cx.base()
    {
        recognise(cx, board, key, &Target::Branch(base))?;
    }
    let entry = board.entry(key);
    let arrival = if board.is_live(entry) { None } else { delivery::settle(cx, &entry.record)? };
    board.update(key, |entry, events| {
        if let Some(arrival) = arrival {
            outcome::arrive(entry, arrival, events);
            entry.record.progress.ending_due =
                Watched::by(&cx.shared.registry.hooks).has(Status::Done);
        }
        change(entry, events)
    })?
}

fn is_new(entry: &Entry) -> bool {
    let record = &entry.record;
    matches!(record.status, Status::Pending | Status::Blocked)
        && record.progress.candidate.is_none()
}

/// Makes a task that has no result done, if the history of `target` has it from elsewhere.
pub(in crate::scheduler) fn recognise(
    cx: &Context,
    board: &mut Board<'_>,
    key: Key,
    target: &Target,
) -> Result<bool> {
    let (source, entry) = (board.source, board.entry(key));
    let tip = (is_new(entry) && !source.is_submitted()).then(|| revision(cx, target));
    let Some(tip) = tip.flatten() else { return Ok(false) };
    let Some(commit) = delivery::landed_elsewhere(cx, source, &entry.task, &entry.record, tip)?
    else {
        return Ok(false);
    };
    let branch = target.branch().unwrap_or_else(|| cx.checked_out()).to_owned();
    let (objects, name) = (cx.repo()?.objects()?, source.qualify(&entry.task.id));
    let work = Work::new(objects.parent_of(commit).unwrap_or(commit), objects.tree_of(commit)?);
    board.update(key, |entry, events| {
        if !is_new(entry) {
            return false;
        }
        let message = format!(
            "{branch} has it already, as {commit:.10}; `praetor reset {name}` runs it again"
        );
        events.push(EventKind::Notice { message });
        entry.record.progress.target = Some(Target::Branch(branch.clone()));
        entry.record.progress.candidate =
            Some(Box::new(Candidate::new(work, commit, String::new())));
        outcome::arrive(entry, Arrival::Landed { branch, commit, checked_as: None }, events);
        true
    })
}
