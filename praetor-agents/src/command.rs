//! Any program that reads a prompt on its standard input.

use praetor_turn::{
    Agent, AgentError, Description, Launcher, Needs, Reply, Turn, Usage, async_trait,
};
use serde_json::Value;

use crate::Recipe;
use crate::guard::{Guard, UsageSource};
use crate::guidance::{Briefing, conventions};
use crate::program::{Driver, EventHandler, RunEnd, RunRequest, Step, follow, run_turn};

/// Runs a command in the sandbox, with the prompt on its standard input.
///
/// What it prints is the answer, and any exit code but 0 is a failure. It keeps no conversation,
/// so each turn is given the earlier prompts too.
#[derive(Debug)]
pub struct CommandAgent(Recipe);

impl CommandAgent {
    /// An agent that follows `recipe`.
    pub fn new(recipe: Recipe) -> Self {
        Self(recipe)
    }
}

#[async_trait]
impl Agent for CommandAgent {
    async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        Ok(self.0.probe(host).await?.conventions(&conventions::PLAIN))
    }

    async fn check_key(&self, host: &dyn Launcher) -> Result<Option<String>, AgentError> {
        self.0.check_key(host).await
    }

    async fn describe(&self, host: &dyn Launcher) -> Description {
        self.0.describe(host)
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let outcome = run_turn(&self.0.name(), &PlainText, &self.0, UsageSource::Final, turn).await;
        outcome.map_err(|error| self.0.add_auth_hint(error))
    }
}

struct PlainText;

#[async_trait]
impl Driver<Recipe> for PlainText {
    async fn run(
        &self,
        recipe: &Recipe,
        guard: &Guard,
        _: RunRequest,
        turn: &mut Turn<'_>,
    ) -> Result<RunEnd, AgentError> {
        let mut pipes = recipe.start(guard, turn).await?;
        if !recipe.is_metered() {
            // Record the cost as unknown, so that it is not taken for zero.
            turn.meter().spend(None, Usage::default());
        }
        let instructions = Briefing::new(&conventions::PLAIN).give(turn);
        pipes.send(&RunRequest::fresh(turn).with_instructions(instructions).prompt);
        pipes.close();
        follow(&recipe.name(), pipes, &mut PlainText, turn).await
    }
}

#[async_trait]
impl EventHandler for PlainText {
    fn event_field(&self) -> Option<&'static str> {
        None
    }

    async fn event(&mut self, _: Value, _: &mut Turn<'_>) -> Result<Step, AgentError> {
        Ok(Step::Continue)
    }
}
