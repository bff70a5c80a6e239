//! Translates Codex's events for the turn.

use std::collections::HashMap;

use praetor_turn::{AgentError, ToolCall, ToolResult, Turn, Usage, async_trait};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::hook::{HOOK_EVENT, HookProxy};
use super::login::HostMonitor;
use super::{VENDOR, failure};
use crate::json::text;
use crate::program::{EventHandler, SavedSession, Step, limit_notice};

pub(super) struct Events<'a> {
    saved: Option<SavedSession>,
    /// Present when the program runs on the host.
    monitor: Option<HostMonitor<'a>>,
    /// Present when the turn vets calls.
    hook_proxy: Option<HookProxy>,
    /// Maps the program's id of each running call to ours. The program's ids start again in every
    /// run.
    calls: HashMap<String, String>,
    last_message: String,
}

#[async_trait]
impl EventHandler for Events<'_> {
    async fn event(&mut self, event: Value, turn: &mut Turn<'_>) -> Result<Step, AgentError> {
        if let Some(monitor) = &mut self.monitor {
            monitor.check(&event)?;
            if let (Some(history), Some(saved)) = (&mut monitor.history, &self.saved) {
                history.estimate(&saved.id, turn.meter());
            }
        }
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            ("thread.started", _) => {
                if let Some(thread) = SavedSession::from_uuid(&event["thread_id"]) {
                    if self.saved.as_ref().is_none_or(|saved| saved.id != thread.id) {
                        self.saved =
                            Some(SavedSession { spent: Some(Usage::default()), ..thread.clone() });
                    }
                    thread.store(turn, VENDOR.name);
                }
            }
            (HOOK_EVENT, _) => {
                if let Some(hook_proxy) = &mut self.hook_proxy {
                    hook_proxy.answer(&event["call"], turn).await?;
                }
            }
            ("turn.started", _) => return Ok(Step::Began),
            ("item.completed", "agent_message") => {
                text(&item["text"]).clone_into(&mut self.last_message);
                turn.text(&self.last_message);
            }
            // These are warnings and retries; only a usage limit and `turn.failed` are fatal.
            ("item.completed", "error") => turn.note(text(&item["message"])),
            ("error", _) => match limit_notice(text(&event["message"]), jiff::Timestamp::now()) {
                Some(limit) => return Ok(Step::Finished(Err(limit))),
                None => turn.note(text(&event["message"])),
            },
            ("item.started", _) => self.call(item, false, turn).await?,
            ("item.completed", _) => self.call(item, true, turn).await?,
            ("turn.completed", _) => {
                self.usage(&event["usage"], turn);
                let answer = std::mem::take(&mut self.last_message);
                let answer = if turn.schema().is_some() { on_one_line(answer) } else { answer };
                return Ok(Step::Finished(Ok(answer)));
            }
            ("turn.failed", _) => {
                let error =
                    failure::classify(text(&event["error"]["message"]), jiff::Timestamp::now());
                return Ok(Step::Finished(Err(error)));
            }
            _ => {}
        }
        Ok(Step::Continue)
    }

    async fn side_event(&mut self) -> Result<Value, AgentError> {
        match &mut self.hook_proxy {
            Some(hook_proxy) => hook_proxy.next().await,
            None => std::future::pending().await,
        }
    }
}

impl<'a> Events<'a> {
    pub(super) fn new(
        saved: Option<SavedSession>,
        monitor: Option<HostMonitor<'a>>,
        hook_proxy: Option<HookProxy>,
    ) -> Self {
        Self { saved, monitor, hook_proxy, calls: HashMap::new(), last_message: String::new() }
    }

    async fn call(
        &mut self,
        item: &Value,
        completed: bool,
        turn: &mut Turn<'_>,
    ) -> Result<(), AgentError> {
        let (name, input) = match text(&item["type"]) {
            "command_execution" => ("shell", json!({ "command": item["command"] })),
            "file_change" => ("apply_patch", json!({ "changes": item["changes"] })),
            "mcp_tool_call" => (text(&item["tool"]), item["arguments"].clone()),
            _ => return Ok(()),
        };
        if let Some(hook_proxy) = &self.hook_proxy {
            hook_proxy.require_hook_ran()?;
        }
        let key = text(&item["id"]);
        let id = match self.calls.remove(key) {
            Some(id) => id,
            None => {
                let id = format!("{key}_{}", turn.messages().len());
                turn.call_started(ToolCall::new(&id, name, input)).await?;
                id
            }
        };
        if !completed {
            self.calls.insert(key.to_owned(), id);
            return Ok(());
        }
        let output = item["aggregated_output"].as_str();
        let output = output.or(item["result"]["content"][0]["text"].as_str());
        let output = output.unwrap_or(text(&item["status"])).to_owned();
        let outcome = if item["status"] == "completed" { Ok(output) } else { Err(output) };
        turn.call_finished(ToolResult::new(id, outcome)).await
    }

    /// Reports this run's usage. The program gives totals for the whole conversation, so after a
    /// run that never reported, the share is unknown and the estimates are kept.
    fn usage(&self, counts: &Value, turn: &mut Turn<'_>) {
        let Some(total) = parse_usage(counts) else { return };
        if let Some(before) = self.saved.as_ref().map_or(Some(Usage::default()), |it| it.spent) {
            turn.usage(usage_since(before, total));
        }
        if let Some(saved) = self.saved.clone() {
            SavedSession { spent: Some(total), ..saved }.store(turn, VENDOR.name);
        }
    }
}

pub(super) fn parse_usage(counts: &Value) -> Option<Usage> {
    let count = |key: &str| counts[key].as_u64().unwrap_or_default();
    let usage = Usage::tokens(count("input_tokens"), count("output_tokens"));
    counts.is_object().then_some(usage.with_cached(count("cached_input_tokens")))
}

pub(super) fn usage_since(before: Usage, total: Usage) -> Usage {
    let added = Usage::tokens(
        total.input_tokens.saturating_sub(before.input_tokens),
        total.output_tokens.saturating_sub(before.output_tokens),
    );
    added.with_cached(total.cached_tokens.saturating_sub(before.cached_tokens))
}

/// Removes the line breaks from JSON, and leaves other text alone. Parsing and printing it would
/// hide a repeated key from the caller, and the program validates nothing.
fn on_one_line(answer: String) -> String {
    match serde_json::from_str::<IgnoredAny>(&answer) {
        Ok(_) => answer.replace(['\r', '\n'], ""),
        Err(_) => answer,
    }
}
