//! Turns, with agents whose replies are prepared.
#![cfg(test)]

#[cfg(feature = "conformance")]
mod conformance;
mod images;
mod layers;
mod limits;
mod phases;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use praetor_turn::*;
use serde_json::{Value, json};

#[derive(Default)]
struct EventLog {
    phases: Mutex<Vec<Phase>>,
    /// Every other event, as it is debug-printed.
    others: Mutex<String>,
    saved: Mutex<Option<Conversation>>,
}

impl Recorder for EventLog {
    fn event(&self, event: TurnEvent<'_>) {
        match event {
            TurnEvent::Phase(phase) => self.phases.lock().unwrap().push(phase),
            other => *self.others.lock().unwrap() += &format!("{other:?}\n"),
        }
    }

    fn persist(&self, conversation: &Conversation) -> std::io::Result<()> {
        *self.saved.lock().unwrap() = Some(conversation.clone());
        Ok(())
    }
}

/// Gives prepared replies in order, as a model behind a REST API would.
struct Replies(Mutex<VecDeque<Result<Reply, AgentError>>>);

fn replies(list: impl IntoIterator<Item = Result<Reply, AgentError>>) -> Replies {
    Replies(Mutex::new(list.into_iter().collect()))
}

#[async_trait]
impl Agent for Replies {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let next = self.0.lock().unwrap().pop_front();
        next.unwrap_or_else(|| Ok(Reply::text(turn.prompt())))
    }
}

/// Runs its own tools, so many in each round, as an agent program does.
struct Program(Vec<usize>);

#[async_trait]
impl Agent for Program {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        for (round, &calls) in self.0.iter().enumerate() {
            turn.text("working");
            for n in 0..calls {
                turn.call_started(ToolCall::new(format!("{round}.{n}"), "sh", json!({}))).await?;
            }
            for n in 0..calls {
                turn.call_finished(ToolResult::new(format!("{round}.{n}"), Ok("ok".into())))
                    .await?;
            }
        }
        Ok(Reply::text("done"))
    }
}

struct Repeat;

#[async_trait]
impl Tool for Repeat {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("repeat", "", json!({}))
    }

    async fn call(&self, input: &Value, _: &dyn Launcher) -> Result<String, String> {
        Ok("語".repeat(input.as_u64().ok_or("not a number")? as usize))
    }
}

struct Hook<F>(F);

#[async_trait]
impl<F: Fn(&mut HookContext<'_>) -> Result<(), AgentError> + Send + Sync> Hooks for Hook<F> {
    fn watches(&self, point: &praetor_turn::Point) -> bool {
        matches!(point, praetor_turn::Point::Before(praetor_turn::Stage::Turn(_)))
    }

    async fn run(&self, context: &mut HookContext<'_>) -> Result<(), AgentError> {
        self.0(context)
    }
}

fn repeat(times: u64) -> Result<Reply, AgentError> {
    Ok(Reply::default().call(ToolCall::new("1", "repeat", json!(times))))
}

fn overflow() -> Result<Reply, AgentError> {
    Err(AgentError::new(ErrorKind::Overflow, "too long"))
}

async fn run(agent: &dyn Agent) -> (Result<String, AgentError>, Vec<Phase>, Conversation) {
    let (log, mut conversation) = (EventLog::default(), Conversation::new());
    let tools: [Arc<dyn Tool>; 1] = [Arc::new(Repeat)];
    let turn = TurnBuilder::new("go").recorder(&log).tools(&tools);
    let answer = turn.run(agent, &mut conversation).await;
    assert_eq!(log.saved.into_inner().unwrap().as_ref(), Some(&conversation));
    (answer, log.phases.into_inner().unwrap(), conversation)
}

fn failure(kind: ErrorKind) -> Result<Reply, AgentError> {
    Err(AgentError::new(kind, "it failed"))
}
