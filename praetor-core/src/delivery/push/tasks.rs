//! What a push, or the lack of one, would mean for the tasks that are done.

use std::collections::HashSet;

use super::Exchange;
use super::outgoing::{Outgoing, named};
use crate::base::{Error, Result, text};
use crate::board::Board;
use crate::delivery::parents::is_brought_by;
use crate::delivery::{landed_parents, missing_parent};
use crate::git::TASK_TRAILER;
use crate::model::{Id, Reason, Status, Target};

impl Exchange<'_> {
    /// Nothing is to be pushed. That is a failure if done work is mixed with the user's own commits,
    /// which go only with work that has just landed.
    pub(super) fn require_nothing_left(
        &self,
        outgoing: &Outgoing,
        theirs: Option<Id>,
    ) -> Result<()> {
        let Self { cx, base, .. } = *self;
        let tasks = match &outgoing.own[..] {
            _ if outgoing.is_amended => self.tasks_between(theirs, outgoing.tip)?,
            [] => Vec::new(),
            _ => self.tasks_without_commits(theirs, outgoing.tip)?,
        };
        if tasks.is_empty() {
            return Ok(());
        }
        let (name, tasks) = (self.remote.name, text::enumerate(tasks));
        let own = named(&*cx.repo()?.objects()?, &outgoing.own);
        Err(Error::host(format!(
            "nothing is pushed, though {name} lacks the work of {tasks}: your own {own} change it"
        ))
        .with_hint(format!("`git push {name} {base}` sends both")))
    }

    /// A task must not reach a remote that has taken its parent's work out, unless `last` has that again.
    pub(super) fn require_parents(&self, last: Id, theirs: Id) -> Result<()> {
        let Self { cx, source, base, .. } = *self;
        let (board, upstream) = (Board::load_sound(&cx.shared, source)?.0, self.upstream());
        let (tasks, tree) =
            (self.tasks_between(Some(theirs), last)?, cx.repo()?.objects()?.tree_of(last)?);
        let unpushed: HashSet<_> = tasks.iter().collect();
        for (task, key) in tasks.iter().filter_map(|id| Some((id, board.graph.key(id)?))) {
            let mut parents = landed_parents(&board, key);
            parents.retain(|parent| !unpushed.contains(&parent.id));
            if let Some(Reason::ParentWithdrawn { parent, name, .. }) =
                missing_parent(cx, source, &parents, (base, theirs), Some(&|| Ok(tree)))?
            {
                return Err(Error::host(format!(
                    "nothing is pushed, since {task} builds on {parent}, whose work {upstream} no \
                     longer has"
                ))
                .with_hint(format!(
                    "have that made again with `praetor reset {name}`, take {task} off {base}, or \
                     remove the dependency; the work that has landed is kept"
                )));
            }
        }
        Ok(())
    }

    /// The tasks that have commits in `tip` and not in `theirs`.
    fn tasks_between(&self, theirs: Option<Id>, tip: Id) -> Result<Vec<String>> {
        let (objects, mut seen) = (self.cx.repo()?.objects()?, HashSet::new());
        let commits = objects.walk([tip], theirs)?.into_iter().rev();
        let tasks = commits.filter_map(|commit| objects.trailer(commit, TASK_TRAILER));
        Ok(tasks.filter(|task| seen.insert(task.clone())).collect())
    }

    /// The done tasks whose unpushed work the user has squashed into commits of their own.
    fn tasks_without_commits(&self, theirs: Option<Id>, tip: Id) -> Result<Vec<String>> {
        let board = Board::load_sound(&self.cx.shared, self.source)?.0;
        let objects = self.cx.repo()?.objects()?;
        let shared = theirs.map(|theirs| objects.fork_point(tip, theirs)).transpose()?.flatten();
        let before = shared.map_or_else(|| objects.empty_tree(), |it| objects.tree_of(it))?;
        let (after, here) = (objects.tree_of(tip)?, Some(Target::Branch(self.base.into())));
        let left = board.graph.keys().map(|key| board.entry(key)).filter(|entry| {
            let progress = &entry.record.progress;
            entry.record.status == Status::Done
                && progress.target == here
                && progress
                    .candidate
                    .as_ref()
                    .is_some_and(|result| is_brought_by(&objects, &result.work, before, after))
        });
        Ok(left.map(|entry| entry.task.id.to_string()).collect())
    }
}
