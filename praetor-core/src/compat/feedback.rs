//! A task's rejections, in the form that the Go plan runner keeps.

use serde_json::json;

use crate::base::{Result, digest, files};
use crate::delivery::Context;
use crate::model::{Event, EventKind, TaskId};
use crate::sources::Source;

/// Every rejection among a task's events, as JSON lines.
pub(crate) fn lines(events: &[Event]) -> String {
    let mut actor = json!(null);
    let mut lines = String::new();
    for Event { time, task, kind, .. } in events {
        match kind {
            EventKind::AttemptStarted { agent, .. } => {
                actor = json!({"role": "executor", "agent": agent})
            }
            EventKind::Reviewed { reviewer, .. } => {
                actor = json!({"role": "reviewer", "agent": reviewer})
            }
            EventKind::Rejected(feedback) => {
                let mut line = json!({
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
                if !feedback.comments.is_empty() {
                    line["comments"] = json!(feedback.comments);
                }
                lines += &format!("{line}\n");
            }
            _ => {}
        }
    }
    lines
}

/// Writes a task's rejections to the project's state folder.
pub(crate) fn export(cx: &Context, source: &Source, id: &TaskId) -> Result<()> {
    let folder = cx.project().state("feedback").join(source.folder());
    files::create_folder(&folder)?;
    let name = digest(format!("{}|id:{id}", source.folder()).as_bytes());
    let lines = lines(&cx.store().events(source.name(), id.as_str())?);
    files::replace(&folder.join(name).with_extension("jsonl"), lines.as_bytes(), false)
}
