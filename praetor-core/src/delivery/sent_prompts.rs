//! The prompt that each attempt's executor was sent, kept for people to read.

use std::path::PathBuf;

use crate::base::{Result, files};
use crate::config::Project;
use crate::model::TaskId;

/// One task's prompts.
pub(crate) struct SentPrompts(PathBuf);

impl SentPrompts {
    pub(crate) fn of(project: &Project, source: &str, task: &TaskId) -> Self {
        Self(project.state("sent").join(source).join(task.as_str()))
    }

    pub(crate) fn path(&self, attempt: u32) -> PathBuf {
        self.0.join(format!("{attempt}.md"))
    }

    pub(super) fn save(&self, attempt: u32, prompt: &str) -> Result<()> {
        files::create_folder(&self.0)?;
        files::replace(&self.path(attempt), prompt.as_bytes(), false)
    }

    pub(crate) fn forget(&self) -> Result<()> {
        files::remove(&self.0)
    }
}
