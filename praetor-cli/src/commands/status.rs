//! `praetor status`.

mod inbox;

use std::cmp::Reverse;
use std::io;
use std::time::{Duration, Instant};

use anstyle::Style;
use clap::Args;
use praetor_core::workers::WorkerStatus;
use praetor_core::{Overview, Result, Runtime, Source, TaskStatus, Unpushed};

use crate::table::{self, Row, cell, some_of};
use crate::terminal::{self, Text};
use crate::{footer, screen};

/// The widest that a title, a list of dependencies or a command is shown.
const CELL_COLUMNS: usize = 40;
const LABEL_COLUMNS: usize = 24;
/// A list of more than `LONG_LIST` tasks is cut to `ROWS_SHOWN` rows.
const LONG_LIST: usize = 200;
const ROWS_SHOWN: usize = 30;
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
            // A live run says which workers it sees. Without one, they are asked.
            let workers = match overview.runtime.is_none() && !self.json {
                true => runtime.workers().await.transpose(),
                false => None,
            };
            match (self.json, self.runtime) {
                (true, true) => terminal::print_serialized(&overview)?,
                (true, false) => terminal::print_serialized(&overview.tasks)?,
                (false, _) => {
                    let (columns, rows) = size.unwrap_or((usize::MAX, usize::MAX));
                    let mut text = self.text(runtime, &source, (&overview, workers), columns)?;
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
        (overview, workers): (&Overview, Option<Result<Vec<WorkerStatus>>>),
        columns: usize,
    ) -> Result<Text> {
        let mut text = screen::runtime(overview, columns);
        text = match workers {
            Some(Ok(workers)) => screen::workers(text, &workers, &[]).line(""),
            Some(Err(why)) => screen::workers_unknown(text, &why).line(""),
            None => text,
        };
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
        let table = self.table(&overview.tasks, columns).line("");
        let first = inbox::first_items(overview, source);
        // A screen that is redrawn loses its end, and any other its start.
        let text =
            if self.watch { text.then(first).then(table) } else { text.then(table).then(first) };
        Ok(text.then(lines.fold(status_counts(&overview.tasks), Text::line)))
    }

    fn table(&self, tasks: &[TaskStatus], columns: usize) -> Text {
        let mut shown: Vec<_> = tasks.iter().collect();
        let is_long = !self.all && tasks.len() > LONG_LIST;
        // A screen that is redrawn cannot scroll.
        if is_long || self.watch {
            shown.sort_by_key(|task| {
                let urgency = LABELS_BY_URGENCY.iter().position(|label| *label == task.label());
                (urgency, Reverse(task.blocks))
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
        // The title comes first, then the dependencies, and the check only where there is room.
        let has_title = |task: &TaskStatus| task.title != task.id.as_str();
        let titles =
            shown.iter().filter(|task| has_title(task)).map(|task| task.title.len().max(5));
        let title_columns = titles.max().map(|most| most.min((room / 2).clamp(10, CELL_COLUMNS)));
        let room = room.saturating_sub(title_columns.map_or(0, |columns| columns + 2));
        let is_narrow = room < 24;
        let room = (if is_narrow { room } else { room / 2 }).clamp(10, CELL_COLUMNS);
        let title =
            |task: &TaskStatus| Some(cell(&task.title, title_columns?)).filter(|_| has_title(task));
        let verify = |task: &TaskStatus| task.verify.clone().filter(|_| !is_narrow);
        let statuses = tasks.iter().map(|task| (task.id.as_str(), task.status)).collect();
        let detail = |task: &TaskStatus| {
            let url =
                task.pull_request.clone().filter(|_| task.status != praetor_core::Status::Done);
            let lines = task.reason.clone().into_iter().chain(url);
            lines.chain(inbox::relations(task, &statuses)).collect::<Vec<_>>().join("\n")
        };
        let rows = shown.iter().map(|task| Row {
            cells: [
                (task.id.to_string(), Style::new()),
                (task.label().into(), terminal::colour(task.status)),
                (title(task).unwrap_or_default(), Style::new()),
                (labels(task), Style::new()),
                (cell(&task.depends_on.join(", "), room), Style::new()),
                (cell(&verify(task).unwrap_or_default(), room), Style::new()),
            ],
            detail: Some(detail(task)),
        });
        let heading = |name, is_shown| if is_shown { name } else { "" };
        let headings = [
            "ID",
            "Status",
            heading("Title", title_columns.is_some()),
            heading("Labels", label_columns.is_some()),
            "Depends On",
            heading("Verify", !is_narrow),
        ];
        let table = table::render(headings, rows.collect());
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
