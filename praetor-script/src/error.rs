//! Errors that point into a script.

use std::path::{Path, PathBuf};

/// A line and a column, both from 1.
pub(crate) type Position = (usize, usize);

/// Why a script could not be read, loaded or run. It displays as `file:line:column: message`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{}: {message}", .path.display(), suffix(*.position))]
pub struct ScriptError {
    path: PathBuf,
    position: Option<(usize, usize)>,
    message: String,
}

impl ScriptError {
    pub(crate) fn new(path: &Path, message: impl ToString) -> Self {
        Self { path: path.to_owned(), position: None, message: message.to_string() }
    }

    /// Gives the error a position, unless it has one.
    pub(crate) fn at(self, position: Option<(usize, usize)>) -> Self {
        Self { position: self.position.or(position), ..self }
    }

    /// Gives the error a file and a position, unless it has a position.
    pub(crate) fn within(self, place: Option<(PathBuf, Position)>) -> Self {
        match place.filter(|_| self.position.is_none()) {
            Some((path, position)) => Self { path, position: Some(position), ..self },
            None => self,
        }
    }

    /// The script's file, or the imported one that is at fault.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line and column in the file as it was written, both from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }

    /// What went wrong, without the file and position.
    pub fn message(&self) -> &str {
        &self.message
    }
}

fn suffix(position: Option<(usize, usize)>) -> String {
    position.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default()
}
