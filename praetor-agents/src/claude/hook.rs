//! Holding each tool call for the turn, through a hook that the program calls over its pipes.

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
pub(super) struct Held(HashMap<String, Call>);

struct Call {
    decision: Decision,
    must_ask: bool,
}

impl Held {
    /// Vets and reports a call, when the model's message or the hook first shows it.
    pub(super) async fn see(
        &mut self,
        mut call: ToolCall,
        turn: &mut Turn<'_>,
    ) -> Result<(), AgentError> {
        if self.0.contains_key(&call.id) {
            return Ok(());
        }
        let (id, must_ask) = (call.id.clone(), turn.vets_calls() && call.name != ANSWER_TOOL);
        let decision =
            if must_ask { Decision::of(&mut call, turn).await? } else { Decision::Allow };
        self.0.insert(id, Call { decision, must_ask });
        turn.call_started(call).await
    }

    /// The answer to the hook.
    pub(super) async fn ask(
        &mut self,
        call: ToolCall,
        turn: &mut Turn<'_>,
    ) -> Result<Value, AgentError> {
        let id = call.id.clone();
        self.see(call, turn).await?;
        Ok(self.0.get_mut(&id).map_or_else(Value::default, |call| {
            call.must_ask = false;
            call.decision.to_json()
        }))
    }

    /// The program does not ask about a call that is malformed, or whose tool it lacks.
    pub(super) fn finish(&mut self, id: &str, succeeded: bool) -> Result<(), AgentError> {
        let unasked = self.0.remove(id).is_some_and(|call| call.must_ask);
        if unasked && succeeded { Err(tool_hook::skipped(VENDOR.name)) } else { Ok(()) }
    }
}
