//! Turns a conversation into a request body.

use praetor_turn::{Message, ToolCall, ToolResult, ToolSpec, Turn};
use serde_json::{Value, json};

use super::service::{Model, Service};
use crate::program::instructions;

/// The tool that takes an answer which follows a schema. The servers' own means of asking for one
/// would keep most models from calling any tool.
pub(super) const ANSWER_TOOL: &str = "final_answer";

pub(super) struct Request<'a> {
    service: Service,
    model: &'a Model,
    system_prompt: String,
    tools: Vec<ToolSpec>,
}

impl<'a> Request<'a> {
    pub(super) fn new(service: Service, model: &'a Model, turn: &Turn<'_>) -> Self {
        let mut system_prompt = vec![format!(
            "You are a coding agent, and nobody is there to answer questions. Do the work by \
             calling tools. They run in {}, which holds the project, and relative paths start \
             there. A reply without a tool call ends your turn.",
            turn.sandbox().workdir().display()
        )];
        let mut tools: Vec<_> = turn.tools().iter().map(|tool| tool.spec()).collect();
        if let Some(schema) = turn.schema() {
            system_prompt.push(format!("Give your answer by calling `{ANSWER_TOOL}`, on its own."));
            tools.push(ToolSpec::new(ANSWER_TOOL, "Ends your turn.", schema.clone()));
        }
        system_prompt.extend(instructions(turn, ["AGENTS.md", "CLAUDE.md"]));
        Self { service, model, system_prompt: system_prompt.join("\n\n"), tools }
    }

    /// The size of the system prompt and the tool declarations, which compaction cannot shorten.
    pub(super) fn fixed_bytes(&self) -> usize {
        self.system_prompt.len() + self.declarations().to_string().len()
    }

    /// The tool that a model means by this name.
    pub(super) fn tool_named<'n>(&'n self, name: &'n str) -> &'n str {
        let mut known = self.tools.iter().map(|tool| tool.name.as_str());
        known.find(|known| wire_name(known) == name).unwrap_or(name)
    }

    pub(super) fn body(&self, turn: &Turn<'_>) -> Value {
        let Model { name, context_window, max_output, .. } = self.model;
        let mut body = json!({ "messages": self.messages(turn), "stream": true });
        let mut set = |key: &str, value: Value| {
            if !value.is_null() && value != json!([]) {
                body[key] = value;
            }
        };
        set("model", json!(name));
        set("tools", self.declarations());
        if self.service == Service::Ollama {
            let mut options = json!({ "num_ctx": context_window });
            if let Some(tokens) = max_output {
                options["num_predict"] = json!(tokens);
            }
            set("options", options);
            // By default Ollama drops messages and tokens that do not fit, and reports success.
            set("truncate", json!(false));
            set("shift", json!(false));
            return body;
        }
        set("max_tokens", json!(max_output));
        if self.service == Service::OpenRouter {
            // By default OpenRouter may drop the middle of a prompt, or choose a backend that
            // ignores tools.
            set("plugins", json!([{ "id": "context-compression", "enabled": false }]));
            set("provider", json!({ "require_parameters": true }));
        } else {
            set("stream_options", json!({ "include_usage": true }));
        }
        body
    }

    /// Keeps the reasoning that led to a call, which some models must be shown again.
    pub(super) fn remember(&self, turn: &mut Turn<'_>, call: &ToolCall, reasoning: Vec<Value>) {
        let mut kept = self.reasoning(turn).as_object().cloned().unwrap_or_default();
        kept.insert(call.id.clone(), reasoning.into());
        turn.set_state(json!({ "model": self.model.name, "reasoning": kept }));
    }

    /// The stored reasoning, keyed by the id of each round's first call. `Null` if another model
    /// wrote it.
    fn reasoning<'t>(&self, turn: &'t Turn<'_>) -> &'t Value {
        let is_ours = turn.state()["model"].as_str() == self.model.name.as_deref();
        if is_ours { &turn.state()["reasoning"] } else { &Value::Null }
    }

    fn declarations(&self) -> Value {
        let declare = |ToolSpec { name, description, schema, .. }: &ToolSpec| {
            let name = wire_name(name);
            let function =
                json!({ "name": name, "description": description, "parameters": schema });
            json!({ "type": "function", "function": function })
        };
        self.tools.iter().map(declare).collect()
    }

    fn messages(&self, turn: &Turn<'_>) -> Vec<Value> {
        let mut messages = vec![json!({ "role": "system", "content": self.system_prompt })];
        for Part { role, texts, calls, results } in parts(turn.messages()) {
            let mut message = json!({ "role": role, "content": texts.join("\n\n") });
            if let Some(first) = calls.first() {
                message["tool_calls"] = calls.iter().map(|call| self.call(call)).collect();
                if let Some(reasoning) = self.reasoning(turn).get(&first.id) {
                    message["reasoning_details"] = reasoning.clone();
                }
            }
            messages.push(message);
            for call in calls {
                let result = results.iter().find(|result| result.id == call.id);
                messages.extend(result.map(|result| self.result(call, result)));
            }
        }
        messages
    }

    fn call(&self, call: &ToolCall) -> Value {
        // Servers refuse a history with arguments that are no object. The result says what they were.
        let input = if call.input.is_object() { call.input.clone() } else { json!({}) };
        let input = if self.service == Service::Ollama { input } else { input.to_string().into() };
        let function = json!({ "name": wire_name(&call.name), "arguments": input });
        json!({ "id": call.id, "type": "function", "function": function })
    }

    fn result(&self, call: &ToolCall, result: &ToolResult) -> Value {
        let content = format!("{}{}", if result.failed { "Error: " } else { "" }, result.output);
        let mut message = json!({ "role": "tool", "tool_call_id": call.id, "content": content });
        if self.service == Service::Ollama {
            message["tool_name"] = wire_name(&call.name).into();
        }
        message
    }
}

/// What one side says before the other speaks.
#[derive(Default)]
struct Part<'a> {
    role: &'static str,
    texts: Vec<&'a str>,
    calls: Vec<&'a ToolCall>,
    results: Vec<&'a ToolResult>,
}

/// Groups messages into parts. Servers want roles to alternate, and results right after their
/// calls. An agent program that held the conversation before may have spoken, or made more calls,
/// while one was running.
fn parts(messages: &[Message]) -> Vec<Part<'_>> {
    let mut parts = Vec::<Part<'_>>::new();
    for message in messages {
        let role = if matches!(message, Message::User(_)) { "user" } else { "assistant" };
        let is_over = |part: &Part<'_>| {
            part.role != role || (!part.calls.is_empty() && part.results.len() >= part.calls.len())
        };
        if parts.last().is_none_or(is_over) {
            parts.push(Part { role, ..Part::default() });
        }
        match (message, parts.last_mut()) {
            (Message::User(text) | Message::Assistant(text), Some(part)) => part.texts.push(text),
            (Message::Call(call), Some(part)) => part.calls.push(call),
            (Message::Result(result), Some(part)) => part.results.push(result),
            _ => {}
        }
    }
    parts
}

/// A name with only the characters that every server takes.
fn wire_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.is_empty() { "_".into() } else { name }
}
