//! `praetor graph`.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use clap::{Args, ValueEnum};
use praetor_core::{Environment, Result, Status, TaskGraph, TaskStatus};
use renderdag::{Ancestor, GraphRowRenderer, Renderer};

use super::status::status_counts;
use crate::locate::SourceName;
use crate::terminal::{self, BOLD, Text};
use crate::wiring::Wiring;

/// A graph that needs more parallel lines than this is too wide to draw.
const MAX_LANES: u64 = 40;
/// How many tasks of the critical path are named beneath it.
const MAX_NAMES: usize = 12;

#[derive(Args)]
pub(crate) struct Graph {
    /// A plan's slug or path, in place of the queue
    #[arg(long)]
    plan: Option<String>,
    /// How to draw it
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

pub(crate) fn graph(wiring: &Wiring, environment: Environment, graph: Graph) -> Result<()> {
    let source_name = SourceName(graph.plan);
    let runtime = wiring.runtime(source_name.project(environment)?, &[])?;
    let task_graph = runtime.graph(&source_name.source(&runtime)?)?;
    match graph.format {
        Format::Text => drawing(&task_graph),
        Format::Mermaid => Text::new().plain(mermaid(&task_graph)),
        Format::Dot => Text::new().plain(dot(&task_graph)),
    }
    .print()
}

fn drawing(TaskGraph { tasks, critical_path, .. }: &TaskGraph) -> Text {
    let critical: HashSet<_> = critical_path.iter().collect();
    let mut children = HashMap::<_, Vec<_>>::new();
    for task in tasks {
        for parent in task.depends_on.iter().collect::<HashSet<_>>() {
            children.entry(parent.as_str()).or_default().push(Ancestor::Parent(task.id.as_str()));
        }
    }
    let rows = GraphRowRenderer::new().output().with_min_row_height(1);
    let mut renderer = rows.with_stagger_consecutive_disconnected_nodes(true).build_box_drawing();
    let mut text = Text::new();
    for task in tasks {
        let (id, below) = (task.id.as_str(), children.remove(task.id.as_str()).unwrap_or_default());
        if below.len() as u64 > MAX_LANES || renderer.width(Some(&id), Some(&below)) > 2 * MAX_LANES
        {
            text = Text::new().line("This graph is too wide to draw here; try --format dot.");
            break;
        }
        let is_critical = critical.contains(&task.id);
        let glyph = if is_critical {
            "◆"
        } else if task.status == Status::Done {
            "●"
        } else {
            "○"
        };
        // The renderer only leaves room for the words, which get their colours here.
        let rows = renderer.next_row(id, below, glyph.into(), "\0".into());
        let (before, after) = rows.split_once('\0').unwrap_or((&rows, ""));
        text =
            text.plain(before).styled(if is_critical { BOLD } else { anstyle::Style::new() }, id);
        text = text.plain("  ").styled(terminal::colour(task.status), task.label()).plain(after);
    }
    if !critical_path.is_empty() {
        let named: Vec<_> = critical_path.iter().take(MAX_NAMES).map(ToString::to_string).collect();
        let more = critical_path
            .len()
            .checked_sub(MAX_NAMES + 1)
            .map(|more| format!(" → {} more", more + 1));
        text = text.line(format!(
            "\n◆ Critical path: {}{}",
            named.join(" → "),
            more.unwrap_or_default()
        ));
    }
    text.then(status_counts(tasks))
}

/// Each dependency as two indexes into the list of tasks, and whether it lies on the critical path.
fn edges(TaskGraph { tasks, critical_path, .. }: &TaskGraph) -> Vec<(usize, usize, bool)> {
    let positions: HashMap<_, _> =
        tasks.iter().enumerate().map(|(n, task)| (task.id.as_str(), n)).collect();
    let critical: HashSet<_> =
        critical_path.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str())).collect();
    let pairs = tasks
        .iter()
        .enumerate()
        .flat_map(|(to, task)| task.depends_on.iter().map(move |from| (from, to, task)));
    let edge = |(from, to, task): (&String, _, &TaskStatus)| {
        Some((
            *positions.get(from.as_str())?,
            to,
            critical.contains(&(from.as_str(), task.id.as_str())),
        ))
    };
    let mut seen = HashSet::new();
    pairs.filter_map(edge).filter(|edge| seen.insert(*edge)).collect()
}

fn fill(status: Status) -> &'static str {
    match status {
        Status::Done => "#c6ecc6",
        Status::Running => "#bfe3f7",
        Status::PendingMerge => "#fbe8a6",
        Status::Failed | Status::Blocked | Status::MergeFailed => "#f6c1c1",
        _ => "#eeeeee",
    }
}

/// Nodes are numbered, since an id such as `end` is a word of Mermaid's. No id needs escaping.
fn mermaid(task_graph: &TaskGraph) -> String {
    let mut text = String::from("flowchart TD\n");
    for (n, task) in task_graph.tasks.iter().enumerate() {
        let _ = writeln!(text, "    t{n}[\"{}<br>{}\"]", task.id, task.label());
        let _ = writeln!(text, "    style t{n} fill:{},color:#000", fill(task.status));
    }
    for (from, to, critical) in edges(task_graph) {
        let _ = writeln!(text, "    t{from} {} t{to}", if critical { "==>" } else { "-->" });
    }
    text
}

fn dot(task_graph: &TaskGraph) -> String {
    let mut text =
        String::from("digraph tasks {\n    node [shape=box, style=\"rounded,filled\"];\n");
    for (n, task) in task_graph.tasks.iter().enumerate() {
        let (id, status, fill) = (&task.id, task.label(), fill(task.status));
        let _ = writeln!(text, "    t{n} [label=\"{id}\\n{status}\", fillcolor=\"{fill}\"];");
    }
    for (from, to, critical) in edges(task_graph) {
        let _ =
            writeln!(text, "    t{from} -> t{to}{};", if critical { " [penwidth=3]" } else { "" });
    }
    text + "}\n"
}
