//! Translates events into lines of `events.jsonl`, and into the calls and prompts that they tell of.

use std::collections::HashMap;
use std::time::SystemTime;

use praetor_turn::Usd;
use serde_json::{Value, json};

use crate::base::format_instant;
use crate::model::{CheckOutcome, Event, EventKind, Limits, Role, Status, Step};
use crate::sources::Source;

#[derive(Default)]
pub(crate) struct Stream {
    pub(crate) lines: Vec<Value>,
    /// The rows of `performance.jsonl`.
    pub(crate) prompts: Vec<Value>,
    pub(crate) calls: Vec<Call>,
}

/// One turn of an agent.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) began: SystemTime,
    pub(crate) task: String,
    pub(crate) agent: String,
    pub(crate) role: Role,
    pub(crate) seconds: f64,
    pub(crate) failed: bool,
    /// `None` if nothing in it had a price.
    pub(crate) dollars: Option<f64>,
}

struct Translator<'a> {
    run: &'a str,
    limits: &'a Limits,
    stream: Stream,
    /// The latest call of each task and candidate, and whether it is still open.
    calls: HashMap<(&'a str, Option<u32>), (usize, bool)>,
    /// The candidate of the event that is being translated.
    candidate: Option<u32>,
    /// Each task's latest `task_failed` line.
    failures: HashMap<&'a str, usize>,
    attempts: u64,
}

impl Stream {
    pub(crate) fn of(source: &Source, run: &str, limits: &Limits, events: &[Event]) -> Self {
        let labels: HashMap<_, _> = source
            .plan()
            .into_iter()
            .flat_map(|plan| plan.labels())
            .map(|(id, label)| (id.as_str(), label))
            .collect();
        let (stream, calls, failures) = Default::default();
        let mut translator =
            Translator { run, limits, stream, calls, candidate: None, failures, attempts: 0 };
        let chosen =
            HashMap::<_, _>::from_iter(events.iter().filter_map(|event| match event.kind {
                EventKind::Chosen { number, .. } => Some((&event.task, number)),
                _ => None,
            }));
        // A task's gates are those of its result.
        let is_losers_check = |event: &&Event| {
            matches!(event.kind, EventKind::Checked(_))
                && event
                    .candidate
                    .zip(chosen.get(&event.task))
                    .is_some_and(|(own, won)| own != *won)
        };
        for event in events.iter().filter(|it| !is_losers_check(it)) {
            translator.candidate = event.candidate;
            if let Some(id) = event.task.as_deref() {
                translator.translate(labels.get(id).unwrap_or(&id), event);
            }
        }
        translator.stream
    }

    pub(crate) fn of_type<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.lines.iter().filter(move |line| line["type"] == name)
    }
}

