//! Makes a coding agent of any program that reads a transcript and prints a model's reply.

use praetor_turn::{Agent, AgentError, Command, ErrorKind, Reply, ToolCall, ToolResult, Turn};
use praetor_turn::{Message, async_trait};

const RULES: &str = "To run a shell command, reply with `$ ` and the command, and nothing else.";

/// Holds the program. It runs on the host, where its key is, and must have no tools of its own.
pub struct Piped(pub Command);

#[async_trait]
impl Agent for Piped {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        loop {
            let said: Vec<_> = turn.messages().iter().map(line).collect();
            let project = turn.instructions("AGENTS.md").unwrap_or_default();
            let transcript = format!("{RULES}\n{project}\n{}\n", said.join("\n"));
            let asked = turn.host().output(self.0.clone(), transcript.as_bytes()).await?;
            if !asked.status.success() {
                let kind = match asked.status.code() {
                    // From sysexits.h.
                    Some(77) => ErrorKind::Auth,
                    Some(75) => ErrorKind::RateLimit,
                    _ => ErrorKind::Transient,
                };
                return Err(AgentError::new(kind, String::from_utf8_lossy(&asked.stderr)));
            }
            let reply = String::from_utf8_lossy(&asked.stdout);
            let Some(command) = reply.strip_prefix("$ ") else { return Ok(Reply::text(reply)) };

            let mut call = ToolCall::new(said.len().to_string(), "shell", command.into());
            let refusal = turn.vet(&mut call).await?;
            turn.call_started(call.clone()).await?;
            let script = format!("exec 2>&1\n{}", call.input.as_str().unwrap_or_default());
            let outcome = match refusal {
                Some(why) => Err(why),
                None => Ok(turn.sandbox().output(Command::shell(script), &[]).await?.stdout),
            };
            let outcome = outcome.map(|output| String::from_utf8_lossy(&output).into_owned());
            turn.call_finished(ToolResult::new(call.id, outcome)).await?;
        }
    }
}

fn line(message: &Message) -> String {
    match message {
        Message::User(text) => format!("User: {text}"),
        Message::Assistant(text) => format!("You: {text}"),
        Message::Call(call) => format!("You: $ {}", call.input.as_str().unwrap_or_default()),
        Message::Result(result) => result.output.clone(),
        _ => String::new(),
    }
}
