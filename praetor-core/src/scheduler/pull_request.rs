//! What follows from a look at a pull request. Like those of `outcome`, these rules do no I/O.

use super::outcome::{self, Next};
use crate::model::{
    Candidate, Delivered, Entry, EventKind, Progress, Pull, Reason, Released, RemoteBranch, Status,
    Target, Withdrawn,
};

/// Marks the result as one that may be pushed, and says what it waits for now.
pub(super) fn clear(progress: &mut Progress) -> Reason {
    progress.end_approval();
    let Some(result) = &mut progress.candidate else { return Reason::AwaitsPush };
    result.is_cleared = true;
    let mut causes = progress.released.take().map(|it| it.causes).unwrap_or_default();
    causes.append(&mut result.held);
    let (start, tree) = (result.work.start, result.work.tree);
    progress.released = (!causes.is_empty()).then(|| Box::new(Released { start, tree, causes }));
    match progress.pull.as_ref().is_some_and(|pull| pull.published == Some(result.commit())) {
        true => Reason::InPullRequest { note: None },
        false => Reason::AwaitsPush,
    }
}

/// A result has passed that was made for some objections, so its summary is their answer.
pub(super) fn note_answers(progress: &mut Progress, result: &Candidate) {
    let (Some(pull), Some(revision)) = (&mut progress.pull, &mut progress.revision) else { return };
    for id in std::mem::take(&mut revision.objections) {
        pull.handled.push(id.clone());
        pull.answers.push((id, result.summary.clone()));
    }
}

/// Records the pull request as it is by now, and the step that the look has led to.
pub(super) fn after_following(
    entry: &mut Entry,
    pull: Option<Box<Pull>>,
    delivered: Option<Delivered>,
    events: &mut Vec<EventKind>,
) {
    let record = &mut entry.record;
    let before = std::mem::replace(&mut record.progress.pull, pull);
    let base = record.progress.target.as_ref().and_then(Target::branch).unwrap_or_default();
    let is_over = match delivered {
        None => record.status == Status::Cancelled,
        Some(ref it) => matches!(it, Delivered::Closed(_) | Delivered::Arrived(_)),
    };
    if let Some(before) = &before {
        record.remote_branches.retain(|it| it.name != before.branch);
    }
    if let Some(pull) = &record.progress.pull {
        if !is_over && pull.merged.is_none() {
            record
                .remote_branches
                .push(RemoteBranch { name: pull.branch.clone(), base: base.into() });
        }
        let is_new = |commit: &_| before.is_none_or(|it| it.published != Some(*commit));
        if let Some(commit) = pull.published.filter(is_new) {
            let (branch, url) = (pull.branch.clone(), pull.url.clone());
            events.push(EventKind::Published { branch, commit: commit.into(), url });
        }
    }
    // No run has claimed the task, so any run may make its next attempt.
    if delivered.is_some_and(|it| outcome::after_delivery(entry, it, events) == Next::Attempt) {
        entry.set(Status::Pending, None);
    }
}

/// Returns whether the task is done, since it was cancelled too late.
pub(super) fn after_withdrawal(
    entry: &mut Entry,
    withdrawn: Withdrawn,
    events: &mut Vec<EventKind>,
) -> bool {
    let record = &mut entry.record;
    record.remote_branches.retain(|branch| !withdrawn.closed.contains(branch));
    if let Some(pull) = record.progress.pull.as_mut().filter(|_| withdrawn.is_rejection_told) {
        (pull.is_rejected, pull.is_merge_asked) = (false, false);
    }
    let landed = withdrawn.landed.filter(|_| record.status == Status::Cancelled);
    let Some((pull, arrival)) = landed else { return false };
    record.progress.pull = Some(pull);
    outcome::arrive(entry, arrival, events);
    true
}
