//! Turns at files in which results conflict.
//!
//! A result that is being repaired holds the files that it conflicted in until it lands. Meanwhile
//! no other repair starts there, and no result that changes them lands. So it is repaired once,
//! however many others want those files.

use std::collections::{BTreeMap, HashSet};

use super::Scheduler;
use super::tasks::Stage;
use crate::base::text;
use crate::model::TaskId;

struct Turn {
    task: TaskId,
    files: Vec<String>,
    /// If not, its result merges cleanly, and shares its turn with others that do.
    is_repair: bool,
    /// Whether its repair has begun.
    is_held: bool,
}

/// All who want a turn, in the order in which they get it.
#[derive(Default)]
pub(super) struct Turns(Vec<Turn>);

impl Turns {
    /// A task that is in line already keeps its place.
    pub(super) fn want(&mut self, task: TaskId, files: Vec<String>, is_repair: bool) {
        match self.0.iter_mut().find(|turn| turn.task == task) {
            Some(turn) if turn.is_held && !is_repair => {}
            Some(turn) => *turn = Turn { task, files, is_repair, is_held: false },
            None => self.0.push(Turn { task, files, is_repair, is_held: false }),
        }
    }

    /// Its repair begins. It moves to the front, so that a further attempt is next too.
    pub(super) fn take(&mut self, task: &TaskId) {
        if let Some(at) = self.0.iter().position(|turn| turn.task == *task && turn.is_repair) {
            self.0[at].is_held = true;
            self.0[..=at].rotate_right(1);
        }
    }

    /// It lets go of its files, and keeps its place.
    pub(super) fn pause(&mut self, task: &TaskId) {
        self.0.iter_mut().filter(|turn| turn.task == *task).for_each(|turn| turn.is_held = false);
    }

    pub(super) fn leave(&mut self, task: &TaskId) {
        self.0.retain(|turn| turn.task != *task);
    }

    pub(super) fn is_held_by(&self, task: &TaskId) -> bool {
        self.held().any(|(holder, _)| holder == task)
    }

    /// Each file that is held, with its holder.
    pub(super) fn held(&self) -> impl Iterator<Item = (&TaskId, &String)> {
        let held = self.0.iter().filter(|turn| turn.is_held);
        held.flat_map(|turn| turn.files.iter().map(|file| (&turn.task, file)))
    }

    /// The files that the task's result may not change yet. A holder waits for nobody, or two could
    /// wait for each other.
    pub(super) fn held_against(&self, task: &TaskId) -> Vec<String> {
        let is_holder = self.is_held_by(task);
        self.held().filter(|_| !is_holder).map(|(_, file)| file.clone()).collect()
    }
}

impl Scheduler {
    /// The tasks whose turn has yet to come, each with the files that it waits for.
    pub(super) fn awaited_turns(&self) -> BTreeMap<TaskId, String> {
        let held: HashSet<_> = self.turns.held().map(|(_, file)| file).collect();
        let (mut ahead, mut blocked) = (held.clone(), BTreeMap::new());
        for turn in self.turns.0.iter().filter(|turn| !turn.is_held) {
            let taken = if turn.is_repair { &ahead } else { &held };
            let files = text::enumerate(turn.files.iter().filter(|file| taken.contains(file)));
            // One that waits for anything else, such as its agent, holds nobody up.
            let is_in_line = match self.tasks.stage(&turn.task) {
                Stage::Queued { is_waiting } => !is_waiting || !files.is_empty(),
                Stage::AwaitingTurn | Stage::InSession => true,
                _ => self.tasks.is_ready(&turn.task),
            };
            if is_in_line {
                ahead.extend(&turn.files);
            }
            if !files.is_empty() {
                blocked.insert(turn.task.clone(), files);
            }
        }
        blocked
    }

    /// Wakes the repairs whose turn has come, and returns [`Scheduler::awaited_turns`].
    pub(super) fn review_turns(&mut self) -> BTreeMap<TaskId, String> {
        loop {
            let blocked = self.awaited_turns();
            let all = self.turns.0.iter().map(|turn| &turn.task);
            let mut waiting = all.filter(|id| self.tasks.stage(id) == Stage::AwaitingTurn);
            // It may turn out to be no longer ready, and then the next one's turn has come.
            let Some(due) = waiting.find(|id| !blocked.contains_key(*id)).cloned() else {
                return blocked;
            };
            self.tasks.set_stage(&due, Stage::Idle);
        }
    }
}
