//! Any program that reads a prompt on its standard input.

use praetor_turn::{
    Agent, AgentError, Description, Launcher, Needs, Reply, Turn, Usage, async_trait,
};
use serde_json::Value;

use crate::Recipe;
use crate::guard::{Counts, Guard};
use crate::program::{Dialect, Driver, Ending, Opening, Step, converse, follow};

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
        self.0.probe(host)
    }

    async fn describe(&self, host: &dyn Launcher) -> Description {
        self.0.describe(host)
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let outcome = converse(&self.0.name(), &Plain, &self.0, Counts::Final, turn).await;
        outcome.map_err(|error| self.0.advise(error))
    }
}

struct Plain;

#[async_trait]
impl Driver<Recipe> for Plain {
    async fn run(
        &self,
        recipe: &Recipe,
        guard: &Guard,
        _: Opening,
        turn: &mut Turn<'_>,
    ) -> Result<Ending, AgentError> {
        let mut pipes = recipe.start(guard, turn).await?;
        if !recipe.is_metered() {
            // It may cost anything, which is not the same as nothing.
            turn.meter().spend(None, Usage::default());
        }
        pipes.send(&Opening::fresh(turn).instructed(turn).prompt);
        pipes.close();
        follow(&recipe.name(), pipes, &mut Plain, turn).await
    }
}

#[async_trait]
impl Dialect for Plain {
    fn marker(&self) -> Option<&'static str> {
        None
    }

    async fn event(&mut self, _: Value, _: &mut Turn<'_>) -> Result<Step, AgentError> {
        Ok(Step::Continue)
    }
}
