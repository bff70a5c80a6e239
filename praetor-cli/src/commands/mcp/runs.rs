//! The answers to a call that starts a run: at its end, or as soon as it has begun.

use std::time::Duration;

use praetor_core::{Error, ErrorKind, EventKind, Events, Result, RunOutcome, Status, Summary};
use serde_json::{Value, json};

use super::tool::{Answer, explain};
use crate::terminal;

/// A run may wait for a rate limit before it starts anything.
const START_TIMEOUT: Duration = Duration::from_secs(20);

/// Starts `run`, and adds to `answer` that it has. It waits for the first attempt among `events`, so
/// that the client hears of a held lock or an agent that cannot run. `tool` tells how far it is.
pub(super) async fn start(
    mut events: Events,
    run: impl Future<Output = Result<Summary>> + Send + 'static,
    tool: &str,
    mut answer: Value,
) -> Result<Answer> {
    let mut work = tokio::spawn(async move { run.await.inspect_err(terminal::report) });
    let began = async {
        while let Some(event) = events.next().await {
            if matches!(event.kind, EventKind::AttemptStarted { .. }) {
                return;
            }
        }
        std::future::pending().await
    };
    let message = tokio::select! {
        biased;
        () = began => format!("It runs in the background; {tool} says how far it is."),
        () = tokio::time::sleep(START_TIMEOUT) => format!("No task has begun yet; see {tool}."),
        ended = &mut work => {
            return self::answer(ended.map_err(|why| Error::new(ErrorKind::Host, why.to_string()))?);
        }
    };
    (answer["pid"], answer["status"]) = (std::process::id().into(), "started".into());
    answer["message"] = message.into();
    Answer::json(answer)
}

/// How a run ended, and what became of each task that is not done.
pub(super) fn answer(ran: Result<Summary>) -> Result<Answer> {
    let summary = ran.as_ref().or_else(|error| Summary::before(error).ok_or(error.clone()))?;
    let status = match summary.outcome() {
        RunOutcome::Interrupted => "interrupted",
        outcome if outcome.is_success() && ran.is_ok() => "completed",
        _ => "failed",
    };
    let (done, open): (Vec<_>, Vec<_>) =
        summary.tasks.iter().partition(|task| task.status == Status::Done);
    let open = open.iter().filter(|task| task.status != Status::Cancelled);
    let open: Vec<_> = open
        .map(|task| json!({"task_id": task.id, "status": task.status, "reason": task.reason}))
        .collect();
    let halted = summary.halted.as_ref().map(|(_, why)| why);
    let mut answer = json!({"status": status, "done": done.len(), "open": open, "halted": halted});
    if let Err(error) = &ran {
        answer["push_error"] = explain(error).into();
    }
    Ok(Answer::json(answer)?.failed(status != "completed"))
}
