//! Following a program's output to its outcome.

use std::collections::VecDeque;
use std::time::Duration;

use praetor_turn::{AgentError, ErrorKind, Reply, Turn, async_trait, countdown};
use serde_json::Value;

use crate::json;
use crate::pipes::{Pipes, ProcessEvent};

/// How long a program may take to save its conversation and exit, after its result.
const EXIT_GRACE: Duration = Duration::from_secs(5);
/// How much plain text can make up a reply.
const PLAIN_TEXT_LIMIT: usize = 8 << 20;
/// How many of a program's last lines go into the error when it exits without a result.
const LAST_LINES: usize = 5;
/// How many bytes of each of those lines are kept.
const LAST_LINE_BYTES: usize = 500;

/// What the error says of a program that exits without a result.
pub(super) const NO_RESULT: &str = "ended without a result";

/// Translates one program's events.
#[async_trait]
pub(crate) trait EventHandler: Send {
    /// The field by which a JSON line is recognised as an event. With `None`, the program has no
    /// events, and everything that it prints is its answer.
    fn event_field(&self) -> Option<&'static str> {
        Some("type")
    }

    /// Handles one event. An error stops the program at once.
    async fn event(&mut self, event: Value, turn: &mut Turn<'_>) -> Result<Step, AgentError>;

    /// Waits for an event from a source other than the program's output, such as a hook. Must be
    /// safe to cancel.
    async fn side_event(&mut self) -> Result<Value, AgentError> {
        std::future::pending().await
    }
}

/// What an event means for the run.
pub(crate) enum Step {
    Continue,
    /// The program has loaded its conversation and taken up the prompt.
    Began,
    /// A reply that the program is waiting for on its standard input.
    Answer(Value),
    Finished(Result<String, AgentError>),
}

/// How a run ended.
pub(crate) struct RunEnd {
    pub(crate) outcome: Result<Reply, AgentError>,
    /// Whether the program loaded its conversation and started on the prompt.
    pub(crate) began: bool,
}

impl RunEnd {
    /// Whether the program gave up before it got to the prompt, as it does when the conversation
    /// that it should resume is missing or damaged.
    pub(crate) fn failed_to_start(&self) -> bool {
        !self.began && self.outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Failed)
    }
}

/// Reports everything that the program says to `turn`, until its result or its exit.
pub(crate) async fn follow(
    name: &str,
    mut pipes: Pipes,
    handler: &mut dyn EventHandler,
    turn: &mut Turn<'_>,
) -> Result<RunEnd, AgentError> {
    let (mut began, mut any_event) = (false, false);
    let event_field = handler.event_field();
    let mut plain_text = String::new();
    let mut last_lines = VecDeque::new();
    let status = loop {
        let output = tokio::select! {
            biased;
            output = pipes.next() => output?,
            event = handler.side_event() => ProcessEvent::Out(event?.to_string()),
        };
        let (line, is_answer) = match output {
            ProcessEvent::Exit(status) => break status,
            ProcessEvent::Err(line) => (line, false),
            ProcessEvent::Out(line)
                if event_field.is_some()
                    && let Err(why) = json::check_size(line.as_bytes()) =>
            {
                (format!("skipped a line of {} bytes: {why}", line.len()), false)
            }
            ProcessEvent::Out(line) => {
                if let Some(event) = parse_event(&line, event_field) {
                    any_event = true;
                    match handler.event(event, turn).await? {
                        Step::Continue => {}
                        Step::Began => began = true,
                        Step::Answer(answer) => pipes.send(&answer.to_string()),
                        Step::Finished(outcome) => {
                            let _ = countdown::timeout(
                                EXIT_GRACE,
                                drain_until_exit(pipes, event_field, turn),
                            )
                            .await;
                            return Ok(RunEnd { outcome: outcome.map(Reply::text), began });
                        }
                    }
                    continue;
                }
                let room = PLAIN_TEXT_LIMIT.saturating_sub(plain_text.len());
                if room > 0 {
                    plain_text.extend([&line[..line.floor_char_boundary(room)], "\n"]);
                }
                (line, event_field.is_none())
            }
        };
        if is_answer {
            turn.fragment(&format!("{line}\n"));
        }
        if !line.trim().is_empty() {
            if !is_answer {
                turn.note(&line);
            }
            if last_lines.len() == LAST_LINES {
                last_lines.pop_front();
            }
            last_lines.push_back(line[..line.floor_char_boundary(LAST_LINE_BYTES)].to_owned());
        }
    };
    if status.success() && !any_event {
        return Ok(RunEnd { outcome: Ok(Reply::text(plain_text.trim_end())), began });
    }
    let mut message = format!("`{name}` {NO_RESULT} ({status})");
    message.extend(last_lines.iter().flat_map(|line| ["\n", line]));
    Ok(RunEnd { outcome: Err(AgentError::new(ErrorKind::Failed, message)), began })
}

async fn drain_until_exit(mut pipes: Pipes, event_field: Option<&str>, turn: &mut Turn<'_>) {
    pipes.close();
    loop {
        match pipes.next().await {
            Ok(ProcessEvent::Out(line))
                if json::check_size(line.as_bytes()).is_err()
                    || parse_event(&line, event_field).is_some() => {}
            Ok(ProcessEvent::Out(line) | ProcessEvent::Err(line)) => turn.note(&line),
            Ok(ProcessEvent::Exit(_)) | Err(_) => return,
        }
    }
}

fn parse_event(line: &str, event_field: Option<&str>) -> Option<Value> {
    let event_field = event_field?;
    if !line.trim_start().starts_with('{') {
        return None;
    }
    let parsed = serde_json::from_str(line)
        .or_else(|_| serde_json::from_str(&replace_lone_surrogates(line)));
    parsed.ok().filter(|event: &Value| event[event_field].is_string())
}

/// Replaces escaped halves of surrogate pairs, which JavaScript writes when it cuts a string in
/// the middle of a character and which `serde_json` rejects.
fn replace_lone_surrogates(line: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::with_capacity(line.len());
    let mut rest = line;
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let (length, whole) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, true),
            (Some(0xD800..=0xDFFF), _) => (6, false),
            _ => (escape.ceil_char_boundary(2), true),
        };
        repaired.extend([before, if whole { &escape[..length] } else { "\u{fffd}" }]);
        rest = &escape[length..];
    }
    repaired + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_event(line: &str) -> Option<Value> {
        super::parse_event(line, Some("type"))
    }

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_event() {
        let event = parse_event(r#"{"type":"a\ud83d \ud83d\ude00 \\ud83d \ude00"}"#).unwrap();
        assert_eq!(event["type"], "a\u{fffd} 😀 \\ud83d \u{fffd}");
    }

    #[test]
    fn an_event_cut_anywhere_is_not_an_event() {
        let line = r#"{"type":"漢\ud83d\ude00\\ \ud83d字\"\u001b[2J"}"#.as_bytes();
        for end in 0..line.len() {
            assert!(parse_event(&String::from_utf8_lossy(&line[..end])).is_none(), "{end}");
        }
        assert!(parse_event(r#"{"a":"\漢\u漢字"#).is_none());
    }
}
