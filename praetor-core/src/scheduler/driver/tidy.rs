//! What follows once a task has left the run.

use praetor_graph::Key;

use crate::base::Result;
use crate::board::Board;
use crate::config::keys;
use crate::delivery::Job;
use crate::model::{Id, Reason, Status};
use crate::scheduler::forget_conversation;

/// Clears away what a task that has left the run no longer needs, or sets up what a person will.
pub(super) fn tidy(job: &Job<'_>, board: &mut Board<'_>, key: Key) {
    let published = job
        .record
        .progress
        .candidate
        .as_ref()
        .and_then(|result| Some((result.published.as_ref()?, result.work.start)));
    let mut forget = || forget_conversation(job.cx, board, key);
    let tidied = match (job.record.status, published) {
        (Status::Done, _) if !job.settings.is_on(&keys::KEEP_WORKTREES) => {
            job.branches().and_then(|branches| branches.clear(true, false)).and_then(|_| forget())
        }
        (Status::Done | Status::Failed | Status::Cancelled, _) => forget(),
        (Status::MergeFailed, Some(((branch, _), start)))
            if !job.record.progress.is_for_pull_request() =>
        {
            hand_over(job, board, key, branch, start)
        }
        _ => Ok(()),
    };
    // The task's state is settled. What is left over is `gc`'s to remove.
    if let Err(error) = tidied {
        job.notice(error.brief());
    }
}

/// Checks out a result that could not be merged, and tells a person what to do with it.
fn hand_over(
    job: &Job<'_>,
    board: &mut Board<'_>,
    key: Key,
    branch: &str,
    start: Id,
) -> Result<()> {
    if job.cx.repo()?.require_git()?.branch(branch)?.is_none() {
        return Ok(());
    }
    let folder = job.branches()?.open(branch, start)?;
    let folder =
        folder.strip_prefix(job.cx.project().root()).unwrap_or(&folder).display().to_string();
    let (base, name) = (job.branch_name().to_owned(), job.source.qualify(&job.task.id));
    board.update(key, |entry, _| {
        let cause = entry.record.reason.take().map(Box::new);
        entry.record.reason = cause.map(|cause| Reason::HandedOver { cause, folder, base, name });
    })
}
