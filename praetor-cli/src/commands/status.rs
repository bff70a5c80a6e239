//! `praetor status`.

use anstyle::Style;
use praetor_core::{Result, Runtime, Source, Status, TaskStatus};

use crate::table::{self, Row, cell};
use crate::terminal::{self, Text};

/// The widest that a list of dependencies or a command is shown.
const CELL_COLUMNS: usize = 40;

pub(super) fn status(runtime: &Runtime, json: bool) -> Result<()> {
    let queue = Source::queue();
    let tasks = runtime.status(&queue)?;
    if json {
        return terminal::print_serialized(&tasks);
    }
    if tasks.is_empty() {
        return terminal::say("No tasks; `praetor add --title TEXT` writes one");
    }
    let rows = tasks.iter().map(|task| Row {
        cells: [
            (task.id.to_string(), Style::new()),
            (label(task).into(), terminal::colour(task.status)),
            (cell(&task.depends_on.join(", "), CELL_COLUMNS), Style::new()),
            (cell(task.verify.as_deref().unwrap_or_default(), CELL_COLUMNS), Style::new()),
        ],
        detail: task.reason.clone(),
    });
    table::render(["ID", "Status", "Depends On", "Verify"], rows.collect()).line("").print()?;
    let sign_ins = runtime.sign_ins(&queue)?.into_iter();
    let lines = sign_ins.map(|(agent, auth)| format!("{agent} last signed in by {auth}"));
    let parked = runtime.parked()?.into_iter();
    let lines =
        lines.chain(parked.map(|(agent, until)| format!("{agent} is parked until {until}")));
    lines.fold(tally(&tasks), Text::line).print()
}

pub(super) fn label(task: &TaskStatus) -> &'static str {
    if task.ready { "ready" } else { task.status.name() }
}

/// A line that says how many tasks have each status.
pub(super) fn tally(tasks: &[TaskStatus]) -> Text {
    let counts = ["ready"].iter().chain(Status::NAMES).filter_map(|name| {
        let count = tasks.iter().filter(|task| label(task) == *name).count();
        (count > 0).then(|| format!("{count} {name}"))
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    Text::new().line(match tasks.len() {
        0 => "No tasks".into(),
        1 => format!("1 task: {counts}"),
        all => format!("{all} tasks: {counts}"),
    })
}
