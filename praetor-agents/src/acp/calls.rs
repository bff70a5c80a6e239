//! A program's tool calls, whose details arrive in pieces, and its requests for permission.

use std::collections::HashMap;

use praetor_turn::{AgentError, ToolCall, ToolResult, Turn};
use serde_json::{Value, json};

use crate::json::{items, text};
use crate::mcp;

/// First words of titles that tell writes from edits and searches from reads, which the protocol's
/// `kind` does not.
const WRITE_TITLES: &[&str] = &["write", "writing", "create", "creating"];
const SEARCH_TITLES: &[&str] = &["grep", "glob", "searching", "finding"];

#[derive(Default)]
pub(super) struct Calls(HashMap<String, Call>);

#[derive(Default)]
struct Call {
    stage: Stage,
    kind: String,
    /// The first title that came with this kind, which is the likeliest to name the tool.
    title: String,
    /// The newest title, which for a command is the command.
    last_title: String,
    input: Value,
    output: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Announced,
    Started,
    Finished,
}

impl Calls {
    /// Handles a `tool_call` or a `tool_call_update`.
    pub(super) async fn update(
        &mut self,
        update: &Value,
        turn: &mut Turn<'_>,
    ) -> Result<(), AgentError> {
        let id = text(&update["toolCallId"]);
        let call = self.0.entry(id.to_owned()).or_default();
        if call.stage == Stage::Finished {
            // Some models give every call the same id.
            if update["sessionUpdate"] != "tool_call" {
                return Ok(());
            }
            call.stage = Stage::Announced;
        }
        call.merge(update);
        match text(&update["status"]) {
            "in_progress" => call.start(id, turn).await,
            "completed" => call.finish(id, Ok, turn).await,
            "failed" => call.finish(id, Err, turn).await,
            _ => Ok(()),
        }
    }

    /// Decides on a call that waits for permission. Returns why it must not run.
    pub(super) async fn vet(
        &mut self,
        request: &Value,
        turn: &mut Turn<'_>,
    ) -> Result<Option<String>, AgentError> {
        let id = text(&request["toolCallId"]);
        let call = self.0.entry(id.to_owned()).or_default();
        // A call that was never announced may never be reported as finished either.
        let announced = call.stage != Stage::Finished && !call.title.is_empty();
        if call.input.is_null() {
            call.merge(request);
        } else {
            call.correct(request);
        }
        // The tool server vets these. In Copilot's announcement, the title can be the model's.
        let (title, kind) =
            (text(&request["title"]), request["kind"].as_str().unwrap_or(&call.kind));
        if kind == "other" && our_tool(title, kind, turn).is_some() {
            (call.title, call.kind) = (title.into(), kind.into());
            if announced && !call.input.is_null() {
                call.start(id, turn).await?;
            }
            return Ok(None);
        }
        let mut refusal = None;
        if turn.vets_calls() {
            let proposed = call.to_tool_call(id, turn);
            let mut vetted = proposed.clone();
            refusal = turn.vet(&mut vetted).await?.or_else(|| {
                // The protocol has no way to hand back other arguments.
                (vetted != proposed).then(|| format!("call it with {} instead", vetted.input))
            });
        }
        if let Some(reason) = &refusal {
            call.finish(id, |_| Err(reason.clone()), turn).await?;
        } else if announced {
            call.start(id, turn).await?;
        }
        Ok(refusal)
    }
}

fn first_word(title: &str) -> &str {
    title.split([' ', '(']).next().unwrap_or_default()
}

