//! Where tasks come from. Each kind is a [`TaskSource`], and one scheduler runs them all.

pub(crate) mod each;
pub(crate) mod plan;
pub(crate) mod queue;
mod task_source;
mod trackers;

pub use plan::Plan;
use std::path::PathBuf;
use std::sync::Arc;
use task_source::Fixed;
pub use task_source::{Listing, StatusUpdate, TaskSource};
pub(crate) use trackers::Trackers;

use crate::base::{Error, Result};
use crate::config::{Project, Settings};
use crate::model::{Listed, Task, TaskId};

pub(crate) const CYCLE_HINT: &str =
    "each of these depends on the next; remove one of the dependencies";

/// The most that one graph may have.
pub(crate) const MAX_TASKS: usize = 200_000;

/// A set of tasks that depend only on one another.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    pub(crate) tasks: Arc<dyn TaskSource>,
    plan: Option<Plan>,
}

impl Source {
    /// The Markdown files in `.praetor/tasks/`.
    pub fn queue() -> Self {
        Self { name: "queue".into(), tasks: Arc::new(queue::Queue::default()), plan: None }
    }

    /// Tasks made in code. Their progress is stored under `name`, which follows the rules for a
    /// task's id, so running the same source again goes on where it stopped. There may be 200,000.
    pub fn tasks(name: &str, tasks: impl IntoIterator<Item = Task>) -> Result<Self> {
        let tasks: Vec<_> = tasks.into_iter().take(MAX_TASKS + 1).map(Listed::pending).collect();
        if tasks.len() > MAX_TASKS {
            return Err(Error::invalid(format!(
                "the source is over the limit of {MAX_TASKS} tasks"
            ))
            .with_hint("split it"));
        }
        Self::custom(name, Fixed(tasks))
    }

    /// Tasks that are kept elsewhere, with their progress under `name` as for [`Source::tasks`].
    pub fn custom(name: &str, tasks: impl TaskSource + 'static) -> Result<Self> {
        let name = format!("tasks-{}", name.parse::<TaskId>()?);
        Ok(Self { name, tasks: Arc::new(tasks), plan: None })
    }

    /// A task that was given to [`Session::submit`](crate::Session::submit).
    pub fn submitted(task: Task) -> Self {
        Self {
            name: "submitted".into(),
            tasks: Arc::new(Fixed(vec![Listed::pending(task)])),
            plan: None,
        }
    }

    pub(crate) fn of_plan(plan: Plan) -> Self {
        Self {
            name: format!("plan-{}", plan.slug()),
            tasks: Arc::new(Fixed(plan.listed().to_vec())),
            plan: Some(plan),
        }
    }

    /// The plan that it is the source of, if any.
    pub fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref()
    }

    /// What reports call it: a plan's slug, or else its name.
    pub(crate) fn folder(&self) -> &str {
        self.plan().map_or(&self.name, Plan::slug)
    }

    /// What the queue's commands call one of its tasks: the id, or `SLUG/ID` in a plan.
    pub fn qualify(&self, id: &TaskId) -> String {
        self.plan().map_or_else(|| id.to_string(), |plan| format!("{}/{id}", plan.slug()))
    }

    /// Its name in [events](crate::Event::source) and in the store, such as `queue` or `plan-SLUG`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The settings under which its tasks run.
    pub(crate) fn settings(&self, project: &Project, base: &Settings) -> Settings {
        self.plan().map_or_else(|| base.clone(), |plan| plan.settings(project, base))
    }

    pub(crate) fn is_queue(&self) -> bool {
        self.name == "queue"
    }

    /// The task as the source has it now, if the source shows its status and still has it.
    pub(crate) fn reread(&self, task: &Task) -> Result<Option<Listed>> {
        if self.tasks.shows_status(task) { self.tasks.reread(task) } else { Ok(None) }
    }

    pub(crate) fn is_submitted(&self) -> bool {
        self.name == "submitted"
    }

    /// The lock that a runner holds. The queue's lies beside its files, so that runners with
    /// different praetor homes exclude each other too.
    pub(crate) fn lock_path(&self, project: &Project) -> PathBuf {
        match self.is_queue() {
            true => project.file("run.lock"),
            false => project.state("locks").join(format!("{}.lock", self.name)),
        }
    }

    pub(crate) fn branch(&self, id: &TaskId) -> String {
        match self.is_queue() {
            true => format!("praetor/{id}"),
            false => format!("praetor-{}/{id}", self.name),
        }
    }

    /// A task's path below `.praetor/logs/` or `.praetor/worktrees/`.
    pub(crate) fn stem(&self, id: &TaskId) -> String {
        match self.is_queue() {
            true => id.to_string(),
            false => format!("{}/{id}", self.name),
        }
    }

    pub(crate) fn log_path(&self, project: &Project, id: &TaskId) -> PathBuf {
        project.file("logs").join(format!("{}.log", self.stem(id)))
    }
}
