//! Which tasks must not run together, going by the paths that they declare.

use std::path::Path;

use super::{Flight, Scheduler};
use crate::model::{Reason, Task, TaskId};

impl Scheduler {
    /// Why the task must not start beside one that is under way.
    pub(super) fn overlapping(&self, id: &TaskId) -> Option<Reason> {
        let (task, _) = self.tasks.get(id).filter(|(task, _)| !task.paths.is_empty())?;
        let started = self.in_flight.iter().filter(|(flight, lease)| {
            lease.session.is_some() || matches!(flight, Flight::Delivery(_))
        });
        let under_way = started.filter_map(|(flight, _)| flight.task()).chain(&self.deliveries);
        let mut others = under_way.filter_map(|other| self.tasks.get(other));
        others
            .find(|(other, _)| overlap(task, other))
            .map(|(other, _)| Reason::PathsOverlap { other: other.id.to_string() })
    }
}

/// Whether two tasks declare paths that may name the same file. A glob counts as everything in the
/// folder before its first wildcard.
fn overlap(one: &Task, other: &Task) -> bool {
    fn fixed(path: &str) -> &Path {
        let path = path.trim_start_matches("./").trim_start_matches('/');
        let wildcard = path.find(['*', '?', '[', '{']);
        Path::new(
            wildcard
                .map_or(path, |at| path[..at].rsplit_once('/').map_or("", |(folder, _)| folder)),
        )
    }
    let nested = |a: &Path, b: &Path| {
        a.starts_with(b) || b.starts_with(a) || a == Path::new(".") || b == Path::new(".")
    };
    one.paths.iter().any(|a| other.paths.iter().any(|b| nested(fixed(a), fixed(b))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_overlap_by_whole_folders() {
        let task = |path: &str| Task::new("t", "").unwrap().touches(path);
        for (one, other, expected) in [
            ("src/a.rs", "./src/a.rs", true),
            ("src", "src/a.rs", true),
            ("src/*.rs", "src/deep/b.rs", true),
            ("**/*.md", "docs", true),
            (".", "docs", true),
            ("src/a.rs", "src/b.rs", false),
            ("src", "src2", false),
            ("src/**", "docs/**", false),
        ] {
            assert_eq!(overlap(&task(one), &task(other)), expected, "{one} {other}");
            assert_eq!(overlap(&task(other), &task(one)), expected, "{other} {one}");
        }
    }
}
