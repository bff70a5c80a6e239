//! Commits a result for its pull request, and decides whether that commit may leave this machine.

use super::{foundation, revision};
use crate::base::Result;
use crate::config::keys;
use crate::delivery::branch::{self, ResultCommit};
use crate::delivery::holds::{held, releases_holds, stopped};
use crate::delivery::{Context, Gates, Job, Route, Unpushed, journal, push, trailers};
use crate::model::{Arrival, Candidate, Delivered, Id, Layer, Reason, Record, Work};
use crate::sources::Source;
use crate::steps::adds_secret;
use crate::workspace::starting_point;

pub(in crate::delivery) struct ToPullRequest {
    pub(in crate::delivery) base: String,
}

impl Route for ToPullRequest {
    fn deliver(&self, job: &Job<'_>, result: &mut Candidate) -> Result<Delivered> {
        let commit = match &result.published {
            None => commit(job, result)?,
            Some(_) => match branch::commit_of(job, job.branch_name(), result)? {
                ResultCommit::Found(commit) => commit,
                ResultCommit::Missing(reason) => return Ok(Delivered::Stuck(reason)),
            },
        };
        let delivered = clear(job, result, commit);
        branch::conclude(job, result, commit, delivered)
    }

    /// Only the forge knows whether it was merged, and `withdrawal` asks it.
    fn settle(&self, _: &Context, _: &Record, _: &Candidate) -> Result<Option<Arrival>> {
        Ok(None)
    }

    fn recover(&self, cx: &Context) -> Result<()> {
        journal::roll_back_interrupted(cx, &self.base)
    }

    /// A task with a `merge_strategy` of its own may have landed on the local branch.
    fn push(&self, cx: &Context, source: &Source) -> Result<()> {
        let is_due = cx.settings.is_on(&keys::PUSH)
            && Unpushed::of(cx.project(), cx.repo()?.require_git()?, &self.base)?.is_some();
        if is_due { push::push(cx, source, &self.base) } else { Ok(()) }
    }
}

/// A commit of the result's tree that holds both its start and the pull request's head, so that
/// pushing it needs no force.
fn commit(job: &Job<'_>, result: &Candidate) -> Result<Id> {
    let (objects, progress) = (job.cx.repo()?.objects()?, &job.record.progress);
    let Work { start, tree, resolves, .. } = result.work;
    let mut parents = Vec::from_iter(resolves);
    for part in foundation::parts(&objects, start) {
        if !resolves.map_or(Ok(false), |head| objects.contains(head, part))? {
            parents.push(part);
        }
    }
    if let [only] = parents[..]
        && objects.tree_of(only)? == tree
    {
        return Ok(only);
    }
    let update = progress.revision.as_ref().filter(|_| job.record.is_being_updated());
    match update.filter(|it| !it.message.is_empty()) {
        Some(update) => trailers::commit(job, tree, &parents, &update.message),
        None => {
            // A forge tells the people whom a commit's message names. A word joiner has no width.
            let summary = result.summary.replace('@', "@\u{2060}");
            trailers::task_commit(job, &Candidate { summary, ..result.clone() }, tree, &parents)
        }
    }
}

fn clear(job: &Job<'_>, result: &mut Candidate, commit: Id) -> Result<Delivered> {
    let (progress, name) = (&job.record.progress, job.source.qualify(&job.task.id));
    if let Some(approval) = progress.approval.filter(|_| result.published.is_some())
        && approval.commit != commit
    {
        let moved = Reason::BranchMoved { approved: approval.commit, name };
        return Ok(Delivered::Waits(Some(moved)));
    }
    forget_released_holds(job, result)?;
    // What a person has added may have ended the hold, so that is screened first.
    if !result.held.is_empty() && !releases_holds(job, commit) && !was_added_to(result, commit) {
        return Ok(held(job, &result.held));
    }
    if let Some(unchecked) = check_again(job, result, commit)? {
        return Ok(unchecked);
    }
    if !result.is_cleared {
        let work = result.work.clone();
        if let Some(stopped) = stopped(job, result, commit, &work)? {
            return Ok(stopped);
        }
    }
    let is_empty = result.unchanged.is_some() && progress.pull.is_none();
    Ok(match job.lock_delivery()? {
        false => Delivered::Interrupted,
        true if is_empty && job.unmerged.is_empty() => {
            Delivered::Arrived(Arrival::Unchanged { branch: Some(job.branch_name().into()) })
        }
        true => Delivered::Cleared,
    })
}

/// No merge queue comes after this, so `commit` must have passed every gate by now. Says what
/// happens instead if it has not.
fn check_again(job: &Job<'_>, result: &Candidate, commit: Id) -> Result<Option<Delivered>> {
    let (start, base) = (result.work.start, job.branch_name());
    if Gates::of(job, start, [])?.unreadable.is_some() {
        let tip = starting_point(job.cx, &job.target)?;
        let Some(error) = Gates::of(job, tip, [])?.unreadable else {
            let onto = foundation::join(job, [start, tip])?;
            return revision::update(job, result, (commit, start), (onto.commit, base)).map(Some);
        };
        let reason = Reason::GatesUnreadable { base: base.into(), error: error.to_string() };
        return Ok(Some(Delivered::Stuck(reason)));
    }
    let mut gates = job.settings.gates().iter().filter(|it| it.required && it.layer == Layer::Flag);
    let has_new_gate =
        result.published.is_some() && gates.any(|it| !result.checks.contains(&it.name));
    if !was_added_to(result, commit) && !has_new_gate {
        return Ok(None);
    }
    let start = foundation::under(job, commit, start, &[])?;
    let objects = job.cx.repo()?.objects()?;
    let changes = objects.changes(objects.tree_of(result.work.start)?, result.work.tree)?;
    if !result.is_cleared && adds_secret(&objects, &changes)? {
        job.notice("its commits are joined into one, as an earlier one has a likely secret".into());
        return revision::flatten(job, result, commit, start).map(Some);
    }
    revision::update(job, result, (commit, start), (start, base)).map(Some)
}

fn was_added_to(result: &Candidate, commit: Id) -> bool {
    result.published.as_ref().is_some_and(|(_, made)| *made != commit)
}

/// A hold that a person has released stays released in later results, for as long as those leave
/// what was held alone.
fn forget_released_holds(job: &Job<'_>, result: &mut Candidate) -> Result<()> {
    let Some(released) = job.record.progress.released.as_ref().filter(|_| !result.held.is_empty())
    else {
        return Ok(());
    };
    let (repo, objects, log) = (job.cx.repo()?, job.cx.repo()?.objects()?, job.log(false)?);
    let (start, tree) = (objects.tree_of(result.work.start)?, result.work.tree);
    let carried = repo.merge(objects.tree_of(released.start)?, start, released.tree)?.tree;
    let holds_since = |before| job.screen(before, &result.work, &log).map(|it| it.held);
    let unchanged = match carried == tree {
        true => result.held.clone(),
        false if holds_since(carried)?.is_empty() => holds_since(start)?,
        false => Vec::new(),
    };
    result.held.retain(|cause| !(released.causes.contains(cause) && unchanged.contains(cause)));
    Ok(())
}