fn normalize(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// The tool of the turn that a title names, in any program's spelling.
fn our_tool(title: &str, kind: &str, turn: &Turn<'_>) -> Option<String> {
    let word = normalize(first_word(title));
    turn.tools().iter().map(|tool| tool.spec().name).find(|name| {
        let name = normalize(name);
        word.trim_start_matches("mcp") == format!("{}{name}", mcp::SERVER)
            || (kind == "other" && word == name)
    })
}

impl Call {
    /// An update carries only the fields that have changed.
    fn merge(&mut self, update: &Value) {
        self.rename(update);
        let parts = items(&update["content"]);
        let parts: Vec<_> = parts.filter_map(|part| part["content"]["text"].as_str()).collect();
        match update["rawOutput"].as_str().or(update["rawOutput"]["content"].as_str()) {
            Some(raw) => raw.clone_into(&mut self.output),
            None if update["content"].is_array() => self.output = parts.join("\n"),
            None => {}
        }
        if update["rawInput"].as_object().is_some_and(|input| !input.is_empty()) {
            self.input = update["rawInput"].clone();
        } else if self.input.is_null() && update["status"] == "pending" {
            // Kimi shows the arguments as text until the call is allowed.
            if let Some(shown) = serde_json::from_str(&self.output).ok().filter(Value::is_object) {
                self.input = shown;
                self.output.clear();
            }
        }
    }

    /// Takes the changes in a request for permission. Its `rawInput` may be a program's own notes on
    /// the call, so only arguments that the call already has are replaced.
    fn correct(&mut self, request: &Value) {
        self.rename(request);
        for (name, value) in self.input.as_object_mut().into_iter().flatten() {
            if let Some(newer) = request["rawInput"].get(name) {
                *value = newer.clone();
            }
        }
    }

    fn rename(&mut self, update: &Value) {
        let (kind, title) = (text(&update["kind"]), text(&update["title"]));
        let is_corrected = !kind.is_empty() && !self.kind.is_empty() && kind != self.kind;
        if !kind.is_empty() {
            kind.clone_into(&mut self.kind);
        }
        if !title.is_empty() {
            title.clone_into(&mut self.last_title);
        }
        if is_corrected || self.title.is_empty() {
            self.title.clone_from(&self.last_title);
        }
    }

    fn to_tool_call(&self, id: &str, turn: &Turn<'_>) -> ToolCall {
        let (word, ours) = (first_word(&self.title), our_tool(&self.title, &self.kind, turn));
        let name = match (&*self.kind, &ours) {
            // A command's title is free text from the model, so it cannot name the tool.
            ("execute", _) => "shell",
            (_, Some(name)) => name,
            ("edit", _) if WRITE_TITLES.contains(&&*normalize(word)) => "write",
            ("edit" | "delete" | "move", _) => "edit",
            ("read", _) if SEARCH_TITLES.contains(&&*normalize(word)) => "search",
            ("other" | "", _) if !word.is_empty() => word,
            ("", _) => "other",
            (kind, _) => kind,
        };
        let input = match &self.input {
            Value::Null if name == "shell" => json!({ "command": self.last_title }),
            Value::Null => json!({ "title": self.title }),
            input => input.clone(),
        };
        ToolCall::new(id, name, input)
    }

    async fn start(&mut self, id: &str, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        if self.stage == Stage::Announced {
            self.stage = Stage::Started;
            turn.call_started(self.to_tool_call(id, turn)).await?;
        }
        Ok(())
    }

    async fn finish(
        &mut self,
        id: &str,
        outcome: impl FnOnce(String) -> Result<String, String>,
        turn: &mut Turn<'_>,
    ) -> Result<(), AgentError> {
        self.start(id, turn).await?;
        let call = std::mem::replace(self, Self { stage: Stage::Finished, ..Self::default() });
        turn.call_finished(ToolResult::new(id, outcome(without_image_data(&call.output)))).await
    }
}

/// Kimi reports an image that it has read as a `data:` URL inside its output.
fn without_image_data(output: &str) -> String {
    const START: &str = "data:image/";
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let parts = output.split(START).enumerate().map(|(index, part)| {
        let url = part.split_once(";base64,").filter(|(kind, _)| index > 0 && kind.len() < 20);
        url.map_or_else(
            || part.to_owned(),
            |(kind, rest)| {
                format!("{kind};base64,[left out]{}", rest.trim_start_matches(is_base64))
            },
        )
    });
    parts.collect::<Vec<_>>().join(START)
}
