//! Questions about commits: their ancestry, and their trailers.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Objects, Repo};
use crate::base::{Cannot, Result, locked};
use crate::model::Id;

/// The trailer that names the task which a commit holds.
pub(crate) const TASK_TRAILER: &str = "Praetor-Task";

/// The trailer that says what a commit's tree has passed.
pub(crate) const CHECKS_TRAILER: &str = "Praetor-Checks";

/// The history of one tip, which is that of the base branch as it was last asked about. Every
/// landing asks about it several times, and libgit2 reads commits from disk anew for each walk.
#[derive(Default)]
pub(super) struct KnownHistory {
    tip: Option<Id>,
    commits: HashSet<Id>,
    /// Those that name a task, oldest first, by that task's id.
    by_task: HashMap<String, Vec<Id>>,
}

impl KnownHistory {
    /// History is read once; after that, only what the tip has gained.
    fn move_to(&mut self, objects: &Objects, tip: Id) -> Result<()> {
        let gained = match self.gained(objects, tip) {
            Some(gained) => gained,
            None => {
                *self = Self::default();
                objects.walk([tip], None)?
            }
        };
        for commit in gained.into_iter().rev() {
            self.commits.insert(commit);
            if let Some(task) = objects.trailer(commit, TASK_TRAILER) {
                self.by_task.entry(task).or_default().push(commit);
            }
        }
        self.tip = Some(tip);
        Ok(())
    }

    /// The commits that `tip` adds, newest first. `None` unless it builds on the known tip.
    fn gained(&self, objects: &Objects, tip: Id) -> Option<Vec<Id>> {
        let (known_tip, mut builds_on_it) = (self.tip?, false);
        let (mut open, mut gained, mut seen) = (vec![tip], Vec::new(), HashSet::new());
        while let Some(commit) = open.pop() {
            builds_on_it |= commit == known_tip;
            if !self.commits.contains(&commit) && seen.insert(commit) {
                gained.push(commit);
                open.extend(objects.0.find_commit(commit.0).ok()?.parent_ids().map(Id));
            }
        }
        builds_on_it.then_some(gained)
    }
}

impl Repo {
    /// The commits in the history of `tip` whose trailer names this task, oldest first.
    pub(crate) fn commits_of_task(&self, tip: Id, task: &str) -> Result<Vec<Id>> {
        let mut known = locked(&self.known_history);
        if known.tip != Some(tip) {
            known.move_to(&*self.objects()?, tip)?;
        }
        Ok(known.by_task.get(task).cloned().unwrap_or_default())
    }

    /// Whether `commit` is in the history of `tip`. It reads nothing if that history is known.
    pub(crate) fn contains(&self, tip: Id, commit: Id) -> Result<bool> {
        match self.knows_to_contain(tip, commit) {
            Some(contains) => Ok(contains),
            None => Ok(!self.objects()?.contained(tip, &[commit])?.is_empty()),
        }
    }

    pub(super) fn knows_to_contain(&self, tip: Id, commit: Id) -> Option<bool> {
        let known = locked(&self.known_history);
        (known.tip == Some(tip)).then(|| known.commits.contains(&commit))
    }
}

impl Objects {
    /// A commit's parents; none if the commit is missing.
    pub(crate) fn parents(&self, commit: Id) -> Vec<Id> {
        let found = self.0.find_commit(commit.0);
        found.map(|commit| commit.parent_ids().map(Id).collect()).unwrap_or_default()
    }

    pub(crate) fn parent_of(&self, commit: Id) -> Option<Id> {
        self.parents(commit).first().copied()
    }

    /// A commit's message; empty if the commit is missing.
    pub(crate) fn message(&self, commit: Id) -> String {
        let found = self.0.find_commit(commit.0);
        found.map(|it| String::from_utf8_lossy(it.message_bytes()).into()).unwrap_or_default()
    }

