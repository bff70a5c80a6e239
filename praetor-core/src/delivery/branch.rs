//! Delivers a result to a branch of its own, and from there through the merge queue to the base.

use super::holds::{releases_holds, stopped};
use super::{Context, Job, Route, journal, push, trailers};
use crate::base::{Result, text};
use crate::config::keys;
use crate::model::{Arrival, Candidate, Delivered, EventKind, Id, Reason, Record, Work};
use crate::sources::Source;

pub(super) struct ToBranch {
    pub(super) base: String,
}

impl Route for ToBranch {
    fn deliver(&self, job: &Job<'_>, result: &mut Candidate) -> Result<Delivered> {
        to_branch(job, &self.base, result)
    }

    fn settle(&self, cx: &Context, _: &Record, result: &Candidate) -> Result<Option<Arrival>> {
        self.recover(cx)?;
        let Some(branch) = cx.repo()?.require_git()?.branch(&self.base)? else { return Ok(None) };
        let commit = journal::landed(cx, result, result.commit(), (&self.base, branch.tip))?;
        Ok(commit.map(|commit| Arrival::Landed { branch: branch.name, commit, checked_as: None }))
    }

    fn recover(&self, cx: &Context) -> Result<()> {
        journal::roll_back_interrupted(cx, &self.base)
    }

    fn push(&self, cx: &Context, source: &Source) -> Result<()> {
        push::push(cx, source, &self.base)
    }
}

/// The commit that holds a result.
pub(super) enum ResultCommit {
    Found(Id),
    /// A person has to put this right first.
    Missing(Reason),
}

fn to_branch(job: &Job<'_>, base: &str, candidate: &mut Candidate) -> Result<Delivered> {
    let commit = match commit_of(job, base, candidate)? {
        ResultCommit::Found(commit) => commit,
        ResultCommit::Missing(reason) => return Ok(Delivered::Stuck(reason)),
    };
    match try_landing(job, base, candidate, commit) {
        queued @ Ok(Delivered::Queued(_)) => queued,
        delivered => conclude(job, candidate, commit, delivered),
    }
}

/// Ends the delivery of `commit`. A result that has not landed gets its branch.
pub(super) fn conclude(
    job: &Job<'_>,
    candidate: &mut Candidate,
    commit: Id,
    delivered: Result<Delivered>,
) -> Result<Delivered> {
    let (branches, log) = (job.branches()?, job.log(false)?);
    let was_added_to = candidate.published.as_ref().is_some_and(|(_, made)| *made != commit);
    let delivered = match delivered {
        // A command starts afresh on the new base, which would drop what a person added.
        Ok(Delivered::Bounced(feedback, _)) if was_added_to && job.task.run.is_some() => {
            Ok(Delivered::Stuck(Reason::WouldDropCommits { objection: feedback.reason }))
        }
        other => other,
    };
    match &delivered {
        Ok(Delivered::Bounced(feedback, _)) => {
            log.line(&format!("praetor: not merged: {}", feedback.reason))
        }
        Ok(Delivered::Arrived(Arrival::Landed { branch, commit, .. })) => {
            log.line(&format!("praetor: merged into {branch} as {commit:.10}"))
        }
        _ => {}
    }
    let keep_worktree = job.settings.is_on(&keys::KEEP_WORKTREES);
    if candidate.published.is_none()
        && (keep_worktree || !matches!(delivered, Ok(Delivered::Arrived(_))))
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

/// Puts a result that has no commit yet on the task's branch, and takes it no further.
pub(crate) fn present(job: &Job<'_>, base: &str, candidate: &mut Candidate) -> Result<()> {
    if let ResultCommit::Found(commit) = commit_of(job, base, candidate)? {
        conclude(job, candidate, commit, Ok(Delivered::Waits(None)))?;
    }
    Ok(())
}

/// The commit to land: the tip of the result's branch, or else a new one. A result with no changes
/// gets no commit of its own.
pub(super) fn commit_of(job: &Job<'_>, base: &str, candidate: &Candidate) -> Result<ResultCommit> {
    let (repo, Work { start, tree, resolves, .. }) = (job.cx.repo()?, &candidate.work);
    let Some((name, made)) = &candidate.published else {
        let parents: Vec<_> = [*start].into_iter().chain(*resolves).collect();
        return match candidate.unchanged {
            Some(_) => Ok(ResultCommit::Found(*start)),
            None => trailers::task_commit(job, candidate, *tree, &parents).map(ResultCommit::Found),
        };
    };
    let git = repo.require_git()?;
    let Some(branch) = git.branch(name)? else {
        let is_merged = repo.objects()?.contains(git.base(base)?.tip, *made).unwrap_or(false);
        return Ok(match is_merged {
            true => ResultCommit::Found(*made),
            false => ResultCommit::Missing(Reason::BranchGone {
                branch: name.clone(),
                kept: candidate.kept,
            }),
        });
    };
    if let Some(folder) = &branch.worktree
        && let edits @ [_, ..] = &git.uncommitted(folder, false)?[..]
    {
        let (folder, files) =
            (folder.display().to_string(), text::enumerate(edits.iter().map(|it| it.display())));
        return Ok(ResultCommit::Missing(Reason::WorktreeEdited { folder, files }));
    }
    Ok(ResultCommit::Found(branch.tip))
}

/// Sends `commit` to the merge queue, unless it is to wait.
fn try_landing(
    job: &Job<'_>,
    base: &str,
    candidate: &mut Candidate,
    commit: Id,
) -> Result<Delivered> {
    let (progress, name) = (&job.record.progress, job.source.qualify(&job.task.id));
    let waits = |reason| Ok(Delivered::Waits(Some(reason)));
    // A result that has yet to get its branch is a repair, which the approval extends to.
    if let Some(approval) = progress.approval.filter(|_| candidate.published.is_some())
        && approval.commit != commit
    {
        return waits(Reason::BranchMoved { approved: approval.commit, name });
    }
    let unchanged = candidate.unchanged.clone().filter(|_| commit == candidate.work.start);
    let (is_empty, needs_merge) =
        (unchanged.is_some(), unchanged.as_ref().is_none_or(|it| !it.is_reported));
    let is_held = !candidate.held.is_empty() && !releases_holds(job, commit);
    match &progress.redone {
        Some(why) if !is_held => {
            return waits(Reason::Redone { why: why.clone(), name });
        }
        None if !is_held && !progress.land && needs_merge => {
            let reason = unchanged.map(|it| Reason::EmptyResult { answer: it.reason });
            return Ok(Delivered::Waits(reason));
        }
        _ => {}
    }
    // The merge queue can take a result together with its parents.
    match job.follows_parents {
        _ if is_held || job.unmerged.is_empty() => {}
        false => return waits(job.builds_on()),
        true if is_empty => return Ok(Delivered::Queued(commit)),
        true => {}
    }
    // People may have added commits to the branch.
    let work = Work { tree: job.cx.repo()?.objects()?.tree_of(commit)?, ..candidate.work.clone() };
    match stopped(job, candidate, commit, &work)? {
        Some(stopped) => Ok(stopped),
        None if !is_empty => Ok(Delivered::Queued(commit)),
        None if job.lock_delivery()? => {
            job.emit(EventKind::MergeStarted);
            Ok(Delivered::Arrived(Arrival::Unchanged { branch: Some(base.into()) }))
        }
        None => Ok(Delivered::Interrupted),
    }
}
