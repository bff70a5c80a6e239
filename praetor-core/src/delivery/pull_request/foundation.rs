//! What a pull request's own change rests on: a state of the base branch, and its parents' results.
//!
//! The change is always taken against that, and never against a merge base. So it moves cleanly onto
//! a base that has its parent as a squash or a rebase.

use crate::base::{Error, Result};
use crate::delivery::Job;
use crate::git::Objects;
use crate::model::{Id, Unjudged};
use crate::workspace::starting_point;

/// The message of a commit that only stands for its parents. It is on no branch.
const JOINT: &str = "praetor: what a pull request rests on\n";

pub(super) struct Foundation {
    pub(super) commit: Id,
    /// Whether its parts merge without a conflict.
    pub(super) is_sound: bool,
}

/// The real commits that `start` stands for.
pub(super) fn parts(objects: &Objects, start: Id) -> Vec<Id> {
    match objects.message(start) == JOINT {
        true => objects.parents(start).into_iter().flat_map(|it| parts(objects, it)).collect(),
        false => vec![start],
    }
}

/// One commit that holds all of these.
pub(super) fn join(job: &Job<'_>, commits: impl IntoIterator<Item = Id>) -> Result<Foundation> {
    let (repo, objects) = (job.cx.repo()?, job.cx.repo()?.objects()?);
    let is_in = |commit, ancestor| objects.contains(commit, ancestor).unwrap_or(false);
    let mut latest = Vec::new();
    for next in commits.into_iter().flat_map(|it| parts(&objects, it)) {
        if !latest.iter().any(|it| is_in(*it, next)) {
            latest.retain(|it| !is_in(next, *it));
            latest.push(next);
        }
    }
    let (&first, rest) = latest
        .split_first()
        .ok_or_else(|| Error::host("its branch has no history in common with the base branch"))?;
    rest.iter().try_fold(Foundation { commit: first, is_sound: true }, |below, &next| {
        let merged = repo.merge_commits(below.commit, next)?;
        let commit = objects.keep_tree(merged.tree, &[below.commit, next], JOINT)?;
        Ok(Foundation { commit, is_sound: below.is_sound && merged.conflicts.is_empty() })
    })
}

/// What `head` rests on. It began on `start`, and people may since have rebased it, or brought in
/// more of the base branch or of its `parents`' branches.
pub(super) fn under(job: &Job<'_>, head: Id, start: Id, parents: &[Id]) -> Result<Id> {
    let objects = job.cx.repo()?.objects()?;
    let mut found = parts(&objects, start);
    found.retain(|part| objects.contains(head, *part).unwrap_or(false));
    for other in [starting_point(job.cx, &job.target)?].iter().chain(parents) {
        found.extend(objects.fork_point(head, *other)?);
    }
    join(job, found).map(|foundation| foundation.commit)
}

/// Where a revision's kept work is judged. It stays where it is, unless that fails a gate by itself.
pub(crate) fn start_of_revision(job: &Job<'_>, kept: &Unjudged) -> Result<Id> {
    if kept.red_gate.is_none() { Ok(kept.work.start) } else { with_base(job, kept.work.start) }
}

/// The start of a revision joined with the base as it is now, unless the two conflict.
pub(crate) fn with_base(job: &Job<'_>, start: Id) -> Result<Id> {
    let moved = join(job, [start, starting_point(job.cx, &job.target)?])?;
    Ok(if moved.is_sound { moved.commit } else { start })
}
