//! Results that wait on a branch, and that the store has no record of.

use super::{Gates, Job, fork};
use crate::base::{Error, Result};
use crate::git::CHECKS_TRAILER;
use crate::model::{Candidate, Id, Work};

/// The result on the task's usual branch. The task queue of the same name may have left it there.
pub(super) fn adopt(job: &Job<'_>) -> Result<Candidate> {
    let (repo, name) = (job.cx.repo()?, job.source.branch(&job.task.id));
    let git = repo.require_git()?;
    let tip = git
        .branch(&name)?
        .ok_or_else(|| {
            Error::host(format!("there is no branch {name} to merge"))
                .with_hint("`praetor reset` runs the task again")
        })?
        .tip;
    let objects = repo.objects()?;
    let is_merged = objects.contains(git.base(job.branch_name())?.tip, tip)?;
    let start = fork(repo, job.branch_name(), None, tip)?.or(is_merged.then_some(tip)).ok_or_else(
        || Error::host(format!("{name} has no history in common with the base branch")),
    )?;
    let tree = objects.tree_of(tip)?;
    let log = job.log(false)?;
    let screened = job.screen(objects.tree_of(start)?, &Work::new(start, tree), &log)?;
    screened.noted.iter().for_each(|note| log.line(&format!("praetor: {note}")));
    job.branches()?.adopt()?;
    Ok(Candidate {
        // There is no attempt to fail, so a person decides.
        held: [screened.refused, screened.held, lost_record(job, start, tip)?].concat(),
        published: Some((name, tip)),
        ..Candidate::new(Work::new(start, tree), tip, job.agent_name().into())
    })
}

/// What stands against a result that praetor made and has no record of, as in a copy of a project.
fn lost_record(job: &Job<'_>, start: Id, tip: Id) -> Result<Vec<String>> {
    let (repo, objects) = (job.cx.repo()?, job.cx.repo()?.objects()?);
    let commits = objects.commits_since(start, tip)?.into_iter();
    let checks: Vec<_> = commits.filter_map(|it| objects.trailer(it, CHECKS_TRAILER)).collect();
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    job.notice("its record is lost, so only the gates and hooks of today apply to it".into());
    let gates = Gates::of(job, repo.require_git()?.base(job.branch_name())?.tip, [])?;
    let is_known = |name: &&str| {
        matches!(*name, "none" | "verify") || gates.checks().any(|gate| gate.name == *name)
    };
    let gone = checks.iter().flat_map(|names| names.split(", ")).filter(|name| !is_known(name));
    let mut held: Vec<_> =
        gone.map(|name| format!("ran under the gate {name}, which is gone")).collect();
    if job.cx.shared.registry.hooks.fresh().is_some() {
        held.push("has lost its record, and a hook may have held it".into());
    }
    Ok(held)
}
