//! `praetor status`.

use std::borrow::Borrow;
use std::io;
use std::time::{Duration, Instant};

use anstyle::Style;
use clap::Args;
use praetor_core::{Overview, Result, Runtime, Source, TaskStatus, Unpushed};

use crate::table::{self, Row, cell};
use crate::terminal::{self, Text};
use crate::{footer, screen};

/// The widest that a list of dependencies or a command is shown.
const CELL_COLUMNS: usize = 40;
const LABEL_COLUMNS: usize = 24;
/// A list of more than `LONG_LIST` tasks is cut to `ROWS_SHOWN` rows.
const LONG_LIST: usize = 200;
const ROWS_SHOWN: usize = 30;
const MOST_NAMES: usize = 5;
const REDRAW: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(crate) struct Status {
    /// Print the tasks as one line of JSON
    #[arg(long)]
    json: bool,
    /// Show the runtime without the tasks; with --json, as an object
    #[arg(long)]
    runtime: bool,
    /// Redraw the status as it changes, until Ctrl-C
    #[arg(long)]
    watch: bool,
    /// List every task, however many there are
    #[arg(long)]
    all: bool,
    /// Show only the tasks with this label; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Show this plan and its run, in place of the queue
    #[arg(long, value_name = "SLUG")]
    pub(crate) plan: Option<String>,
}

impl Status {
    pub(crate) async fn execute(&self, runtime: &Runtime) -> Result<()> {
        let plan = self.plan.as_ref().map(|slug| runtime.plan(slug)).transpose()?;
        let source = plan.map_or_else(Source::queue, |plan| plan.source());
        let redraws = self.watch && footer::can_redraw(&io::stdout());
        let mut drawn = Vec::new();
        loop {
            let (began, size) = (Instant::now(), footer::size_of(io::stdout()));
            let mut overview = runtime.overview(&source)?;
            if !self.labels.is_empty() {
                overview = overview.labelled(&self.labels)?;
            }
            match (self.json, self.runtime) {
                (true, true) => terminal::print_serialized(&overview)?,
                (true, false) => terminal::print_serialized(&overview.tasks)?,
                (false, _) => {
                    let (columns, rows) = size.unwrap_or((usize::MAX, usize::MAX));
                    let mut text = self.text(runtime, &source, &overview, columns)?;
                    if redraws {
                        text = text.fit(columns, rows.saturating_sub(1));
                    }
                    let new = text.encode(anstream::AutoStream::choice(&io::stdout()));
                    if new != drawn {
                        let erase_codes =
                            if redraws { footer::erase_codes(&drawn) } else { Vec::new() };
                        terminal::print_raw(&[&erase_codes, &new[..]].concat())?;
                        drawn = new;
                    }
                }
            }
            if !self.watch {
                overview.faults.iter().for_each(terminal::warn);
            }
            if !self.watch || !terminal::has_reader() {
                return Ok(());
            }
            tokio::time::sleep(REDRAW.max(began.elapsed() * 10)).await;
        }
    }

    fn text(
        &self,
        runtime: &Runtime,
        source: &Source,
        overview: &Overview,
        columns: usize,
    ) -> Result<Text> {
        let mut text = screen::runtime(overview, columns);
        if self.plan.is_none() {
            for other in runtime.sources().into_iter().flatten() {
                if let Some(plan) =
                    other.plan().filter(|_| runtime.is_running(&other).unwrap_or(false))
                {
                    let slug = plan.slug();
                    text =
                        text.line(format!("A plan is running: `praetor status --plan {slug}`\n"));
                }
            }
        }
        if self.runtime {
            return Ok(text);
        }
        if overview.tasks.is_empty() {
            return Ok(text.line("No tasks; `praetor add --title TEXT` writes one"));
        }
        let sign_ins = runtime.sign_ins(source)?.into_iter();
        let lines = sign_ins.map(|(agent, auth)| format!("{agent} last signed in by {auth}"));
        let parked = overview.parked.iter().filter(|_| overview.runtime.is_none());
        let lines =
            lines.chain(parked.map(|(agent, until)| format!("{agent} is parked until {until}")));
        let lines = lines.chain(overview.unpushed.iter().flat_map(unpushed));
        let text = text.then(self.table(&overview.tasks, columns)).line("");
        Ok(text.then(lines.fold(status_counts(&overview.tasks), Text::line)))
    }

