//! The task queue: one Markdown file for each task, in `.praetor/tasks/`.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod known;
mod misplaced;
mod source;
mod status_line;
mod task_file;

pub(super) use source::Queue;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::base::{Cannot, Error, Result, files, format_time, parallel, text};
use crate::config::{Project, prompts};
use crate::model::{Listed, Priority, Status, Task};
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
    Listing { tasks, faults }
}

impl Task {
    /// A task from a JSON object with the keys of a task file, and the file's text as `body`.
    /// It cannot have `status` or `may_change`.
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
        if !task_file::KEYS.contains(&key.as_str()) || key == "status" {
            let hint = text::suggest(key, task_file::KEYS);
            return Err(Error::invalid(format!("a task cannot have `{key}`")).with_hint(hint));
        }
        let _ = writeln!(source, "{key}: {value}");
    }
    let body = object.get("body").map_or(Some(""), |body| body.as_str());
    let body = body.ok_or_else(|| Error::invalid("a task's `body` must be text"))?;
    match task_file::parse(&format!("{source}---\n\n{body}\n"), Path::new("")) {
        Ok(listed) => Ok(Task { origin: None, ..Arc::unwrap_or_clone(listed.task) }),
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

/// Writes `status` into a task's file if the file still says `expected`.
/// Returns whether the file now says `status`.
fn write_status(path: &Path, expected: Status, status: Status) -> Result<bool> {
    let (source, encoding) = text::read_exact(path)?;
    let current = task_file::parse(&source, path)?.status;
    if current == status || current != expected {
        return Ok(current == status);
    }
    let rewritten = status_line::rewrite(&source, path, status)?;
    files::replace(path, &encoding.encode(&rewritten), true).map(|()| true)
}

/// Writes a new task's file.
pub(crate) fn add(project: &Project, task: &Task) -> Result<PathBuf> {
    let path = project.file("tasks").join(format!("{}.md", task.id));
    if path.symlink_metadata().is_ok() {
        return Err(Error::usage(format!("{} exists already", path.display())));
    }
    let source = render(task);
    if source.len() as u64 > text::TEXT_LIMIT {
        return Err(Error::invalid("the task is over the limit of 8 MiB"));
    }
    task_file::parse(&source, &path)?;
    files::replace(&path, source.as_bytes(), true).map(|()| path)
}

/// Keys that the task leaves unset stay out, so that the settings still decide them.
fn render(task: &Task) -> String {
    let created = task.created.unwrap_or_else(jiff::Timestamp::now);
    let fields = [
        ("id", json!(task.id)),
        ("status", json!(Status::Pending)),
        ("created", json!(format_time(created))),
        ("title", json!(task.title)),
        ("depends_on", json!(task.depends_on)),
        ("parallel_ok", json!((!task.parallel_ok).then_some(false))),
        ("priority", json!(Some(task.priority).filter(|given| *given != Priority::Normal))),
        ("agent", json!(task.agent)),
        ("model", json!(task.model)),
        ("run", json!(task.run)),
        ("verify", json!(task.verify)),
        ("acceptance", json!(task.acceptance)),
        ("review", json!(task.review)),
        ("retry", json!(task.retry)),
        ("merge_strategy", json!(task.merge_strategy)),
        ("env", json!(Some(&task.env).filter(|env| !env.is_empty()))),
        ("context_files", json!(task.context_files)),
        ("paths", json!(task.paths)),
        ("protect", json!(task.protect)),
        ("may_change", json!(task.may_change)),
        ("allowed_tools", json!(task.allowed_tools)),
        ("denied_tools", json!(task.denied_tools)),
        ("timeout", json!(task.timeout.map(|limit| format!("{}ms", limit.as_millis())))),
    ];
    let mut source = String::from("---\n");
    for (key, value) in fields {
        // JSON is YAML, so only text that no YAML version could misread loses its quotes.
        let _ = match value.as_str() {
            Some(text) if is_plain(text) => writeln!(source, "{key}: {text}"),
            _ if value.is_null() || value == json!([]) => Ok(()),
            _ => writeln!(source, "{key}: {value}"),
        };
    }
    format!("{source}---\n\n{}\n", task.body)
}

fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./=".contains(c))
        && !text.ends_with(' ')
        && !text.eq_ignore_ascii_case("null")
        && crate::config::switch(text).is_none()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_written_task_reads_back_the_same(
            text in r##"(null|off|---|[a-c0-9 :#'"\\!&*\[\]{}\n\t\r語\x7f\x{85}\x{2028}])*[a-c]"##,
        ) {
            let mut task = Task::titled("A title", "Text.").verify(&text).run(&text).retry(2);
            task = task.env("NAME", &text).acceptance(&text).after("other").parallel_ok(false);
            task.created = Some(jiff::Timestamp::UNIX_EPOCH);
            let read = task_file::parse(&render(&task), Path::new("t.md")).unwrap().task;
            prop_assert_eq!(Task { origin: None, ..Task::clone(&read) }, task);
        }
    }
}
