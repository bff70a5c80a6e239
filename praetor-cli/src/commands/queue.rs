//! Commands that change the queue without running anything.

use praetor_core::{Error, ErrorKind, Reset, Result, Runtime, Source, Status, Task, TaskId};

use crate::args::Add;
use crate::terminal::{self, say};

pub(super) fn add(runtime: &Runtime, mut add: Add) -> Result<()> {
    if add.body.as_deref() == Some("-") {
        add.body = Some(crate::stdin::read()?);
    }
    let added = runtime.add(task_of(add)?)?;
    added.warnings.iter().for_each(terminal::warn);
    say(format!("Created task {}", added.id))
}

pub(super) fn task_of(add: Add) -> Result<Task> {
    if add.title.trim().is_empty() {
        return Err(Error::new(ErrorKind::Usage, "the title is empty"));
    }
    let body = add.body.unwrap_or_default();
    let parents = add.depends_on.iter().map(|id| id.trim()).filter(|id| !id.is_empty());
    let mut task = parents.fold(Task::titled(&add.title, &body), Task::after);
    task = task.parallel_ok(!add.no_parallel_ok);
    task = add.verify.into_iter().fold(task, Task::verify);
    task = add.run.into_iter().fold(task, Task::run);
    task = add.agent.into_iter().fold(task, Task::agent);
    task = add.retry.into_iter().fold(task, Task::retry);
    if let Some(word) = add.priority {
        task = task.priority(word.parse()?);
    }
    if let Some(word) = add.review {
        task = task.review(word.parse()?);
    }
    if let Some(word) = add.merge_strategy {
        task = task.merge_strategy(word.parse()?);
    }
    Ok(task)
}

pub(super) async fn reset(runtime: &Runtime, source: &Source, reset: Reset) -> Result<()> {
    match runtime.reset(source, reset).await?.as_slice() {
        [] => say("No stale tasks"),
        changed => list_reset(changed),
    }
}

pub(super) async fn reject(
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

pub(super) async fn gc(runtime: &Runtime, unmerged: bool) -> Result<()> {
    let mut removed = Vec::new();
    for source in runtime.sources() {
        removed.extend(runtime.gc(&source?, unmerged).await?);
    }
    if removed.is_empty() {
        return say("Nothing to remove");
    }
    removed.iter().try_for_each(|name| say(format!("Removed {name}")))
}
