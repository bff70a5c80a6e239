//! Uses `praetor-core` alone: an agent of your own works through a graph of three checked tasks,
//! and the results appear in the working folder.
//!
//! `cargo run -p praetor-examples --bin pipeline`
#![allow(clippy::print_stdout)]

use praetor_core::turn::{Command, ErrorKind};
use praetor_core::{
    Agent, AgentError, Environment, Project, Reply, Runtime, Source, Task, Turn, async_trait,
};

/// Stands in for a model: it runs the lines of its prompt that start with `$ `, in the sandbox.
struct Literal;

#[async_trait]
impl Agent for Literal {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        for line in turn.prompt().lines().filter_map(|line| line.strip_prefix("$ ")) {
            let output = turn.sandbox().output(Command::shell(line), &[]).await?;
            if !output.status.success() {
                let why = String::from_utf8_lossy(&output.stderr);
                return Err(AgentError::new(ErrorKind::Failed, why));
            }
        }
        Ok(Reply::text("I ran the commands."))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Runtime::new(Project::here(Environment::capture()?)?)?;
    runtime.register("literal", Literal)?;

    let tasks = [
        Task::new("greet", "$ echo hello > first")?.verify("grep -q hello first"),
        Task::new("name", "$ echo world > second")?.verify("grep -q world second"),
        Task::new("join", "$ cat first second > both")?
            .after("greet")
            .after("name")
            .verify("grep -q hello both && grep -q world both"),
    ];
    let source = Source::tasks("pipeline", tasks.map(|task| task.agent("literal")))?;
    for task in runtime.run(&source).await?.tasks {
        println!("{} is {} {}", task.id, task.status, task.reason.unwrap_or_default());
    }
    Ok(())
}
