//! Runs a turn, and carries what it says to the task's log and the event log.

use std::path::Path;
use std::time::Duration;

use praetor_turn::{
    Agent, AgentError, Conversation, Hooks, Recorder, Subject, TurnBuilder, TurnEvent,
};
use serde_json::{Value, json};

use super::{Dialogue, Job};
use crate::confine::Site;
use crate::git::Id;
use crate::log::Log;
use crate::{Event, EventKind, Result};

/// How long a phase may go on once the turn is cancelled.
const GRACE: Duration = Duration::from_secs(5);

/// The files in which projects keep standing instructions for agents.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// One turn of one agent at one site.
pub(super) struct Exchange<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) log: &'a Log,
    pub(super) dialogue: &'a Dialogue,
    pub(super) session: &'a str,
    pub(super) agent_name: &'a str,
    pub(super) model: Option<&'a str>,
    pub(super) hooks: Option<&'a dyn Hooks>,
    /// Set for a review, whose answer must follow it.
    pub(super) schema: Option<&'a Value>,
    pub(super) limit: Option<Duration>,
}

impl Exchange<'_> {
    /// The outer error is the host's; the inner is the agent's.
    pub(super) fn run(
        &self,
        agent: &dyn Agent,
        site: &Site,
        start: Id,
        prompt: String,
    ) -> Result<Result<String, AgentError>> {
        let (cx, task) = (self.job.cx, &self.job.task);
        let instructions = instructions(self.job, start)?;
        let host = cx.host(self.dialogue.outside()?);
        let mut subject = Subject::default();
        subject.task = task.id.to_string();
        subject.title = task.title().into();
        subject.path = task.path().map(Into::into);
        subject.session = self.session.into();
        subject.attempt = self.job.record.attempts;
        let mut conversation = self.dialogue.load(self.agent_name);
        let turn = TurnBuilder::new(prompt)
            .subject(subject)
            .instructions(&instructions)
            .model(self.model)
            .schema(self.schema)
            .sandbox(&site.sandbox)
            .host(&host)
            .hooks(self.hooks)
            .recorder(self)
            .cancel(cx.cancel.clone(), GRACE)
            .run(agent, &mut conversation);
        let limit = self.limit.unwrap_or(Duration::MAX);
        let answer =
            cx.wait(async { tokio::time::timeout(limit, turn).await }).unwrap_or_else(|_| {
                Err(AgentError::new(
                    praetor_turn::ErrorKind::Failed,
                    format!("no answer within {limit:?}"),
                ))
            });
        cx.wait(host.stop()).map(|()| answer)
    }
}

impl Recorder for Exchange<'_> {
    fn event(&self, event: TurnEvent<'_>) {
        match event {
            TurnEvent::Phase(phase) => self.job.emit(EventKind::Phase { phase }),
            TurnEvent::Text(text) | TurnEvent::Note(text) => self.log.line(text),
            TurnEvent::Call(call) => {
                self.log.line(&format!("> {} {}", call.name, call.input));
                self.job.emit(EventKind::ToolCalled { tool: call.name.clone() });
            }
            TurnEvent::Result(result) if !result.output.is_empty() => self.log.line(&result.output),
            TurnEvent::Usage(usage) => {
                let (agent, reviewing) = (self.agent_name.into(), self.schema.is_some());
                self.job.emit(EventKind::Spent { agent, reviewing, usage });
            }
            _ => {}
        }
    }

    fn persist(&self, conversation: &Conversation) -> std::io::Result<()> {
        self.dialogue.save(self.agent_name, conversation)
    }
}

/// The instruction files of the commit that the work starts from, outermost folder first.
fn instructions(job: &Job<'_>, start: Id) -> Result<Vec<(String, String)>> {
    let objects = job.cx.repo()?.objects()?;
    let tree = objects.tree_of(start)?;
    let mut folders: Vec<&Path> = job.cx.project().prefix().ancestors().collect();
    folders.reverse();
    let read = |name: &str| {
        let texts = folders.iter().filter_map(|folder| objects.file(tree, &folder.join(name)));
        let texts: Vec<_> = texts.map(|text| String::from_utf8_lossy(&text).into_owned()).collect();
        (!texts.is_empty()).then(|| (name.to_owned(), texts.join("\n\n")))
    };
    Ok(INSTRUCTION_FILES.into_iter().filter_map(read).collect())
}

/// Every rejection among a task's events, as JSON lines.
pub(crate) fn feedback_lines(events: &[Event]) -> String {
    let mut actor = json!(null);
    let mut lines = String::new();
    for Event { time, task, kind } in events {
        match kind {
            EventKind::AttemptStarted { agent, .. } => {
                actor = json!({"role": "executor", "agent": agent})
            }
            EventKind::Reviewed { reviewer, .. } => {
                actor = json!({"role": "reviewer", "agent": reviewer})
            }
            EventKind::Rejected(feedback) => {
                let line = json!({
                    "task_id": task,
                    "attempt": feedback.attempt,
                    "phase": feedback.step,
                    "actor": actor,
                    "verdict": "FAIL",
                    "reason": feedback.reason,
                    "hints": feedback.hints,
                    "gate_output": feedback.output,
                    "timestamp": jiff::Timestamp::try_from(*time).ok().map(|time| format!("{time:.0}")),
                });
                lines += &format!("{line}\n");
            }
            _ => {}
        }
    }
    lines
}
