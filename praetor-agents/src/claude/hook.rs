//! Lets the turn vet each tool call, through a hook that the program calls over its pipes.

use std::collections::HashMap;

use praetor_turn::{AgentError, ToolCall, Turn};
use serde_json::{Value, json};

use super::VENDOR;
use super::events::ANSWER_TOOL;
use crate::program::tool_hook::{self, Decision};

/// The `hooks` of the request that initializes the program.
pub(super) fn hooks() -> Value {
    json!({ "PreToolUse": [{ "hookCallbackIds": ["vet"], "timeout": 86_400 }] })
}

/// The calls that have no result yet, by id.
#[derive(Default)]
pub(super) struct PendingCalls(HashMap<String, Call>);

struct Call {
    decision: Decision,
    awaits_hook: bool,
}

impl PendingCalls {
    /// Vets and reports a call, when the model's message or the hook first shows it.
    pub(super) async fn register(
        &mut self,
        mut call: ToolCall,
        turn: &mut Turn<'_>,
    ) -> Result<(), AgentError> {
        if self.0.contains_key(&call.id) {
            return Ok(());
        }
        let (id, awaits_hook) = (call.id.clone(), turn.vets_calls() && call.name != ANSWER_TOOL);
        let decision =
            if awaits_hook { Decision::of(&mut call, turn).await? } else { Decision::Allow };
        self.0.insert(id, Call { decision, awaits_hook });
        turn.call_started(call).await
    }

    /// Vets `call` if it is new, and returns the hook's answer.
    pub(super) async fn answer_hook(
        &mut self,
        call: ToolCall,
        turn: &mut Turn<'_>,
    ) -> Result<Value, AgentError> {
        let id = call.id.clone();
        self.register(call, turn).await?;
        Ok(self.0.get_mut(&id).map_or_else(Value::default, |call| {
            call.awaits_hook = false;
            call.decision.to_json()
        }))
    }

    /// Forgets a call, and fails if it succeeded without the hook. A failed call is fine: the
    /// program skips the hook for a malformed call or an unknown tool.
    pub(super) fn finish(&mut self, id: &str, succeeded: bool) -> Result<(), AgentError> {
        let skipped_hook = self.0.remove(id).is_some_and(|call| call.awaits_hook);
        if skipped_hook && succeeded { Err(tool_hook::skipped(VENDOR.name)) } else { Ok(()) }
    }
}
