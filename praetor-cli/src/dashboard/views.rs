//! The answers of the runtime's queries, in the shapes that `dashboard/data.d.ts` declares.

use std::path::Path;

use praetor_core::{
    Error, Event, EventKind, History, MergeStrategy, Result, Runtime, Source, Spending, TaskStatus,
};
use serde_json::{Value, json};

use crate::log_tail;
use crate::progress;

/// The tasks, and the live run if there is one.
pub(super) async fn status(runtime: &Runtime, source: &Source) -> Result<Value> {
    let overview = runtime.overview_despite_faults(source)?;
    let mut status = json!(overview);
    status["project"] = runtime.project().root().file_name().map(|it| it.to_string_lossy()).into();
    status["plan"] = source.plan().map(|plan| plan.slug()).into();
    let commits = runtime.waiting_commits(source).await.unwrap_or_default();
    status["tasks"] = overview.tasks.iter().map(|task| row(task, commits.get(&task.id))).collect();
    status["faults"] = overview.faults.iter().flat_map(Error::all).map(fault).collect();
    status["critical_path"] = json!(overview.critical_path);
    status["inbox"] = json!(overview.inbox);
    status["spent"] = json!(runtime.ledger(source)?.iter().map(|it| it.spent).sum::<Spending>());
    Ok(status)
}

/// One task, without its variables: they may be secret, and a report gets passed around.
fn row(task: &TaskStatus, commit: Option<&String>) -> Value {
    json!({
        "id": task.id,
        "title": task.title,
        "status": task.label(),
        "reason": task.reason,
        "question": task.question,
        "held": task.held,
        "attempts": task.attempts,
        "commit": commit,
        "unchecked": task.unchecked,
        "cautions": task.cautions,
        "proof": task.proof,
        "awaits_only_merge": task.awaits_only_merge,
        "is_command": task.is_command,
        "is_for_pull_request": task.merge_strategy == MergeStrategy::Pr,
        "pull_request": task.pull_request,
        "depends_on": task.depends_on,
        "children": task.children,
        "stacked": task.stacked,
        "blocks": task.blocks,
        "blocked_by": task.blocked_by,
        "labels": task.labels,
    })
}

pub(super) fn history(history: &History) -> Value {
    let (task, spent) = (&history.task, history.charges().into_iter().map(|it| it.spent));
    let attempts = history.attempts.iter().map(|it| {
        json!({"number": it.number, "agent": it.agent, "commit": it.commit, "has_prompt": it.prompt.is_some()})
    });
    json!({
        "body": history.body,
        "acceptance": history.acceptance,
        "run": history.run,
        "verify": task.verify,
        "agent": task.agent,
        "branch": history.branch,
        "spent": spent.sum::<Spending>(),
        "summary": history.summary,
        "attempts": attempts.collect::<Value>(),
        "candidates": history.candidates,
        "events": Event::by_attempt(&history.events).into_iter().filter_map(event).collect::<Value>(),
    })
}

/// The steps of an attempt as they are, and other news in the words that the terminal has for it.
fn event(Event { time, kind, candidate, .. }: &Event) -> Option<Value> {
    let mut value = match kind {
        EventKind::AttemptStarted { .. }
        | EventKind::Checked(_)
        | EventKind::Reviewed { .. }
        | EventKind::Rejected(_)
        | EventKind::MergeStarted
        | EventKind::Merged { .. } => json!(kind),
        other => json!({"type": "note", "message": progress::history_note(other)?}),
    };
    match kind {
        EventKind::Checked(check) => value["failure_line"] = check.failure_line().into(),
        EventKind::Rejected(feedback) => value["failure_line"] = feedback.failure_line().into(),
        _ => {}
    }
    value["time"] = format!("{:.3}", jiff::Timestamp::try_from(*time).ok()?).into();
    if let Some(number) = candidate {
        value["candidate"] = (*number).into();
    }
    Some(value)
}

/// The end of a log.
pub(super) fn log(path: &Path, limit: usize) -> Result<Value> {
    let (left_out, text) = log_tail::read(path, None, limit as u64)?;
    Ok(json!({"text": text, "left_out": left_out}))
}

pub(super) fn fault(error: &Error) -> Value {
    let place = error.place().map(|place| {
        format!(
            "{}:{}:{}",
            crate::terminal::relative_path(&place.path).display(),
            place.line,
            place.column
        )
    });
    json!({"error": error.message(), "hint": error.hint(), "place": place})
}