    fn table(&self, tasks: &[TaskStatus], columns: usize) -> Text {
        let mut shown: Vec<_> = tasks.iter().collect();
        let is_long = !self.all && tasks.len() > LONG_LIST;
        // A screen that is redrawn cannot scroll.
        if is_long || self.watch {
            shown.sort_by_key(|task| {
                LABELS_BY_URGENCY.iter().position(|label| *label == task.label())
            });
        }
        shown.truncate(if is_long { ROWS_SHOWN } else { usize::MAX });
        let widest = |width: fn(&TaskStatus) -> usize| shown.iter().map(|task| width(task)).max();
        let labels = |task: &TaskStatus| cell(&task.labels.join(", "), LABEL_COLUMNS);
        let labelled = shown.iter().filter(|task| !task.labels.is_empty());
        let label_columns = labelled.map(|task| labels(task).len().max(6) + 2).max();
        let taken = [
            widest(|task| task.id.as_str().len()),
            widest(|task| task.label().len().max(6)),
            label_columns,
        ];
        let room = columns.saturating_sub(taken.into_iter().flatten().sum::<usize>() + 6);
        let is_narrow = room < 24;
        let room = (if is_narrow { room } else { room / 2 }).clamp(10, CELL_COLUMNS);
        let verify = |task: &TaskStatus| task.verify.clone().filter(|_| !is_narrow);
        let rows = shown.iter().map(|task| Row {
            cells: [
                (task.id.to_string(), Style::new()),
                (task.label().into(), terminal::colour(task.status)),
                (labels(task), Style::new()),
                (cell(&task.depends_on.join(", "), room), Style::new()),
                (cell(&verify(task).unwrap_or_default(), room), Style::new()),
            ],
            detail: match task
                .pull_request
                .as_ref()
                .filter(|_| task.status != praetor_core::Status::Done)
            {
                Some(url) => {
                    Some(task.reason.iter().chain([url]).cloned().collect::<Vec<_>>().join("\n"))
                }
                None => task.reason.clone(),
            },
        });
        let last = if is_narrow { "" } else { "Verify" };
        let third = if label_columns.is_some() { "Labels" } else { "" };
        let table = table::render(["ID", "Status", third, "Depends On", last], rows.collect());
        match tasks.len() - shown.len() {
            0 => table,
            more => table.line(format!("… and {more} more; --all lists them")),
        }
    }
}

fn unpushed(Unpushed { branch, remote, tasks, error, .. }: &Unpushed) -> Vec<String> {
    let left = format!("Not pushed to {remote}/{branch}: {}", some_of(tasks));
    [left].into_iter().chain(error.iter().map(|it| format!("The last push failed: {it}"))).collect()
}

/// The first few names, and how many more there are.
pub(super) fn some_of(names: &[impl Borrow<str>]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}

/// Labels, by how much their tasks need a person.
const LABELS_BY_URGENCY: [&str; 10] = [
    "asking",
    "merge_failed",
    "failed",
    "running",
    "pending_merge",
    "ready",
    "pending",
    "blocked",
    "cancelled",
    "done",
];

/// Says how many tasks have each status, and whose results nothing checked.
pub(super) fn status_counts(tasks: &[TaskStatus]) -> Text {
    let counts = screen::labels().filter_map(|name| {
        let count = tasks.iter().filter(|task| task.label() == name).count();
        (count > 0).then(|| format!("{count} {name}"))
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    let text = Text::new().line(match tasks.len() {
        0 => "No tasks".into(),
        1 => format!("1 task: {counts}"),
        all => format!("{all} tasks: {counts}"),
    });
    let unchecked: Vec<_> =
        tasks.iter().filter(|it| it.unchecked).map(|it| it.id.as_str()).collect();
    if unchecked.is_empty() {
        return text;
    }
    let named = some_of(&unchecked);
    text.line(format!("Nothing checked {named}: give tasks a `verify`, or the project a gate"))
}
