//! Sessions that an embedder opens and submits tasks to.

use praetor_turn::Conversation;

use super::run::dispatch;
use crate::api::Runtime;
use crate::base::{Error, Result, files};
use crate::config::{Settings, keys};
use crate::delivery::SessionInfo;
use crate::model::Task;
use crate::reports::TaskStatus;
use crate::scheduler::{self, Scope, Selection};
use crate::sources::Source;
use crate::steps::ConversationDir;

/// One agent, with a conversation, settings and hooks of its own.
pub struct Session {
    runtime: Runtime,
    settings: Settings,
    info: SessionInfo,
    conversation_dir: ConversationDir,
    /// Submissions take turns, since they share the conversation.
    turn: tokio::sync::Mutex<()>,
}

impl Runtime {
    /// Opens a session with the runtime's settings. Fails unless `agent` is registered.
    pub async fn open_session(&self, agent: &str) -> Result<Session> {
        self.open_session_with(agent, self.settings().clone()).await
    }

    /// Opens a session with settings of its own.
    pub async fn open_session_with(&self, agent: &str, mut settings: Settings) -> Result<Session> {
        self.shared.registry.agent(agent)?;
        settings.set(keys::AGENT.name, agent)?;
        let name = format!("session-{:.8}", uuid::Uuid::new_v4().to_string());
        let conversation_dir = ConversationDir::of_session(self.project(), &name);
        let info = SessionInfo { has_conversation: true, ..SessionInfo::named(name) };
        Ok(Session {
            runtime: self.clone(),
            settings,
            info,
            conversation_dir,
            turn: tokio::sync::Mutex::new(()),
        })
    }
}

impl Session {
    /// Takes a task through its whole life: attempts, checks and delivery, as the session's
    /// settings say. By default the result is left in the checkout.
    ///
    /// A task that fails is an `Ok` with that status. The conversation carries over to the next
    /// submission, and an id that was submitted before starts afresh. To merge or inspect a result,
    /// name it in [`Source::submitted`].
    pub async fn submit(&self, task: Task) -> Result<TaskStatus> {
        let _turn = self.turn.lock().await;
        self.runtime.require_script_support()?;
        let info = self.info.clone();
        let summary = self.runtime.command(&self.settings, move |cx| {
            let id = task.id.to_string();
            let source = Source::submitted(task);
            scheduler::reset(&cx, &source, &Selection::Named(vec![id]), None, false)?;
            dispatch(&cx, &source, Scope::Pending, Some(info))
        });
        summary.await?.tasks.pop().ok_or_else(|| Error::host("the task was lost from its source"))
    }

    /// Its name in events and hooks.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The conversation as it was last saved.
    pub fn conversation(&self) -> Conversation {
        self.conversation_dir.load(self.settings.agent())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.runtime.shared.registry.hooks.dismiss(self.name());
        let _ = files::remove(self.conversation_dir.folder());
    }
}
