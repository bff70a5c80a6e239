//! Errors that point into a script.

use std::path::{Path, PathBuf};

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

    /// The script's file.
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
