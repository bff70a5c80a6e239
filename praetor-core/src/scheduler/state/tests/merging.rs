//! The simulated driver's merge queue and obstacles.

use std::time::Duration;

use super::world::{Sketch, World, index};
use crate::model::{Status, TaskId};
use crate::scheduler::outcome::Next;
use crate::scheduler::state::Input;

impl Sketch {
    pub(super) fn is_merged(self) -> bool {
        self.lands && !self.goes_to_checkout
    }

    /// The one file that its results change.
    pub(super) fn file(self) -> String {
        format!("file-{}", self.path / 5)
    }
}

impl World {
    pub(super) fn ask_for_turn(&mut self, task: &TaskId, is_repair: bool) {
        let files = vec![self.items[index(task)].sketch.file()];
        self.feed(Input::NeedsTurn { task: task.clone(), files, is_repair });
    }

    /// The first few results land, or the first conflicts or meets an obstacle, or all stay.
    pub(super) fn end_round(&mut self, how: u8) {
        let mut left = Vec::new();
        let concerned = if how < 4 { usize::from(how) + 1 } else { usize::from(how < 11) };
        for (task, reserved) in std::mem::take(&mut self.round).into_iter().take(concerned) {
            let item = &mut self.items[index(&task)];
            let (next, status) = match how {
                0..4 if reserved.contains(&item.sketch.file()) => {
                    item.was_held_back = true;
                    self.ask_for_turn(&task, false);
                    continue;
                }
                0..4 => (Next::Release, Status::Done),
                4..10 => {
                    item.has_conflicted = true;
                    (Next::Attempt, Status::Running)
                }
                _ => {
                    item.is_obstructed = true;
                    (Next::Release, Status::PendingMerge)
                }
            };
            left.push((task.clone(), Some(self.record(index(&task), next, status))));
        }
        for (task, _) in left.iter().filter(|(_, it)| matches!(it, Some((Next::Attempt, _)))) {
            self.ask_for_turn(task, true);
        }
        self.feed(Input::RoundEnded(left));
    }

    /// Every obstacle has gone, or none.
    pub(super) fn end_recheck(&mut self, how: u8) {
        let (mut freed, mut are_left) = (Vec::new(), false);
        for (at, item) in self.items.iter_mut().enumerate() {
            if item.is_obstructed && item.status == Status::PendingMerge {
                are_left = how >= 6;
                if !are_left {
                    (item.is_obstructed, item.status) = (false, Status::Pending);
                    freed.push((at.to_string().parse().unwrap(), item.tell()));
                }
            }
        }
        self.feed(Input::Rechecked { freed, are_left, took: Duration::ZERO });
    }
}
