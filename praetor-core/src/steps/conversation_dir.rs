//! A conversation on disk, with the private folders that last as long as it does.

use std::fs;
use std::path::{Path, PathBuf};

use praetor_turn::Conversation;

use crate::base::{Cannot, Result, files};
use crate::config::Project;
use crate::model::{AttemptId, AttemptSpec, TaskId};

#[derive(Clone, Debug)]
pub(crate) struct ConversationDir(PathBuf);

impl ConversationDir {
    pub(crate) fn of_task(project: &Project, source: &str, id: &TaskId) -> Self {
        Self(project.state("conversations").join(source).join(id.as_str()))
    }

    /// Each candidate of a task has its own, which goes when the task's does.
    pub(crate) fn of_attempt(project: &Project, attempt: &AttemptId) -> Self {
        let task = Self::of_task(project, &attempt.source, &attempt.task);
        match attempt.candidate {
            Some(number) => Self(task.0.join(format!("candidate-{number}"))),
            None => task,
        }
    }

    pub(crate) fn of_session(project: &Project, name: &str) -> Self {
        Self(project.state("conversations").join(name))
    }

    /// The one in which an attempt goes on.
    pub(crate) fn of_spec(project: &Project, spec: &AttemptSpec) -> Self {
        match spec.in_session_conversation {
            true => Self::of_session(project, &spec.step.session),
            false => Self::of_attempt(project, &spec.step.attempt),
        }
    }

    pub(crate) fn in_folder(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    /// The sandbox's `HOME`.
    pub(crate) fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    /// The file that holds the messages.
    pub(crate) fn file(&self) -> PathBuf {
        self.0.join("conversation.json")
    }

    /// An empty folder for a program that stays outside the sandbox.
    pub(super) fn outside(&self) -> Result<PathBuf> {
        let folder = self.0.join("outside");
        files::create_folder(&folder).map(|()| folder)
    }

    /// What was saved for this agent. Another's conversation, or a damaged one, is as good as none.
    pub(crate) fn load(&self, agent: &str) -> Conversation {
        let saved = fs::read(self.file()).unwrap_or_default();
        let saved = serde_json::from_slice::<(String, Conversation)>(&saved).ok();
        saved
            .filter(|(owner, _)| owner == agent)
            .map(|(_, conversation)| conversation)
            .unwrap_or_default()
    }

    pub(super) fn save(&self, agent: &str, conversation: &Conversation) -> Result<()> {
        let text = serde_json::to_vec(&(agent, conversation)).cannot("save a conversation")?;
        files::replace(&self.file(), &text, false)
    }

    pub(crate) fn forget(&self) -> Result<()> {
        files::remove(&self.0)
    }
}
