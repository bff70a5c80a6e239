//! `praetor add`: one task, or one for each of many items.

use std::num::NonZeroUsize;
use std::path::Path;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use praetor_core::task_sources::TextFile;
use praetor_core::{AddedEach, Each, Error, ErrorKind, Result, Runtime, Task};

use super::task_flags::TaskFlags;
use crate::stdin;
use crate::table::{cell, counted};
use crate::terminal::{self, Text, say};

/// How many new tasks are named, and how many a dry run shows in full.
const NAMED: usize = 10;
const SHOWN: usize = 3;

#[derive(Args)]
#[command(group = ArgGroup::new("items"))]
pub(crate) struct Add {
    /// What to do, in a line; the id is made from it
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    title: String,
    /// The rest of the prompt; `-` reads it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// The task's id, so that adding it again changes nothing; for many, a prefix or a pattern with {item}
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    #[command(flatten)]
    flags: TaskFlags,
    /// Add a task for each file that matches, with its path for {item} in the title, body and commands
    #[arg(long, value_name = "GLOB", num_args = 1.., group = "items", value_parser = NonEmptyStringValueParser::new())]
    each: Vec<String>,
    /// Add a task for each line of a file, in the same way; `-` reads standard input
    #[arg(long, value_name = "FILE", group = "items")]
    each_line: Option<String>,
    /// Give each task this many items
    #[arg(long, value_name = "N", requires = "items")]
    chunk: Option<NonZeroUsize>,
    /// Let this many tasks land before the others start
    #[arg(long, value_name = "N", requires = "items")]
    canary: Option<usize>,
    /// Show the tasks that the items would get, and add none
    #[arg(long, requires = "items")]
    dry_run: bool,
}

pub(crate) fn add(runtime: &Runtime, add: Add) -> Result<()> {
    let body = match (add.body.as_deref(), add.each_line.as_deref()) {
        (Some("-"), Some("-")) => {
            let message = "--body and --each-line cannot both read standard input";
            return Err(Error::new(ErrorKind::Usage, message).with_hint("give --each-line a file"));
        }
        (Some("-"), _) => stdin::read()?,
        (body, _) => body.unwrap_or_default().into(),
    };
    let task = add.flags.new_task(&add.title, &body)?;
    if add.each.is_empty() && add.each_line.is_none() {
        return add_one(runtime, task, add.id.as_deref());
    }
    let each = Each {
        globs: add.each,
        lines: add.each_line.map(|name| read_list(runtime, &name)).transpose()?,
        id: add.id,
        chunk: add.chunk.map_or(1, usize::from),
        canaries: add.canary.unwrap_or(0),
        dry_run: add.dry_run,
    };
    let added = runtime.add_each(task, &each)?;
    added.warnings.iter().for_each(terminal::warn);
    describe(&added, add.dry_run).print()
}

fn add_one(runtime: &Runtime, task: Task, id: Option<&str>) -> Result<()> {
    let (twin, added) = match id {
        Some(id) => match runtime.add_once(task.named(id.parse()?))? {
            Some(added) => (None, added),
            None => return say(format!("Task {id} exists already; nothing was changed")),
        },
        None => (runtime.twin_of(&task)?, runtime.add(task)?),
    };
    if let Some((twin, status)) = twin {
        let message = format!("task `{twin}` ({status}) has the same title already");
        terminal::warn(&Error::new(ErrorKind::Invalid, message).with_hint(format!(
            "`praetor cancel {}` takes the new one back; with --id, a task is added only once",
            added.id
        )));
    }
    added.warnings.iter().for_each(terminal::warn);
    say(format!("Created task {}", added.id))
}

fn read_list(runtime: &Runtime, name: &str) -> Result<String> {
    let path = (name != "-").then(|| runtime.project().environment().resolve(name));
    let bytes = stdin::read_list(path.as_deref())?;
    let file =
        TextFile::from_bytes(path.as_deref().unwrap_or(Path::new("standard input")), &bytes)?;
    Ok(file.text().into())
}

fn describe(added: &AddedEach, is_dry_run: bool) -> Text {
    let AddedEach { tasks, items, known_items, canaries, .. } = added;
    let mut text = Text::new();
    for (place, task) in tasks.iter().take(NAMED).enumerate() {
        text = text.line(format!("{}: {}", task.id(), cell(task.title(), 100)));
        if is_dry_run && place < SHOWN {
            let commands = [("run", task.get_run()), ("verify", task.get_verify())].into_iter();
            let commands =
                commands.filter_map(|(name, command)| Some(format!("{name}: {}", command?)));
            let body = task.body().lines().skip(1).skip_while(|line| line.is_empty());
            let lines = body.map(|line| format!("| {line}").trim_end().to_owned()).chain(commands);
            text = text.detail(&lines.collect::<Vec<_>>().join("\n"));
        }
    }
    if tasks.len() > NAMED {
        text = text.line(format!("… and {} more", tasks.len() - NAMED));
    }
    let verb = if is_dry_run { "Would create" } else { "Created" };
    text = text.plain(format!("{verb} {}", counted(tasks.len(), "task")));
    if *items != tasks.len() {
        text = text.plain(format!(" for {}", counted(*items, "item")));
    }
    text = text.line(match known_items {
        0 => String::new(),
        known => format!("; {} had such a task already", counted(*known, "item")),
    });
    match canaries.is_empty() {
        true => text,
        false => {
            text.line(format!("To land before the rest start: {}", crate::table::some_of(canaries)))
        }
    }
}
