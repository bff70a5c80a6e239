//! Whether the work of a task's parents is still on the base branch.

use std::collections::HashSet;

use praetor_graph::Key;

use crate::board::Board;
use crate::git::{Change, Id, Objects};
use crate::runtime::Context;
use crate::store::{Candidate, Target};
use crate::{Result, Source, Status};

/// A dependency whose result has landed on a branch.
pub(crate) struct Parent {
    pub(crate) id: String,
    pub(crate) result: Box<Candidate>,
}

/// The task's dependencies that have landed. One that changed nothing stands for its own.
pub(crate) fn landed_parents(board: &Board<'_>, key: Key) -> Vec<Parent> {
    let mut pending: Vec<_> = board.graph.dependencies(key).collect();
    let (mut seen, mut parents) = (HashSet::new(), Vec::new());
    while let Some(parent) = pending.pop() {
        let record = &board.entry(parent).record;
        let has_landed =
            record.status == Status::Done && record.progress.target != Some(Target::Checkout);
        match record.progress.candidate.as_ref().filter(|_| has_landed && seen.insert(parent)) {
            Some(result) if result.unchanged.is_some() => {
                pending.extend(board.graph.dependencies(parent))
            }
            Some(result) => {
                parents.push(Parent { id: board.graph.id(parent).into(), result: result.clone() })
            }
            None => {}
        }
    }
    parents
}

/// Why a task must wait, if a person has taken the work of one of its `parents` off the branch at
/// `tip`. With a `checkout` tree, it is enough that the work is there.
pub(crate) fn missing_parent(
    cx: &Context,
    source: &Source,
    parents: &[Parent],
    (base, tip): (&str, Id),
    checkout: Option<&dyn Fn() -> Result<Id>>,
) -> Result<Option<String>> {
    if parents.is_empty() {
        return Ok(None);
    }
    let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
    let mut commits = Vec::new();
    for Parent { result, .. } in parents {
        let merges = cx.store().landings_of(result.kept)?.into_iter().map(|it| it.merge);
        commits.push(merges.chain([result.commit()]).collect::<Vec<_>>());
    }
    let (present, tree) = (objects.contained(tip, &commits.concat())?, objects.tree_of(tip)?);
    for (Parent { id, result }, commits) in parents.iter().zip(commits) {
        // `gc` may have let go of a result that is long finished.
        let before = objects.tree_of(result.work.start);
        let changes =
            before.and_then(|it| objects.changes(it, result.work.tree)).unwrap_or_default();
        let survives_in = |tree| changes.iter().any(|change| survives(&objects, change, tree));
        let is_there = match commits.iter().find(|commit| present.contains(commit)) {
            // Later work may have replaced all of it.
            Some(&landed) => survives_in(tree) || !is_reverted(&objects, landed, &commits, tip)?,
            None => {
                // A rebase or an amend keeps the trailers, but an earlier run's commit has them too.
                let named = repo.commits_of_task(tip, id)?;
                let earlier = objects.contained(result.work.start, &named).unwrap_or_default();
                survives_in(tree) || named.len() > earlier.len()
            }
        };
        if !is_there
            && !changes.is_empty()
            && !checkout.map(|tree| tree()).transpose()?.is_some_and(survives_in)
        {
            let name = id.parse().map_or(id.clone(), |id| source.qualify(&id));
            return Ok(Some(format!(
                "the result of {id} is not on {base}; bring it back, or `praetor reset {name}` to have it made again"
            )));
        }
    }
    Ok(None)
}

/// Whether `git revert` has undone one of `commits` since `landed`.
fn is_reverted(objects: &Objects, landed: Id, commits: &[Id], tip: Id) -> Result<bool> {
    let marks: Vec<_> =
        commits.iter().map(|commit| format!("This reverts commit {commit}")).collect();
    let mut later = objects.commits_since(landed, tip)?.into_iter().map(|it| objects.message(it));
    Ok(later.any(|message| marks.iter().any(|mark| message.contains(mark))))
}

/// Whether a tree shows most of a change to one file. A person may have squashed and edited it.
fn survives(objects: &Objects, Change { path, old, new }: &Change, tree: Id) -> bool {
    let now = objects.entry(tree, path);
    if now == *new || now == *old {
        return now == *new;
    }
    let [old, new, now] = [*old, *new, now].map(|entry| {
        let blob = entry.filter(|it| it.is_file()).and_then(|it| objects.blob(it.id).ok());
        let lines = blob.iter().flat_map(|blob| blob.content().split(|&byte| byte == b'\n'));
        lines.map(|line| line.trim_ascii().to_vec()).collect::<HashSet<_>>()
    });
    let added = new.difference(&old).filter(|line| !line.is_empty()).map(|line| now.contains(line));
    let removed =
        old.difference(&new).filter(|line| !line.is_empty()).map(|line| !now.contains(line));
    let mut shown: Vec<_> = added.collect();
    if shown.is_empty() {
        shown.extend(removed);
    }
    !shown.is_empty() && shown.iter().filter(|it| **it).count() * 2 >= shown.len()
}
