//! A turn, as its agent and its layers see it.

mod builder;
mod calls;
mod hooks;
mod images;
mod machine;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use builder::TurnBuilder;
use serde_json::Value;

use crate::guidance::{Conventions, Guidance};
use crate::{
    AgentError, Conversation, ErrorKind, Launcher, Message, Meter, Phase, Subject, Tool, TurnEvent,
    Urgency, Usage,
};

/// A turn in progress.
pub struct Turn<'a> {
    setup: TurnBuilder<'a>,
    conversation: &'a mut Conversation,
    meter: Meter,
    phase: Phase,
    /// The prompt's index in the conversation, once it has been added.
    prompt_at: Option<usize>,
    streamed: bool,
    position: hooks::Position,
    /// The tools that the hooks add.
    hook_tools: Vec<Arc<dyn Tool>>,
    /// Messages of the current round. They join the conversation only when it is complete.
    partial: Vec<Message>,
    open_calls: Vec<String>,
    /// The agent's own tools.
    agent_tools: Vec<Arc<dyn Tool>>,
    kept: Option<Arc<dyn Any + Send + Sync>>,
    /// The agent that has taken the turn over, if one has.
    fallback_agent: Option<String>,
    /// Whether the agent has found that its model takes no images.
    is_text_only: bool,
}

impl<'a> Turn<'a> {
    fn new(setup: TurnBuilder<'a>, conversation: &'a mut Conversation, meter: Meter) -> Self {
        let hook_tools = setup.hooks.map(|hooks| hooks.tools(&setup.subject, &setup.journal));
        Self {
            hook_tools: hook_tools.unwrap_or_default(),
            position: hooks::Position::default(),
            setup,
            conversation,
            meter,
            phase: Phase::Accept,
            prompt_at: None,
            streamed: false,
            partial: Vec::new(),
            open_calls: Vec::new(),
            agent_tools: Vec::new(),
            kept: None,
            fallback_agent: None,
            is_text_only: false,
        }
    }

    /// The work that the turn belongs to.
    pub fn subject(&self) -> &Subject {
        &self.setup.subject
    }

    /// What this turn was asked.
    pub fn prompt(&self) -> &str {
        &self.setup.prompt
    }

    /// The text of one of the project's instruction files, such as `AGENTS.md`, as it was before
    /// any agent could edit it.
    pub fn instructions(&self, file_name: &str) -> Option<&'a str> {
        let found = self.setup.instructions.iter().find(|(name, _)| name == file_name);
        found.map(|(_, text)| text.as_str())
    }

    /// The project's guidance, if the runtime has loaded it under these conventions.
    #[doc(hidden)]
    pub fn guidance(&self, conventions: &Conventions) -> Option<&'a Guidance> {
        self.setup.guidance.iter().find(|it| it.conventions == conventions.name)
    }

    /// Everything said so far, this turn's prompt and finished rounds included.
    pub fn messages(&self) -> &[Message] {
        self.conversation.messages()
    }

    pub(crate) fn progress(&self) -> usize {
        self.conversation.progress()
    }

    /// The model that the user chose, if any.
    pub fn model(&self) -> Option<&'a str> {
        self.setup.model
    }

    /// A JSON Schema for the answer. An agent whose provider has structured output passes it on and
    /// replies with the JSON on one line. Others may ignore it: the caller validates either way.
    pub fn schema(&self) -> Option<&'a Value> {
        self.setup.schema
    }

    /// Where everything that the model can steer must run.
    pub fn sandbox(&self) -> &'a dyn Launcher {
        self.setup.sandbox
    }

    /// The unconfined host: the user's environment, keys included, and an empty folder. Nothing
    /// started here is confined, so the model must have no say in it.
    pub fn host(&self) -> &'a dyn Launcher {
        self.setup.host
    }

    /// What the agent stored with this conversation; `Null` at first.
    pub fn state(&self) -> &Value {
        &self.conversation.state
    }

    /// Stores what the agent needs to resume this conversation. It survives a failed turn.
    pub fn set_state(&mut self, state: Value) {
        self.conversation.state = state;
    }

    /// Holds one value, such as an open route, for the agent's later requests in this turn.
    pub fn keep<T: Any + Send + Sync>(&mut self, value: T) -> Arc<T> {
        let value = Arc::new(value);
        self.kept = Some(value.clone());
        value
    }

    /// The value that [`Turn::keep`] holds, if it is a `T`.
    pub fn kept<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.kept.clone()?.downcast().ok()
    }

    /// Reports a passage of the model's text as it arrives.
    pub fn text(&mut self, text: &str) {
        self.emit(TurnEvent::Text(text));
        self.partial.push(Message::Assistant(text.to_owned()));
    }

    /// Shows a fragment of a passage at once. The whole passage must follow, in [`Turn::text`] or
    /// as the reply.
    pub fn fragment(&self, text: &str) {
        self.emit(TurnEvent::Fragment(text));
    }

    /// Reports output that belongs in the log but not in the conversation.
    pub fn note(&self, text: &str) {
        self.emit(TurnEvent::Note(text));
    }

    /// Reports what [the turn's model](Turn::model) spent since the last report; see [`Meter::spend`].
    pub fn usage(&self, usage: Usage) {
        self.meter.spend(self.setup.model, usage);
        self.meter.report(self.setup.recorder);
    }

    /// Counts what the turn spends, for parts of an agent that outlive a borrow of the turn.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Waits before another try at a request that failed with `cause`. Cancelling ends the wait.
    pub async fn back_off(
        &mut self,
        cause: &AgentError,
        delay: Duration,
    ) -> Result<(), AgentError> {
        self.abandon_round().await?;
        self.emit(TurnEvent::Retrying { cause, delay });
        let _waiting = self.meter.pause_limits();
        match tokio::time::timeout(delay, self.setup.cancel.reached(Urgency::NextPhase)).await {
            Ok(()) => Err(cancelled()),
            Err(_) => self.meter.permit(),
        }
    }

    /// Hands the rest of the turn to another agent, because of `cause`. That agent gets the
    /// messages, but not the model's name, the state or the tools of the one before.
    pub(crate) async fn switch_to(
        &mut self,
        agent: &str,
        cause: &AgentError,
    ) -> Result<(), AgentError> {
        self.abandon_round().await?;
        self.meter.settle();
        self.setup.model = None;
        self.conversation.state = Value::Null;
        self.agent_tools.clear();
        self.kept = None;
        self.is_text_only = false;
        self.fallback_agent = Some(agent.into());
        self.emit(TurnEvent::Switched { to: agent, cause });
        Ok(())
    }

    /// The agent that the turn was last [switched to](Turn::switch_to).
    pub(crate) fn switched_to(&self) -> Option<&str> {
        self.fallback_agent.as_deref()
    }

    fn emit(&self, event: TurnEvent<'_>) {
        self.meter.touch();
        self.meter.report(self.setup.recorder);
        if let Some(recorder) = self.setup.recorder {
            recorder.event(event);
        }
    }
}

fn cancelled() -> AgentError {
    AgentError::new(ErrorKind::Cancelled, "the turn was cancelled")
}
