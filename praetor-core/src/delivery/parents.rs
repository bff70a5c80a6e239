//! Whether the work of a task's parents is still on the base branch.

use std::collections::HashSet;

use praetor_graph::Key;

use crate::base::{Error, Result};
use crate::board::Board;
use crate::delivery::Context;
use crate::git::{Change, Entry, Objects, TASK_TRAILER};
use crate::model::{Candidate, Id, Reason, Record, Status, Target, Work};
use crate::sources::Source;

/// A dependency whose result has landed on a branch.
pub(crate) struct Parent {
    pub(crate) id: String,
    pub(crate) result: Box<Candidate>,
    /// The commit by which a forge has merged it.
    merged_as: Option<Id>,
}

impl Parent {
    pub(crate) fn new(id: &str, record: &Record, result: &Candidate) -> Self {
        let merged_as =
            record.progress.pull.as_ref().and_then(|it| Some(it.merged.as_ref()?.commit));
        Self { id: id.into(), result: Box::new(result.clone()), merged_as }
    }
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
            Some(result) => parents.push(Parent::new(board.graph.id(parent), record, result)),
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
) -> Result<Option<Reason>> {
    if parents.is_empty() {
        return Ok(None);
    }
    let (repo, objects) = (cx.repo()?, cx.repo()?.objects()?);
    let mut commits = Vec::new();
    for Parent { result, merged_as, .. } in parents {
        let merges = cx.store().landings_of(result.kept)?.into_iter().map(|it| it.merge);
        commits.push(merges.chain([result.commit()]).chain(*merged_as).collect::<Vec<_>>());
    }
    let landed = objects.contained(tip, &commits.concat())?;
    let mut missing = Vec::new();
    for (parent, commits) in parents.iter().zip(&commits) {
        // `gc` may have let go of a result that is long finished.
        let Work { start, tree, .. } = parent.result.work;
        let changes =
            objects.tree_of(start).and_then(|it| objects.changes(it, tree)).unwrap_or_default();
        let is_in_checkout = || {
            Ok::<_, Error>(
                checkout
                    .map(|tree| tree())
                    .transpose()?
                    .is_some_and(|it| shows(&objects, &changes, it)),
            )
        };
        let fate = match fate(&objects, &changes, start, tip)? {
            Fate::Absent if commits.iter().any(|commit| landed.contains(commit)) => Fate::Present,
            // A rebase or an amend keeps the trailers, but an earlier run's commit has them too.
            Fate::Absent => {
                let named = repo.commits_of_task(tip, &parent.id)?;
                let earlier = objects.contained(start, &named).unwrap_or_default();
                if named.len() > earlier.len() { Fate::Present } else { Fate::Absent }
            }
            other => other,
        };
        if fate != Fate::Present && !is_in_checkout()? {
            missing.push((parent, commits, fate));
        }
    }
    // A squash shows nothing of a parent whose lines another parent has replaced.
    let present =
        || parents.iter().filter(|parent| missing.iter().all(|(other, ..)| other.id != parent.id));
    let is_under_another = |commits: &[Id]| {
        present().any(|other| {
            objects.contained(other.result.work.start, commits).is_ok_and(|it| !it.is_empty())
        })
    };
    let first = missing
        .iter()
        .find(|(_, commits, fate)| *fate == Fate::Undone || !is_under_another(commits));
    Ok(first.map(|(Parent { id, .. }, ..)| {
        let name = id.parse().map_or(id.clone(), |id| source.qualify(&id));
        Reason::ParentWithdrawn { parent: id.clone(), name, base: base.into() }
    }))
}

/// What has become of a task's changes on a branch.
#[derive(PartialEq)]
pub(super) enum Fate {
    /// They are there, or later work has built on them.
    Present,
    /// A person's commit has taken them out and put nothing in their place, as a revert does.
    Undone,
    /// No state of the branch since the task's start shows them.
    Absent,
}

/// What has become of some work on the branch at `tip`.
pub(super) fn fate_of(objects: &Objects, work: &Work, tip: Id) -> Result<Fate> {
    fate(objects, &objects.changes(objects.tree_of(work.start)?, work.tree)?, work.start, tip)
}

fn fate(objects: &Objects, changes: &[Change], start: Id, tip: Id) -> Result<Fate> {
    if changes.is_empty() || shows(objects, changes, objects.tree_of(tip)?) {
        return Ok(Fate::Present);
    }
    let (since, mut commit) = (HashSet::<_>::from_iter(objects.commits_since(start, tip)?), tip);
    while let Some(parent) = objects.parent_of(commit).filter(|parent| since.contains(parent)) {
        let (before, after) = (objects.tree_of(parent)?, objects.tree_of(commit)?);
        if shows(objects, changes, before) {
            let adds_nothing = |Change { path, old, .. }: &Change| {
                let [old, before, after] =
                    [*old, objects.entry(before, path), objects.entry(after, path)]
                        .map(|it| lines(objects, it));
                after.iter().all(|line| before.contains(line) || old.contains(line))
            };
            let is_undone =
                objects.trailer(commit, TASK_TRAILER).is_none() && changes.iter().all(adds_nothing);
            return Ok(if is_undone { Fate::Undone } else { Fate::Present });
        }
        commit = parent;
    }
    Ok(Fate::Absent)
}

/// Whether the tree `after` shows some work, and the tree `before` does not.
pub(super) fn is_brought_by(objects: &Objects, work: &Work, before: Id, after: Id) -> bool {
    let changes = objects.tree_of(work.start).and_then(|it| objects.changes(it, work.tree));
    changes.is_ok_and(|it| !shows(objects, &it, before) && shows(objects, &it, after))
}

fn shows(objects: &Objects, changes: &[Change], tree: Id) -> bool {
    changes.iter().any(|change| survives(objects, change, tree))
}

/// The distinct lines of a file.
fn lines(objects: &Objects, entry: Option<Entry>) -> HashSet<Vec<u8>> {
    let blob = entry.filter(|it| it.is_file()).and_then(|it| objects.blob(it.id).ok());
    let lines = blob.iter().flat_map(|blob| blob.content().split(|&byte| byte == b'\n'));
    lines.map(|line| line.trim_ascii().to_vec()).filter(|line| !line.is_empty()).collect()
}

/// Whether a tree shows most of a change to one file. A person may have squashed and edited it.
pub(crate) fn survives(objects: &Objects, Change { path, old, new }: &Change, tree: Id) -> bool {
    let now = objects.entry(tree, path);
    if now == *new || now == *old {
        return now == *new;
    }
    let [old, new, now] = [*old, *new, now].map(|entry| lines(objects, entry));
    let added = new.difference(&old).map(|line| now.contains(line));
    let removed = old.difference(&new).map(|line| !now.contains(line));
    let mut shown: Vec<_> = added.collect();
    if shown.is_empty() {
        shown.extend(removed);
    }
    !shown.is_empty() && shown.iter().filter(|it| **it).count() * 2 >= shown.len()
}
