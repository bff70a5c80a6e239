//! Lets tasks go on whose obstacle outside the run has gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use praetor_graph::Key;

use super::Driver;
use super::threads::{Message, guarded};
use crate::delivery::obstacles;
use crate::model::{Halt, Reason, Status, TaskId};
use crate::scheduler::state::Input;
use crate::store::Durability;

/// An obstacle may seem gone and stop the task again. It then waits this long, and twice as long
/// each further time, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What a run remembers of obstacles.
#[derive(Default)]
pub(super) struct Obstacles {
    /// Those that have been announced since a result last arrived.
    announced: HashSet<String>,
    /// By task, the obstacle that last seemed gone.
    lifted: HashMap<TaskId, Lifted>,
}

struct Lifted {
    obstacle: Reason,
    pause: Duration,
    /// When that obstacle stopped it again.
    returned: Option<Instant>,
}

impl Obstacles {
    pub(super) fn is_news(&mut self, obstacle: &Reason) -> bool {
        // The parent's own wait is what a person needs to hear of.
        !matches!(obstacle, Reason::BuildsOn { .. }) && self.announced.insert(obstacle.to_string())
    }

    pub(super) fn on_arrival(&mut self, task: &TaskId) {
        self.announced.clear();
        self.lifted.remove(task);
        // The result may have mended the server, and a run would end before the pause does.
        self.lifted.retain(|_, last| !matches!(last.obstacle, Reason::ToolServerBroken { .. }));
    }

    fn may_retry(&mut self, task: &TaskId, obstacle: &Reason) -> bool {
        let again = self.lifted.get_mut(task).filter(|last| last.obstacle == *obstacle);
        again.is_none_or(|last| {
            last.returned.get_or_insert_with(Instant::now).elapsed() >= last.pause
        })
    }

    fn lift(&mut self, task: TaskId, obstacle: Reason) {
        let again = self.lifted.get(&task).filter(|last| last.obstacle == obstacle);
        let pause = again.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
        self.lifted.insert(task, Lifted { obstacle, pause, returned: None });
    }
}

impl Driver<'_, '_> {
    fn obstructed(&self) -> impl Iterator<Item = (Key, &Reason)> {
        let keys = self.board.graph.keys();
        keys.filter_map(|key| Some((key, self.run.scope.obstacle(self.board.entry(key))?)))
    }

    pub(super) fn recheck(&mut self) {
        let began = Instant::now();
        let waiting: Vec<_> =
            self.obstructed().map(|(key, reason)| (key, reason.clone())).collect();
        let mut groups = BTreeMap::new();
        for (key, reason) in waiting {
            let (id, task) = (self.id(key), &self.board.entry(key).task);
            if self.obstacles.may_retry(&id, &reason) {
                let group = obstacles::group(task, &reason);
                groups
                    .entry(group)
                    .or_insert_with(|| (self.delivery_job(key), reason, Vec::new()))
                    .2
                    .push(id);
            }
        }
        let look = move || {
            let gone = groups.into_values().flat_map(|(job, reason, tasks)| {
                // The task's next step runs into the same error, and reports it.
                let retries = guarded(|| obstacles::retries(&job, &reason)).unwrap_or(usize::MAX);
                tasks.into_iter().take(retries).map(move |task| (task, reason.clone()))
            });
            Message::Rechecked(gone.collect(), began.elapsed())
        };
        if self.spawn(look).is_err() {
            self.on_rechecked(Vec::new(), Duration::ZERO);
        }
    }

    pub(super) fn on_rechecked(&mut self, gone: Vec<(TaskId, Reason)>, took: Duration) {
        let (mut freed, run) = (Vec::new(), self.run);
        for (id, obstacle) in gone {
            self.with_task(&id, |driver, key| {
                driver.board.update_as(key, Durability::Deferred, |entry, _| {
                    if run.scope.obstacle(entry) == Some(&obstacle) {
                        // A merge takes a waiting result as it is, and approves it anew.
                        entry.set(
                            if run.is_merge() { entry.record.status } else { Status::Pending },
                            None,
                        );
                    }
                })?;
                freed.push((id.clone(), driver.standing(key)));
                Ok(())
            });
            self.obstacles.lift(id, obstacle);
        }
        let are_left = self.obstructed().next().is_some();
        self.feed(Input::Rechecked { freed, are_left, took });
    }

    /// Names the red base that work of this run is left waiting for, if there is one.
    pub(super) fn red_base(&self) -> Option<(Halt, String)> {
        let red = self
            .obstructed()
            .find(|(_, it)| matches!(it, Reason::RedBase(_) | Reason::ToolServerBroken { .. }));
        red.map(|(_, reason)| (Halt::RedBase, reason.to_string()))
    }
}
