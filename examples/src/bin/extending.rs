//! The whole `praetor` command, with one more agent: `shouter`.
//!
//! `cargo run -p praetor-examples --bin extending -- exec --agent shouter "good morning"`

use std::path::Path;
use std::process::ExitCode;

use praetor_cli::Praetor;
use praetor_core::{Agent, AgentError, Reply, Turn, async_trait};

/// Stands in for a model: it writes its prompt into `shout.txt`, in capitals.
struct Shouter;

#[async_trait]
impl Agent for Shouter {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let shout = turn.prompt().to_uppercase();
        turn.sandbox().write_file(Path::new("shout.txt"), shout.as_bytes()).await?;
        Ok(Reply::text("I wrote shout.txt."))
    }
}

fn main() -> ExitCode {
    Praetor::new().agent("shouter", Shouter).run_command_line()
}
