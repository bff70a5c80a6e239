//! `praetor show`: one task's history.

use praetor_core::turn::{Usage, Usd};
use praetor_core::{CheckOutcome, CheckResult, EventKind, History, Result, Runtime, Source};

use crate::table::cell;
use crate::terminal::{self, BAD, BOLD, GOOD, Text, WARY};

pub(super) fn show(runtime: &Runtime, name: &str, feedback: bool) -> Result<()> {
    let history = runtime.history(&Source::queue(), name)?;
    if feedback {
        return terminal::print_json(&history.feedback());
    }
    let History { task, branch, events, .. } = &history;
    let mut text = Text::new().styled(BOLD, &task.id).line(format!(": {}", cell(&task.title, 200)));
    text = text.plain("Status  ").styled(terminal::colour(task.status), task.status).line("");
    text = text.detail(task.reason.as_deref().unwrap_or_default());
    let spent = events.iter().filter_map(|event| match event.kind {
        EventKind::Spent { usage, .. } => Some(usage),
        _ => None,
    });
    let facts = [
        ("After ", Some(task.depends_on.join(", ")).filter(|parents| !parents.is_empty())),
        ("Branch", branch.clone()),
        ("Cost  ", cost(&spent.collect::<Vec<_>>())),
    ];
    for (name, value) in facts {
        text = value.into_iter().fold(text, |text, value| text.line(format!("{name}  {value}")));
    }
    events.iter().fold(text, |text, event| step(text, &event.kind)).print()
}

fn cost(spent: &[Usage]) -> Option<String> {
    let total = |part: fn(&Usage) -> u64| spent.iter().map(part).fold(0, u64::saturating_add);
    let micros = total(|usage| usage.cost.map_or(0, Usd::micros));
    let known = Usd::from_dollars(micros as f64 / 1e6);
    let price = match spent.iter().filter(|usage| usage.cost.is_none()).count() {
        0 => known.to_string(),
        unpriced if unpriced == spent.len() => "price unknown".into(),
        _ => format!("{known}, and more at an unknown price"),
    };
    let (input, output) = (total(|usage| usage.input_tokens), total(|usage| usage.output_tokens));
    (!spent.is_empty()).then(|| format!("{input} tokens in, {output} out; {price}"))
}

fn step(text: Text, event: &EventKind) -> Text {
    let item = |text: Text, style, word: &str, rest: &str| {
        text.plain("  ").styled(style, format!("{word:<9}")).line(indented(rest))
    };
    match event {
        EventKind::AttemptStarted { attempt, session, agent, .. } => text
            .line("")
            .styled(BOLD, format!("Attempt {attempt}"))
            .line(format!(" by {agent} in {session}")),
        EventKind::MergeStarted => text.line("").styled(BOLD, "Merge").line(""),
        EventKind::Imported { reference, .. } => item(text, BOLD, "saved", reference),
        EventKind::Checked(check) if check.passed() => item(text, GOOD, "passed", &checked(check)),
        EventKind::Checked(check) => item(text, BAD, "failed", &checked(check)),
        EventKind::Reviewed { reviewer, passed: true, reason, .. } => {
            item(text, GOOD, "passed", &format!("review by {reviewer}: {reason}"))
        }
        EventKind::Reviewed { reviewer, .. } => {
            item(text, BAD, "failed", &format!("review by {reviewer}"))
        }
        EventKind::Rejected(feedback) => {
            let hints = feedback.hints.iter().map(|hint| format!("\nhint: {hint}"));
            let rest =
                format!("{}{}\n{}", feedback.reason, hints.collect::<String>(), feedback.output);
            item(text, BAD, "rejected", &rest)
        }
        EventKind::Merged { branch, commit, .. } => {
            item(text, GOOD, "landed", &format!("on {branch} as {commit:.10}"))
        }
        EventKind::Notice { message, .. } => item(text, WARY, "note", message),
        _ => text,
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
    format!("{}: {} ({how}{optional})", check.name, cell(&check.command, 60))
}
