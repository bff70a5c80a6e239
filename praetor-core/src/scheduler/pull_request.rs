//! What follows from a look at a pull request. Like those of `outcome`, these rules do no I/O.

use super::outcome::{self, Next};
use crate::model::{
    Candidate, Delivered, Entry, EventKind, Progress, Pull, Reason, Released, RemoteBranch,
    SpentBranch, Status, Target, Withdrawn,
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
    let is_over = match delivered {
        None => record.status == Status::Cancelled,
        Some(ref it) => matches!(it, Delivered::Closed(_) | Delivered::Arrived(_)),
    };
    if let Some(before) = &before {
        record.remote_branches.retain(|it| it.name != before.branch);
    }
    if let Some(pull) = &record.progress.pull {
        let branch = RemoteBranch { name: pull.branch.clone(), base: base_of(&record.progress) };
        let spent = match delivered {
            Some(Delivered::Arrived(_)) => pull.merged_head,
            _ => pull.head.filter(|_| pull.is_superseded && !pull.was_added_to),
        };
        record.spent_branches.extend(spent.map(|tip| SpentBranch { branch: branch.clone(), tip }));
        if !is_over && pull.merged.is_none() {
            record.remote_branches.push(branch);
        }
        let is_new = |commit: &_| before.is_none_or(|it| it.published != Some(*commit));
        if let Some(commit) = pull.published.filter(is_new) {
            let (branch, url) = (pull.branch.clone(), pull.url.clone());
            events.push(EventKind::Published { branch, commit: commit.into(), url });
        }
    }
    note_superseded(&mut record.progress, delivered.as_ref());
    // No run has claimed the task, so any run may make its next attempt.
    if delivered.is_some_and(|it| outcome::after_delivery(entry, it, events) == Next::Attempt) {
        entry.set(Status::Pending, None);
    }
}

fn base_of(progress: &Progress) -> String {
    progress.target.as_ref().and_then(Target::branch).unwrap_or_default().into()
}

/// A pull request that is given up leaves its branch among the abandoned ones, and so gets closed.
fn note_superseded(progress: &mut Progress, delivered: Option<&Delivered>) {
    if let Some(pull) = progress.pull.take_if(|pull| pull.is_superseded) {
        let superseded = progress.superseded.get_or_insert_default();
        superseded.commits.extend(pull.passed);
        superseded.was_added_to |= pull.was_added_to;
        superseded.pulls.extend(pull.number.zip(pull.url));
        (superseded.is_merge_dropped, superseded.opposed_on) =
            (pull.is_merge_dropped, pull.opposed_on);
    }
    // With no pull request, a revision makes the result anew on another history.
    if progress.pull.is_none() && matches!(delivered, Some(Delivered::Revised(_))) {
        let result = progress.candidate.as_ref().map(|result| result.commit());
        progress.superseded.get_or_insert_default().commits.extend(result);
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
    record.spent_branches.retain(|spent| !withdrawn.settled.contains(spent));
    if let Some(pull) = record.progress.pull.as_mut().filter(|_| withdrawn.is_rejection_told) {
        (pull.is_rejected, pull.is_merge_asked) = (false, false);
    }
    let landed = withdrawn.landed.filter(|_| record.status == Status::Cancelled);
    let Some((pull, arrival)) = landed else { return false };
    let branch = RemoteBranch { name: pull.branch.clone(), base: base_of(&record.progress) };
    record.spent_branches.extend(pull.merged_head.map(|tip| SpentBranch { branch, tip }));
    record.progress.pull = Some(pull);
    outcome::arrive(entry, arrival, events);
    true
}
