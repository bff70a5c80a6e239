//! `praetor import`, and the flags by which `loop` does the same.

use std::fmt::Display;

use anstyle::Style;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use praetor_core::task_sources::{Import, ImportAction, Imported, ImportedItem};
use praetor_core::{ErrorKind, Project, Result, Runtime, Task};
use praetor_integrations::imports;
use serde_json::json;

use super::task_flags::TaskFlags;
use crate::flags::{self, Flags};
use crate::progress;
use crate::table::{self, Row};
use crate::terminal::{self, BOLD, Text};
use crate::wiring::Wiring;

/// How many items of each list are shown, unless it is a dry run.
const ITEMS_SHOWN: usize = 20;

#[derive(Args)]
pub(crate) struct ImportCommand {
    /// A tracker's file or folder, or a project's folder [default: this project]
    path: Option<String>,
    /// Import the forge's open issues with this label
    #[arg(long, value_name = "LABEL", conflicts_with = "path", value_parser = NonEmptyStringValueParser::new())]
    issues: Option<String>,
    /// Show the graph and what would be left out, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    write_back: WriteBack,
    /// Bring back unfinished tasks whose files you have deleted
    #[arg(long)]
    restore: bool,
    /// Print every item and what became of it, as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "For every task, in later imports too")]
    task: TaskFlags,
    #[command(flatten)]
    flags: Flags<flags::Forge>,
}

#[derive(Args)]
struct WriteBack {
    /// From now on, mark an item done in its tracker when its task lands; the default for issues
    #[arg(long, overrides_with = "no_write_back")]
    write_back: bool,
    /// From now on, write nothing to the tracker
    #[arg(long)]
    no_write_back: bool,
}

impl WriteBack {
    fn apply(&self, import: Import) -> Import {
        match self.write_back || self.no_write_back {
            true => import.write_back(self.write_back),
            false => import,
        }
    }
}

/// What keeps a loop's queue fed.
#[derive(Args)]
#[command(group = clap::ArgGroup::new("feed").multiple(true))]
#[command(group = clap::ArgGroup::new("of_feed").multiple(true).requires("feed")
    .args(["verify", "run", "write_back", "no_write_back"]))]
pub(crate) struct Feeds {
    /// Import this tracker, and again whenever it changes; may be repeated
    #[arg(long, value_name = "PATH", group = "feed")]
    import: Vec<String>,
    /// Import the forge's issues with this label, at every `pull-request-poll`; may be repeated
    #[arg(long, value_name = "LABEL", group = "feed", value_parser = NonEmptyStringValueParser::new())]
    issues: Vec<String>,
    /// A shell command that must succeed on each imported task's result
    #[arg(long, value_name = "COMMAND")]
    verify: Option<String>,
    /// A shell command to run for each imported task, in place of an agent
    #[arg(long, value_name = "COMMAND")]
    run: Option<String>,
    #[command(flatten)]
    write_back: WriteBack,
}

impl Feeds {
    /// Imports each source before any task starts, and returns the imports. A loop that `stays_up`
    /// waits for a forge that is down.
    pub(crate) async fn start(&self, runtime: &Runtime, stays_up: bool) -> Result<Vec<Import>> {
        let project = runtime.project();
        let paths = self.import.iter().map(|path| of_path(project, path));
        let issues =
            self.issues.iter().map(|it| imports::of_issues(project, runtime.settings(), it));
        let (verify, run) = (self.verify.clone(), self.run.clone());
        let flags = TaskFlags { verify, run, ..TaskFlags::default() };
        let mut all = Vec::new();
        for import in paths.chain(issues).collect::<Result<Vec<_>>>()? {
            let import = with_flags(self.write_back.apply(import), &flags)?;
            match runtime.import(import.clone()).await {
                Ok(imported) if stays_up => headline(import.name(), &imported, false).eprint(),
                Ok(imported) => {
                    imported.warnings.iter().for_each(terminal::warn);
                    report(import.name(), &imported, false).eprint();
                }
                Err(error) if stays_up && error.kind() == ErrorKind::Unavailable => {}
                Err(error) => return Err(error),
            }
            all.push(import);
        }
        Ok(all)
    }
}

fn of_path(project: &Project, path: &str) -> Result<Import> {
    imports::of_path(project, &project.environment().resolve(path))
}

fn with_flags(mut import: Import, flags: &TaskFlags) -> Result<Import> {
    let like = flags.apply(Task::new("defaults", "")?)?;
    if flags.priority.is_some() {
        import = import.priority(like.get_priority());
    }
    if flags.parallel_ok || flags.no_parallel_ok {
        import = import.parallel_ok(like.get_parallel_ok());
    }
    Ok(import.defaults(like))
}

