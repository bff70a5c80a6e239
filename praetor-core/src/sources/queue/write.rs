//! Writes task files.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{status_line, task_file};
use crate::base::{Error, Result, digest, files, format_time, parallel, text};
use crate::config::Project;
use crate::model::{Priority, Status, Task};

/// Writes a new task's file.
pub(crate) fn add(project: &Project, task: &Task) -> Result<PathBuf> {
    add_all(project, std::slice::from_ref(task)).map(|()| path_of(project, task.id.as_str()))
}

/// Writes the files of new tasks, or none if one is unsound. They appear in the order given, so with
/// each after its dependencies, the queue is sound wherever the process dies.
pub(crate) fn add_all(project: &Project, tasks: &[Task]) -> Result<()> {
    let sources = parallel::map(tasks, |task| {
        let path = path_of(project, task.id.as_str());
        if path.symlink_metadata().is_ok() {
            return Err(Error::usage(format!("{} exists already", path.display())));
        }
        checked_source(task, &path).map(|source| (path, source))
    });
    let sources = sources.into_iter().collect::<Result<Vec<_>>>()?;
    files::create_all(&project.file("tasks"), &sources)
}

/// Where a new task with this id is written.
pub(crate) fn path_of(project: &Project, id: &str) -> PathBuf {
    project.file("tasks").join(format!("{id}.md"))
}

/// The key under which an imported task's file has the digest of the rest. Any clone can so tell
/// whether a person has edited it.
const STAMP: &str = "x-imported: ";

pub(crate) fn digest_of(task: &Task) -> String {
    digest_of_text(&render(task))
}

fn digest_of_text(source: &str) -> String {
    format!("{:.20}", digest(source.as_bytes()))
}

/// The digests in a file of an imported task.
#[derive(PartialEq)]
pub(crate) struct Digests {
    /// That of the task as an import wrote it.
    pub(crate) written: String,
    /// That of the file now, whatever its status and its line ends.
    pub(crate) present: String,
}

impl Digests {
    pub(crate) fn of_file(path: &Path) -> Option<Self> {
        let source = text::read(path).ok()?;
        // Most files are just as they were written, and need no parsing.
        let untouched = Self::of_text(&source).filter(|file| file.present == file.written);
        untouched
            .or_else(|| Self::of_text(&status_line::replace(&source, path, Status::Pending).ok()?))
    }

    fn of_text(source: &str) -> Option<Self> {
        let (before, stamp) = source.split_once(STAMP)?;
        let (written, after) = stamp.split_once('\n')?;
        Some(Self { written: written.into(), present: digest_of_text(&[before, after].concat()) })
    }
}

pub(crate) fn is_unedited(path: &Path) -> bool {
    Digests::of_file(path).is_some_and(|file| file.present == file.written)
}

/// Replaces an imported task's file with `task` and its `status`, unless a person has edited it.
/// Returns whether it did.
pub(crate) fn rewrite(path: &Path, task: &Task, status: Status) -> Result<bool> {
    let mut source = checked_source(task, path)?;
    if status != Status::Pending {
        source = status_line::replace(&source, path, status)?;
    }
    files::replace_if(path, source.as_bytes(), true, || is_unedited(path))
}

/// The inverse of [`render`].
pub(crate) fn read_back(source: &str) -> Result<Task> {
    task_file::parse(source, Path::new("task.md")).map(|listed| Task::clone(&listed.task))
}

/// The text of a task's file, once it is known to read back.
fn checked_source(task: &Task, path: &Path) -> Result<String> {
    task.require_verify_to_prove()?;
    let mut source = render(task);
    if let (Some(_), Some(at)) = (&task.origin, source.find("\ncreated: ")) {
        source.insert_str(at + 1, &format!("{STAMP}{}\n", digest_of_text(&source)));
    }
    if source.len() as u64 > text::TEXT_LIMIT {
        return Err(Error::invalid(format!("the task `{}` is over the limit of 8 MiB", task.id)));
    }
    task_file::parse(&source, path).map(|_| source)
}

/// Keys that the task leaves unset stay out, so that the settings still decide them.
pub(crate) fn render(task: &Task) -> String {
    let created = task.created.unwrap_or_else(jiff::Timestamp::now);
    let fields = [
        ("id", json!(task.id)),
        ("status", json!(Status::Pending)),
        ("created", json!(format_time(created))),
        ("title", json!(task.title)),
        ("labels", json!(task.labels)),
        ("origin", json!(task.origin)),
        ("each", json!(task.each)),
        ("canary", json!(task.canary.then_some(true))),
        ("depends_on", json!(task.depends_on)),
        ("parallel_ok", json!((!task.parallel_ok).then_some(false))),
        ("priority", json!(Some(task.priority).filter(|given| *given != Priority::Normal))),
        ("agent", json!(task.agent)),
        ("model", json!(task.model)),
        ("pool", json!(task.pool)),
        ("run", json!(task.run)),
        ("verify", json!(task.verify)),
        ("prove", json!(task.prove)),
        ("acceptance", json!(task.acceptance)),
        ("review", json!(task.review)),
        ("retry", json!(task.retry)),
        ("candidates", json!(task.candidates)),
        ("pick", json!(task.pick)),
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
            let share = crate::model::Share { group: "1e3".into(), items: vec![text.clone()] };
            (task.each, task.canary) = (Some(Box::new(share)), true);
            task.created = Some(jiff::Timestamp::UNIX_EPOCH);
            let read = task_file::parse(&render(&task), Path::new("t.md")).unwrap().task;
            prop_assert_eq!(Task { file: None, ..Task::clone(&read) }, task);
        }
    }
}