impl<'a> Translator<'a> {
    fn translate(&mut self, task: &'a str, Event { time, kind, .. }: &Event) {
        let time = *time;
        let (name, fields) = match kind {
            EventKind::AttemptStarted { agent, attempt, .. } => {
                self.attempts += 1;
                self.open(task, time, agent, Role::Executor);
                self.push(
                    task,
                    time,
                    "task_started",
                    json!({"role": "executor", "data": {"attempt": attempt}}),
                );
                ("agent_start", json!({"role": "execute"}))
            }
            EventKind::Prompted { role, agent, bytes, cut } => {
                let phase = phase(*role);
                self.stream.prompts.push(json!({
                    "iteration": self.attempts, "phase": phase, "prompt_chars": bytes,
                    "estimated_tokens": bytes / 4, "sections_truncated": cut,
                }));
                if *role == Role::Reviewer {
                    self.open(task, time, agent, *role);
                    self.push(task, time, "agent_start", json!({"role": phase}));
                }
                if cut.is_empty() {
                    return;
                }
                (
                    "prompt_budget_warning",
                    json!({"phase": phase, "data": {"sections_truncated": cut}}),
                )
            }
            EventKind::Spent { usage, .. } => {
                if let (Some(call), Some(cost)) = (self.call(task), usage.cost.map(Usd::micros)) {
                    *call.dollars.get_or_insert(0.0) += cost as f64 / 1e6;
                }
                return;
            }
            EventKind::Imported { .. } => return self.close(task, time, None),
            EventKind::Reviewed { reason, unreadable: true, .. } => {
                return self.close(
                    task,
                    time,
                    Some((reason, json!({"parse_error_class": "non_recoverable"}))),
                );
            }
            EventKind::Reviewed { .. } => return self.close(task, time, None),
            EventKind::AgentFailed { class, reason, .. } => {
                return self.close(task, time, Some((reason, json!({"error_class": class}))));
            }
            EventKind::Switched { from, to, class, reason } => {
                // What follows is the other agent's to pay for.
                if let Some(role) = self.end(task, time, true).map(|call| call.role) {
                    self.open(task, time, to, role);
                }
                (
                    "agent_fallback",
                    json!({"agent": to, "error": reason, "data": {"from": from, "error_class": class}}),
                )
            }
            EventKind::Checked(check) if !check.repeated => {
                let status = match check.outcome {
                    CheckOutcome::Failed => "FAIL",
                    CheckOutcome::TimedOut => "ERROR",
                    _ => "PASS",
                };
                let data = json!({"gate": check.name, "status": status, "detail": check.output, "required": check.required});
                (
                    "gate_result",
                    json!({"phase": "gates", "duration_s": check.millis as f64 / 1e3, "data": data}),
                )
            }
            EventKind::Rejected(feedback) => {
                if feedback.step == Step::Merge {
                    self.push(
                        task,
                        time,
                        "parallel_conflict",
                        json!({"action": "conflict", "message": feedback.reason}),
                    );
                }
                self.failures.insert(task, self.stream.lines.len());
                let data =
                    json!({"retry": feedback.attempt, "terminal": false, "reason": feedback.step});
                (
                    "task_failed",
                    json!({"phase": feedback.step, "message": feedback.reason, "data": data}),
                )
            }
            EventKind::Stalled { similarity, window, action } => (
                "task_stalled",
                json!({"similarity": similarity, "window_size": window, "action": action}),
            ),
            EventKind::Budget { scope, spent, message } => {
                let Limits { plan_dollars, task_dollars, enforced, .. } = self.limits;
                let data = json!({
                    "scope": scope, "cost_budget_enforce": enforced,
                    "plan_limit_cents": (plan_dollars * 100.0).round() as u64,
                    "task_limit_cents": (task_dollars * 100.0).round() as u64,
                });
                let name = if *spent { "cost_budget_exceeded" } else { "cost_budget_warning" };
                (name, json!({"message": message, "data": data}))
            }
            EventKind::Merged { commit, .. } => {
                ("parallel_merge", json!({"action": "merged", "data": {"commit": commit}}))
            }
            EventKind::Status { from, to, reason } => {
                let failure =
                    self.failures.get(task).and_then(|line| self.stream.lines.get_mut(*line));
                if let (Status::Failed | Status::MergeFailed, Some(line)) = (to, failure) {
                    line["data"]["terminal"] = true.into();
                }
                if *to == Status::Done {
                    self.push(task, time, "task_completed", json!({}));
                }
                ("state_transition", json!({"message": reason, "data": {"from": from, "to": to}}))
            }
            _ => return,
        };
        self.push(task, time, name, fields);
    }

    fn push(&mut self, task: &'a str, time: SystemTime, name: &str, fields: Value) {
        let mut line = json!({
            "schema_version": 1, "timestamp": format_instant(time), "type": name, "event_type": name,
            "run_id": self.run, "task_id": task,
        });
        if let Some(Call { agent, role, .. }) = self.call(task) {
            (line["agent"], line["actor"]) = (json!(agent), json!({"role": role, "agent": agent}));
        }
        let given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        given.for_each(|(key, value)| line[key] = value.clone());
        self.stream.lines.push(line);
    }

    fn call(&mut self, task: &'a str) -> Option<&mut Call> {
        self.stream.calls.get_mut(self.calls.get(&(task, self.candidate))?.0)
    }

    fn open(&mut self, task: &'a str, began: SystemTime, agent: &str, role: Role) {
        self.calls.insert((task, self.candidate), (self.stream.calls.len(), true));
        let (task, agent) = (task.into(), agent.into());
        self.stream.calls.push(Call {
            began,
            task,
            agent,
            role,
            seconds: 0.0,
            failed: false,
            dollars: None,
        });
    }

    /// Returns the call if it was open.
    fn end(&mut self, task: &'a str, time: SystemTime, failed: bool) -> Option<Call> {
        std::mem::take(&mut self.calls.get_mut(&(task, self.candidate))?.1).then_some(())?;
        let call = self.call(task)?;
        (call.seconds, call.failed) =
            (time.duration_since(call.began).unwrap_or_default().as_secs_f64(), failed);
        Some(call.clone())
    }

    fn close(&mut self, task: &'a str, time: SystemTime, error: Option<(&String, Value)>) {
        let Some(Call { role, seconds, dollars, failed, .. }) =
            self.end(task, time, error.is_some())
        else {
            return;
        };
        let (error, data) = error.unzip();
        let fields = json!({"role": phase(role), "duration_s": seconds, "cost_usd": dollars, "error": error, "data": data});
        self.push(task, time, if failed { "agent_error" } else { "agent_complete" }, fields);
    }
}

fn phase(role: Role) -> &'static str {
    if role == Role::Reviewer { "review" } else { "execute" }
}
