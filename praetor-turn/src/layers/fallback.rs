//! Hands a turn to another agent when its own fails.

use std::sync::Arc;

use async_trait::async_trait;

use super::Layer;
use crate::{Agent, AgentError, ErrorKind, Reply, Turn};

/// Lets another agent finish the turn. That happens once in a turn at most.
///
/// The turn's sandbox must show what each of these agents [needs](Agent::probe).
#[derive(Clone, Default)]
#[must_use]
pub struct Fallback(Vec<Choice>);

#[derive(Clone)]
struct Choice {
    kind: Option<ErrorKind>,
    name: String,
    agent: Arc<dyn Agent>,
}

impl Fallback {
    /// Adds an agent for one class of failure, or with `None` for any that another agent could
    /// avoid. The first that fits is taken.
    pub fn on(mut self, kind: Option<ErrorKind>, name: &str, agent: impl Agent + 'static) -> Self {
        self.0.push(Choice { kind, name: name.into(), agent: Arc::new(agent) });
        self
    }

    fn current(&self, turn: &Turn<'_>) -> Option<&dyn Agent> {
        let name = turn.switched_to()?;
        self.0.iter().find(|choice| choice.name == name).map(|choice| &*choice.agent)
    }

    /// Switches the turn, or passes the error on.
    async fn take_over(
        &self,
        turn: &mut Turn<'_>,
        error: AgentError,
    ) -> Result<&dyn Agent, AgentError> {
        use ErrorKind::{Budget, Cancelled, Hook, Overflow};
        let affects_any_agent = matches!(error.kind, Budget | Cancelled | Hook | Overflow);
        let fits =
            |choice: &&Choice| choice.kind.map_or(!affects_any_agent, |kind| kind == error.kind);
        let Some(choice) = self.0.iter().find(fits) else { return Err(error) };
        turn.switch_to(&choice.name, &error).await?;
        choice.agent.preflight(turn).await.map(|()| &*choice.agent)
    }
}

#[async_trait]
impl Layer for Fallback {
    async fn preflight(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<(), AgentError> {
        if let Some(agent) = self.current(turn) {
            return agent.preflight(turn).await;
        }
        match next.preflight(turn).await {
            Err(error) => self.take_over(turn, error).await.map(drop),
            passed => passed,
        }
    }

    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
        if let Some(agent) = self.current(turn) {
            return agent.stream(turn).await;
        }
        match next.stream(turn).await {
            Err(error) => self.take_over(turn, error).await?.stream(turn).await,
            reply => reply,
        }
    }
}
