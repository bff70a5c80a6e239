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
    /// The first title received, which is the likeliest to name the tool.
    title: String,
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

impl Call {
    fn merge(&mut self, update: &Value) {
        for (known, key) in [(&mut self.kind, "kind"), (&mut self.title, "title")] {
            if known.is_empty() {
                text(&update[key]).clone_into(known);
            }
        }
        let parts = items(&update["content"]);
        let parts: Vec<_> = parts.filter_map(|part| part["content"]["text"].as_str()).collect();
        let raw = update["rawOutput"].as_str().or(update["rawOutput"]["content"].as_str());
        self.output = raw.map_or_else(|| parts.join("\n"), str::to_owned);
        if update["rawInput"].as_object().is_some_and(|input| !input.is_empty()) {
            self.input = update["rawInput"].clone();
        } else if self.input.is_null() && update["status"] == "pending" {
            // Kimi shows the arguments as text until the call is allowed.
            let shown = serde_json::from_str(&self.output).ok();
            self.input = shown.filter(Value::is_object).unwrap_or_default();
        }
    }

    fn to_tool_call(&self, id: &str, turn: &Turn<'_>) -> ToolCall {
        let normalize =
            |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let word = self.title.split([' ', '(']).next().unwrap_or_default();
        let is_ours = |name: &String| {
            let (word, name) = (normalize(word), normalize(name));
            word.trim_start_matches("mcp") == format!("{}{name}", mcp::SERVER)
                || (self.kind == "other" && word == name)
        };
        let ours = turn.tools().iter().map(|tool| tool.spec().name).find(is_ours);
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
            Value::Null if name == "shell" => json!({ "command": self.title }),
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
        turn.call_finished(ToolResult::new(id, outcome(call.output))).await
    }
}
