//! Whether a done task's work is where its tracker would say that it is.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::branches::is_tracked;
use crate::base::Result;
use crate::delivery::{Context, Parent, missing_parent, survives};
use crate::git::Change;
use crate::model::{Candidate, Id, Record, Target};
use crate::sources::{Source, TaskSource};
use crate::workspace::{checkout_tree, revision};

/// A task that is done, and of which its tracker has yet to hear so.
pub(super) type Done<'d> = (&'d str, &'d Record);

/// Remembers its answers for as long as the commit in question stays.
#[derive(Default)]
pub(super) struct Landings {
    /// For each task, the commit that was last looked at, and whether that had its work.
    known: HashMap<String, (Id, bool)>,
}

impl Landings {
    /// What the task's item waits for before it shows as done, if anything. `all` includes the task.
    pub(super) fn awaited(
        &mut self,
        cx: &Context,
        source: &dyn TaskSource,
        (task, record): Done<'_>,
        all: &[Done<'_>],
    ) -> Result<Option<String>> {
        let (Some(result), Some(target)) = (changing(record), &record.progress.target) else {
            return Ok(None);
        };
        match (target.branch(), source.path()) {
            _ if !cx.project().has_git() => Ok(None),
            // A mark in a file is as uncommitted as the work beside it.
            (None, Some(_)) | (Some(_), None) => Ok(None),
            (Some(base), Some(_)) => {
                let Some(head) = revision(cx, &Target::Checkout) else { return Ok(None) };
                if self.answer(task, head).is_none() {
                    let parent = [Parent::new(task, record, result)];
                    let has_it = !is_tracked(cx, source, &[head, result.work.start])?
                        || missing_parent(cx, &Source::queue(), &parent, (base, head), None)?
                            .is_none();
                    self.known.insert(task.into(), (head, has_it));
                }
                let waits = self.answer(task, head) != Some(true);
                Ok(waits.then(|| format!("the checkout has its work, which is on {base}")))
            }
            (None, None) => {
                let base = cx.base().ok();
                let tip = base.clone().and_then(|base| revision(cx, &Target::Branch(base)));
                if let Some(tip) = tip.filter(|tip| self.answer(task, *tip).is_none()) {
                    let committed = committed(cx, all, tip)?;
                    for (task, _) in all.iter().filter(|(_, it)| is_applied(it)) {
                        self.known.insert((*task).into(), (tip, committed.contains(task)));
                    }
                }
                let waits = tip.and_then(|tip| self.answer(task, tip)) != Some(true);
                let base = base.unwrap_or_else(|| "the base branch".into());
                Ok(waits.then(|| format!("its work is committed to {base}")))
            }
        }
    }

    fn answer(&self, task: &str, commit: Id) -> Option<bool> {
        self.known.get(task).filter(|(asked, _)| *asked == commit).map(|(_, has_it)| *has_it)
    }

    /// For a task that may get another result.
    pub(super) fn forget(&mut self, task: &str) {
        self.known.remove(task);
    }
}

fn changing(record: &Record) -> Option<&Candidate> {
    record.progress.candidate.as_deref().filter(|result| result.unchanged.is_none())
}

fn is_applied(record: &Record) -> bool {
    record.progress.target == Some(Target::Checkout)
}

/// Those of `all` whose results were left in the checkout, and are now in the commit `tip`.
fn committed<'d>(cx: &Context, all: &[Done<'d>], tip: Id) -> Result<HashSet<&'d str>> {
    let objects = cx.repo()?.objects()?;
    let (tree, checkout) = (objects.tree_of(tip)?, checkout_tree(cx)?);
    let head = objects.tree_of(revision(cx, &Target::Checkout).unwrap_or(tip))?;
    let mut applied: Vec<_> = all.iter().filter(|(_, record)| is_applied(record)).collect();
    applied.sort_by_key(|(_, record)| std::cmp::Reverse(record.progress.began));
    // For each file, the tree from which the earliest committed change of it began. A task may have
    // rewritten the lines of the one before it, and the person have committed both at once.
    let (mut built_on, mut committed) = (HashMap::<Box<Path>, Id>::new(), HashSet::new());
    for (task, record) in applied {
        let Some(work) = changing(record).map(|result| &result.work) else { continue };
        // `gc` may have let go of the result, and then nothing more can be known.
        let start = objects.tree_of(work.start).unwrap_or(tree);
        let changes = objects.changes(start, work.tree).unwrap_or_default();
        let (there, missing): (Vec<_>, Vec<_>) = changes.iter().partition(|change| {
            let later = built_on.get(&*change.path).copied();
            [tree].into_iter().chain(later).any(|tree| survives(&objects, change, tree))
        });
        // The person may have dropped a part, but no part may be waiting for its commit.
        let is_settled =
            |it: &&Change| objects.entry(head, &it.path) == objects.entry(checkout, &it.path);
        if missing.is_empty() || !there.is_empty() && missing.iter().all(is_settled) {
            committed.insert(*task);
        }
        built_on.extend(there.iter().map(|change| (change.path.as_path().into(), start)));
    }
    Ok(committed)
}
