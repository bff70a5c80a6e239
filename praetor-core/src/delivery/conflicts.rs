//! What an agent is told of a conflict.

use crate::git::{Merged, Objects, has_markers};

pub(crate) fn conflict_hints(objects: &Objects, merged: &Merged) -> Vec<String> {
    let moved =
        "The base branch has moved, and the working tree is now your result merged with it.";
    let conflicts = merged.conflicts.iter().map(|path| {
        if !objects.file(merged.tree, path).is_some_and(|text| has_markers(&text)) {
            return format!(
                "Both sides changed {}, in a way that markers cannot show: it is binary, or one \
                 side moved or deleted it. HEAD has the base branch's side. Keep the intent of both.",
                path.display()
            );
        }
        format!("Resolve the conflict in {}, keeping the intent of both sides, and remove its markers.", path.display())
    });
    [moved.into()].into_iter().chain(conflicts).collect()
}
