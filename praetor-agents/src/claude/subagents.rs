//! Declares the project's subagents to the program.
//!
//! The program never sees their files, so no hook or server of theirs can start. A subagent has at
//! most the tools of the turn, and its calls are vetted like any other.

use praetor_turn::guidance::Subagent;
use praetor_turn::{Command, ToolCall, Turn};
use serde_json::{Map, Value, json};

use super::{SKILL_ALIAS, VENDOR, mcp_name};
use crate::guidance::SKILL_TOOL;

/// The program's tool that starts a subagent, and the name under which it lists that tool.
pub(super) const TOOL_NAMES: [&str; 2] = ["Agent", "Task"];

pub(super) struct Subagents(Map<String, Value>);

impl Subagents {
    /// None, if the task's rules bar the tool that starts them.
    pub(super) fn of(turn: &Turn<'_>, on_host: bool) -> Self {
        let guidance = turn.guidance(VENDOR.conventions);
        let all = guidance.filter(|_| turn.tool_rules().permit(TOOL_NAMES[0]));
        let all = all.into_iter().flat_map(|guidance| &guidance.subagents);
        Self(all.map(|it| (it.name.clone(), definition(it, turn, on_host))).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn tool(&self) -> Option<&'static str> {
        (!self.is_empty()).then_some(TOOL_NAMES[0])
    }

    pub(super) fn configure(&self, command: Command) -> Command {
        if self.is_empty() {
            return command;
        }
        // An isolated subagent would have the program make a worktree, or start a remote session.
        command
            .args(["--disallowedTools", "Agent(isolation:*)"])
            .env("CLAUDE_CODE_ENABLE_APPEND_SUBAGENT_PROMPT", "1")
    }

    /// Adds them to the request that initializes the program. They get the same instructions.
    pub(super) fn declare(&self, request: &mut Value) {
        if !self.is_empty() {
            request["agents"] = self.0.clone().into();
            request["appendSubagentSystemPrompt"] = request["appendSystemPrompt"].clone();
        }
    }
}

fn definition(subagent: &Subagent, turn: &Turn<'_>, on_host: bool) -> Value {
    let Subagent { description, prompt, model, tools, denied_tools, .. } = subagent;
    // The program refuses an empty prompt.
    let prompt = if prompt.is_empty() { description } else { prompt };
    let mut definition = json!({ "description": description, "prompt": prompt });
    if let Some(model) = model {
        definition["model"] = json!(model);
    }
    for (key, names) in [("tools", tools), ("disallowedTools", denied_tools)] {
        if !names.is_empty() {
            definition[key] = names.iter().map(|name| offered_as(name, turn, on_host)).collect();
        }
    }
    definition
}

/// The name of the tool that does the job of the program's tool `name` in this turn.
fn offered_as(name: &str, turn: &Turn<'_>, on_host: bool) -> String {
    let bare = name.split('(').next().unwrap_or(name);
    match ToolCall::new("", bare, Value::Null).kind() {
        Some(kind) if on_host => mcp_name(kind),
        _ if bare == SKILL_ALIAS => mcp_name(SKILL_TOOL),
        _ if turn.tools().iter().any(|tool| tool.spec().name == name) => mcp_name(name),
        _ => name.into(),
    }
}
