//! What a merge on the forge means for its task.

use std::time::Duration;

use super::connection::Connection;
use super::{Result, lineage};
use crate::delivery::parents::{Fate, fate_of};
use crate::delivery::{Job, PullRequest, journal};
use crate::model::{Arrival, Candidate, Delivered, Id, Landing, MergedAs, Pull, Reason, Status};

/// Notes that `found` was merged as `commit`.
pub(super) fn note(
    job: &Job<'_>,
    to: &Connection,
    pull: &mut Pull,
    (found, commit): (&PullRequest, &str),
) -> Result<()> {
    let (repo, commit): (_, Id) = (job.cx.repo()?, commit.parse()?);
    if pull.merged.is_none() {
        let head = found.head.parse().ok().or(pull.head).unwrap_or(commit);
        if !repo.objects()?.has_commit(commit) {
            to.fetch(job.cx, &found.base)?;
        }
        // People may have forced a commit off the branch, and merged it, since the last look.
        let has_head = to.obtain(job.cx, head)?;
        let objects = repo.objects()?;
        let is_in = |tip, commit| objects.contains(tip, commit).unwrap_or(false);
        pull.note_dropped(|it| is_in(head, it) || is_in(commit, it));
        // A forge's word for the head can follow the branch, so the merge is made again.
        let gives_same_tree = || {
            let again = repo.merge_commits(objects.parent_of(commit)?, head).ok()?;
            Some(again.tree == objects.tree_of(commit).ok()?)
        };
        let was_merged = has_head && (is_in(commit, head) || gives_same_tree() == Some(true));
        pull.merged_head = was_merged.then_some(head);
    }
    pull.merged = Some(MergedAs { into: found.base.clone(), commit });
    Ok(())
}

/// A task is done once its work is on the base branch. Work that was merged into a parent's branch
/// gets there with that parent, unless people take it off again. Returns `None` if it has missed that
/// parent's merge, and needs a new pull request.
pub(super) fn conclude(
    job: &Job<'_>,
    to: &Connection,
    result: &Candidate,
    pull: &mut Pull,
) -> Result<Option<Delivered>> {
    let Some(merged) = pull.merged.clone() else { return Ok(None) };
    let Some((parent, record)) = lineage::carrier(job, job.task.id.as_str(), &merged)? else {
        let tip = to.base_tip(job.cx, Duration::ZERO)?;
        // No task needs the user's own branch, so it may as well stay behind.
        let landing = Landing::of(job.source.name(), &job.task, result, tip, tip);
        let has_followed = journal::fast_forward(job.cx, &to.base, tip, landing).unwrap_or(false);
        if !has_followed && job.cx.is_first_mention("base left behind") {
            let (base, remote) = (&to.base, &to.remote);
            job.notice(format!(
                "your {base} is left as it is; `git pull {remote} {base}` brings the merged work in"
            ));
        }
        return arrive(job, result, pull, merged).map(Some);
    };
    let carrier = *record.progress.pull.unwrap_or_default();
    let repo = job.cx.repo()?;
    let is_lost_at = |tip| -> Result<bool> {
        let objects = repo.objects()?;
        Ok(match fate_of(&objects, &result.work, tip)? {
            Fate::Present => false,
            Fate::Undone => true,
            Fate::Absent => !objects.contains(tip, merged.commit)?,
        })
    };
    let name = job.source.qualify(&job.task.id);
    let taken_off =
        Ok(Some(Delivered::Closed(Reason::TakenOffParent { parent: parent.clone(), name })));
    let landed = match (record.status, carrier.merged) {
        (Status::Done, Some(landed)) => landed,
        (Status::Cancelled, _) => {
            let name = job.source.qualify(&parent.parse()?);
            return Ok(Some(Delivered::Waits(Some(Reason::ParentCancelled { parent, name }))));
        }
        _ if to.fetch(job.cx, &merged.into)?.map_or(Ok(false), is_lost_at)? => return taken_off,
        _ => return Ok(Some(Delivered::Waits(Some(Reason::MergedIntoParent { parent })))),
    };
    to.base_tip(job.cx, Duration::ZERO)?;
    let objects = repo.objects()?;
    let (start, tree) = (objects.tree_of(result.work.start)?, objects.tree_of(landed.commit)?);
    if !repo.merge(start, tree, result.work.tree)?.adds_nothing_to(tree) {
        // A forge's word for the head of a merged pull request can follow its branch, and so proves nothing.
        let head =
            carrier.merged_head.or(carrier.published.filter(|it| !carrier.dropped.contains(it)));
        let mut tips = Vec::from_iter(head.into_iter().chain([landed.commit]));
        let was_carried =
            tips.iter().any(|it| objects.contains(*it, merged.commit).unwrap_or(false));
        // The parent may have landed by way of its own parents' branches.
        let below = lineage::ancestors(job, &parent)?;
        tips.extend(below.iter().filter_map(|(_, it)| it.progress.pull.as_ref()?.merged_head));
        let is_undone =
            |tip| fate_of(&objects, &result.work, tip).is_ok_and(|it| it == Fate::Undone);
        if tips.into_iter().any(is_undone) {
            return taken_off;
        }
        if !was_carried {
            // Work that only came too late is still on that branch.
            if to.fetch(job.cx, &merged.into)?.or(head).map_or(Ok(true), is_lost_at)? {
                return taken_off;
            }
            job.notice(format!(
                "it was merged into the branch of {parent} after that had landed, so it gets a new pull request"
            ));
            return Ok(None);
        }
    }
    pull.merged = Some(landed.clone());
    let arrival = Arrival::Landed { branch: landed.into, commit: landed.commit, checked_as: None };
    Ok(Some(Delivered::Arrived(arrival)))
}

fn arrive(job: &Job<'_>, result: &Candidate, pull: &Pull, merged: MergedAs) -> Result<Delivered> {
    let (objects, MergedAs { into, commit }) = (job.cx.repo()?.objects()?, merged);
    let (own, tree) = (result.commit(), objects.tree_of(commit).ok());
    if !pull.passed.contains(&own) && tree != Some(result.work.tree) {
        job.notice(format!("its pull request was merged without its latest result, {own:.10}"));
    }
    let is_checked = |it| objects.tree_of(it).ok() == tree;
    if tree.is_some() && !pull.passed.iter().copied().chain([own]).any(is_checked) {
        job.notice(format!(
            "the forge merged it as {commit:.10}, a tree that praetor has not checked"
        ));
    }
    job.log(false)?.line(&format!("praetor: merged into {into} as {commit:.10}"));
    Ok(Delivered::Arrived(Arrival::Landed { branch: into, commit, checked_as: None }))
}
