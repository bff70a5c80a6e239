//! Takes a result that has passed to where it belongs: the checkout, a branch, or the base branch.

use super::{Job, apply, hooks, merge_queue, screen};
use crate::git::Id;
use crate::roles::Authority;
use crate::settings::keys;
use crate::store::{Candidate, Target, Work};
use crate::{Error, Feedback, Result, text};

pub(super) enum Delivered {
    Applied,
    Landed {
        branch: String,
        commit: Id,
    },
    /// It waits for a person, for this reason or just for their merge.
    Waits(Option<String>),
    /// The merge queue turned this commit down. Another attempt may put that right.
    Bounced(Feedback, Id),
    /// It rests on work that was thrown away, and must be done again.
    Outdated(String),
    /// Only a person can put this right.
    Stuck(String),
    Interrupted,
}

/// Fills in `candidate` as it learns more, so that an error loses none of that.
pub(super) fn deliver(
    job: &Job<'_>,
    candidate: &mut Option<Box<Candidate>>,
    accept_held: bool,
) -> Result<Delivered> {
    let found = candidate.take().map_or_else(|| adopt(job).map(Box::new), Ok)?;
    let candidate = &mut **candidate.insert(found);
    candidate.held_at_delivery.clear();
    let held = (!accept_held && !candidate.held.is_empty()).then(|| why_held(job, &candidate.held));
    let Target::Branch(base) = &job.target else {
        if held.is_some() {
            return Ok(Delivered::Waits(held));
        }
        let stopped = hooks::before_delivery(
            job,
            &candidate.work,
            &mut candidate.held_at_delivery,
            accept_held,
        )?;
        return match stopped {
            Some(stopped) => Ok(stopped),
            None if job.may_arrive()? => apply::apply(job.cx, &candidate.work),
            None => Ok(Delivered::Interrupted),
        };
    };
    let (repo, branches, log) = (job.cx.repo()?, job.branches()?, job.log(false)?);
    let git = repo.require_git()?;
    let commit = match &candidate.published {
        None => {
            let Work { start, tree, resolves, .. } = candidate.work;
            let checks = candidate.checks.iter().map(String::as_str);
            let message = merge_queue::message(
                job,
                &format!("praetor: task {}", job.task.id),
                &candidate.agent,
                checks,
            );
            let parents: Vec<_> = [start].into_iter().chain(resolves).collect();
            repo.commit(
                &Authority::HOST,
                tree,
                &parents,
                &message,
                job.settings.limit(&keys::SIGN_TIMEOUT),
            )?
        }
        Some((name, made)) => match git.branch(name)? {
            Some(branch) => {
                let edits = branch
                    .worktree
                    .as_deref()
                    .map(|folder| git.uncommitted(folder, false))
                    .transpose()?;
                if let (Some(folder), Some(edits @ [_, ..])) = (&branch.worktree, edits.as_deref())
                {
                    let files = text::enumerate(edits.iter().map(|path| path.display()));
                    return Ok(Delivered::Stuck(format!(
                        "{} has uncommitted edits in {files}; commit them first",
                        folder.display()
                    )));
                }
                branch.tip
            }
            None if repo.objects()?.contains(git.base(base)?.tip, *made).unwrap_or(false) => *made,
            None => {
                let kept = candidate.kept;
                return Ok(Delivered::Stuck(format!(
                    "its branch is gone; `git branch {name} {kept:.10}` brings the result back"
                )));
            }
        },
    };
    let delivered = if held.is_some() || !job.record.progress.land {
        Ok(Delivered::Waits(held))
    } else if !job.unmerged.is_empty() {
        let parents = text::enumerate(job.unmerged.iter().map(|(parent, _)| parent));
        Ok(Delivered::Waits(Some(format!("it builds on {parents}, which must be merged first"))))
    } else {
        // People may have added commits to the branch.
        let work = Work { tree: repo.objects()?.tree_of(commit)?, ..candidate.work.clone() };
        hooks::before_delivery(job, &work, &mut candidate.held_at_delivery, accept_held).and_then(
            |stopped| {
                stopped.map_or_else(|| merge_queue::land(job, base, candidate, commit, &log), Ok)
            },
        )
    };
    let was_added_to = candidate.published.as_ref().is_some_and(|(_, made)| *made != commit);
    let delivered = match delivered {
        // A command starts afresh on the new base, which would drop what a person added.
        Ok(Delivered::Bounced(feedback, _)) if was_added_to && job.task.run.is_some() => {
            let reason = feedback.reason;
            Ok(Delivered::Stuck(format!("{reason}, and running it again would drop your commits")))
        }
        other => other,
    };
    match &delivered {
        Ok(Delivered::Bounced(feedback, _)) => {
            log.line(&format!("praetor: not merged: {}", feedback.reason))
        }
        Ok(Delivered::Landed { branch, commit }) => {
            log.line(&format!("praetor: merged into {branch} as {commit:.10}"))
        }
        _ => {}
    }
    let keep_worktree = job.settings.is_on(&keys::KEEP_WORKTREES);
    if candidate.published.is_none()
        && (keep_worktree || !matches!(delivered, Ok(Delivered::Landed { .. })))
    {
        let name = branches.publish(commit)?;
        log.line(&format!("praetor: committed to {name} as {commit:.10}"));
        if keep_worktree {
            branches
                .open(&name, candidate.work.start)
                .map_or_else(|error| job.notice(error.brief()), drop);
        }
        candidate.published = Some((name, commit));
    }
    delivered
}

pub(super) fn why_held(job: &Job<'_>, held: &[String]) -> String {
    let (causes, name) = (held.join("; "), job.source.qualify(&job.task.id));
    format!("held, because it {causes}; release it with `praetor merge {name} --accept-held`")
}

/// A result that the store does not know: the task queue of the same name left it on a branch.
fn adopt(job: &Job<'_>) -> Result<Candidate> {
    let (repo, name) = (job.cx.repo()?, job.source.branch(&job.task.id));
    let git = repo.require_git()?;
    let tip = git
        .branch(&name)?
        .ok_or_else(|| {
            Error::host(format!("there is no branch {name} to merge"))
                .with_hint("`praetor reset` runs the task again")
        })?
        .tip;
    let (objects, base) = (repo.objects()?, git.base(job.branch_name())?.tip);
    let start = objects.fork_point(base, tip)?.ok_or_else(|| {
        Error::host(format!("{name} has no history in common with the base branch"))
    })?;
    let tree = objects.tree_of(tip)?;
    let protect = job.settings.list(&keys::PROTECT);
    let screened = screen(repo, objects.tree_of(start)?, tree, job.cx.project().prefix(), protect)?;
    job.branches()?.adopt()?;
    Ok(Candidate {
        work: Work { start, tree, resolves: None, conflicts: Vec::new() },
        kept: tip,
        // There is no attempt to fail, so a person decides.
        held: [screened.refused, screened.held].concat(),
        held_at_delivery: Vec::new(),
        agent: job.agent_name().into(),
        checks: Vec::new(),
        published: Some((name, tip)),
    })
}
