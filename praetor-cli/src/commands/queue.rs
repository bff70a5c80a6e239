//! Commands that change the queue without running anything.

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use praetor_core::{
    Error, ErrorKind, MergeStrategy, Priority, Reset, Result, Review, Runtime, Source, Status,
    Task, TaskId,
};

use crate::terminal::{self, say};

#[derive(Args, Default)]
pub(crate) struct Add {
    /// What to do, in a line; the id is made from it
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) title: String,
    /// The rest of the prompt; `-` reads it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) body: Option<String>,
    /// Tasks that must be done first, separated by commas
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub(crate) depends_on: Vec<String>,
    /// A shell command that must succeed on the result
    #[arg(long, value_name = "COMMAND")]
    pub(crate) verify: Option<String>,
    /// A shell command to run in place of an agent
    #[arg(long, value_name = "COMMAND", conflicts_with = "agent")]
    pub(crate) run: Option<String>,
    /// The agent that does the work
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// Its rank among ready tasks
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Priority::NAMES))]
    pub(crate) priority: Option<String>,
    /// Further attempts after one that fails
    #[arg(long, value_name = "N")]
    pub(crate) retry: Option<u32>,
    /// Whether an agent reviews the result, and how strictly
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Review::NAMES))]
    pub(crate) review: Option<String>,
    /// Whether the result waits for `praetor merge`, lands at once, or becomes a pull request
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(MergeStrategy::NAMES))]
    pub(crate) merge_strategy: Option<String>,
    /// A held path that you approve in advance, in .gitignore syntax; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) may_change: Vec<String>,
    /// Let it run beside other tasks (the default)
    #[arg(long, overrides_with = "no_parallel_ok")]
    pub(crate) parallel_ok: bool,
    /// Run it while no other task runs
    #[arg(long)]
    pub(crate) no_parallel_ok: bool,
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
    let body = add.body.unwrap_or_default();
    let parents = add.depends_on.iter().map(|id| id.trim()).filter(|id| !id.is_empty());
    let mut task = parents.fold(Task::titled(&add.title, &body), Task::after);
    task = task.parallel_ok(!add.no_parallel_ok);
    task = add.verify.into_iter().fold(task, Task::verify);
    task = add.run.into_iter().fold(task, Task::run);
    task = add.agent.into_iter().fold(task, Task::agent);
    task = add.retry.into_iter().fold(task, Task::retry);
    task = add.may_change.into_iter().fold(task, Task::may_change);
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
