//! Drives one turn through its phases.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::launcher::Nowhere;
use crate::phase::Ending;
use crate::{
    Agent, AgentError, Cancel, Conversation, ErrorKind, HookContext, Hooks, Launcher, Message,
    Phase, Recorder, Reply, Subject, Tool, ToolCall, ToolResult, TurnEvent, Urgency, Usage,
};

/// Sets a turn up and runs it.
#[must_use]
pub struct TurnBuilder<'a> {
    prompt: String,
    instructions: &'a [(String, String)],
    subject: Subject,
    model: Option<&'a str>,
    schema: Option<&'a Value>,
    sandbox: &'a dyn Launcher,
    host: &'a dyn Launcher,
    tools: &'a [Arc<dyn Tool>],
    hooks: Option<&'a dyn Hooks>,
    recorder: Option<&'a dyn Recorder>,
    cancel: Cancel,
    grace: Duration,
}

impl<'a> TurnBuilder<'a> {
    /// A turn that answers `prompt`.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            prompt: prompt.into(),
            instructions: &[],
            subject: Subject::default(),
            model: None,
            schema: None,
            sandbox: &Nowhere,
            host: &Nowhere,
            tools: &[],
            hooks: None,
            recorder: None,
            cancel: Cancel::new(),
            grace: Duration::from_secs(10),
        }
    }

    /// The project's standing instructions for agents, as file names and their text.
    pub fn instructions(self, instructions: &'a [(String, String)]) -> Self {
        Self { instructions, ..self }
    }

    /// Says what the turn is for.
    pub fn subject(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// Names the model. Without one, the agent chooses.
    pub fn model(self, model: Option<&'a str>) -> Self {
        Self { model, ..self }
    }

    /// Asks for an answer in JSON that follows this schema; see [`Turn::schema`].
    pub fn schema(self, schema: Option<&'a Value>) -> Self {
        Self { schema, ..self }
    }

    /// Where everything that the model can steer runs.
    pub fn sandbox(self, sandbox: &'a dyn Launcher) -> Self {
        Self { sandbox, ..self }
    }

    /// The user's side of the boundary; see [`Turn::host`].
    pub fn host(self, host: &'a dyn Launcher) -> Self {
        Self { host, ..self }
    }

    /// The tools that a [`Reply`] may call.
    pub fn tools(self, tools: &'a [Arc<dyn Tool>]) -> Self {
        Self { tools, ..self }
    }

    /// Runs these hooks before each phase.
    pub fn hooks(self, hooks: Option<&'a dyn Hooks>) -> Self {
        Self { hooks, ..self }
    }

    /// Sends events and the finished conversation here.
    pub fn recorder(self, recorder: &'a dyn Recorder) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    /// Stops when `cancel` asks. A phase that outlasts `grace` from then on is aborted.
    pub fn cancel(self, cancel: Cancel, grace: Duration) -> Self {
        Self { cancel, grace, ..self }
    }

    /// Runs the turn and returns the agent's last text.
    ///
    /// However it ends, it passes through `persist` and `finalize` and leaves `conversation` whole.
    pub async fn run(
        self,
        agent: &dyn Agent,
        conversation: &'a mut Conversation,
    ) -> Result<String, AgentError> {
        let (cancel, grace) = (self.cancel.clone(), self.grace);
        let mut turn = Turn {
            setup: self,
            conversation,
            phase: Phase::Accept,
            prompt_at: None,
            streamed: false,
            partial: Vec::new(),
            open_calls: Vec::new(),
        };
        let overdue = async {
            cancel.reached(Urgency::NextPhase).await;
            let _ = tokio::time::timeout(grace, cancel.reached(Urgency::Kill)).await;
        };
        let answer = tokio::select! {
            biased;
            answer = turn.converse(agent) => answer,
            () = overdue => Err(cancelled()),
        };
        let closed = turn.close().await;
        answer.and_then(|text| closed.map(|()| text))
    }
}

/// A turn in progress, as its agent sees it.
pub struct Turn<'a> {
    setup: TurnBuilder<'a>,
    conversation: &'a mut Conversation,
    phase: Phase,
    /// Where the prompt stands in the conversation, once it does.
    prompt_at: Option<usize>,
    streamed: bool,
    /// Messages of the current round. They join the conversation only when it is complete.
    partial: Vec<Message>,
    open_calls: Vec<String>,
}

impl<'a> Turn<'a> {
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

    /// Everything said so far, this turn's prompt and finished rounds included.
    pub fn messages(&self) -> &[Message] {
        self.conversation.messages()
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

    /// The tools that a [`Reply`] may call.
    pub fn tools(&self) -> &'a [Arc<dyn Tool>] {
        self.setup.tools
    }

