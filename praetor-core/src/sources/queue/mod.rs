//! The task queue: one Markdown file for each task, in `.praetor/tasks/`.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod known;
mod misplaced;
mod outline;
mod source;
mod status_line;
mod task_file;
mod write;

pub(crate) use outline::outline;
pub(super) use source::Queue;
pub(crate) use write::{
    Digests, add, add_all, digest_of, is_unedited, path_of, read_back, render, rewrite,
};

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::base::{Cannot, Error, Result, files, parallel, text};
use crate::config::{Project, prompts};
use crate::model::{Listed, MergeStrategy, Task};
use crate::sources::{Listing, MAX_TASKS};

/// Creates whatever is missing of a queue.
pub(crate) fn init(project: &Project) -> Result<()> {
    files::create_folder(&project.file("tasks"))?;
    project.create_folder()?;
    project.create_file("context.md", prompts::CONTEXT_PLACEHOLDER.as_bytes())?;
    // Only the Python task queue reads this file, but that tool must keep working on this folder.
    project.create_file("state.json", b"{\"version\": 1, \"last_run\": null}\n")
}

fn is_task_file(path: &Path) -> bool {
    // Editors and file managers leave hidden files that end in `.md`.
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !hidden && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"))
}

/// The task files in a folder, in no order.
fn task_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).cannot_at("list", folder)? {
        paths.extend(Some(entry.cannot_at("list", folder)?.path()).filter(|it| is_task_file(it)));
    }
    require_within_limit(folder, paths.len()).map(|()| paths)
}

fn require_within_limit(folder: &Path, files: usize) -> Result<()> {
    if files <= MAX_TASKS {
        return Ok(());
    }
    let message = format!("{} holds more than the limit of {MAX_TASKS} tasks", folder.display());
    Err(Error::invalid(message).with_hint("move finished tasks elsewhere"))
}

/// Reads every task file but those `being_written`.
fn read_all(folder: &Path, being_written: &[PathBuf]) -> Result<Listing> {
    let mut paths = task_files(folder)?;
    paths.retain(|path| !being_written.contains(path));
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    let (mut tasks, mut faults) = (Vec::with_capacity(paths.len()), Vec::new());
    for outcome in parallel::map(&paths, |path| task_file::read(path)) {
        match outcome {
            Ok(listed) => tasks.push(listed),
            Err(fault) => faults.push(fault),
        }
    }
    Ok(listing(tasks, faults))
}

/// `tasks` are in the order of their files' names, which decides among those of one age.
fn listing(mut tasks: Vec<Listed>, faults: Vec<Error>) -> Listing {
    tasks.sort_by_cached_key(|listed| listed.task.created.unwrap_or(jiff::Timestamp::MAX));
    Listing { tasks, faults, ..Listing::default() }
}

impl Task {
    /// A task from a JSON object with the keys of a task file, and the file's text as `body`.
    /// It cannot have `status`, `origin`, `each` or `may_change`, and its `merge_strategy` is no
    /// [consent](crate::Settings::allows_pull_requests) to a pull request.
    pub fn from_json(object: &Value) -> Result<Self> {
        from_json(object)
    }
}

/// Reads an object as the task file that has its keys, so that both follow the same rules.
fn from_json(object: &serde_json::Value) -> Result<Task> {
    let keys = object.as_object().filter(|_| object["id"].is_string());
    let keys = keys.ok_or_else(|| Error::invalid("a task is an object with an `id`"))?;
    let mut source = String::from("---\n");
    for (key, value) in keys.iter().filter(|(key, _)| *key != "body") {
        if !task_file::is_key(key) || ["status", "origin", "each"].contains(&key.as_str()) {
            let hint = text::suggest(key, task_file::KEYS);
            return Err(Error::invalid(format!("a task cannot have `{key}`")).with_hint(hint));
        }
        let _ = writeln!(source, "{key}: {value}");
    }
    let body = object.get("body").map_or(Some(""), |body| body.as_str());
    let body = body.ok_or_else(|| Error::invalid("a task's `body` must be text"))?;
    match task_file::parse(&format!("{source}---\n\n{body}\n"), Path::new("")) {
        Ok(listed) => {
            let is_push_scripted = listed.task.merge_strategy == Some(MergeStrategy::Pr);
            Ok(Task { file: None, is_push_scripted, ..Arc::unwrap_or_clone(listed.task) })
        }
        // Drop the error's position, which is in no real file.
        Err(fault) => {
            let error = Error::invalid(fault.message());
            Err(match fault.hint() {
                Some(hint) => error.with_hint(hint),
                None => error,
            })
        }
    }
}
