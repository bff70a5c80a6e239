//! Puts another of a task's candidates in the place of the chosen one, for a person.

use super::change_settled;
use super::reopen::{changes, live_on_top, release_descendants};
use crate::base::{Error, ErrorKind, Result, text};
use crate::board::Board;
use crate::delivery::{self, Context, Job};
use crate::model::{EntrantStage, Entry, EventKind, Progress, Reason, Status, Target, TaskId, Why};
use crate::scheduler::contest;
use crate::sources::Source;

/// Returns what changed, as [`reset`](super::reset) does: nothing, if that candidate is the result.
pub(crate) fn pick(
    cx: &Context,
    source: &Source,
    name: &str,
    number: u32,
) -> Result<Vec<(TaskId, Status)>> {
    let mut board = Board::load(&cx.shared, source)?;
    let key = board.find(name)?;
    let before: Vec<_> = board.graph.keys().map(|key| (key, board.status(key))).collect();
    let live = live_on_top(&board, key);
    let is_new = change_settled(cx, &mut board, key, |entry, events| {
        switch(cx, source, entry, number, events)
    })?;
    if is_new {
        release_descendants(cx, &mut board, key, &live)?;
    }
    // The record comes first. A result with no branch can be read and merged, while a branch that
    // moved under the former result would pass for a person's commits on top of that.
    let Entry { task, record, .. } = board.entry(key);
    if let (Some(Target::Branch(base)), Some(mut result)) =
        (&record.progress.target, record.progress.candidate.clone())
        && (record.status, &result.published) == (Status::PendingMerge, &None)
    {
        let job = Job::new(cx, source, task, record, Target::Branch(base.clone()));
        if job.lock_unchanged()? {
            delivery::present(&job, base, &mut result)?;
            board.update(key, |entry, _| {
                let stored = entry.record.progress.candidate.as_mut();
                if let Some(stored) = stored.filter(|it| it.kept == result.kept) {
                    stored.published = result.published;
                }
            })?;
        }
    }
    Ok(if is_new { changes(&board, &[key], before) } else { Vec::new() })
}

/// Returns false if that candidate is the task's result already.
fn switch(
    cx: &Context,
    source: &Source,
    entry: &mut Entry,
    number: u32,
    events: &mut Vec<EventKind>,
) -> Result<bool> {
    let (name, record) = (source.qualify(&entry.task.id), &mut entry.record);
    let refuse = |why: String, hint: String| Err(Error::invalid(why).with_hint(hint));
    let listed = format!("`praetor show {name}` lists its candidates");
    let (mut entrants, status) = (record.entrants(), record.status);
    let Some(contest) = &record.progress.contest else {
        let hint = "a task has several if its file says so, as in `candidates: 3`";
        return refuse(format!("task `{name}` has had no candidates"), hint.into());
    };
    let Some(entrant) = entrants.iter().find(|it| it.number() == number) else {
        let why = format!("task `{name}` has candidates 1 to {}, and no {number}", entrants.len());
        return refuse(why, listed);
    };
    let chosen = contest.decision.as_ref().map(|it| it.number);
    match status {
        Status::Done => {
            let hint =
                "its result was delivered; `praetor diff --attempt N` still shows the others";
            return refuse(format!("task `{name}` is done already"), hint.into());
        }
        Status::Cancelled => {
            let hint = format!("`praetor reset {name}` starts it again");
            return refuse(format!("task `{name}` is cancelled"), hint);
        }
        Status::Running => {
            return Err(Error::new(ErrorKind::Busy, format!("task `{name}` is running"))
                .with_hint("pick once its result waits for a merge"));
        }
        _ => record.require_own_pull_request()?,
    }
    let result =
        entrant.progress.candidate.as_ref().filter(|_| entrant.stage == EntrantStage::Passed);
    let Some(result) = result else {
        let cause = entrant.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        let passed = entrants.iter().filter(|it| it.stage == EntrantStage::Passed);
        let hint = match text::enumerate(passed.map(|it| it.number())) {
            none if none.is_empty() => listed,
            some => format!("only one that passed can be picked: {some}"),
        };
        return refuse(format!("candidate {number} of `{name}` has not passed{cause}"), hint);
    };
    if chosen == Some(number) {
        return Ok(false);
    }
    if !cx.repo()?.objects()?.has_commit(result.kept) {
        let hint = format!("`praetor reset {name}` starts the task again");
        return refuse(format!("candidate {number} of `{name}` has been removed"), hint);
    }
    let held = Some(result.held.clone()).filter(|causes| !causes.is_empty());
    for entrant in &mut entrants {
        entrant.stage = match entrant.stage {
            EntrantStage::Open | EntrantStage::Obstructed => EntrantStage::Stopped,
            EntrantStage::Rejected => EntrantStage::Failed,
            other => other,
        };
        entrant.is_running = false;
        set_aside(&mut entrant.progress);
    }
    if let Some(contest) = &mut record.progress.contest {
        contest.entrants = entrants;
    }
    // Whoever read the former result knows it by this count, so their approval lapses.
    record.attempts += 1;
    record.taken_back = false;
    contest::adopt(record, number, Why::Person, events);
    match record.progress.is_for_pull_request() {
        true => entry.set(Status::Pending, None),
        false => entry.set(Status::PendingMerge, held.map(|causes| Reason::Held { causes, name })),
    }
    Ok(true)
}

/// Forgets a result's branch and pull request, which now go to another.
fn set_aside(progress: &mut Progress) {
    (progress.pull, progress.revision, progress.released, progress.superseded) = Default::default();
    if let Some(result) = &mut progress.candidate {
        (result.published, result.is_cleared) = (None, false);
    }
}