    /// The value of the last trailer with this key, with any indented lines that continue it.
    pub(crate) fn trailer(&self, commit: Id, key: &str) -> Option<String> {
        let message = self.message(commit);
        let start = message.rfind(&format!("\n{key}:"))? + key.len() + 2;
        let mut lines = message[start..].lines();
        let first = lines.next()?;
        let all = [first].into_iter().chain(lines.take_while(|line| line.starts_with(' ')));
        Some(all.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
    }

    /// A commit's author, as `NAME <EMAIL>`.
    pub(crate) fn author(&self, commit: Id) -> Option<String> {
        Some(self.0.find_commit(commit.0).ok()?.author().to_string())
    }

    /// A commit's author date, which a rebase does not change.
    pub(crate) fn authored(&self, commit: Id) -> Option<Timestamp> {
        Timestamp::from_second(self.0.find_commit(commit.0).ok()?.author().when().seconds()).ok()
    }

    /// The best common ancestor of two commits, if their histories meet.
    pub(crate) fn fork_point(&self, one: Id, other: Id) -> Result<Option<Id>> {
        match self.0.merge_base(one.0, other.0) {
            Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
            found => found.map(|id| Some(Id(id))).cannot("compare two commits"),
        }
    }

    pub(crate) fn contains(&self, commit: Id, ancestor: Id) -> Result<bool> {
        Ok(self.fork_point(commit, ancestor)? == Some(ancestor))
    }

    /// The commits that `tip` has and `other` lacks, newest first.
    pub(crate) fn commits_since(&self, other: Id, tip: Id) -> Result<Vec<Id>> {
        self.walk([tip], Some(other))
    }

    /// Up to `most` of those, by first parents only: the states that a branch has been in.
    pub(crate) fn line_since(&self, other: Id, tip: Id, most: usize) -> Result<Vec<Id>> {
        let since = HashSet::<_>::from_iter(self.commits_since(other, tip)?);
        let line = std::iter::successors(Some(tip), |commit| self.parent_of(*commit));
        Ok(line.take_while(|commit| since.contains(commit)).take(most).collect())
    }

    /// Those of `commits` that are in the history of `tip`, found in one walk.
    pub(crate) fn contained(&self, tip: Id, commits: &[Id]) -> Result<HashSet<Id>> {
        let mut found: HashSet<_> =
            commits.iter().copied().filter(|commit| self.has_commit(*commit)).collect();
        for lacking in self.walk(found.clone(), Some(tip))? {
            found.remove(&lacking);
        }
        Ok(found)
    }

    /// The history of `tips` without that of `hidden`, newest first.
    pub(crate) fn walk(
        &self,
        tips: impl IntoIterator<Item = Id>,
        hidden: Option<Id>,
    ) -> Result<Vec<Id>> {
        let walk = || {
            let mut walk = self.0.revwalk()?;
            tips.into_iter().try_for_each(|tip| walk.push(tip.0))?;
            if let Some(hidden) = hidden {
                walk.hide(hidden.0)?;
            }
            walk.map(|id| id.map(Id)).collect::<Result<_, git2::Error>>()
        };
        walk().cannot("read the history")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::seeded() })]

        #[test]
        fn the_known_history_is_what_a_walk_finds_wherever_the_tip_moves(
            parents in proptest::collection::vec((any::<usize>(), any::<Option<usize>>()), 1..12),
            tips in proptest::collection::vec(any::<usize>(), 1..12),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let objects = Objects(git2::Repository::init_bare(folder.path()).unwrap());
            let tree = objects.empty_tree().unwrap();
            let mut commits = vec![objects.keep_tree(tree, &[], "root\n").unwrap()];
            for (first, second) in parents {
                let mut parents: Vec<_> = [first].into_iter().chain(second).map(|n| commits[n % commits.len()]).collect();
                parents.dedup();
                let message = format!("{}\n\n{TASK_TRAILER}: a\n", commits.len());
                commits.push(objects.keep_tree(tree, &parents, &message).unwrap());
            }
            let mut known = KnownHistory::default();
            for tip in tips.into_iter().map(|n| commits[n % commits.len()]) {
                known.move_to(&objects, tip).unwrap();
                let walked = HashSet::from_iter(objects.walk([tip], None).unwrap());
                prop_assert_eq!(known.by_task.get("a").map_or(0, Vec::len), walked.len() - 1);
                prop_assert_eq!(&known.commits, &walked);
            }
        }
    }
}