    /// Where everything that the model can steer must run.
    pub fn sandbox(&self) -> &'a dyn Launcher {
        self.setup.sandbox
    }

    /// The user's side of the boundary: their environment, keys included, and an empty folder.
    /// Nothing started here is confined, so the model must have no say in it.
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

    /// Reports a passage of the model's text as it arrives.
    pub fn text(&mut self, text: &str) {
        self.emit(TurnEvent::Text(text));
        self.partial.push(Message::Assistant(text.to_owned()));
    }

    /// Reports output that belongs in the log but not in the conversation.
    pub fn note(&self, text: &str) {
        self.emit(TurnEvent::Note(text));
    }

    /// Reports what was spent since the last report.
    pub fn usage(&self, usage: Usage) {
        self.emit(TurnEvent::Usage(usage));
    }

    /// Reports a call that the agent runs itself, moving the turn on to `execute`.
    /// On an error the agent must stop and return it.
    pub async fn call_started(&mut self, call: ToolCall) -> Result<(), AgentError> {
        if self.open_calls.is_empty() {
            self.advance_to(Phase::Execute, Ending::Normally).await?;
        }
        self.emit(TurnEvent::Call(&call));
        self.open_calls.push(call.id.clone());
        self.partial.push(Message::Call(call));
        Ok(())
    }

    /// Reports the result of such a call. After the last open one, the turn returns to `stream`.
    /// A result whose call was never reported is ignored.
    pub async fn call_finished(&mut self, result: ToolResult) -> Result<(), AgentError> {
        let Some(open) = self.open_calls.iter().position(|id| *id == result.id) else {
            return Ok(());
        };
        self.open_calls.remove(open);
        self.emit(TurnEvent::Result(&result));
        self.partial.push(Message::Result(result));
        if self.open_calls.is_empty() {
            self.conversation.messages.append(&mut self.partial);
            self.advance_to(Phase::Stream, Ending::RanCalls).await?;
        }
        Ok(())
    }

    /// Everything from `accept` up to `persist`.
    async fn converse(&mut self, agent: &dyn Agent) -> Result<String, AgentError> {
        self.enter(Phase::Accept).await?;
        self.advance_to(Phase::Prepare, Ending::Normally).await?;
        self.prompt_at = Some(self.conversation.messages.len());
        self.conversation.messages.push(Message::User(self.setup.prompt.clone()));
        self.advance_to(Phase::Stream, Ending::Normally).await?;
        loop {
            self.streamed = true;
            let reply = match agent.stream(self).await {
                Ok(reply) => reply,
                Err(error) if error.kind == ErrorKind::Overflow => {
                    self.recover(error).await?;
                    continue;
                }
                Err(error) => return Err(error),
            };
            if let Some(answer) = self.handle(reply).await? {
                return Ok(answer);
            }
        }
    }

    /// Takes a reply in and runs its calls. Returns the answer if it had none.
    async fn handle(&mut self, reply: Reply) -> Result<Option<String>, AgentError> {
        for id in self.open_calls.clone() {
            let unanswered = Err("the agent ended without a result for this call".into());
            self.call_finished(ToolResult::new(id, unanswered)).await?;
        }
        if self.partial.is_empty() && !reply.text.is_empty() {
            self.text(&reply.text);
        }
        if reply.calls.is_empty() {
            self.advance_to(Phase::Execute, Ending::Normally).await?;
            self.conversation.messages.append(&mut self.partial);
            return Ok(Some(reply.text));
        }
        for call in &reply.calls {
            self.call_started(call.clone()).await?;
        }
        for call in reply.calls {
            let outcome = match self.tools().iter().find(|tool| tool.spec().name == call.name) {
                Some(tool) => tool.call(&call.input, self.sandbox()).await,
                None => Err(format!("there is no tool named `{}`", call.name)),
            };
            self.call_finished(ToolResult::new(call.id, outcome)).await?;
        }
        Ok(None)
    }

    /// Compacts and returns to `stream`, or gives up when nothing is left to cut.
    async fn recover(&mut self, overflow: AgentError) -> Result<(), AgentError> {
        self.partial.clear();
        self.open_calls.clear();
        self.advance_to(Phase::Recover, Ending::Overflowed).await?;
        if !self.conversation.compact() {
            return Err(overflow);
        }
        self.advance_to(Phase::Stream, Ending::Normally).await
    }

    /// `persist` and `finalize`, which no failure or cancellation skips.
    async fn close(&mut self) -> Result<(), AgentError> {
        let mut outcome = Ok(());
        while let Some(phase) = self.phase.next(Ending::Stopped) {
            outcome = outcome.and(self.run_hooks(phase).await);
            self.announce(phase);
            if let (Phase::Persist, Some(recorder)) = (phase, self.setup.recorder) {
                outcome = outcome.and(recorder.persist(self.conversation).map_err(Into::into));
            }
        }
        outcome
    }

    /// Ends the current phase as `ending` says, then walks on until `goal` is entered.
    async fn advance_to(&mut self, goal: Phase, mut ending: Ending) -> Result<(), AgentError> {
        while let Some(phase) = self.phase.next(ending).filter(|next| *next != Phase::Persist) {
            self.enter(phase).await?;
            if phase == goal {
                return Ok(());
            }
            ending = Ending::Normally;
        }
        let message = format!("the turn cannot go from `{}` to `{goal}`", self.phase);
        Err(AgentError::new(ErrorKind::Failed, message))
    }

    async fn enter(&mut self, phase: Phase) -> Result<(), AgentError> {
        if self.setup.cancel.is(Urgency::NextPhase) {
            return Err(cancelled());
        }
        self.run_hooks(phase).await?;
        self.announce(phase);
        Ok(())
    }

    fn announce(&mut self, phase: Phase) {
        self.phase = phase;
        self.emit(TurnEvent::Phase(phase));
    }

    async fn run_hooks(&mut self, phase: Phase) -> Result<(), AgentError> {
        let Some(hooks) = self.setup.hooks else { return Ok(()) };
        let mut prompt = self.setup.prompt.clone();
        let subject = &self.setup.subject;
        hooks.before(&mut HookContext { phase, subject, prompt: &mut prompt }).await?;
        if !self.streamed {
            if let Some(said) = self.prompt_at.and_then(|at| self.conversation.messages.get_mut(at))
            {
                *said = Message::User(prompt.clone());
            }
            self.setup.prompt = prompt;
        }
        Ok(())
    }

    fn emit(&self, event: TurnEvent<'_>) {
        if let Some(recorder) = self.setup.recorder {
            recorder.event(event);
        }
    }
}

fn cancelled() -> AgentError {
    AgentError::new(ErrorKind::Cancelled, "the turn was cancelled")
}
