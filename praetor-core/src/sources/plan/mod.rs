//! JSON plans: a second source of tasks, with defaults of its own.

pub(crate) mod document;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
pub(crate) mod library;
mod policy;
mod tasks;
pub(crate) mod template;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use document::Document;
use serde_json::Value;

use crate::base::Result;
use crate::model::{Listed, Status, TaskId};
use crate::sources::Source;

/// A plan that was read and found valid. [`Runtime::plan`](crate::Runtime::plan) loads one.
#[derive(Clone, Debug)]
pub struct Plan(Arc<Contents>);

#[derive(Clone, Debug)]
struct Contents {
    slug: String,
    path: PathBuf,
    value: Value,
    /// The tasks, in the order of the file, as `value` has them.
    tasks: Vec<Listed>,
    /// What the Go plan runner had spent on it, in millionths of a dollar.
    adopted_cost: u64,
}

impl Plan {
    /// The JSON Schema of a plan's file.
    pub const SCHEMA: &str = document::SCHEMA;

    /// Reads a plan's text, or fails with everything that is wrong in it.
    /// `require_agent` fails for a name that no agent has.
    pub(crate) fn parse(
        require_agent: &dyn Fn(&str) -> Result<()>,
        slug: &str,
        path: &Path,
        text: &str,
    ) -> Result<Self> {
        let text = crate::base::text::plain(text);
        let mut document = Document::parse(&text, path)?;
        let value = document.value();
        let tasks = tasks::read(require_agent, &value, &mut document);
        document.finish()?;
        Ok(Self(Arc::new(Contents {
            slug: slug.into(),
            path: path.into(),
            value,
            tasks,
            adopted_cost: 0,
        })))
    }

    /// Takes over progress that was made elsewhere: the tasks that are `done`, by their ids as the
    /// plan writes them, and what that cost in millionths of a dollar.
    pub(crate) fn adopt<'d>(&mut self, done: impl Iterator<Item = &'d str>, cost: u64) {
        let done: HashSet<_> = done.map(tasks::id).collect();
        let contents = Arc::make_mut(&mut self.0);
        for listed in contents.tasks.iter_mut().filter(|listed| done.contains(&listed.task.id)) {
            listed.status = Status::Done;
        }
        contents.adopted_cost = cost;
    }

    /// The plan's JSON.
    pub(crate) fn value(&self) -> &Value {
        &self.0.value
    }

    /// The plan's name in commands.
    pub fn slug(&self) -> &str {
        &self.0.slug
    }

    /// The plan's file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The plan's display name.
    pub fn name(&self) -> &str {
        text(&self.0.value["name"]).unwrap_or_default()
    }

    /// The plan's tasks, for any command of a [`Runtime`](crate::Runtime). Running them first makes
    /// failed tasks pending again.
    pub fn source(&self) -> Source {
        Source::of_plan(self.clone())
    }

    /// Whether any of its tasks has [`may_change`](crate::Task::may_change).
    pub fn approves_changes(&self) -> bool {
        self.0.tasks.iter().any(|listed| !listed.task.may_change.is_empty())
    }

    pub(crate) fn listed(&self) -> &[Listed] {
        &self.0.tasks
    }

    pub(crate) fn adopted_cost(&self) -> u64 {
        self.0.adopted_cost
    }

    pub(crate) fn evidence_format(&self) -> &str {
        text(&self.0.value["quality"]["evidence_format"]).unwrap_or("gates_v1")
    }

    /// Each task's id in the runtime, and as the plan writes it.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&TaskId, &str)> {
        let written =
            list(&self.0.value["tasks"]).map(|task| text(&task["id"]).unwrap_or_default());
        self.0.tasks.iter().map(|listed| &listed.task.id).zip(written)
    }
}

/// The trimmed string in `value`, unless it is blank.
pub(crate) fn text(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty())
}

pub(crate) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(crate) fn texts(value: &Value) -> impl Iterator<Item = &str> {
    list(value).filter_map(text)
}
