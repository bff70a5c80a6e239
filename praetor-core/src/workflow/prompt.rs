//! What an executor is told.

use std::fmt::Write;
use std::path::{Component, Path};

use super::Job;
use crate::error::Context;
use crate::git::Id;
use crate::project::FOLDER;
use crate::settings::keys;
use crate::workspace::Ignores;
use crate::{Error, Feedback, Result, Task, files, queue, text};

const RULES: &str = "You work in a sandbox. You can edit files, read the repository and run commands. \
You cannot stage, commit or push, change git hooks or anything in .praetor/, or reach credentials. \
Leave your changes in the working tree: praetor checks and delivers them.";

/// A conversation that goes on has the context already, and gets only the task again.
pub(super) fn for_executor(
    job: &Job<'_>,
    start: Id,
    feedback: Option<&Feedback>,
    continuing: bool,
) -> Result<String> {
    let task = &job.task;
    let mut parts = Vec::new();
    if !(continuing && feedback.is_some()) {
        parts.extend(queue::context(job.cx.project())?);
    }
    parts.push(statement(task));
    for path in task.context_files.iter().filter(|_| !(continuing && feedback.is_some())) {
        parts.push(format!("The file {path}:\n{}", fenced(&context_file(job, start, path)?)));
    }
    parts.extend(task.verify.as_ref().map(|verify| format!("Verify command: {verify}")));
    let gates = job.settings.gates().iter().filter(|gate| gate.required);
    parts.extend(gates.map(|gate| format!("Required check `{}`: {}", gate.name, gate.command)));
    parts.push(match job.settings.list(&keys::PROTECT) {
        [] => RULES.into(),
        protected => format!("{RULES} Do not change these paths: {}.", protected.join(", ")),
    });
    parts.extend(feedback.map(rejection));
    let prompt = parts.iter().map(|part| part.trim_end()).collect::<Vec<_>>().join("\n\n");
    if prompt.len() as u64 > text::TEXT_LIMIT {
        return Err(Error::invalid("the prompt is over the limit of 8 MiB")
            .with_hint("list fewer `context_files`"));
    }
    Ok(prompt)
}

/// The task's text and its acceptance criteria.
pub(super) fn statement(task: &Task) -> String {
    let mut statement = match &task.title {
        Some(title) => format!("# {title}\n\n{}", task.body),
        None if task.body.is_empty() => task.title().into(),
        None => task.body.clone(),
    };
    if !task.acceptance.is_empty() {
        statement += "\n\nAcceptance criteria:";
        for criterion in &task.acceptance {
            let _ = write!(statement, "\n- {criterion}");
        }
    }
    statement
}

fn rejection(feedback: &Feedback) -> String {
    let mut text = format!(
        "An earlier attempt at this task was not accepted. Its changes are in the working tree; \
         go on from there.\nReason: {}",
        feedback.reason
    );
    for hint in &feedback.hints {
        let _ = write!(text, "\nHint: {hint}");
    }
    if !feedback.output.is_empty() {
        let _ = write!(text, "\n{}", fenced(&feedback.output));
    }
    text
}

/// In a code fence that nothing in the text can close.
pub(super) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// From the tree that the work starts from, or else from the checkout.
///
/// A task file can come with a repository, so it may name only what a task could read anyway, or
/// notes that are not yet committed: nothing ignored, and nothing outside the project.
fn context_file(job: &Job<'_>, start: Id, listed: &str) -> Result<String> {
    let (project, repo) = (job.cx.project(), job.cx.repo()?);
    let objects = repo.objects()?;
    let tree = objects.tree_of(start)?;
    let relative: std::path::PathBuf = project
        .prefix()
        .join(listed)
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let bytes = objects.file(tree, &relative).map(Ok).unwrap_or_else(|| {
        let real = project
            .root()
            .join(listed)
            .canonicalize()
            .cannot_at("read the context file", Path::new(listed))?;
        let mut ignores = Ignores::new(&repo.excludes(), |path| objects.file(tree, path));
        let allowed = real.strip_prefix(project.checkout()).is_ok_and(|inside| {
            let has = |name: &str| inside.iter().any(|part| part == name);
            !has(".git") && (has(FOLDER) || !ignores.covers(inside, false))
        });
        if !allowed {
            return Err(Error::invalid(format!(
                "the context file {listed} is ignored or outside the project"
            ))
            .with_hint("keep such notes in .praetor/"));
        }
        files::read_limited(&real, text::TEXT_LIMIT)
            .cannot_at("read the context file", Path::new(listed))
    })?;
    let decoded = text::decode(&bytes, Path::new(listed)).map(|(text, _)| text);
    Ok(text::plain(&decoded.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned()))
        .into_owned())
}
