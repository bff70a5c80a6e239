//! Translates Claude Code's events for the turn.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use praetor_turn::{
    AgentError, ErrorKind, Tool, ToolCall, ToolResult, Turn, Usage, Usd, async_trait,
};
use serde_json::{Value, json};

use super::hook::PendingCalls;
use super::{SKILL_ALIAS, VENDOR, subagents};
use crate::failure::{kind_of_account_fault, kind_of_status};
use crate::guard::{Progress, ResponseSummary};
use crate::json::{items, text};
use crate::mcp::{self, our_name};
use crate::program::{
    EventHandler, SavedSession, Step, limit_notice, tool_hook, unconfined_tool_error,
};

/// The program's tool for an answer that follows a schema. It has no side effects.
pub(super) const ANSWER_TOOL: &str = "StructuredOutput";

pub(super) struct Events {
    tools: Vec<Arc<dyn Tool>>,
    on_host: bool,
    resumed: bool,
    pub(super) has_subagents: bool,
    /// The last response to a subagent whose usage was counted.
    counted: Value,
    /// The program's own name for the last failed request.
    api_error: Option<String>,
    resets_at: Option<SystemTime>,
    /// Calls of tools that a program on the host should not have. A model may ask for anything, so
    /// it is only a breach if one of them succeeds.
    foreign_calls: Vec<ToolCall>,
    /// What is known of the model response that is being streamed.
    summary: ResponseSummary,
    pending: PendingCalls,
}

#[async_trait]
impl EventHandler for Events {
    async fn event(&mut self, event: Value, turn: &mut Turn<'_>) -> Result<Step, AgentError> {
        match (text(&event["type"]), text(&event["subtype"])) {
            ("system", "init") => {
                self.check_tools(&event)?;
                if let Some(session) = SavedSession::from_uuid(&event["session_id"]) {
                    session.store(turn, VENDOR.name);
                }
                return Ok(Step::Began);
            }
            ("system", "api_retry") => {
                turn.note(&format!("retrying a request that failed: {}", text(&event["error"])));
            }
            ("stream_event", _) => self.stream_event(&event["event"], turn),
            ("assistant", _) => self.assistant(&event, turn).await?,
            ("user", _) => self.results(&event, turn).await?,
            ("rate_limit_event", _) => {
                let limit = &event["rate_limit_info"];
                let seconds = limit["resetsAt"].as_u64().filter(|_| limit["status"] == "rejected");
                let since_epoch = seconds.map(Duration::from_secs);
                self.resets_at = since_epoch.and_then(|at| SystemTime::UNIX_EPOCH.checked_add(at));
            }
            ("control_request", _) => return Ok(Step::Answer(self.control(&event, turn).await?)),
            ("result", _) => {
                let usage = self.usage(&event);
                if usage.input_tokens > 0 || usage.output_tokens > 0 || usage.cost.is_some() {
                    turn.usage(usage);
                }
                return Ok(Step::Finished(self.outcome(&event)));
            }
            _ => {}
        }
        Ok(Step::Continue)
    }
}

impl Events {
    pub(super) fn new(tools: Vec<Arc<dyn Tool>>, on_host: bool, resumed: bool) -> Self {
        Self {
            tools,
            on_host,
            resumed,
            has_subagents: false,
            counted: Value::Null,
            api_error: None,
            resets_at: None,
            foreign_calls: Vec::new(),
            summary: ResponseSummary::default(),
            pending: PendingCalls::default(),
        }
    }

    fn check_tools(&self, init: &Value) -> Result<(), AgentError> {
        let mut names = items(&init["tools"]).map(text);
        if self.on_host
            && let Some(name) = names.find(|name| self.is_foreign(name))
        {
            return Err(unconfined_tool_error(VENDOR.name, name));
        }
        // Without our tools the program would carry on, do nothing, and report success.
        let ours = |server: &Value| server["name"] == mcp::SERVER && server["status"] != "failed";
        if !self.tools.is_empty() && !items(&init["mcp_servers"]).any(ours) {
            return Err(AgentError::new(ErrorKind::Unavailable, "`claude` did not load our tools"));
        }
        Ok(())
    }

    /// Handles a streaming event of the provider's, which the program passes on.
    fn stream_event(&mut self, event: &Value, turn: &Turn<'_>) {
        turn.meter().touch();
        if let Some(fragment) = event["delta"]["text"].as_str() {
            turn.fragment(fragment);
        }
        // When the program runs in the sandbox, the guard counts the usage instead.
        if !self.on_host {
            return;
        }
        if event["type"] == "message_start" {
            self.summary = ResponseSummary::default();
        }
        self.summary.add(VENDOR.wire, event);
        if self.summary.progress == Progress::Closed {
            let summary = std::mem::take(&mut self.summary);
            if let Some(usage) = summary.usage(VENDOR.wire) {
                turn.meter().estimate(summary.model.as_deref(), usage);
            }
        }
    }

    /// Estimates what a subagent on the host has spent, since its responses are not streamed.
    fn count_subagent(&mut self, event: &Value, turn: &Turn<'_>) {
        let message = &event["message"];
        if self.on_host && event["parent_tool_use_id"].is_string() && self.counted != message["id"]
        {
            self.counted = message["id"].clone();
            let mut summary = ResponseSummary::default();
            summary.add(VENDOR.wire, &json!({ "type": "message_start", "message": message }));
            if let Some(usage) = summary.usage(VENDOR.wire) {
                turn.meter().estimate(summary.model.as_deref(), usage);
            }
        }
    }

    fn is_foreign(&self, tool: &str) -> bool {
        let is_offered = self.has_subagents && subagents::TOOL_NAMES.contains(&tool);
        our_name(tool).is_none() && tool != ANSWER_TOOL && !is_offered
    }

