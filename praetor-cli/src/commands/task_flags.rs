//! The flags that apply to every task that a command creates.

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use praetor_core::{Error, ErrorKind, MergeStrategy, PickRule, Priority, Result, Review, Task};

#[derive(Args, Default, Clone)]
pub(crate) struct TaskFlags {
    /// Tasks that must be done first, separated by commas
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub(crate) depends_on: Vec<String>,
    /// A shell command that must succeed on the result
    #[arg(long, value_name = "COMMAND")]
    pub(crate) verify: Option<String>,
    /// Also require that the --verify command fails without the change
    #[arg(long)]
    pub(crate) prove: bool,
    /// A shell command to run in place of an agent
    #[arg(long, value_name = "COMMAND", conflicts_with = "agent")]
    pub(crate) run: Option<String>,
    /// The agent that does the work
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// The pool of workers for its attempts, its --verify and its review
    #[arg(long, value_name = "NAME")]
    pub(crate) pool: Option<String>,
    /// Its rank among ready tasks
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Priority::NAMES))]
    pub(crate) priority: Option<String>,
    /// Further attempts after one that fails
    #[arg(long, value_name = "N")]
    pub(crate) retry: Option<u32>,
    /// Several tries side by side, of which one lands: a number, or agents separated by commas
    #[arg(long, value_name = "N|AGENTS")]
    pub(crate) candidates: Option<String>,
    /// Whether the best candidate becomes the result, or the first that passes
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(PickRule::NAMES))]
    pub(crate) pick: Option<String>,
    /// Whether an agent reviews the result, and how strictly
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Review::NAMES))]
    pub(crate) review: Option<String>,
    /// Whether the result waits for `praetor merge`, lands at once, or becomes a pull request
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(MergeStrategy::NAMES))]
    pub(crate) merge_strategy: Option<String>,
    /// A held path that you approve in advance, in .gitignore syntax; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) may_change: Vec<String>,
    /// A label, by which other commands can choose the task; may be repeated
    #[arg(long = "label", value_name = "LABEL", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) labels: Vec<String>,
    /// Let it run beside other tasks (the default)
    #[arg(long, overrides_with = "no_parallel_ok")]
    pub(crate) parallel_ok: bool,
    /// Run it while no other task runs
    #[arg(long)]
    pub(crate) no_parallel_ok: bool,
}

impl TaskFlags {
    /// A new task with what the flags give.
    pub(super) fn new_task(&self, title: &str, body: &str) -> Result<Task> {
        if title.trim().is_empty() {
            return Err(Error::new(ErrorKind::Usage, "the title is empty"));
        }
        self.apply(Task::titled(title, body))
    }

    /// The task with what the flags give. A flag that was left out changes nothing, and lists grow.
    pub(crate) fn apply(&self, mut task: Task) -> Result<Task> {
        for parent in self.depends_on.iter().map(|id| id.trim()).filter(|id| !id.is_empty()) {
            if !task.get_depends_on().iter().any(|known| known == parent) {
                task = task.after(parent);
            }
        }
        if self.parallel_ok || self.no_parallel_ok {
            task = task.parallel_ok(!self.no_parallel_ok);
        }
        task = self.verify.iter().fold(task, Task::verify);
        if self.prove {
            task = task.prove(true);
        }
        task = self.run.iter().fold(task, Task::run);
        task = self.agent.iter().fold(task, Task::agent);
        task = self.pool.iter().try_fold(task, |task, name| task.pool(name))?;
        task = self.retry.into_iter().fold(task, Task::retry);
        task = self.may_change.iter().fold(task, Task::may_change);
        task = self.labels.iter().fold(task, Task::label);
        if let Some(word) = &self.priority {
            task = task.priority(word.parse()?);
        }
        if let Some(text) = &self.candidates {
            task = task.candidates(text.parse()?);
        }
        if let Some(word) = &self.pick {
            task = task.pick(word.parse()?);
        }
        if let Some(word) = &self.review {
            task = task.review(word.parse()?);
        }
        if let Some(word) = &self.merge_strategy {
            task = task.merge_strategy(word.parse()?);
        }
        Ok(task)
    }
}
