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
    /// Whether its repair has begun, or is the next to.
    is_held: bool,
}

/// All who want a turn, in the order in which they get it.
#[derive(Default)]
pub(super) struct Turns(Vec<Turn>);

impl Turns {
    /// A task that is in line already keeps its place.
    pub(super) fn want(&mut self, task: TaskId, files: Vec<String>, is_repair: bool) {
        match self.0.iter_mut().find(|turn| turn.task == task) {
            Some(turn) if turn.is_held && (!is_repair || turn.files == files) => {}
            Some(turn) => *turn = Turn { task, files, is_repair, is_held: false },
            None => self.0.push(Turn { task, files, is_repair, is_held: false }),
        }
    }

    /// Its turn has come. It moves to the front, so that a further attempt is next too.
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
                Stage::Queued { .. } => {
                    !self.tasks.parents(&turn.task).any(|it| self.tasks.is_claimed(it))
                }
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

    /// The files of the task's repair that the round under way may still change. A repair that began
    /// now would start from a base without that change.
    pub(super) fn unsettled_files(&self, id: &TaskId) -> Option<String> {
        let turn = self.turns.0.iter().find(|turn| turn.task == *id && turn.is_repair)?;
        let reserved = self.round_reserved.as_ref()?;
        let files = text::enumerate(turn.files.iter().filter(|file| !reserved.contains(file)));
        Some(files).filter(|files| !files.is_empty())
    }

    /// Gives their files to the repairs that are next, even before they have a session, so that no
    /// further round changes those. Returns [`Scheduler::awaited_turns`].
    pub(super) fn review_turns(&mut self) -> BTreeMap<TaskId, String> {
        let repairs = self.turns.0.iter().filter(|turn| turn.is_repair);
        let repairs: Vec<_> = repairs.map(|turn| turn.task.clone()).collect();
        for id in &repairs {
            let has_yet_to_begin =
                matches!(self.tasks.stage(id), Stage::Idle | Stage::AwaitingTurn);
            if has_yet_to_begin && !self.is_about_to_start(id) {
                self.turns.pause(id);
            }
        }
        let mut blocked = self.awaited_turns();
        for id in &repairs {
            if blocked.contains_key(id) {
                continue;
            }
            let was_held = self.turns.is_held_by(id);
            let is_woken =
                self.tasks.stage(id) == Stage::AwaitingTurn && self.unsettled_files(id).is_none();
            if is_woken {
                self.tasks.set_stage(id, Stage::Idle);
            }
            if self.is_about_to_start(id) {
                self.turns.take(id);
            } else if is_woken {
                self.turns.pause(id);
            }
            // If it is no longer ready, the next one's turn has come.
            if is_woken || was_held != self.turns.is_held_by(id) {
                blocked = self.awaited_turns();
            }
        }
        blocked
    }

    fn is_about_to_start(&self, id: &TaskId) -> bool {
        let is_waiting = matches!(self.tasks.stage(id), Stage::AwaitingTurn | Stage::InSession);
        self.may_start() && (is_waiting || self.tasks.is_ready(id))
    }
}
