//! A person's comments on lines of a result.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One of the two versions that a diff compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Before the change.
    Old,
    /// After it.
    #[default]
    New,
}

/// A comment on one line, as part of a [`Rejection`](crate::Rejection).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LineComment {
    /// The file, from the top of the repository.
    pub path: String,
    /// The version that has the line.
    #[serde(default)]
    pub side: Side,
    /// The line's number, from 1.
    pub line: usize,
    /// What the person says.
    pub text: String,
    /// The line itself. A rejection looks it up.
    #[serde(default)]
    pub quote: String,
    /// The [version of the file](crate::FileSide::blob) that the person saw, if that may not be the
    /// one in the whole result's diff.
    #[serde(default, skip_serializing)]
    pub blob: Option<String>,
}

impl LineComment {
    /// A comment on a line of the whole result's diff.
    pub fn new(path: impl Into<String>, side: Side, line: usize, text: impl Into<String>) -> Self {
        let (path, text) = (path.into(), text.into());
        Self { path, side, line, text, quote: String::new(), blob: None }
    }
}

/// The place, the quoted line and the text, each on a line of its own.
impl fmt::Display for LineComment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, line, quote, text, .. } = self;
        let side = if self.side == Side::Old { " (before the change)" } else { "" };
        write!(f, "{path}:{line}{side}\n> {quote}\n{text}")
    }
}
