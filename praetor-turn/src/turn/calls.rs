//! Tool calls, whether the turn runs them or the agent does.

use std::sync::Arc;

use serde_json::Value;

use super::Turn;
use crate::phase::PhaseEnd;
use crate::{
    AgentError, Message, Phase, Point, Reply, Stage, Tool, ToolCall, ToolResult, ToolRules,
    TurnEvent,
};

/// What a round did, apart from the ids of its calls.
pub(super) type Round = Vec<(String, Value, String)>;

impl Turn<'_> {
    /// The tools that a [`Reply`] may call: those that the turn was given, its hooks' and the agent's
    /// own, less any that the rules bar.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let all = self.setup.tools.iter().chain(&self.hook_tools).chain(&self.agent_tools);
        all.filter(|tool| self.setup.rules.permit(&tool.spec().name))
            .map(|tool| self.for_model(tool))
            .collect()
    }

    /// Adds tools of the agent's own to [`Turn::tools`]. One whose name is taken is left out.
    pub fn offer(&mut self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) {
        for tool in tools {
            let name = tool.spec().name;
            let mut known =
                self.setup.tools.iter().chain(&self.hook_tools).chain(&self.agent_tools);
            if !known.any(|known| known.spec().name == name) {
                self.agent_tools.push(tool);
            }
        }
    }

    /// Which tools the model may call, for a program that can be told so when it starts.
    pub fn tool_rules(&self) -> &ToolRules {
        &self.setup.rules
    }

    /// Whether [`Turn::vet`] may refuse or change a call. If not, nothing needs to be held for it.
    pub fn vets_calls(&self) -> bool {
        !self.setup.rules.is_empty() || self.watches(&Point::Before(Stage::Call))
    }

    /// Checks a call against the tool rules and the hooks, for an agent that runs tools itself and
    /// can ask first. Returns the reason, in words for the model, if the call must not run. Hooks
    /// may have changed `call`.
    pub async fn vet(&mut self, call: &mut ToolCall) -> Result<Option<String>, AgentError> {
        if self.phase == Phase::Stream {
            self.advance_to(Phase::Handle, PhaseEnd::Normally).await?;
        }
        if !self.setup.rules.permit(&call.name) {
            return Ok(Some(format!("this task does not allow the tool `{}`", call.name)));
        }
        self.before_call(call).await
    }

    /// Reports a call that the agent runs itself, moving the turn on to `execute`.
    /// On an error the agent must stop and return it.
    pub async fn call_started(&mut self, call: ToolCall) -> Result<(), AgentError> {
        if self.open_calls.is_empty() {
            self.advance_to(Phase::Execute, PhaseEnd::Normally).await?;
        }
        self.emit(TurnEvent::Call(&call));
        self.open_calls.push(call.id.clone());
        self.partial.push(Message::Call(call));
        Ok(())
    }

    /// Reports the result of such a call. After the last open one, the turn returns to `stream`.
    /// A result whose call was never reported is ignored.
    pub async fn call_finished(&mut self, result: ToolResult) -> Result<(), AgentError> {
        // The model has had the result already, so a rewritten one would falsify the record.
        self.after_call(&mut result.clone()).await?;
        if self.record(result) {
            self.advance_to(Phase::Stream, PhaseEnd::RanCalls).await?;
        }
        Ok(())
    }

    /// Runs the phases `handle` and `execute` for the calls of a reply.
    pub(super) async fn run_calls(&mut self, mut reply: Reply) -> Result<Round, AgentError> {
        let mut refusals = Vec::new();
        for call in &mut reply.calls {
            refusals.push(self.vet(call).await?);
        }
        for call in &reply.calls {
            self.call_started(call.clone()).await?;
        }
        let (tools, mut round) = (self.tools(), Vec::new());
        for (call, refusal) in reply.calls.into_iter().zip(refusals) {
            let outcome = match (refusal, tools.iter().find(|tool| tool.spec().name == call.name)) {
                (Some(refusal), _) => Err(refusal),
                (None, Some(tool)) => tool.call_with_images(&call.input, self.sandbox()).await,
                (None, None) => Err(format!("there is no tool named `{}`", call.name)),
            };
            let mut result = ToolResult::with_images(call.id, outcome);
            self.after_call(&mut result).await?;
            round.push((call.name, call.input, result.output.clone()));
            self.record(result);
        }
        Ok(round)
    }

    /// Records the result of an open call. Returns whether it completed the round.
    fn record(&mut self, result: ToolResult) -> bool {
        let Some(open) = self.open_calls.iter().position(|id| *id == result.id) else {
            return false;
        };
        self.open_calls.remove(open);
        self.emit(TurnEvent::Result(&result));
        self.partial.push(Message::Result(result));
        if self.open_calls.is_empty() {
            self.conversation.messages.append(&mut self.partial);
            self.conversation.limit_images();
        }
        self.open_calls.is_empty()
    }
}
