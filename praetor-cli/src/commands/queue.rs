//! Commands that change the queue without running anything.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use praetor_core::{Error, ErrorKind, Reset, Result, Runtime, Source, Status, Task, TaskId};

use super::task_flags::TaskFlags;
use crate::terminal::{self, say};

#[derive(Args, Default)]
pub(crate) struct Add {
    /// What to do, in a line; the id is made from it
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) title: String,
    /// The rest of the prompt; `-` reads it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) body: Option<String>,
    #[command(flatten)]
    pub(crate) flags: TaskFlags,
}

pub(crate) fn add(runtime: &Runtime, mut add: Add) -> Result<()> {
    if add.body.as_deref() == Some("-") {
        add.body = Some(crate::stdin::read()?);
    }
    let added = runtime.add(to_task(add)?)?;
    added.warnings.iter().for_each(terminal::warn);
    say(format!("Created task {}", added.id))
}

pub(super) fn to_task(add: Add) -> Result<Task> {
    if add.title.trim().is_empty() {
        return Err(Error::new(ErrorKind::Usage, "the title is empty"));
    }
    add.flags.apply(Task::titled(&add.title, &add.body.unwrap_or_default()))
}

pub(crate) async fn reset(
    runtime: &Runtime,
    source: &Source,
    reset: Reset,
    if_none: &str,
) -> Result<()> {
    match runtime.reset(source, reset).await?.as_slice() {
        [] => say(if_none),
        changed => list_reset(changed),
    }
}

pub(crate) async fn reject(
    runtime: &Runtime,
    source: &Source,
    id: &str,
    message: &str,
) -> Result<()> {
    let changed = runtime.reject(source, id, message).await?;
    let Some(((id, _), descendants)) = changed.split_first() else { return Ok(()) };
    say(format!("Rejected {id}; the next run hands it back to its agent"))?;
    list_reset(descendants)
}

fn list_reset(changed: &[(TaskId, Status)]) -> Result<()> {
    changed.iter().try_for_each(|(id, was)| say(format!("Reset {id} (was: {was})")))
}

pub(crate) async fn gc(runtime: &Runtime, unmerged: bool) -> Result<()> {
    let mut removed = Vec::new();
    for source in runtime.sources() {
        removed.extend(runtime.gc(&source?, unmerged).await?);
    }
    if removed.is_empty() {
        return say("Nothing to remove");
    }
    removed.iter().try_for_each(|name| say(format!("Removed {name}")))
}
