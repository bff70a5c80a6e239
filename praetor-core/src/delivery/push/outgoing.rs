//! How much of the base branch a push takes.

use std::collections::HashSet;

use crate::base::{Result, text};
use crate::git::{Objects, TASK_TRAILER};
use crate::model::Id;

/// What the base branch has and its remote lacks.
pub(super) struct Outgoing {
    pub(super) tip: Id,
    /// The commit to push, if there is one.
    pub(super) last: Option<Id>,
    /// The user's own commits, newest first.
    pub(super) own: Vec<Id>,
    /// Whether later ones of those change the same files as the work that has landed.
    pub(super) is_amended: bool,
}

impl Outgoing {
    /// `has_landed` says whether this command has landed any of the work.
    pub(super) fn of(
        objects: &Objects,
        tip: Id,
        theirs: Option<Id>,
        has_landed: bool,
    ) -> Result<Self> {
        let unpushed = objects.walk([tip], theirs)?.into_iter();
        let (of_tasks, mut own): (Vec<_>, Vec<_>) =
            unpushed.partition(|commit| objects.trailer(*commit, TASK_TRAILER).is_some());
        // The merges that stack tasks on one another, or bring the remote in, are praetor's too.
        own.retain(|commit| objects.parents(*commit).len() < 2);
        if of_tasks.is_empty() {
            return Ok(Self { tip, last: None, own, is_amended: false });
        }
        // The oldest state of the branch that has all the work, and all that it shares with the remote.
        let shared = theirs.map(|theirs| objects.fork_point(tip, theirs)).transpose()?.flatten();
        let needed: Vec<_> = of_tasks.iter().copied().chain(shared).collect();
        let mut last = tip;
        while let Some(parent) = objects.parent_of(last)
            && !needed.contains(&last)
            && objects.contained(parent, &needed)?.len() == needed.len()
        {
            last = parent;
        }
        // A later commit to the same files may mend the work, or take it back.
        let changed = |from, to| objects.changes(objects.tree_of(from)?, objects.tree_of(to)?);
        let later_files: HashSet<_> =
            changed(last, tip)?.into_iter().map(|change| change.path).collect();
        let mut is_amended = false;
        for &commit in of_tasks.iter().filter(|_| !later_files.is_empty()) {
            let changes = changed(objects.parent_of(commit).unwrap_or(commit), commit)?;
            is_amended |= changes.iter().any(|change| later_files.contains(&change.path));
        }
        let last = if is_amended { has_landed.then_some(tip) } else { Some(last) };
        Ok(Self { tip, last, own, is_amended })
    }

    /// What has become of the user's commits, as the end of a sentence about the push.
    pub(super) fn own_commits(&self, objects: &Objects) -> Result<String> {
        let later = objects.commits_since(self.last.unwrap_or(self.tip), self.tip)?;
        let (left, taken): (Vec<_>, Vec<_>) = self.own.iter().partition(|it| later.contains(it));
        let mut words = String::new();
        if !taken.is_empty() {
            words += &format!(", with your own {}", named(objects, &taken));
        }
        if !left.is_empty() {
            words += &format!("; your later {} stay here", named(objects, &left));
        }
        Ok(words)
    }
}

pub(super) fn named(objects: &Objects, commits: &[Id]) -> String {
    let subject = |commit: &Id| {
        format!(
            "{commit:.7} \"{:.60}\"",
            objects.message(*commit).lines().next().unwrap_or_default()
        )
    };
    format!("commits ({})", text::enumerate(commits.iter().map(subject)))
}
