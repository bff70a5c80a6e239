//! `praetor show`: one task's history.

use anstyle::Style;
use praetor_core::{
    CheckOutcome, CheckResult, DiffKind, DiffQuery, Event, EventKind, History, Result, Runtime,
    Source, Spending, Status,
};

use crate::table::cell;
use crate::terminal::{self, BAD, BOLD, GOOD, Text, WARNING};
use crate::{diff_text, progress};

/// `praetor diff --stat` lists all.
const FILES_LISTED: usize = 40;

pub(crate) async fn show(runtime: &Runtime, source: &Source, name: &str) -> Result<()> {
    describe(runtime, source, &runtime.history(source, name)?).await?.print()
}

pub(crate) fn as_json(runtime: &Runtime, source: &Source, name: &str) -> Result<()> {
    let History { task, summary, candidates, .. } = runtime.history(source, name)?;
    let mut value = serde_json::json!(task);
    (value["title"], value["reason"]) = (task.title.into(), task.reason.into());
    (value["summary"], value["candidates"]) = (summary.into(), serde_json::json!(candidates));
    terminal::print_serialized(&value)
}

/// All that `show` says of a task.
pub(crate) async fn describe(
    runtime: &Runtime,
    source: &Source,
    history: &History,
) -> Result<Text> {
    let History { task, branch, events, .. } = history;
    let mut text = Text::new().styled(BOLD, &task.id).line(format!(": {}", cell(&task.title, 200)));
    text = text.plain("Status  ").styled(terminal::colour(task.status), task.status).line("");
    text = text.detail(task.reason.as_deref().unwrap_or_default());
    let charges = history.charges();
    let cost = (!charges.is_empty()).then(|| {
        let spent: Spending = charges.iter().map(|charge| charge.spent).sum();
        format!("{spent}, for {} tokens in and {} out", spent.input_tokens, spent.output_tokens)
    });
    let waits = matches!(task.status, Status::PendingMerge | Status::MergeFailed);
    let commit = if waits { runtime.waiting_commits(source).await?.remove(&task.id) } else { None };
    let facts = [
        ("After ", Some(task.depends_on.join(", ")).filter(|parents| !parents.is_empty())),
        ("Labels", Some(task.labels.join(", ")).filter(|labels| !labels.is_empty())),
        ("Branch", branch.clone()),
        ("Commit", commit.map(|commit| format!("{commit:.10}"))),
        ("PR    ", task.pull_request.clone()),
        ("Cost  ", cost),
    ];
    for (name, value) in facts {
        text = value.into_iter().fold(text, |text, value| text.line(format!("{name}  {value}")));
    }
    for caution in &task.cautions {
        text = text.styled(WARNING, "Careful").line(format!(" {}", cell(&caution.text, 400)));
    }
    if !history.candidates.is_empty() {
        text = text.line("").then(super::candidates::table(&history.candidates));
    }
    if !history.summary.is_empty() {
        text = text.line("").styled(BOLD, "The agent's summary").line("").detail(&history.summary);
    }
    // A task that has left nothing has no diff, which is no error here.
    if let Ok(diff) = runtime.changes(source, DiffQuery::task(task.id.as_str()).limit(0)).await {
        let title = if diff.kind == DiffKind::Landed { "What landed" } else { "Changed files" };
        text =
            text.line("").styled(BOLD, title).line("").then(diff_text::stat(&diff, FILES_LISTED));
    }
    Ok(Event::by_attempt(events).into_iter().fold(text, step))
}

/// The checks and reviews from the start of an attempt on, without those of other candidates.
pub(super) fn evidence(history: &History, attempt: Option<u32>) -> Text {
    let mut later = history.events.iter().skip_while(|event| {
        !matches!(event.kind, EventKind::AttemptStarted { attempt: it, .. } if Some(it) == attempt)
    });
    let candidate = later.next().and_then(|start| start.candidate);
    let own = later.filter(|it| it.candidate.is_none() || it.candidate == candidate);
    let verdicts =
        own.filter(|it| matches!(it.kind, EventKind::Checked(_) | EventKind::Reviewed { .. }));
    verdicts.fold(Text::new(), step)
}

fn item(text: Text, style: Style, word: &str, rest: &str) -> Text {
    text.plain("  ").styled(style, format!("{word:<9}")).line(indented(rest))
}

pub(super) fn check_line(text: Text, check: &CheckResult) -> Text {
    match check.passed() {
        true if check.flaky => item(text, WARNING, "flaky", &checked(check)),
        true => item(text, GOOD, "passed", &checked(check)),
        false if check.repeated => {
            item(text, WARNING, "failed", &(checked(check) + ", so it runs again"))
        }
        false => item(text, BAD, "failed", &checked(check)),
    }
}

fn step(text: Text, event: &Event) -> Text {
    let candidate = event.candidate.map(|it| format!(", as candidate {it}")).unwrap_or_default();
    match &event.kind {
        EventKind::Chosen { number, reason, .. } => {
            let text = text.line("").styled(BOLD, "Choice").line("");
            item(text, GOOD, "chosen", &format!("candidate {number}: {reason}"))
        }
        EventKind::AttemptStarted { attempt, session, agent, .. } => text
            .line("")
            .styled(BOLD, format!("Attempt {attempt}"))
            .line(format!(" by {agent} in {session}{candidate}")),
        EventKind::MergeStarted => text.line("").styled(BOLD, "Merge").line(""),
        EventKind::Imported { reference, .. } => item(text, BOLD, "saved", reference),
        EventKind::Checked(check) => check_line(text, check),
        EventKind::Proved { failed_before: true, .. } => {
            item(text, GOOD, "proved", &progress::history_note(&event.kind).unwrap_or_default())
        }
        EventKind::Reviewed { reviewer, passed: true, reason, .. } => {
            item(text, GOOD, "passed", &format!("review by {reviewer}: {reason}"))
        }
        EventKind::Reviewed { reviewer, .. } => {
            item(text, BAD, "failed", &format!("review by {reviewer}"))
        }
        EventKind::Rejected(feedback) => {
            let hints = feedback.hints.iter().map(|hint| format!("\nhint: {hint}"));
            let comments = feedback.comments.iter().map(|comment| format!("\n{comment}"));
            let advice: String = comments.chain(hints).collect();
            let rest = format!("{}{advice}\n{}", feedback.reason, feedback.output);
            item(text, BAD, "rejected", &rest)
        }
        EventKind::Merged { branch, commit, checked_as, .. } => {
            let batch = checked_as
                .as_ref()
                .map(|later| format!(", in a batch that was checked as {later:.10}"));
            item(
                text,
                GOOD,
                "landed",
                &format!("on {branch} as {commit:.10}{}", batch.unwrap_or_default()),
            )
        }
        other => match progress::history_note(other) {
            Some(message) => item(text, WARNING, "note", &message),
            None => text,
        },
    }
}

fn indented(text: &str) -> String {
    praetor_core::printable(text.trim_end()).replace('\n', "\n           ")
}

fn checked(check: &CheckResult) -> String {
    let how = match check.outcome {
        CheckOutcome::Remembered => "earlier, on the same tree".into(),
        CheckOutcome::TimedOut => "out of time".into(),
        _ => format!("{:.1} s", check.millis as f64 / 1e3),
    };
    let optional = if check.required { "" } else { ", optional" };
    let batch = check.batch.map(|results| format!(", on a batch of {results}")).unwrap_or_default();
    format!("{}: {} ({how}{optional}{batch})", check.name, cell(&check.command, 60))
}
