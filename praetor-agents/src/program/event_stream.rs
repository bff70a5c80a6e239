//! Following a program's output to its outcome.

use std::collections::VecDeque;
use std::time::Duration;

use praetor_turn::{AgentError, ErrorKind, Reply, Turn, async_trait};
use serde_json::Value;

use crate::json;
use crate::pipes::{Heard, Pipes};

/// How long a program may take to save its conversation and exit, after its result.
const FAREWELL: Duration = Duration::from_secs(5);
/// How much plain text can make up a reply.
const PLAIN_LIMIT: usize = 8 << 20;
/// How many of the last lines, and how much of each, explain an exit without a result.
const LAST_WORDS: (usize, usize) = (5, 500);

/// Translates one program's events.
#[async_trait]
pub(crate) trait Dialect: Send {
    /// The field that every event has. Without one, all that the program prints is its answer.
    fn marker(&self) -> Option<&'static str> {
        Some("type")
    }

    /// Takes in a JSON object that has that field. An error stops the program at once.
    async fn event(&mut self, event: Value, turn: &mut Turn<'_>) -> Result<Step, AgentError>;

    /// Waits for an event that comes from elsewhere than the program. It must be safe to cancel.
    async fn aside(&mut self) -> Result<Value, AgentError> {
        std::future::pending().await
    }
}

/// What an event means for the run.
pub(crate) enum Step {
    Continue,
    /// The program has loaded its conversation and taken up the prompt.
    Began,
    /// The program waits for this line.
    Answer(Value),
    Finished(Result<String, AgentError>),
}

/// How a run ended.
pub(crate) struct Ending {
    pub(crate) outcome: Result<Reply, AgentError>,
    pub(crate) began: bool,
}

impl Ending {
    /// Whether the program gave up before it got to the prompt, as it does when the conversation
    /// that it should resume is missing or damaged.
    pub(crate) fn is_false_start(&self) -> bool {
        !self.began && self.outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Failed)
    }
}

/// Reports everything that the program says to `turn`, until its result or its exit.
pub(crate) async fn follow(
    name: &str,
    mut pipes: Pipes,
    dialect: &mut dyn Dialect,
    turn: &mut Turn<'_>,
) -> Result<Ending, AgentError> {
    let (mut began, mut any_event) = (false, false);
    let marker = dialect.marker();
    let mut plain = String::new();
    let mut last_words = VecDeque::new();
    let status = loop {
        let heard = tokio::select! {
            biased;
            heard = pipes.next() => heard?,
            event = dialect.aside() => Heard::Out(event?.to_string()),
        };
        let (line, is_answer) = match heard {
            Heard::Exit(status) => break status,
            Heard::Err(line) => (line, false),
            Heard::Out(line)
                if marker.is_some()
                    && let Err(why) = json::weigh(line.as_bytes()) =>
            {
                (format!("skipped a line of {} bytes: {why}", line.len()), false)
            }
            Heard::Out(line) => {
                if let Some(event) = parse_event(&line, marker) {
                    any_event = true;
                    match dialect.event(event, turn).await? {
                        Step::Continue => {}
                        Step::Began => began = true,
                        Step::Answer(answer) => pipes.send(&answer.to_string()),
                        Step::Finished(outcome) => {
                            let _ =
                                tokio::time::timeout(FAREWELL, see_off(pipes, marker, turn)).await;
                            return Ok(Ending { outcome: outcome.map(Reply::text), began });
                        }
                    }
                    continue;
                }
                let room = PLAIN_LIMIT.saturating_sub(plain.len());
                if room > 0 {
                    plain.extend([&line[..line.floor_char_boundary(room)], "\n"]);
                }
                (line, marker.is_none())
            }
        };
        if is_answer {
            turn.fragment(&format!("{line}\n"));
        }
        if !line.trim().is_empty() {
            if !is_answer {
                turn.note(&line);
            }
            if last_words.len() == LAST_WORDS.0 {
                last_words.pop_front();
            }
            last_words.push_back(line[..line.floor_char_boundary(LAST_WORDS.1)].to_owned());
        }
    };
    if status.success() && !any_event {
        return Ok(Ending { outcome: Ok(Reply::text(plain.trim_end())), began });
    }
    let mut message = format!("`{name}` ended without a result ({status})");
    message.extend(last_words.iter().flat_map(|line| ["\n", line]));
    Ok(Ending { outcome: Err(AgentError::new(ErrorKind::Failed, message)), began })
}

async fn see_off(mut pipes: Pipes, marker: Option<&str>, turn: &mut Turn<'_>) {
    pipes.close();
    loop {
        match pipes.next().await {
            Ok(Heard::Out(line))
                if json::weigh(line.as_bytes()).is_err()
                    || parse_event(&line, marker).is_some() => {}
            Ok(Heard::Out(line) | Heard::Err(line)) => turn.note(&line),
            Ok(Heard::Exit(_)) | Err(_) => return,
        }
    }
}

fn parse_event(line: &str, marker: Option<&str>) -> Option<Value> {
    let marker = marker?;
    if !line.trim_start().starts_with('{') {
        return None;
    }
    let parsed = serde_json::from_str(line).or_else(|_| serde_json::from_str(&mend_pairs(line)));
    parsed.ok().filter(|event: &Value| event[marker].is_string())
}

/// Replaces escaped halves of surrogate pairs, which JavaScript writes when it cuts a string in
/// the middle of a character and which `serde_json` rejects.
fn mend_pairs(line: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(line.len());
    let mut rest = line;
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let (length, whole) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, true),
            (Some(0xD800..=0xDFFF), _) => (6, false),
            _ => (escape.ceil_char_boundary(2), true),
        };
        mended.extend([before, if whole { &escape[..length] } else { "\u{fffd}" }]);
        rest = &escape[length..];
    }
    mended + rest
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
