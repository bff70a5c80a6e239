//! The commit that a task starts from when its parents' results still wait on their branches.

use super::trailers;
use crate::base::{Result, text};
use crate::model::{CANNOT_STACK, Id};
use crate::workflow::Job;

pub(crate) enum Stacked {
    On {
        start: Id,
        /// The unmerged parents, each with the commit that holds its result.
        parents: Vec<(String, Id)>,
    },
    /// Why the results cannot be put together.
    Impossible(String),
}

/// Puts the results of the task's unmerged parents on top of `start`.
pub(crate) fn stack(job: &Job<'_>, mut start: Id) -> Result<Stacked> {
    let (repo, mut parents) = (job.cx.repo()?, Vec::new());
    let objects = repo.objects()?;
    for (parent, branch) in &job.unmerged {
        let Some(tip) = repo.require_git()?.branch(branch)?.map(|branch| branch.tip) else {
            return Ok(Stacked::Impossible(format!(
                "{CANNOT_STACK} {parent}: its branch {branch} is gone"
            )));
        };
        parents.push((parent.clone(), tip));
        if objects.contains(tip, start)? {
            start = tip;
        } else if !objects.contains(start, tip)? {
            let merged = repo.merge_commits(start, tip)?;
            if !merged.conflicts.is_empty() {
                let files = text::enumerate(merged.conflicts.iter().map(|path| path.display()));
                return Ok(Stacked::Impossible(format!(
                    "{CANNOT_STACK} {parent}, which conflicts in {files}; merge it first"
                )));
            }
            let message = format!("praetor: stack task {} on {parent}\n", job.task.id);
            start = trailers::commit(job, merged.tree, &[start, tip], &message)?;
        }
    }
    Ok(Stacked::On { start, parents })
}
