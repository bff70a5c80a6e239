//! The tree that an attempt starts from when its last result did not merge.

use crate::base::{Error, Result, text};
use crate::delivery::{Job, OwnChange, conflict_hints};
use crate::git::Objects;
use crate::model::{Feedback, Id, MergeStrategy, Step, Work};
use crate::workspace::starting_point;

pub(super) fn untouched(objects: &Objects, start: Id) -> Result<Work> {
    Ok(Work::new(start, objects.tree_of(start)?))
}

/// What the task gets after its result did not merge: the merge as it would be now, markers and all.
pub(super) fn merged_with_base(
    job: &Job<'_>,
    result: Id,
    feedback: Option<&mut Feedback>,
) -> Result<Work> {
    let (repo, tip) = (job.cx.repo()?, starting_point(job.cx, &job.target)?);
    repo.fetch_missing(tip)?;
    let objects = repo.objects()?;
    let progress = &job.record.progress;
    let earlier =
        progress.candidate.as_deref().ok_or_else(|| Error::host("its result is not recorded"))?;
    let OwnChange { merged, is_rebased, is_on_copy } =
        OwnChange::onto(repo, (job.branch_name(), tip), (earlier, &progress.stacked_on), result)?;
    // Others may have built on a result that waited for a person, so it stays in the history.
    // One on top of a squashed parent stays in that of its branch, and lands as a copy too.
    let is_manual = job.settings.merge_strategy() == MergeStrategy::Manual;
    let resolves = Some(result).filter(|_| is_manual && (!is_rebased || is_on_copy));
    if job.task.run.is_some() {
        return Ok(Work { resolves, ..untouched(&objects, tip)? });
    }
    if let Some(feedback) = feedback {
        feedback.hints.extend(conflict_hints(&objects, &merged));
    }
    Ok(Work { start: tip, tree: merged.tree, resolves, conflicts: merged.conflicts })
}

/// Moves kept work on top of `start`. If it conflicts there, also says what its agent is to do.
pub(super) fn kept_onto(job: &Job<'_>, work: &Work, start: Id) -> Result<(Work, Option<Feedback>)> {
    let (repo, objects) = (job.cx.repo()?, job.cx.repo()?.objects()?);
    let merged = repo.merge(objects.tree_of(work.start)?, objects.tree_of(start)?, work.tree)?;
    let files = text::enumerate(merged.conflicts.iter().map(|path| path.display()));
    let conflict = (!files.is_empty()).then(|| Feedback {
        attempt: job.record.attempts.saturating_sub(1),
        hints: conflict_hints(&objects, &merged),
        ..Feedback::new(Step::Merge, format!("it conflicts with {} in {files}", job.branch_name()))
    });
    let conflicts = [work.conflicts.clone(), merged.conflicts].concat();
    Ok((Work { start, tree: merged.tree, resolves: work.resolves, conflicts }, conflict))
}
