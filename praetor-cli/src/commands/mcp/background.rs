//! A run that goes on after its call was answered, until it or the server ends.

use std::time::Duration;

use praetor_core::{Error, ErrorKind, EventKind, Events, Result, Summary};
use serde_json::Value;

use super::queue::run_answer;
use super::tool::Answer;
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
            return run_answer(ended.map_err(|why| Error::new(ErrorKind::Host, why.to_string()))?);
        }
    };
    (answer["pid"], answer["status"]) = (std::process::id().into(), "started".into());
    answer["message"] = message.into();
    Answer::json(answer)
}
