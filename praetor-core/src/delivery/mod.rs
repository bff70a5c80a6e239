//! Takes a result that has passed to where it belongs: the checkout, a branch, or the base branch.
//!
//! Nothing outside this module commits, moves a branch or pushes.

mod adopt;
mod apply;
mod branches;
mod context;
mod journal;
mod merge_queue;
mod own_change;
mod parents;
mod push;
mod stack;
mod trailers;
mod trusted;

pub(crate) use self::branches::{Branches, branch_name, branch_of};
pub(crate) use self::context::Context;
pub(crate) use self::journal::{Arrival, roll_back_interrupted, settle};
pub(crate) use self::own_change::{OwnChange, fork};
pub(crate) use self::parents::{Parent, landed_parents, missing_parent};
pub(crate) use self::push::push;
pub(crate) use self::stack::{Stacked, stack};
pub(crate) use self::trailers::landed_elsewhere;
pub(crate) use self::trusted::{commit_to_new_branch, push_branch};
use crate::base::{Log, Result, text};
use crate::config::keys;
use crate::git::Authority;
use crate::model::{BUILDS_ON, Candidate, EventKind, Feedback, Id, Target, Work};
use crate::workflow::{Job, hooks};

/// The user's own rights. It is private, so that only this module has them.
struct Host;

impl Authority for Host {}

