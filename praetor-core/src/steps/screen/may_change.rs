//! The held paths that a person has approved in advance, with a task's `may_change`.

use std::path::Path;

use crate::base::Result;
use crate::steps::Globs;

pub(in crate::steps) struct MayChange<'a> {
    globs: Globs,
    prefix: &'a Path,
}

impl<'a> MayChange<'a> {
    /// `patterns` count from `prefix`.
    pub(in crate::steps) fn new(patterns: &[String], prefix: &'a Path) -> Result<Self> {
        Ok(Self { globs: Globs::new(patterns)?, prefix })
    }

    /// Whether a change to this path of the repository is approved.
    pub(in crate::steps) fn covers(&self, path: &Path) -> bool {
        path.strip_prefix(self.prefix).is_ok_and(|path| self.globs.covers(path))
    }

    /// The log's words for a hold that was lifted. `cause` completes the words "it …".
    pub(in crate::steps) fn note(cause: &str) -> String {
        format!("may_change approves that it {cause}")
    }
}
