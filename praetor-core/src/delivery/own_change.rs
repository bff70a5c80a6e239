//! Tells a task's own change from the history that it was made on, which may have been rewritten.

use crate::base::Result;
use crate::git::{Merged, Repo};
use crate::model::{Candidate, Id};

/// A task's commit, brought together with the base branch.
pub(crate) struct OwnChange {
    pub(crate) merged: Merged,
    /// Whether the commit rests on others that have left the base branch. It must then stay out of
    /// that branch's history, or they would come back with it.
    pub(crate) is_rebased: bool,
    /// Whether those include a parent's result, which has landed as a copy.
    pub(crate) is_on_copy: bool,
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
        let foundations = foundations(repo, base, Some(candidate), commit)?;
        let mut is_on_copy = false;
        for (_, result) in stacked_on {
            is_on_copy |= !repo.contains(tip, *result)? && repo.contains(commit, *result)?;
        }
        let mut is_rebased = is_on_copy;
        for &foundation in &foundations {
            is_rebased |= !is_on(repo, tip, foundation, stacked_on)?;
        }
        let merged = match is_rebased.then(|| joined(repo, &foundations)).transpose()?.flatten() {
            Some(fork) => {
                let objects = repo.objects()?;
                repo.merge(objects.tree_of(fork)?, objects.tree_of(tip)?, objects.tree_of(commit)?)?
            }
            None => repo.merge_commits(tip, commit)?,
        };
        Ok(Self { merged, is_rebased, is_on_copy })
    }
}

/// Whether `tip` has `start`, or all the parts of it if it is a merge that stacks parents' results.
fn is_on(repo: &Repo, tip: Id, mut start: Id, stacked_on: &[(String, Id)]) -> Result<bool> {
    while !repo.contains(tip, start)? {
        let [below, stacked] = repo.objects()?.parents(start)[..] else { return Ok(false) };
        if stacked_on.iter().all(|(_, result)| *result != stacked)
            || !repo.contains(tip, stacked)?
        {
            return Ok(false);
        }
        start = below;
    }
    Ok(true)
}

/// The commit against which the task's own change in `commit` shows.
pub(crate) fn fork(
    repo: &Repo,
    base: &str,
    result: Option<&Candidate>,
    commit: Id,
) -> Result<Option<Id>> {
    joined(repo, &foundations(repo, base, result, commit)?)
}

/// What the task's `commit` rests on: the result's start, and any state of the base branch that a
/// person has brought in since. None is an ancestor of another.
fn foundations(repo: &Repo, base: &str, result: Option<&Candidate>, commit: Id) -> Result<Vec<Id>> {
    let (git, objects) = (repo.require_git()?, repo.objects()?);
    let is_untouched =
        |it: &&Candidate| it.published.as_ref().is_none_or(|(_, made)| *made == commit);
    if let Some(result) = result.filter(is_untouched) {
        return Ok(vec![result.work.start]);
    }
    let mut known = git.former_tips(base);
    known.extend(objects.fork_point(git.base(base)?.tip, commit)?);
    known.extend(result.map(|result| result.work.start));
    let brought_in = objects.contained(commit, &known)?;
    // The base branch may have been at the task's own commits too, after a merge by hand.
    let own =
        result.map_or(Some(commit), |it| Some(it.commit()).filter(|own| *own != it.work.start));
    let mut found = Vec::new();
    for next in known.into_iter().filter(|next| brought_in.contains(next)) {
        let is_in = |commit, ancestor| objects.contains(commit, ancestor).unwrap_or(false);
        if !found.iter().any(|it| is_in(*it, next)) && !own.is_some_and(|own| is_in(next, own)) {
            found.retain(|it| !is_in(next, *it));
            found.push(next);
        }
    }
    Ok(found)
}

/// One commit that holds all of these. It is on no branch if there are several. Where they
/// conflict, the first counts: a later state of the base, which may have the others as a squash.
fn joined(repo: &Repo, commits: &[Id]) -> Result<Option<Id>> {
    let Some((&first, rest)) = commits.split_first() else { return Ok(None) };
    let join = |all, &next| {
        let (objects, Merged { tree, conflicts }) =
            (repo.objects()?, repo.merge_commits(all, next)?);
        let first = objects.tree_of(all)?;
        let settled = conflicts.into_iter().filter_map(|path| {
            let entry = objects.entry(first, &path).filter(|it| it.is_file())?;
            Some((path, Some(entry)))
        });
        let tree = objects.with_entries(tree, &settled.collect::<Vec<_>>())?;
        objects.keep_tree(tree, &[all, next], "praetor: what a result rests on\n")
    };
    rest.iter().try_fold(first, join).map(Some)
}
