//! What an executor is told.

use std::fmt::Write;
use std::path::{Component, Path};

use super::Job;
use crate::error::Context;
use crate::git::Id;
use crate::project::FOLDER;
use crate::settings::keys;
use crate::workspace::Ignores;
use crate::{Error, EventKind, Feedback, Result, Role, Task, files, queue, text};

const RULES: &str = "You work in a sandbox. You can edit files, read the repository and run commands. \
You cannot stage, commit or push, change git hooks or anything in .praetor/, or reach credentials. \
Leave your changes in the working tree: praetor checks and delivers them.";

const REJECTED: &str = "An earlier attempt at this task was not accepted. Its changes are in the \
working tree; go on from there.";
const INTERRUPTED: &str = "Work on this task was interrupted. Its changes so far are in the working \
tree; go on from there.";

/// What a stalled task's prompt budget is halved from, if the settings give none, and its floor.
const STALLED_BYTES: u64 = 120_000;
const LEAST_BYTES: u64 = 1000;

/// A part of the prompt. One that can give way has a name, and a shorter text to take its place.
struct Part {
    text: String,
    spare: Option<(&'static str, String)>,
}

/// A conversation that goes on has the context and earlier feedback already.
pub(super) fn for_executor(
    job: &Job<'_>,
    start: Id,
    feedback: Option<&[Feedback]>,
    continuing: bool,
) -> Result<String> {
    let (task, mut parts) = (&job.task, Vec::new());
    let mut add = |text, spare| parts.push(Part { text, spare });
    if let Some(context) = queue::context(job.cx.project())?.filter(|_| !continuing) {
        add(context, Some(("context", String::new())));
    }
    add(statement(task), None);
    for path in task.context_files.iter().filter(|_| !continuing) {
        let text = format!("The file {path}:\n{}", fenced(&context_file(job, start, path)?));
        add(text, Some(("context_files", format!("Read the file {path}."))));
    }
    task.verify.iter().for_each(|verify| add(format!("Verify command: {verify}"), None));
    for gate in job.settings.gates().iter().filter(|gate| gate.required) {
        add(format!("Required check `{}`: {}", gate.name, gate.command), None);
    }
    add(rules(job), None);
    match feedback.map(<[_]>::split_last) {
        None => {}
        Some(None) => add(INTERRUPTED.into(), None),
        Some(Some((last, earlier))) => {
            for old in earlier.iter().filter(|_| !continuing) {
                let text = format!("Attempt {} was not accepted.\n{}", old.attempt, objection(old));
                add(text, Some(("previous_feedback", String::new())));
            }
            let brief = objection(&Feedback { output: String::new(), ..last.clone() });
            let [text, brief] = [objection(last), brief].map(|why| format!("{REJECTED}\n{why}"));
            add(text, Some(("check_output", brief)));
        }
    }
    let cut = fit(&mut parts, budget(job));
    let texts = parts.iter().map(|part| part.text.trim_end()).filter(|text| !text.is_empty());
    let prompt = texts.collect::<Vec<_>>().join("\n\n");
    if prompt.len() as u64 > text::TEXT_LIMIT {
        return Err(Error::invalid("the prompt is over the limit of 8 MiB")
            .with_hint("list fewer `context_files`"));
    }
    if task.run.is_none() {
        job.emit(EventKind::Prompted { role: Role::Executor, bytes: prompt.len(), cut });
    }
    Ok(prompt)
}

fn rules(job: &Job<'_>) -> String {
    let lists = [
        ("Do not change these paths", job.settings.list(&keys::PROTECT)),
        ("Use only these tools", &job.task.allowed_tools),
        ("Do not use these tools", &job.task.denied_tools),
    ];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    lists.fold(RULES.into(), |text, (rule, items)| format!("{text} {rule}: {}.", items.join(", ")))
}

fn budget(job: &Job<'_>) -> usize {
    let bytes =
        match (job.settings.count(&keys::EXECUTOR_PROMPT), job.record.progress.stall.halvings) {
            (0, 0) => u64::MAX,
            (set, 0) => set,
            (0, halvings) => STALLED_BYTES >> halvings,
            (set, halvings) => (set >> halvings).max(LEAST_BYTES.min(set)),
        };
    bytes.try_into().unwrap_or(usize::MAX)
}

/// Gives up what matters least until the parts fit, and returns its names. The task always stays.
fn fit(parts: &mut [Part], budget: usize) -> Vec<String> {
    let mut size: usize = parts.iter().map(|part| part.text.len() + 2).sum();
    let mut cut = Vec::new();
    for kind in ["previous_feedback", "context_files", "context", "check_output"] {
        for part in parts.iter_mut() {
            let shorter = |(name, text): &mut (&str, String)| {
                *name == kind && size > budget && text.len() < part.text.len()
            };
            if let Some((_, shorter)) = part.spare.take_if(shorter) {
                size -= part.text.len() - shorter.len();
                part.text = shorter;
                cut.push(kind.to_owned());
            }
        }
    }
    cut.dedup();
    cut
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

fn objection(feedback: &Feedback) -> String {
    let mut text = format!("Reason: {}", feedback.reason);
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