pub(crate) async fn import(
    wiring: &Wiring,
    project: Project,
    command: ImportCommand,
) -> Result<()> {
    let runtime = wiring.runtime(project, &command.flags.0)?;
    let project = runtime.project();
    let import = match (&command.issues, &command.path) {
        (Some(label), _) => imports::of_issues(project, runtime.settings(), label),
        (None, Some(path)) => of_path(project, path),
        (None, None) => imports::of_path(project, project.root()),
    };
    let import = with_flags(command.write_back.apply(import?), &command.task)?;
    let (name, mut events) = (import.name().to_owned(), runtime.subscribe());
    let imported = runtime.import(import.restore(command.restore).dry_run(command.dry_run)).await?;
    imported.warnings.iter().for_each(terminal::warn);
    std::iter::from_fn(|| events.try_next())
        .for_each(|event| progress::print_notice(&event.kind, event.task.as_deref()));
    if command.json {
        let warnings: Vec<_> = imported.warnings.iter().map(ToString::to_string).collect();
        return terminal::print_serialized(
            &json!({"import": name, "items": imported.items, "warnings": warnings}),
        );
    }
    report(&name, &imported, command.dry_run).print()
}

fn with<'i>(imported: &'i Imported, actions: &[ImportAction]) -> Vec<&'i ImportedItem> {
    imported.items.iter().filter(|item| actions.contains(&item.action)).collect()
}

fn headline(name: &str, imported: &Imported, is_dry_run: bool) -> Text {
    use ImportAction::*;
    let words = [
        (Added, "added"),
        (Updated, "updated"),
        (Unchanged, "unchanged"),
        (Kept, "not updated"),
        (Withdrawn, "withdrawn"),
        (LeftOut, "left out"),
        (Finished, "finished"),
    ];
    let counts = words.map(|(action, word)| (with(imported, &[action]).len(), action, word));
    let counts = counts.iter().filter(|(count, action, _)| *count > 0 || *action == Added);
    let counts: Vec<_> = counts.map(|(count, _, word)| format!("{count} {word}")).collect();
    let note = if is_dry_run { " (a dry run: nothing was written)" } else { "" };
    Text::new().styled(BOLD, name).line(format!(": {}{note}", counts.join(", ")))
}

fn report(name: &str, imported: &Imported, is_dry_run: bool) -> Text {
    use ImportAction::*;
    let most = if is_dry_run { usize::MAX } else { ITEMS_SHOWN };
    let graph: &[_] = if is_dry_run { &[Added, Updated, Unchanged] } else { &[Added, Updated] };
    let task_row = |item: &ImportedItem| {
        let verb = match (item.action, &item.why) {
            (Added, _) => "add".into(),
            (Updated, Some(why)) => format!("update: {why}"),
            (Updated, None) => "update".into(),
            _ => String::new(),
        };
        let id = item.task.as_ref().map(ToString::to_string).unwrap_or_default();
        row([id, table::cell(&item.title, 50), verb, item.depends_on.join(", ")])
    };
    let reason_row = |item: &ImportedItem| {
        let why = item.why.as_deref().unwrap_or("it is finished");
        row([table::cell(&item.origin.id, 40), table::cell(&item.title, 50), table::cell(why, 500)])
    };
    let left_out: &[_] =
        if is_dry_run { &[Withdrawn, LeftOut, Finished] } else { &[Withdrawn, LeftOut] };
    let mut left_out = with(imported, left_out);
    left_out.sort_by_key(|item| item.action == Finished);
    list(["Task", "Title", "Change", "After"], &with(imported, graph), most, task_row)
        .then(list(["Not updated", "Title", "Why"], &with(imported, &[Kept]), most, reason_row))
        .then(list(["Left out", "Title", "Why"], &left_out, most, reason_row))
        .then(headline(name, imported, is_dry_run))
}

fn row<const N: usize>(cells: [impl Display; N]) -> Row<N> {
    Row { cells: cells.map(|cell| (cell.to_string(), Style::new())), detail: None }
}

fn list<const N: usize>(
    headings: [&str; N],
    items: &[&ImportedItem],
    most: usize,
    to_row: impl Fn(&ImportedItem) -> Row<N>,
) -> Text {
    if items.is_empty() {
        return Text::new();
    }
    let text = table::render(headings, items.iter().take(most).map(|item| to_row(item)).collect());
    match items.len().saturating_sub(most) {
        0 => text.line(""),
        more => text.line(format!("… and {more} more, which `--dry-run` lists\n")),
    }
}
