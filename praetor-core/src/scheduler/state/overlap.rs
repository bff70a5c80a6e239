//! Which tasks must not run together, going by the paths that they declare.

use std::path::Path;

use super::{Flight, Scheduler};
use crate::model::{Reason, TaskId};

impl Scheduler {
    /// Why the task must not start beside one that is under way.
    pub(super) fn overlapping(&self, id: &TaskId) -> Option<Reason> {
        let (task, _) = self.tasks.get(id).filter(|(task, _)| !task.paths.is_empty())?;
        let started = self.in_flight.iter().filter(|(flight, lease)| {
            lease.session.is_some() || matches!(flight, Flight::Delivery(_))
        });
        let under_way = started.filter_map(|(flight, _)| flight.task()).chain(&self.deliveries);
        let others = under_way.chain(self.mergeable()).filter_map(|other| self.tasks.get(other));
        let declared =
            others.flat_map(|(other, _)| other.paths.iter().map(|path| (&other.id, path)));
        let mut taken = declared.chain(self.turns.held());
        let (other, _) = taken.find(|(_, path)| task.paths.iter().any(|own| overlap(own, path)))?;
        Some(Reason::PathsOverlap { other: other.to_string() })
    }
}

/// Whether two declared paths may name the same file. A glob counts as everything in the folder
/// before its first wildcard.
fn overlap(one: &str, other: &str) -> bool {
    fn fixed(path: &str) -> &Path {
        let path = path.trim_start_matches("./").trim_start_matches('/');
        let wildcard = path.find(['*', '?', '[', '{']);
        Path::new(
            wildcard
                .map_or(path, |at| path[..at].rsplit_once('/').map_or("", |(folder, _)| folder)),
        )
    }
    let (one, other) = (fixed(one), fixed(other));
    one.starts_with(other) || other.starts_with(one) || [one, other].contains(&Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_overlap_by_whole_folders() {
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
            assert_eq!(overlap(one, other), expected, "{one} {other}");
            assert_eq!(overlap(other, one), expected, "{other} {one}");
        }
    }
}
