//! `praetor plan status` and `praetor plan list`.

use anstyle::Style;
use praetor_core::{Plan, PlanStatus, PlanTaskStatus, Result, Runtime};

use crate::table::{self, Row, cell};
use crate::terminal::{self, BAD, Text};

fn label(status: &PlanStatus) -> &'static str {
    match status {
        PlanStatus { running: true, .. } => "running",
        PlanStatus { active: 0, failed: 0, .. } => "completed",
        PlanStatus { failed: 1.., .. } => "failed",
        PlanStatus { done: 0, outcome: "", .. } => "not started",
        _ => "in progress",
    }
}

pub(super) fn status(runtime: &Runtime, plan: &Plan, verbose: bool, json: bool) -> Result<()> {
    let status = runtime.plan_status(plan)?;
    if json {
        return terminal::print_serialized(&status);
    }
    let facts = [
        ("Plan:", format!("{} ({})", plan.slug(), cell(plan.name(), 200))),
        ("State:", status.state_file.display().to_string()),
        ("Updated:", status.updated_at.clone()),
        ("Progress:", format!("{}/{} tasks done", status.done, status.total)),
        (
            "Cost:",
            if status.cost == Default::default() { String::new() } else { status.cost.to_string() },
        ),
        ("Parallel:", status.sessions.to_string()),
        ("Outcome:", status.outcome.into()),
        ("Status:", label(&status).into()),
    ];
    let lines = facts
        .iter()
        .map(|(name, value)| format!("{name:<10}{}", if value.is_empty() { "-" } else { value }));
    lines.fold(Text::new(), Text::line).line("").print()?;
    let rows = status.tasks.iter().map(|entry| {
        let PlanTaskStatus { task, .. } = entry;
        let state = (task.status.to_string(), terminal::colour(task.status));
        let mut details: Vec<_> = task.reason.iter().cloned().collect();
        if verbose {
            let cost = Some(entry.cost_micros)
                .filter(|micros| *micros > 0)
                .map(|micros| format!(", ${:.4}", micros as f64 / 1e6));
            details.push(format!(
                "by {}; failed attempts: {}{}",
                task.agent,
                entry.attempt,
                cost.unwrap_or_default()
            ));
            details.extend(entry.acceptance.iter().map(|criterion| format!("- {criterion}")));
        }
        let cells =
            [(cell(&entry.id, 60), Style::new()), state, (cell(&entry.title, 80), Style::new())];
        Row { cells, detail: Some(details.join("\n")) }
    });
    table::render(["Task", "Status", "Title"], rows.collect()).print()
}

pub(super) fn list(runtime: &Runtime) -> Result<()> {
    let slugs = runtime.plans();
    if slugs.is_empty() {
        return terminal::say("No plans; `praetor plan create` makes one");
    }
    let rows = slugs.into_iter().map(|slug| {
        match runtime.plan(&slug).and_then(|plan| runtime.plan_status(&plan)) {
            Ok(status) => {
                let [done, failed, left, total] =
                    [status.done, status.failed, status.active, status.total]
                        .map(|n| n.to_string());
                Row {
                    cells: [slug, done, failed, left, total, label(&status).into()]
                        .map(|text| (text, Style::new())),
                    detail: None,
                }
            }
            Err(error) => {
                let cells = [&slug, "", "", "", "", "invalid"].map(|text| (text.to_owned(), BAD));
                Row { cells, detail: Some(error.to_string()) }
            }
        }
    });
    table::render(["Plan", "Done", "Fail", "Left", "Total", "Status"], rows.collect()).print()
}
