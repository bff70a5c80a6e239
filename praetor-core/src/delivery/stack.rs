//! The commit that a task starts from when its parents' results still wait on their branches.

use std::collections::HashSet;

use super::{Context, Job, trailers};
use crate::base::{Result, text};
use crate::git::Merged;
use crate::model::{Id, Reason, Status, Target, Work};
use crate::sources::Source;
use crate::workspace::starting_point;

pub(crate) enum Stacked {
    On {
        start: Id,
        /// The unmerged parents, each with the commit that holds its result.
        parents: Vec<(String, Id)>,
    },
    /// Why the results cannot be put together.
    Impossible(Reason),
}

/// Puts the results of the task's unmerged parents on top of `start`.
pub(crate) fn stack(job: &Job<'_>, mut start: Id) -> Result<Stacked> {
    let (repo, mut parents) = (job.cx.repo()?, Vec::new());
    let objects = repo.objects()?;
    for (parent, branch) in &job.unmerged {
        let impossible = |obstacle| {
            Ok(Stacked::Impossible(Reason::CannotStack { parent: parent.clone(), obstacle }))
        };
        let tip = match job.target {
            Target::PullRequest(_) => match for_pull_request(job, parent)? {
                None => return impossible(", whose result is for no pull request".into()),
                tip => tip,
            },
            _ => repo.require_git()?.branch(branch)?.map(|branch| branch.tip),
        };
        let Some(tip) = tip else {
            return impossible(format!(": its branch {branch} is gone"));
        };
        parents.push((parent.clone(), tip));
        // Whatever more it had of the base would show in its pull request as its own change.
        let needs_only_parents = matches!(job.target, Target::PullRequest(_))
            && parents.len() == 1
            && job.unmerged.len() == job.task.depends_on.len();
        if needs_only_parents || objects.contains(tip, start)? {
            start = tip;
        } else if !objects.contains(start, tip)? {
            let merged = merge_stacked(job.cx, job.source, parent, start, tip)?;
            if !merged.conflicts.is_empty() {
                let files = text::enumerate(merged.conflicts.iter().map(|path| path.display()));
                return impossible(format!(", which conflicts in {files}; merge it first"));
            }
            let message = format!("praetor: stack task {} on {parent}\n", job.task.id);
            start = trailers::commit(job, merged.tree, &[start, tip], &message)?;
        }
    }
    Ok(Stacked::On { start, parents })
}

/// The commit of a parent that a pull request can be stacked on: the last one that was pushed, or
/// else the first that will be.
fn for_pull_request(job: &Job<'_>, parent: &str) -> Result<Option<Id>> {
    let progress = job.cx.store().record(job.source.name(), parent)?.unwrap_or_default().progress;
    let pushed = progress.pull.as_ref().and_then(|pull| pull.passed.last().copied());
    let result = progress.candidate.as_ref().filter(|_| progress.is_for_pull_request());
    Ok(pushed.or(result.map(|result| result.commit())))
}

/// Merges `commit`, the result of `task`, into `start`, with the unmerged results below it. Those
/// that have landed as a squash count as merged, which git cannot tell from the history.
pub(crate) fn merge_stacked(
    cx: &Context,
    source: &Source,
    task: &str,
    start: Id,
    commit: Id,
) -> Result<Merged> {
    let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
    let (mut open, mut seen, mut parents) =
        (vec![(task.to_owned(), commit)], HashSet::new(), vec![start]);
    while let Some((task, result)) = open.pop() {
        if !seen.insert(result) || !objects.has_commit(result) || repo.contains(start, result)? {
            continue;
        }
        match cx.store().record(source.name(), &task)? {
            Some(record) if record.status == Status::Done && result != commit => {
                parents.push(result)
            }
            Some(record) => open.extend(record.progress.stacked_on),
            None => {}
        }
    }
    let ours = match parents[..] {
        [_] => start,
        _ => objects.keep_tree(
            objects.tree_of(start)?,
            &parents,
            "praetor: a base, with what it has as squashes\n",
        )?,
    };
    repo.merge_commits(ours, commit)
}

/// The commit that the work starts from, without the unmerged results that it is stacked on.
pub(crate) fn trusted_start(job: &Job<'_>, work: &Work) -> Result<Id> {
    if job.target == Target::Checkout && job.unmerged.is_empty() {
        return Ok(work.start);
    }
    let base = starting_point(job.cx, &job.target)?;
    if job.target == Target::Checkout || base == work.start {
        return Ok(base);
    }
    Ok(job.cx.repo()?.objects()?.fork_point(work.start, base)?.unwrap_or(base))
}
