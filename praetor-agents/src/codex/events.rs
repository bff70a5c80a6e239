//! What Codex's events mean.

use std::collections::HashMap;

use praetor_turn::{AgentError, ToolCall, ToolResult, Turn, Usage, async_trait};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::hook::{Clerk, HELD};
use super::login::Watch;
use super::{VENDOR, failure};
use crate::json::text;
use crate::program::{Dialect, Saved, Step, limit_notice};

pub(super) struct Events<'a> {
    saved: Option<Saved>,
    /// Present when the program runs on the host.
    watch: Option<Watch<'a>>,
    /// Present when the turn vets calls.
    clerk: Option<Clerk>,
    /// The ids of running calls, by the program's own, which start again in every run.
    calls: HashMap<String, String>,
    last_message: String,
}

#[async_trait]
impl Dialect for Events<'_> {
    async fn event(&mut self, event: Value, turn: &mut Turn<'_>) -> Result<Step, AgentError> {
        if let Some(watch) = &mut self.watch {
            watch.see(&event)?;
            if let (Some(history), Some(saved)) = (&mut watch.history, &self.saved) {
                history.estimate(&saved.id, turn.meter());
            }
        }
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            ("thread.started", _) => {
                if let Some(thread) = Saved::from_uuid(&event["thread_id"]) {
                    if self.saved.as_ref().is_none_or(|saved| saved.id != thread.id) {
                        self.saved =
                            Some(Saved { spent: Some(Usage::default()), ..thread.clone() });
                    }
                    thread.store(turn, VENDOR.name);
                }
            }
            (HELD, _) => {
                if let Some(clerk) = &mut self.clerk {
                    clerk.answer(&event["call"], turn).await?;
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

    async fn aside(&mut self) -> Result<Value, AgentError> {
        match &mut self.clerk {
            Some(clerk) => clerk.next().await,
            None => std::future::pending().await,
        }
    }
}

impl<'a> Events<'a> {
    pub(super) fn new(
        saved: Option<Saved>,
        watch: Option<Watch<'a>>,
        clerk: Option<Clerk>,
    ) -> Self {
        Self { saved, watch, clerk, calls: HashMap::new(), last_message: String::new() }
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
        if let Some(clerk) = &self.clerk {
            clerk.confirm()?;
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

    /// The program counts from the start of the conversation. After a run that never reported, this
    /// run's share is unknown, and the estimates stand.
    fn usage(&self, counts: &Value, turn: &mut Turn<'_>) {
        let Some(total) = counted(counts) else { return };
        if let Some(before) = self.saved.as_ref().map_or(Some(Usage::default()), |it| it.spent) {
            turn.usage(since(before, total));
        }
        if let Some(saved) = self.saved.clone() {
            Saved { spent: Some(total), ..saved }.store(turn, VENDOR.name);
        }
    }
}

pub(super) fn counted(counts: &Value) -> Option<Usage> {
    let count = |key: &str| counts[key].as_u64().unwrap_or_default();
    let usage = Usage::tokens(count("input_tokens"), count("output_tokens"));
    counts.is_object().then_some(usage.with_cached(count("cached_input_tokens")))
}

pub(super) fn since(before: Usage, total: Usage) -> Usage {
    let added = Usage::tokens(
        total.input_tokens.saturating_sub(before.input_tokens),
        total.output_tokens.saturating_sub(before.output_tokens),
    );
    added.with_cached(total.cached_tokens.saturating_sub(before.cached_tokens))
}

/// JSON without its line breaks; anything else as it is. Writing it anew would hide a repeated key
/// from the caller, and the program validates nothing.
fn on_one_line(answer: String) -> String {
    match serde_json::from_str::<IgnoredAny>(&answer) {
        Ok(_) => answer.replace(['\r', '\n'], ""),
        Err(_) => answer,
    }
}
