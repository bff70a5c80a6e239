//! The `PreToolUse` hook, through which Claude Code and Codex let the turn vet each tool call.
//!
//! Both programs use the same JSON for the hook's input and answer. They differ in how the hook
//! reaches praetor, which is in each adapter's `hook` module.

use praetor_turn::{AgentError, ErrorKind, ToolCall, Turn};
use serde_json::{Value, json};

use crate::json::text;
use crate::mcp;

/// The call that a hook's input describes.
pub(crate) fn call(input: &Value) -> ToolCall {
    let name = mcp::without_prefix(text(&input["tool_name"]));
    ToolCall::new(text(&input["tool_use_id"]), name, input["tool_input"].clone())
}

/// What the turn decided about a call.
pub(crate) enum Decision {
    Allow,
    /// The call runs with this input instead.
    Rewrite(Value),
    /// The call does not run, for this reason.
    Deny(String),
}

impl Decision {
    /// Has the turn vet `call`, which may change its input.
    pub(crate) async fn of(call: &mut ToolCall, turn: &mut Turn<'_>) -> Result<Self, AgentError> {
        let original = call.input.clone();
        Ok(match turn.vet(call).await? {
            Some(reason) => Self::Deny(reason),
            None if call.input == original => Self::Allow,
            None => Self::Rewrite(call.input.clone()),
        })
    }

    /// The hook's answer to the program.
    pub(crate) fn to_json(&self) -> Value {
        let mut output = match self {
            Self::Allow => return json!({}),
            Self::Rewrite(input) => json!({ "permissionDecision": "allow", "updatedInput": input }),
            Self::Deny(reason) => {
                json!({ "permissionDecision": "deny", "permissionDecisionReason": reason })
            }
        };
        output["hookEventName"] = "PreToolUse".into();
        json!({ "hookSpecificOutput": output })
    }
}

/// The error that stops a program which runs tool calls without calling the hook first.
pub(crate) fn skipped(program: &str) -> AgentError {
    let message =
        format!("stopped `{program}`: it does not show its tool calls before it runs them");
    AgentError::new(ErrorKind::Unavailable, message).with_hint(
        "a managed policy or an untested version may turn hooks off; a task without \
         `allowed_tools` and `denied_tools` needs none",
    )
}
