//! Finds the commits in a result's history that people have since forced off a branch.
//!
//! Such a commit may hold a leaked secret. Taking its changes out of the tree is not enough, since a
//! merge brings the whole history to the base branch.

use super::connection::Connection;
use super::{Result, lineage};
use crate::delivery::Job;
use crate::model::Id;

/// What the branches beneath a task have had, and what they have lost.
pub(super) struct Dropped {
    base: (String, Id),
    /// Every commit of theirs that a task may have been stacked on.
    had: Vec<Id>,
    /// Those that are gone, each with the name of its branch.
    lost: Vec<(Id, String)>,
}

impl Dropped {
    /// With `is_fresh`, it fetches the parents' branches instead of going by their last looks.
    pub(super) fn of(job: &Job<'_>, to: &Connection, base: Id, is_fresh: bool) -> Result<Self> {
        let mut dropped = Self { base: (to.base.clone(), base), had: Vec::new(), lost: Vec::new() };
        for (id, record) in lineage::ancestors(job, job.task.id.as_str())? {
            let (progress, pull) = (&record.progress, record.progress.pull.as_deref());
            let mut gone = progress.superseded_commits().to_vec();
            dropped.had.extend(gone.iter().chain(pull.iter().flat_map(|it| &it.passed)));
            let mut tip = pull.and_then(|it| it.head);
            match pull {
                Some(pull) if pull.merged.is_some() => gone.extend(&pull.dropped),
                Some(pull) if tip.is_some() => {
                    if is_fresh {
                        tip = to.fetch(job.cx, &pull.branch)?.or(tip);
                    }
                    gone.extend(&pull.passed);
                }
                _ => {}
            }
            let objects = job.cx.repo()?.objects()?;
            let open_tip = tip.filter(|_| pull.is_some_and(|it| it.merged.is_none()));
            for holder in open_tip.into_iter().chain([base]) {
                let held = objects.contained(holder, &gone)?;
                gone.retain(|commit| !held.contains(commit));
            }
            dropped.lost.extend(gone.into_iter().map(|it| (it, format!("the branch of {id}"))));
        }
        Ok(dropped)
    }

    /// The parent's branch that has lost a commit which is in the history of `commit`.
    pub(super) fn by_parent(&self, job: &Job<'_>, commit: Id) -> Result<Option<String>> {
        let commits: Vec<_> = self.lost.iter().map(|(commit, _)| *commit).collect();
        let held = job.cx.repo()?.objects()?.contained(commit, &commits)?;
        Ok(self.lost.iter().find(|(it, _)| held.contains(it)).map(|(_, from)| from.clone()))
    }

    /// The base branch, if a result that began on `start` rests on a commit that is neither there nor
    /// a parent's. The merges that stack it on its parents are its own.
    pub(super) fn by_base(&self, job: &Job<'_>, start: Id) -> Result<Option<String>> {
        let (objects, (name, tip)) = (job.cx.repo()?.objects()?, &self.base);
        let mut below = objects.commits_since(*tip, start)?;
        below.retain(|commit| objects.parents(*commit).len() < 2);
        for pushed in self.had.iter().filter(|it| objects.has_commit(**it)) {
            let known = objects.contained(*pushed, &below)?;
            below.retain(|commit| !known.contains(commit));
        }
        Ok((!below.is_empty()).then(|| name.clone()))
    }
}
