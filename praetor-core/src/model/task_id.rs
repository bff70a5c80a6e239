//! The name of a task, and how one is made from a title.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::base::{Error, Result};

/// A task's name. It is safe as a file name and as part of a branch name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TaskId(String);

impl TaskId {
    /// Leaves room for an extension within a file name of 255 bytes.
    const MAX_BYTES: usize = 240;

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// An id that resembles `text`, made unique by the start of `mark`.
    pub(crate) fn like(text: &str, mark: &str) -> Self {
        Self(format!("{}-{mark:.8}", Self::slug(text)))
    }

    /// Text that is valid as an id: at most 90 bytes of the title's lower-case words, joined by hyphens.
    pub fn slug(title: &str) -> String {
        let title = title.to_lowercase();
        let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let slug = format!("{:.90}", words.collect::<Vec<_>>().join("-"));
        if slug.is_empty() { "task".into() } else { slug.trim_end_matches('-').into() }
    }
}

impl FromStr for TaskId {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        let safe = id.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && id.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            && !(id.contains("..") || id.ends_with('.') || id.ends_with(".lock"))
            && id.len() <= Self::MAX_BYTES;
        if safe {
            return Ok(Self(id.into()));
        }
        Err(Error::invalid(format!("the id `{id:.100}` is not safe as a file or branch name"))
            .with_hint(format!(
                "use up to {} letters, digits, `-`, `_` and inner dots, as in `id: {}`",
                Self::MAX_BYTES,
                Self::slug(id)
            )))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