    async fn assistant(&mut self, event: &Value, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        // A message with an error is the program's, not the model's, and the result repeats it.
        self.api_error = event["error"].as_str().map(str::to_owned);
        if self.api_error.is_some() {
            return Ok(());
        }
        self.count_subagent(event, turn);
        for block in items(&event["message"]["content"]) {
            match text(&block["type"]) {
                "text" => turn.text(text(&block["text"])),
                "tool_use" => {
                    let (id, name) = (text(&block["id"]), text(&block["name"]));
                    let call = ToolCall::new(id, mcp::without_prefix(name), block["input"].clone());
                    if self.on_host && name != SKILL_ALIAS && self.is_foreign(name) {
                        self.foreign_calls.push(call.clone());
                    }
                    self.pending.register(call, turn).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn results(&mut self, event: &Value, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        for block in items(&event["message"]["content"]) {
            if block["type"] != "tool_result" {
                continue;
            }
            let id = text(&block["tool_use_id"]);
            let output = match &block["content"] {
                Value::String(output) => output.clone(),
                parts => items(parts)
                    .map(|stream_event| text(&stream_event["text"]))
                    .collect::<Vec<_>>()
                    .join("\n"),
            };
            let outcome = if block["is_error"] == true { Err(output) } else { Ok(output) };
            if outcome.is_ok()
                && let Some(call) = self.foreign_calls.iter().find(|call| call.id == id)
            {
                return Err(unconfined_tool_error(VENDOR.name, &call.name));
            }
            self.pending.finish(id, outcome.is_ok())?;
            turn.call_finished(ToolResult::new(id, outcome)).await?;
        }
        // The turn checks its budgets between rounds, and all of a subagent's work is one round.
        if self.on_host && event["parent_tool_use_id"].is_string() {
            turn.meter().permit()?;
        }
        Ok(())
    }

    async fn control(&mut self, event: &Value, turn: &mut Turn<'_>) -> Result<Value, AgentError> {
        let (id, request) = (&event["request_id"], &event["request"]);
        let response = if request["subtype"] == "mcp_message" {
            let answer = mcp::answer(&request["message"], &self.tools, turn.sandbox()).await;
            let answer = json!({ "mcp_response": answer });
            json!({ "subtype": "success", "request_id": id, "response": answer })
        } else if request["subtype"] == "hook_callback" {
            let answer = self.pending.answer_hook(tool_hook::call(&request["input"]), turn).await?;
            json!({ "subtype": "success", "request_id": id, "response": answer })
        } else {
            json!({ "subtype": "error", "request_id": id, "error": "nobody is here to ask" })
        };
        Ok(json!({ "type": "control_response", "response": response }))
    }

    fn usage(&self, result: &Value) -> Usage {
        // `model_usage_since_last_result` includes compaction, unlike `usage`, and leaves out
        // earlier runs, unlike `total_cost_usd`.
        let (models, keys, dollars) = match result["model_usage_since_last_result"].as_object() {
            Some(models) => (
                models.values().collect(),
                ["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens"],
                models.values().filter_map(|model| model["costUSD"].as_f64()).reduce(|a, b| a + b),
            ),
            None => (
                vec![&result["usage"]],
                [
                    "input_tokens",
                    "cache_creation_input_tokens",
                    "cache_read_input_tokens",
                    "output_tokens",
                ],
                result["total_cost_usd"].as_f64().filter(|_| !self.resumed),
            ),
        };
        let [fresh, written, cached, output] = keys.map(|key| {
            models.iter().filter_map(|model| model[key].as_u64()).fold(0, u64::saturating_add)
        });
        let input = fresh.saturating_add(written).saturating_add(cached);
        let usage = Usage::tokens(input, output).with_cached(cached);
        dollars.map_or(usage, |dollars| usage.with_cost(Usd::from_dollars(dollars)))
    }

    fn outcome(&self, result: &Value) -> Result<String, AgentError> {
        let (message, subtype) = (text(&result["result"]), text(&result["subtype"]));
        let notice = limit_notice(message, jiff::Timestamp::now());
        let is_limited = notice.is_some() || self.api_error.as_deref() == Some("rate_limit");
        // A failed request has the subtype `success`.
        if result["is_error"] != true && !subtype.starts_with("error") && !is_limited {
            // A model may ignore the schema, and answer in words.
            let structured = result.get("structured_output").filter(|answer| !answer.is_null());
            return Ok(structured.map_or_else(|| message.to_owned(), Value::to_string));
        }
        let kind = match (self.api_error.as_deref(), result["api_error_status"].as_u64()) {
            _ if result["terminal_reason"] == "prompt_too_long" => ErrorKind::Overflow,
            (Some("authentication_failed" | "billing_error" | "oauth_org_not_allowed"), _) => {
                ErrorKind::Auth
            }
            (Some("model_not_found"), _) => ErrorKind::Unavailable,
            (Some("overloaded"), _) => ErrorKind::Transient,
            (_, Some(status)) => kind_of_status(status),
            _ if is_limited => ErrorKind::RateLimit,
            (Some("server_error" | "unknown"), _) => ErrorKind::Transient,
            _ => ErrorKind::Failed,
        };
        let kind = kind_of_account_fault(message).unwrap_or(kind);
        let errors = items(&result["errors"]).map(text).collect::<Vec<_>>().join("; ");
        let cause = [message, &errors, subtype].into_iter().find(|cause| !cause.is_empty());
        let resets_at = self.resets_at.or(notice.and_then(|notice| notice.resets_at));
        Err(VENDOR.failure(kind, cause.unwrap_or("error"), resets_at))
    }
}
