//! The tools by which a client reads results.

use praetor_core::{DiffQuery, Error, ErrorKind, Result, Runtime, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::tool::{Answer, Tool};
use crate::commands::show;
use crate::diff_text;
use crate::locate::{SourceName, filter};
use crate::terminal::Text;

/// How much text one answer holds, as JSON. Claude Code takes 25,000 tokens from a tool.
const PAGE_BYTES: usize = 22_000;

/// How much of all patches is offered in pages. A longer one is asked for by its path.
const DIFF_BYTES: usize = 4 << 20;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "get_diff",
            diff,
            "Read what one or several tasks changed: the list of files, then the patches. Those of \
             generated files are left out unless `path` names one. Pass each task's `commit` to \
             merge_task. One task's change can hide another's, so read a task alone to merge it alone.",
        )
        .read_only(),
        Tool::new(
            "get_history",
            history,
            "Read a task's summary, changed files, attempts, checks with their failures, and rejections.",
        )
        .read_only(),
        Tool::new("get_prompt", prompt, "Read the prompt that a task's agent was sent.").read_only(),
    ]
}

/// The queue or the plan of these tasks. It takes the plan's slug off their names.
fn open(call: &Call, names: &mut [String]) -> Result<(Runtime, Source)> {
    let name = SourceName::strip_from(names)?;
    let project = name.project(call.environment.clone())?;
    let runtime = call.runtime(project, &[])?;
    name.source(&runtime).map(|source| (runtime, source))
}

/// Adds the whole lines of `text` from the byte `offset` on that fit in an answer.
fn paged(mut answer: Value, text: Text, offset: usize) -> Result<Answer> {
    let text = String::from_utf8_lossy(&text.encode(anstream::ColorChoice::Never)).into_owned();
    let rest = text.get(offset..).ok_or_else(|| {
        Error::new(ErrorKind::Usage, format!("the text has no offset {offset}"))
            .with_hint("pass a `next_offset`, or start again without one")
    })?;
    let room = PAGE_BYTES.saturating_sub(answer.to_string().len()).max(PAGE_BYTES / 4);
    let mut page = &rest[..rest.floor_char_boundary(room)];
    // Escapes make the text longer.
    while json!(page).to_string().len() > room + 2 {
        page = &page[..page.floor_char_boundary(page.len() * 9 / 10)];
    }
    if page.len() < rest.len() {
        page = page.rfind('\n').map_or(page, |end| &page[..=end]);
    }
    answer["text"] = page.into();
    answer["next_offset"] = (page.len() < rest.len()).then_some(offset + page.len()).into();
    Answer::json(answer)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiffArguments {
    /// The task's id, or the start of it; SLUG/ID for a plan's
    task_id: Option<String>,
    /// More tasks, read as one diff
    #[serde(default)]
    task_ids: Vec<String>,
    /// Add the results of the tasks with any of these labels
    #[serde(default)]
    labels: Vec<String>,
    /// Add the waiting results that the tasks build on, and those that build on them
    #[serde(default)]
    stack: bool,
    /// Only list the files
    #[serde(default)]
    stat: bool,
    /// Only what changed since a person last read or rejected the result
    #[serde(default)]
    since_review: bool,
    /// What this attempt left, in place of the result
    attempt: Option<u32>,
    /// Only what changed since this attempt
    since_attempt: Option<u32>,
    /// Only this file
    path: Option<String>,
    /// The `next_offset` of the answer before, to read on
    #[serde(default)]
    offset: usize,
}

async fn diff(call: Call, asked: DiffArguments) -> Result<Answer> {
    if asked.since_review && asked.since_attempt.is_some() {
        return Err(Error::new(ErrorKind::Usage, "a diff has only one start")
            .with_hint("give `since_review` or `since_attempt`"));
    }
    let mut ids = Vec::from_iter(asked.task_id.into_iter().chain(asked.task_ids));
    let (runtime, source) = open(&call, &mut ids)?;
    let query = DiffQuery::tasks(filter(&ids, &asked.labels).unwrap_or_default());
    let query = asked.attempt.into_iter().fold(query.stack(asked.stack), DiffQuery::attempt);
    let query = asked.since_attempt.into_iter().fold(query, DiffQuery::since_attempt);
    let query = asked.path.into_iter().fold(query.limit(DIFF_BYTES), DiffQuery::path);
    let query = if asked.since_review { query.since_review() } else { query };
    let diff = runtime.changes(&source, query).await?;
    let mut text = diff_text::notes(&diff, asked.since_review).iter().fold(Text::new(), Text::note);
    text = text.then(diff_text::stat(&diff, usize::MAX));
    if !asked.stat {
        text = text.line("").then(diff_text::patches(&diff, true));
    }
    let commit = Some(&diff.commit).filter(|it| !it.is_empty());
    let tasks =
        diff.tasks.iter().map(|it| json!({"id": source.qualify(&it.id), "commit": it.commit}));
    paged(
        json!({"kind": diff.kind, "commit": commit, "tasks": Vec::from_iter(tasks)}),
        text,
        asked.offset,
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HistoryArguments {
    /// The task's id, or the start of it; SLUG/ID for a plan's
    task_id: String,
    /// The `next_offset` of the answer before, to read on
    #[serde(default)]
    offset: usize,
}

async fn history(call: Call, mut asked: HistoryArguments) -> Result<Answer> {
    let (runtime, source) = open(&call, std::slice::from_mut(&mut asked.task_id))?;
    let history = runtime.history(&source, &asked.task_id)?;
    let text = show::describe(&runtime, &source, &history).await?;
    paged(json!({"task_id": history.task.id}), text, asked.offset)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PromptArguments {
    /// The task's id, or the start of it; SLUG/ID for a plan's
    task_id: String,
    /// The attempt, if not the latest that sent a prompt
    attempt: Option<u32>,
    /// The `next_offset` of the answer before, to read on
    #[serde(default)]
    offset: usize,
}

async fn prompt(call: Call, mut asked: PromptArguments) -> Result<Answer> {
    let (runtime, source) = open(&call, std::slice::from_mut(&mut asked.task_id))?;
    let (attempt, prompt) = runtime.history(&source, &asked.task_id)?.prompt(asked.attempt)?;
    paged(json!({"attempt": attempt}), Text::new().plain(prompt), asked.offset)
}
