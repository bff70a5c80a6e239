//! Sets a turn up, and watches over it while it runs.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Turn, cancelled};
use crate::guidance::Guidance;
use crate::launcher::NoLauncher;
use crate::{
    Agent, AgentError, Cancel, Conversation, ErrorKind, Hooks, Image, Journal, Launcher,
    MemoryJournal, Meter, Prices, Recorder, Subject, Tool, ToolRules, Urgency,
};

/// Sets a turn up and runs it.
#[must_use]
pub struct TurnBuilder<'a> {
    pub(super) prompt: String,
    pub(super) images: &'a [Image],
    pub(super) instructions: &'a [(String, String)],
    pub(super) guidance: &'a [Guidance],
    pub(super) subject: Subject,
    pub(super) model: Option<&'a str>,
    pub(super) schema: Option<&'a Value>,
    pub(super) sandbox: &'a dyn Launcher,
    pub(super) host: &'a dyn Launcher,
    pub(super) tools: &'a [Arc<dyn Tool>],
    pub(super) hooks: Option<&'a dyn Hooks>,
    pub(super) journal: Arc<dyn Journal>,
    pub(super) recorder: Option<&'a dyn Recorder>,
    pub(super) cancel: Cancel,
    grace: Duration,
    pub(super) rules: ToolRules,
    prices: Prices,
    idle_limit: Option<Duration>,
    time_limit: Option<Duration>,
}

impl<'a> TurnBuilder<'a> {
    /// A turn that answers `prompt`.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self {
            prompt: prompt.into(),
            instructions: &[],
            guidance: &[],
            subject: Subject::default(),
            images: &[],
            model: None,
            schema: None,
            sandbox: &NoLauncher,
            host: &NoLauncher,
            tools: &[],
            hooks: None,
            journal: Arc::new(MemoryJournal::default()),
            recorder: None,
            cancel: Cancel::new(),
            grace: Duration::from_secs(10),
            rules: ToolRules::default(),
            prices: Prices::default(),
            idle_limit: None,
            time_limit: None,
        }
    }

    /// The project's standing instructions for agents, as file names and their text.
    pub fn instructions(self, instructions: &'a [(String, String)]) -> Self {
        Self { instructions, ..self }
    }

    /// The project's guidance, under the conventions of each agent that may take the turn.
    #[doc(hidden)]
    pub fn guidance(self, guidance: &'a [Guidance]) -> Self {
        Self { guidance, ..self }
    }

    /// Says what the turn is for.
    pub fn subject(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// Attaches images to the prompt. Not every model takes them, so the prompt should name each.
    pub fn images(self, images: &'a [Image]) -> Self {
        Self { images, ..self }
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

    /// The unconfined host; see [`Turn::host`].
    pub fn host(self, host: &'a dyn Launcher) -> Self {
        Self { host, ..self }
    }

    /// The tools that a [`Reply`](crate::Reply) may call.
    pub fn tools(self, tools: &'a [Arc<dyn Tool>]) -> Self {
        Self { tools, ..self }
    }

    /// Runs these hooks around each phase and tool call, and offers their tools.
    pub fn hooks(self, hooks: Option<&'a dyn Hooks>) -> Self {
        Self { hooks, ..self }
    }

    /// Records the hooks' effects in `journal`. If it comes from an interrupted turn, they are
    /// replayed from it.
    pub fn journal(self, journal: Arc<dyn Journal>) -> Self {
        Self { journal, ..self }
    }

    /// Sends events and the finished conversation here.
    pub fn recorder(self, recorder: &'a dyn Recorder) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    /// Stops when `cancel` asks. A phase that outlasts `grace` from then on is aborted.
    pub fn cancel(self, cancel: Cancel, grace: Duration) -> Self {
        Self { cancel, grace, ..self }
    }

    /// Limits which tools the model may call.
    pub fn tool_rules(self, rules: ToolRules) -> Self {
        Self { rules, ..self }
    }

    /// Prices the usage for which the provider names no cost.
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// Aborts the turn once the agent has shown no activity for this long.
    pub fn idle_limit(self, idle_limit: Option<Duration>) -> Self {
        Self { idle_limit, ..self }
    }

    /// Aborts the turn once it has taken this long. Like the idle limit, this counts neither the
    /// pauses between tries of a request nor the time for which the process was suspended.
    pub fn time_limit(self, time_limit: Option<Duration>) -> Self {
        Self { time_limit, ..self }
    }

    /// Runs the turn and returns the agent's last text.
    ///
    /// However it ends, it passes through `persist` and `finalize` and leaves `conversation` whole.
    pub async fn run(
        self,
        agent: &dyn Agent,
        conversation: &'a mut Conversation,
    ) -> Result<String, AgentError> {
        let meter = Meter::new(self.prices.clone());
        let (cancel, grace, recorder) = (self.cancel.clone(), self.grace, self.recorder);
        let (idle_limit, time_limit) = (self.idle_limit, self.time_limit);
        let mut turn = Turn::new(self, conversation, meter.clone());
        let grace_ended = async {
            cancel.reached(Urgency::NextPhase).await;
            let _ = tokio::time::timeout(grace, cancel.reached(Urgency::Kill)).await;
            cancelled()
        };
        let too_long = async {
            let Some(limit) = time_limit else { return pending().await };
            meter.ran_for(limit).await;
            AgentError::new(ErrorKind::TimeLimit, format!("no answer within {limit:?}"))
        };
        let idle = async {
            let Some(limit) = idle_limit else { return pending().await };
            meter.idle_for(limit).await;
            AgentError::new(ErrorKind::TimeLimit, format!("no sign of life for {limit:?}"))
        };
        let answer = tokio::select! {
            biased;
            error = meter.forward_events(recorder) => Err(error),
            answer = turn.run_phases(agent) => answer,
            error = grace_ended => Err(error),
            error = too_long => Err(error),
            error = idle => Err(error),
        };
        let closed = turn.close().await;
        answer.and_then(|text| closed.map(|()| text))
    }
}
