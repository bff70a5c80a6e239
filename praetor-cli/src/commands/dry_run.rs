//! `praetor run --dry-run`: what a run would do, take and cost.

use std::io::IsTerminal;
use std::time::Duration;

use praetor_core::turn::Usd;
use praetor_core::{Estimate, Result, Runtime, Source, TaskFilter};

use crate::table::counted;
use crate::terminal::Text;

/// Of more than `LISTED` tasks, a terminal gets only that many, and `SHOWN` of those have their prompts.
const LISTED: usize = 20;
const SHOWN: usize = 3;

pub(crate) async fn dry_run(runtime: &Runtime, only: Option<TaskFilter>, all: bool) -> Result<()> {
    let (tasks, estimate) = runtime.dry_run(&Source::queue(), only).await?;
    let is_long = !all && tasks.len() > LISTED && std::io::stdout().is_terminal();
    let (listed, shown) = if is_long { (LISTED, SHOWN) } else { (usize::MAX, usize::MAX) };
    for (task, number) in tasks.iter().take(listed).zip(1..) {
        let agents = match task.candidates.len() {
            0 => task.agent.clone(),
            count => format!("{}: {}", counted(count, "candidate"), task.candidates.join(", ")),
        };
        let mut text =
            Text::new().line(format!("{number}. {} ({agents}): {}", task.id, task.title));
        if number <= shown {
            let prompt = task.prompt.lines().map(|line| format!("| {line}"));
            let lines = prompt.chain(task.script.iter().cloned());
            text = lines.fold(text, |text, line| text.line(format!("   {line}").trim_end()));
        }
        text.print()?;
    }
    let mut text = Text::new();
    if is_long {
        let more = tasks.len() - LISTED;
        text = text
            .line(format!("… and {more} more; --all shows every task in full, and an id that one"));
    }
    text = text.line(format!("Tasks that would start: {}. Nothing was run.", tasks.len()));
    if !tasks.is_empty() {
        text = describe(&estimate).into_iter().fold(text, Text::line);
    }
    text.print()
}

fn describe(estimate: &Estimate) -> Vec<String> {
    let Estimate { past_tasks, sessions, without_time, without_cost, after_merge, .. } = *estimate;
    let tasks = |count| counted(count, "task");
    let mut lines = Vec::new();
    if after_merge > 0 {
        let waiting = tasks(after_merge);
        lines.push(format!(
            "{waiting} would first wait for you to merge others, and so for a further run."
        ));
    }
    let Some([fast, slow]) = estimate.time else {
        lines.push(
            "No estimate: this project has no history of such tasks yet. Run a few first.".into(),
        );
        return lines;
    };
    if without_time > 0 {
        lines.push(format!(
            "The time leaves out {} with no history of that kind.",
            tasks(without_time)
        ));
    }
    if let Some(budget) = estimate.budget {
        lines.push(format!("The run may reach its budget of {}.", dollars(budget, f64::round)));
    }
    let cost = match estimate.cost {
        _ if estimate.is_free => "no cost, since no agent is called".into(),
        None => "cost unknown, since no such task has had a price".into(),
        Some([low, high]) => {
            let known = format!("{} to {}", dollars(low, f64::floor), dollars(high, f64::ceil));
            match without_cost {
                0 => known,
                more => format!("{known}, plus an unknown cost for {}", tasks(more)),
            }
        }
    };
    lines.push(format!(
        "Estimate, from {} and with {}: {} to {}; {cost}",
        counted(past_tasks, "past task"),
        counted(sessions as usize, "session"),
        time(fast, f64::floor),
        time(slow, f64::ceil),
    ));
    lines
}

/// With about two digits. The ends of a range `round` outwards.
fn time(time: Duration, round: fn(f64) -> f64) -> String {
    let (amount, unit) = match time.as_secs_f64() {
        seconds @ ..120.0 => (seconds, "s"),
        seconds @ ..7200.0 => (seconds / 60.0, "min"),
        seconds => (seconds / 3600.0, "h"),
    };
    let steps = if amount < 10.0 { 10.0 } else { 1.0 };
    format!("{} {unit}", round(amount * steps) / steps)
}

/// In cents, unless that would hide it.
fn dollars(amount: Usd, round: fn(f64) -> f64) -> String {
    match amount.micros() {
        1..10_000 => amount.to_string(),
        micros => format!("${:.2}", round(micros as f64 / 1e4) / 100.0),
    }
}
