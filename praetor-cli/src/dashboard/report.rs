//! `praetor report`.

use std::collections::BTreeMap;

use clap::Args;
use praetor_core::{Diff, Environment, Error, ErrorKind, History, Result};
use serde_json::json;

use super::sources::Sources;
use super::{page, reading, views};
use crate::terminal;
use crate::wiring::Wiring;

/// How much of one task's log, prompt and patches a report holds.
const LOG_BYTES: usize = 64 << 10;
const DIFF_BYTES: usize = 512 << 10;

/// How much of all logs together, of all prompts, and of all diffs. A browser must be able to open the file.
const ALL_BYTES: usize = 32 << 20;

#[derive(Args)]
pub(crate) struct Report {
    /// The file to write; `-` for standard output
    #[arg(short, long, value_name = "FILE", default_value = "praetor-report.html")]
    output: String,
    /// A plan's slug or path, in place of the queue
    #[arg(long)]
    plan: Option<String>,
    /// The id or number of the run that the timeline shows, in place of the last that did work
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
}

impl Report {
    pub(crate) async fn write(self, wiring: &Wiring, environment: Environment) -> Result<()> {
        let sources = Sources { wiring: wiring.clone(), environment };
        let plan = sources.first_shown(self.plan);
        let (runtime, source) = sources.open(plan.as_deref())?;
        let timeline = runtime.timeline(&source, self.run_id.as_deref())?;
        let status = views::status(&runtime, &source).await?;
        let share = ALL_BYTES / status["tasks"].as_array().map_or(0, Vec::len).max(1);
        let keep = move |history: History, diff: Result<Diff>| {
            let log = views::log(&history.log, LOG_BYTES.min(share));
            let diff = diff.map(|diff| json!(diff.limit(DIFF_BYTES.min(share))));
            let prompt = reading::prompt(&history, None, LOG_BYTES.min(share));
            let [log, diff, prompt] =
                [log, diff, prompt].map(|it| it.unwrap_or_else(|why| views::fault(&why)));
            let task = views::history(&history);
            let task = json!({"task": task, "log": log, "diff": diff, "prompt": prompt});
            (history.task.id, task)
        };
        let tasks: BTreeMap<_, _> =
            runtime.map_histories(&source, keep).await?.into_iter().collect();
        let written = format!("{:.0}", jiff::Timestamp::now());
        let report =
            json!({"written": written, "status": status, "timeline": timeline, "tasks": tasks});
        let html = page::html(Some(&report));
        if self.output == "-" {
            return terminal::print_raw(html.as_bytes()).map(drop);
        }
        let path = sources.environment.resolve(&self.output);
        std::fs::write(&path, html).map_err(|why| {
            Error::new(ErrorKind::Host, format!("cannot write {}: {why}", path.display()))
                .with_hint("name another file with --output")
        })?;
        terminal::say(format!("Wrote {}", terminal::relative_path(&path).display()))
    }
}
