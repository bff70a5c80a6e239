//! An agent for trying a task graph without a model.

use praetor_turn::{Agent, AgentError, Reply, Turn, async_trait};

/// Succeeds at once and changes nothing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MockAgent;

impl MockAgent {
    /// The mock agent.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Agent for MockAgent {
    async fn stream(&self, _: &mut Turn<'_>) -> Result<Reply, AgentError> {
        Ok(Reply::text("The mock agent changed nothing."))
    }
}
