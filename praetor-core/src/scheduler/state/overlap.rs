//! Which tasks must not run together, going by the paths that they declare.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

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
        let others = under_way
            .chain(self.mergeable())
            .filter(|other| *other != id)
            .filter_map(|other| self.tasks.get(other));
        let declared =
            others.flat_map(|(other, _)| other.paths.iter().map(|path| (&other.id, path)));
        let mut taken = declared.chain(self.turns.held());
        let (other, _) = taken.find(|(_, path)| task.paths.iter().any(|own| overlap(own, path)))?;
        Some(Reason::PathsOverlap { other: other.to_string() })
    }
}

/// Whether two declared paths may name the same file. A glob counts as everything in the folder
/// before its first wildcard. A backslash makes the next character an ordinary one.
fn overlap(one: &str, other: &str) -> bool {
    let (one, other) = (fixed_part(one), fixed_part(other));
    one.starts_with(&other) || other.starts_with(&one) || [&*one, &*other].contains(&Path::new("."))
}

fn fixed_part(path: &str) -> Cow<'_, Path> {
    const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
    let path = path.trim_start_matches("./").trim_start_matches('/');
    if !path.contains(WILDCARDS) && !path.contains('\\') {
        return Path::new(path).into();
    }
    let (mut fixed, mut characters) = (String::new(), path.chars());
    while let Some(character) = characters.next() {
        if WILDCARDS.contains(&character) {
            fixed.truncate(fixed.rfind('/').unwrap_or(0));
            break;
        }
        fixed.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    PathBuf::from(fixed).into()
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
            (r"app/\[id].js", r"app/\[name].js", false),
            (r"app/\[id].js", "app/*.js", true),
            (r"\[id]/a.js", r"\[id]/*.js", true),
            ("src/**", "docs/**", false),
        ] {
            assert_eq!(overlap(one, other), expected, "{one} {other}");
            assert_eq!(overlap(other, one), expected, "{other} {one}");
        }
    }
}
