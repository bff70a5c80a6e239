//! Tells a task's own change from the history that it was made on, which may have been rewritten.

use crate::Result;
use crate::git::{Id, Merged, Objects, Repo};
use crate::store::Candidate;

/// A task's commit, brought together with the base branch.
pub(crate) struct OwnChange {
    pub(crate) merged: Merged,
    /// Whether the commit rests on others that have left the base branch. It must then stay out of
    /// that branch's history, or they would come back with it.
    pub(crate) is_rebased: bool,
}

impl OwnChange {
    /// Merges into `tip` what the task and any people added in `commit`, and nothing else.
    /// `stacked_on` are the results of parents that the task started from.
    pub(crate) fn onto(
        repo: &Repo,
        (base, tip): (&str, Id),
        (candidate, stacked_on): (&Candidate, &[(String, Id)]),
        commit: Id,
    ) -> Result<Self> {
        let (objects, start) = (repo.objects()?, candidate.work.start);
        // What the commit rests on: its start, and the base branch if a person has brought that in.
        let start = Some(start).filter(|it| objects.contains(commit, *it).unwrap_or(false));
        let was_added_to = candidate.published.as_ref().is_some_and(|(_, made)| *made != commit);
        let former = was_added_to.then(|| repo.git()?.former_tip(base, commit)).flatten();
        let mut is_rebased = false;
        for foundation in start.into_iter().chain(former) {
            is_rebased |= !is_on(&objects, tip, foundation, stacked_on)?;
        }
        let ancestor = match (start, former) {
            (Some(start), Some(former)) if is_rebased => repo.merge_commits(former, start)?.tree,
            (Some(only), _) | (_, Some(only)) if is_rebased => objects.tree_of(only)?,
            _ => return Ok(Self { merged: repo.merge_commits(tip, commit)?, is_rebased }),
        };
        let merged = repo.merge(ancestor, objects.tree_of(tip)?, objects.tree_of(commit)?)?;
        Ok(Self { merged, is_rebased })
    }
}

/// Whether `tip` has `start`, or all the parts of it if it is a merge that stacks parents' results.
fn is_on(objects: &Objects, tip: Id, mut start: Id, stacked_on: &[(String, Id)]) -> Result<bool> {
    while !objects.contains(tip, start)? {
        let [below, stacked] = objects.parents(start)[..] else { return Ok(false) };
        if stacked_on.iter().all(|(_, result)| *result != stacked)
            || !objects.contains(tip, stacked)?
        {
            return Ok(false);
        }
        start = below;
    }
    Ok(true)
}

/// The commit against which the task's own change in `commit` shows: its `start`, unless a person
/// has since brought a later state of the base branch in.
pub(crate) fn fork(repo: &Repo, base: &str, start: Option<Id>, commit: Id) -> Result<Option<Id>> {
    let (git, objects) = (repo.require_git()?, repo.objects()?);
    let start = start.filter(|start| objects.contains(commit, *start).unwrap_or(false));
    if start.is_some() && start == objects.parent_of(commit) && objects.parents(commit).len() == 1 {
        return Ok(start);
    }
    let shared = objects.fork_point(git.base(base)?.tip, commit)?;
    // A branch that a person has merged by hand shares all its commits with the base branch.
    let later =
        [git.former_tip(base, commit), shared].into_iter().flatten().filter(|it| *it != commit);
    let mut newest = start;
    for candidate in later {
        if newest.is_none_or(|known| !objects.contains(known, candidate).unwrap_or(true)) {
            newest = Some(candidate);
        }
    }
    Ok(newest.or(shared))
}