pub(crate) enum Delivered {
    Arrived(Arrival),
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
pub(crate) fn deliver(job: &Job<'_>, candidate: &mut Option<Box<Candidate>>) -> Result<Delivered> {
    let found = candidate.take().map_or_else(|| adopt::adopt(job).map(Box::new), Ok)?;
    let candidate = &mut **candidate.insert(found);
    candidate.held_at_delivery.clear();
    match &job.target {
        Target::Checkout => to_checkout(job, candidate),
        Target::Branch(base) => to_branch(job, base, candidate),
    }
}

fn to_checkout(job: &Job<'_>, candidate: &mut Candidate) -> Result<Delivered> {
    let work = candidate.work.clone();
    match stopped(job, candidate, candidate.kept, &work)? {
        Some(stopped) => Ok(stopped),
        None if !job.lock_delivery()? => Ok(Delivered::Interrupted),
        None if candidate.unchanged.is_some() => {
            Ok(Delivered::Arrived(Arrival::Unchanged { branch: None }))
        }
        None => apply::apply(job.cx, &work),
    }
}

fn to_branch(job: &Job<'_>, base: &str, candidate: &mut Candidate) -> Result<Delivered> {
    let (branches, log) = (job.branches()?, job.log(false)?);
    let commit = match commit_of(job, base, candidate)? {
        Ok(commit) => commit,
        Err(reason) => return Ok(Delivered::Stuck(reason)),
    };
    let was_added_to = candidate.published.as_ref().is_some_and(|(_, made)| *made != commit);
    let delivered = match try_landing(job, base, candidate, commit, &log) {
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
        Ok(Delivered::Arrived(Arrival::Landed { branch, commit })) => {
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

/// The commit to land: the tip of the result's branch, or else a new one. A result with no changes
/// gets no commit of its own. The inner error says why there is none.
fn commit_of(job: &Job<'_>, base: &str, candidate: &Candidate) -> Result<Result<Id, String>> {
    let (repo, Work { start, tree, resolves, .. }) = (job.cx.repo()?, &candidate.work);
    let Some((name, made)) = &candidate.published else {
        let parents: Vec<_> = [*start].into_iter().chain(*resolves).collect();
        return match candidate.unchanged {
            Some(_) => Ok(Ok(*start)),
            None => trailers::task_commit(job, candidate, *tree, &parents).map(Ok),
        };
    };
    let git = repo.require_git()?;
    let Some(branch) = git.branch(name)? else {
        let is_merged = repo.objects()?.contains(git.base(base)?.tip, *made).unwrap_or(false);
        let kept = candidate.kept;
        return Ok(Some(*made).filter(|_| is_merged).ok_or_else(|| {
            format!("its branch is gone; `git branch {name} {kept:.10}` brings the result back")
        }));
    };
    if let Some(folder) = &branch.worktree
        && let edits @ [_, ..] = &git.uncommitted(folder, false)?[..]
    {
        let (folder, files) =
            (folder.display(), text::enumerate(edits.iter().map(|it| it.display())));
        return Ok(Err(format!("{folder} has uncommitted edits in {files}; commit them first")));
    }
    Ok(Ok(branch.tip))
}

/// Lands `commit`, unless it is to wait.
fn try_landing(
    job: &Job<'_>,
    base: &str,
    candidate: &mut Candidate,
    commit: Id,
    log: &Log,
) -> Result<Delivered> {
    let (progress, name) = (&job.record.progress, job.source.qualify(&job.task.id));
    let waits = |reason| Ok(Delivered::Waits(Some(reason)));
    // A result that has yet to get its branch is a repair, which the approval extends to.
    if let Some(approval) = progress.approval.filter(|_| candidate.published.is_some())
        && approval.commit != commit
    {
        return waits(format!(
            "its branch has moved since {:.10} was approved; read `praetor diff {name}`, then merge it again",
            approval.commit
        ));
    }
    let unchanged = candidate.unchanged.clone().filter(|_| commit == candidate.work.start);
    let (is_empty, needs_merge) =
        (unchanged.is_some(), unchanged.as_ref().is_none_or(|it| !it.is_reported));
    let is_held = !candidate.held.is_empty() && !releases_holds(job, commit);
    match &progress.redone {
        Some(why) if !is_held => {
            return waits(format!(
                "it was redone, because {why}; read `praetor diff {name}`, then merge it again"
            ));
        }
        None if !is_held && !progress.land && needs_merge => {
            let reason =
                unchanged.map(|it| format!("waits for `praetor merge`, with {}", it.reason));
            return Ok(Delivered::Waits(reason));
        }
        _ => {}
    }
    if !is_held && !job.unmerged.is_empty() {
        let parents = text::enumerate(job.unmerged.iter().map(|(parent, _)| parent));
        return waits(format!("{BUILDS_ON} {parents}, which must be merged first"));
    }
    // People may have added commits to the branch.
    let work = Work { tree: job.cx.repo()?.objects()?.tree_of(commit)?, ..candidate.work.clone() };
    match stopped(job, candidate, commit, &work)? {
        Some(stopped) => Ok(stopped),
        None if !is_empty => merge_queue::land(job, base, candidate, commit, log),
        None if job.lock_delivery()? => {
            job.emit(EventKind::MergeStarted);
            Ok(Delivered::Arrived(Arrival::Unchanged { branch: Some(base.into()) }))
        }
        None => Ok(Delivered::Interrupted),
    }
}

/// What becomes of a result that is held, or that hooks stop.
fn stopped(
    job: &Job<'_>,
    candidate: &mut Candidate,
    commit: Id,
    work: &Work,
) -> Result<Option<Delivered>> {
    let is_released = releases_holds(job, commit);
    if !is_released && !candidate.held.is_empty() {
        return Ok(Some(held(job, &candidate.held)));
    }
    let mut holds = Vec::new();
    Ok(match hooks::before_delivery(job, work, &mut holds)? {
        Some(_) if job.is_cancelled() => Some(Delivered::Interrupted),
        Some(failure) => Some(Delivered::Stuck(failure.reason)),
        None if holds.is_empty() || is_released => None,
        None => {
            candidate.held_at_delivery = holds;
            Some(held(job, &candidate.held_at_delivery))
        }
    })
}

/// A person accepts what they saw, and not what an agent has made of it since.
fn releases_holds(job: &Job<'_>, commit: Id) -> bool {
    job.record.progress.approval.is_some_and(|it| it.accept_held && it.commit == commit)
}

fn held(job: &Job<'_>, causes: &[String]) -> Delivered {
    let (causes, name) = (causes.join("; "), job.source.qualify(&job.task.id));
    let remedy = format!("release it with `praetor merge {name} --accept-held`");
    Delivered::Waits(Some(format!("held, because it {causes}; {remedy}")))
}
