//! The tracker's item from which a task was imported.

use serde::{Deserialize, Serialize};

/// The item of a tracker that a task stands for. Two tasks with one origin are the same work.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The kind of tracker, such as `beads` or `github`.
    pub source: String,
    /// The tracker's own id for the item.
    pub id: String,
    /// What the id is unique in: a file or folder, from the project's root, or a repository's
    /// address. A part of a file, such as a tag, follows a `#`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub location: String,
}

impl Origin {
    /// The item `id` of the `source` at `location`.
    pub fn new(
        source: impl Into<String>,
        id: impl Into<String>,
        location: impl Into<String>,
    ) -> Self {
        Self { source: source.into(), id: id.into(), location: location.into() }
    }
}

/// A change that write-back has made to a tracker's file. A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrackerEdit {
    pub(crate) path: String,
    /// The digests of the file's bytes.
    pub(crate) before: String,
    pub(crate) after: String,
}
