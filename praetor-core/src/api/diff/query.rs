//! What a diff is to show.

use crate::model::TaskFilter;

/// What [`Runtime::changes`](crate::Runtime::changes) is to show.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DiffQuery {
    pub(super) filter: TaskFilter,
    pub(super) stack: bool,
    pub(super) attempt: Option<u32>,
    pub(super) since: Option<Since>,
    pub(super) path: Option<String>,
    pub(super) limit: Option<usize>,
    pub(super) raw: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Since {
    Attempt(u32),
    Review,
}

impl DiffQuery {
    /// The result of one task, named by its id or the start of it.
    pub fn task(name: impl Into<String>) -> Self {
        Self::tasks(TaskFilter::default().id(name))
    }

    /// The results of these tasks as one diff, without anything that others changed in between.
    pub fn tasks(filter: TaskFilter) -> Self {
        Self { filter, ..Self::default() }
    }

    /// Adds the waiting results that the tasks build on, and those that build on them.
    pub fn stack(self, stack: bool) -> Self {
        Self { stack, ..self }
    }

    /// Shows what this attempt left, in place of the task's result.
    pub fn attempt(self, number: u32) -> Self {
        Self { attempt: Some(number), ..self }
    }

    /// Shows only what the task has changed since this attempt, and nothing that its base has gained.
    pub fn since_attempt(self, number: u32) -> Self {
        Self { since: Some(Since::Attempt(number)), ..self }
    }

    /// The same since the [last review](crate::Diff::review). Without one, all of the result is shown.
    pub fn since_review(self) -> Self {
        Self { since: Some(Since::Review), ..self }
    }

    /// Keeps to one file, by its old or its new path.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Bounds the patches, as [`Diff::limit`](crate::Diff::limit) does, and compares no file of over
    /// 8 MiB. With a [path](DiffQuery::path), that file's patch is cut instead of being left out.
    pub fn limit(self, bytes: usize) -> Self {
        Self { limit: Some(bytes), ..self }
    }

    /// Adds the [patch for `git apply`](crate::Diff::raw), which no path or limit narrows.
    pub fn raw(self, raw: bool) -> Self {
        Self { raw, ..self }
    }

    pub(super) fn only_task(&self) -> Option<&str> {
        match &self.filter.ids[..] {
            [name] if self.filter.labels.is_empty() && !self.stack => Some(name),
            _ => None,
        }
    }
}
