//! Registers three agents, opens a session with one, and submits a task in the working folder.
//!
//! `cargo run -p praetor-examples --bin sessions -- [custom|claude|codex]`
#![allow(clippy::print_stdout)]

use std::path::Path;

use praetor_agents::{ClaudeCodeAgent, CodexAgent};
use praetor_core::{
    Agent, AgentError, Environment, Project, Reply, Runtime, Task, Turn, async_trait,
};

/// An agent of your own. This one knows a single trick.
struct MyAgent;

impl MyAgent {
    fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Agent for MyAgent {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        turn.sandbox().write_file(Path::new("greeting.txt"), b"hello\n").await?;
        Ok(Reply::text("I wrote the greeting."))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let agent = std::env::args().nth(1).unwrap_or_else(|| "custom".into());
    let task = Task::new("greet", "Write `hello` into greeting.txt.")?;
    let task = task.verify("grep -q hello greeting.txt");
    let runtime = Runtime::new(Project::here(Environment::capture()?)?)?;

    runtime.register("claude", ClaudeCodeAgent::new())?;
    runtime.register("codex", CodexAgent::new())?;
    runtime.register("custom", MyAgent::new())?;

    let s = runtime.open_session(&agent).await?;
    let outcome = s.submit(task).await?;

    println!("{} is {} {}", outcome.id, outcome.status, outcome.reason.unwrap_or_default());
    Ok(())
}
