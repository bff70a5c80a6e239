//! Decides when a fault that looks like the provider's is one task's own.

use std::collections::BTreeMap;
use std::sync::Mutex;

use praetor_turn::ErrorKind;
use serde::{Deserialize, Serialize};

use crate::base::locked;
use crate::model::{AttemptId, TaskId};

/// How often a task may fail, with no progress, while its agent answers a probe.
pub(super) const MOST_ALONE: u32 = 3;
/// How many faults it may have in all, apart from outages after progress. This ends a task whose
/// request brings the server down each time.
const MOST_IN_ALL: u32 = 10;

/// The faults of each task, or of each of its candidates, since its agent last finished a turn for it.
#[derive(Default)]
pub(crate) struct Blame(Mutex<BTreeMap<Key, Faults>>);

/// A source, a task and a candidate.
type Key = (String, TaskId, Option<u32>);

#[derive(Clone, Serialize, Deserialize, Default)]
pub(crate) struct Faults {
    /// The furthest that its conversation has got.
    progress: usize,
    alone: u32,
    in_all: u32,
}

/// One turn that ended in a fault.
pub(crate) struct Fault {
    pub(crate) kind: ErrorKind,
    /// How far its conversation had got.
    pub(crate) progress: usize,
    /// Whether the agent failed a probe too.
    pub(crate) is_outage: bool,
}

impl Blame {
    /// Records a fault. Returns whether the task is to answer for it.
    pub(crate) fn is_tasks_own(&self, attempt: &AttemptId, fault: Fault) -> bool {
        let (mut all, task) = (locked(&self.0), key(attempt));
        let faults = all.entry(task.clone()).or_default();
        let has_progressed = fault.progress > faults.progress;
        if has_progressed {
            faults.progress = fault.progress;
        }
        let before = if has_progressed { 0 } else { faults.alone };
        faults.alone = if fault.is_outage { 0 } else { before + 1 };
        faults.in_all += u32::from(!(has_progressed && fault.is_outage));
        // What makes an agent unavailable to one task is no matter of chance.
        let most_alone = if fault.kind == ErrorKind::Unavailable { 1 } else { MOST_ALONE };
        let is_own = faults.alone >= most_alone || faults.in_all >= MOST_IN_ALL;
        if is_own {
            all.remove(&task);
        }
        is_own
    }

    /// The task's faults so far, for a turn that runs elsewhere.
    pub(crate) fn of(&self, attempt: &AttemptId) -> Option<Faults> {
        locked(&self.0).get(&key(attempt)).cloned()
    }

    pub(crate) fn set(&self, attempt: &AttemptId, faults: Option<Faults>) {
        match faults {
            Some(faults) => drop(locked(&self.0).insert(key(attempt), faults)),
            None => self.clear(attempt),
        }
    }

    pub(crate) fn clear(&self, attempt: &AttemptId) {
        locked(&self.0).remove(&key(attempt));
    }
}

fn key(attempt: &AttemptId) -> Key {
    (attempt.source.clone(), attempt.task.clone(), attempt.candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the fault for which the task is blamed. Each is its progress, and whether the
    /// probe failed too.
    fn blamed_at(faults: impl Iterator<Item = (usize, bool)>) -> Option<usize> {
        let attempt = AttemptId {
            source: "queue".into(),
            task: "a".parse().unwrap(),
            number: 1,
            candidate: None,
        };
        let (blame, kind) = (Blame::default(), ErrorKind::Transient);
        let mut faults = faults.map(|(progress, is_outage)| Fault { kind, progress, is_outage });
        faults.position(|fault| blame.is_tasks_own(&attempt, fault)).map(|index| index + 1)
    }

    #[test]
    fn outages_between_progress_are_never_the_tasks_and_all_else_ends() {
        assert_eq!(blamed_at((1..100).map(|progress| (progress, true))), None);
        assert_eq!(blamed_at((1..100).map(|_| (5, false))), Some(3));
        assert_eq!(blamed_at((1..100).map(|_| (0, true))), Some(10));
        assert_eq!(blamed_at((1..100).map(|progress| (progress, false))), Some(10));
    }
}
