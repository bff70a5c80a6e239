//! What follows from a verdict or a delivery. These rules do no I/O: they change an entry, and list
//! the events that describe the change.

use super::pipeline::Verdict;
use crate::delivery::{Arrival, Delivered};
use crate::model::{Entry, EventKind, Feedback, Progress, Resume, Rework, Status};

/// Attempts that a conflict or a failing merged tree gets, whatever `retry` says.
const MERGE_ATTEMPTS: u32 = 2;

const UNCHECKED: &str = "nothing checked it: it has no `verify`, and no gate is required";

/// How many rejections a new conversation is told of.
const FEEDBACK_KEPT: usize = 8;

/// What the dispatcher is to do with the task now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Attempt,
    Deliver,
    /// Leave it pending, and do not try again in this run.
    Postpone,
    /// Let go of it, with the status that it now has.
    Release,
}

pub(super) fn after_attempt(
    entry: &mut Entry,
    verdict: Verdict,
    retries: u64,
    events: &mut Vec<EventKind>,
) -> Next {
    let (attempt, progress) = (entry.record.attempts, &mut entry.record.progress);
    let for_merge = progress.merge_attempts_used > 0 && progress.candidate.is_some();
    match verdict {
        Verdict::Passed(candidate) => {
            progress.first_start.get_or_insert(candidate.work.start);
            entry.record.taken_back = false;
            events.push(EventKind::Accepted { attempt });
            if candidate.unchecked && candidate.unchanged.is_none() {
                events.push(EventKind::Notice { message: UNCHECKED.into() });
            }
            (progress.candidate, progress.rework) = (Some(Box::new(candidate)), None);
            Next::Deliver
        }
        Verdict::Rejected(feedback, work) => {
            let feedback = Feedback { attempt, ..feedback };
            events.push(EventKind::Rejected(feedback.clone()));
            let (used, allowed) = match for_merge {
                true => (&mut progress.merge_attempts_used, MERGE_ATTEMPTS.into()),
                false => (&mut progress.retries_used, retries),
            };
            match work.filter(|_| u64::from(*used) < allowed) {
                Some(work) => {
                    *used += 1;
                    rework(progress, Some(feedback), Resume::Tree(work));
                    Next::Attempt
                }
                None if for_merge => stuck(entry, feedback.reason),
                None => release(entry, Status::Failed, Some(feedback.reason)),
            }
        }
        Verdict::Postponed(reason) if for_merge => {
            let bounce = progress.rework.as_ref().and_then(|rework| rework.feedback.last());
            let bounce = bounce.map(|feedback| format!("{}; ", feedback.reason));
            progress.merge_attempts_used -= 1;
            stuck(
                entry,
                format!("{}no agent could take it back: {reason}", bounce.unwrap_or_default()),
            )
        }
        Verdict::Postponed(reason) => {
            entry.set(Status::Pending, Some(reason));
            Next::Postpone
        }
        Verdict::Paused(reason, from) => {
            rework(progress, None, from);
            progress.stall.afresh = false;
            release(entry, Status::Pending, Some(reason))
        }
        Verdict::Interrupted => release(entry, Status::Pending, None),
    }
}

pub(super) fn after_delivery(
    entry: &mut Entry,
    delivered: Delivered,
    events: &mut Vec<EventKind>,
) -> Next {
    let (attempt, progress) = (entry.record.attempts, &mut entry.record.progress);
    match delivered {
        Delivered::Arrived(arrival) => arrive(entry, arrival, events),
        Delivered::Waits(reason) => {
            progress.end_approval();
            release(entry, Status::PendingMerge, reason)
        }
        Delivered::Stuck(reason) => stuck(entry, reason),
        Delivered::Interrupted => release(entry, Status::Pending, None),
        Delivered::Outdated(reason) => {
            *progress = Progress::default();
            release(entry, Status::Pending, Some(reason))
        }
        Delivered::Bounced(feedback, commit) => {
            let feedback = Feedback { attempt, ..feedback };
            events.push(EventKind::Rejected(feedback.clone()));
            if progress.merge_attempts_used >= MERGE_ATTEMPTS {
                return stuck(entry, feedback.reason);
            }
            progress.merge_attempts_used += 1;
            progress.first_start =
                progress.first_start.or(progress.candidate.as_ref().map(|last| last.work.start));
            if !progress.automatic && !progress.approval.is_some_and(|it| it.accept_repairs) {
                progress.end_approval();
                progress.redone = Some(feedback.reason.clone());
            }
            rework(progress, Some(feedback), Resume::Merge(commit));
            Next::Attempt
        }
    }
}

/// Makes a task done.
pub(super) fn arrive(entry: &mut Entry, arrival: Arrival, events: &mut Vec<EventKind>) -> Next {
    let progress = &mut entry.record.progress;
    progress.end_approval();
    progress.rework = None;
    let mut reason = None;
    if let Some(result) = &mut progress.candidate {
        (result.gates, result.setup) = Default::default();
        result.unchanged.take_if(|_| !matches!(arrival, Arrival::Unchanged { .. }));
        reason = result.unchanged.as_ref().map(|it| it.reason.clone());
    }
    match arrival {
        Arrival::Applied => {}
        Arrival::Landed { branch, commit } => {
            events.push(EventKind::Merged { branch, commit: commit.to_string() })
        }
        Arrival::Unchanged { branch } => {
            events.extend(reason.clone().map(|reason| EventKind::Unchanged { branch, reason }))
        }
    }
    entry.record.done_as = entry.task.path().map(|_| entry.task.fingerprint(""));
    release(entry, Status::Done, reason)
}

fn rework(progress: &mut Progress, latest: Option<Feedback>, from: Resume) {
    let mut feedback = progress.rework.take().map(|earlier| earlier.feedback).unwrap_or_default();
    feedback.extend(latest);
    feedback.drain(..feedback.len().saturating_sub(FEEDBACK_KEPT));
    progress.rework = Some(Box::new(Rework { feedback, from }));
}

/// The last result that passed stays on its branch, for a person to resolve.
fn stuck(entry: &mut Entry, reason: String) -> Next {
    entry.record.progress.rework = None;
    entry.record.progress.end_approval();
    release(entry, Status::MergeFailed, Some(reason))
}

fn release(entry: &mut Entry, status: Status, reason: Option<String>) -> Next {
    entry.set(status, reason);
    Next::Release
}
