//! The command by which a person sends a result back.

use std::path::Path;

use praetor_graph::Key;

use super::diff::{self, latest_result};
use super::import::write_back;
use crate::api::Runtime;
use crate::base::{Error, Result, printable};
use crate::board::Board;
use crate::delivery::Context;
use crate::model::{Feedback, LineComment, Side, Status, Step, TaskId};
use crate::sources::Source;
use crate::{compat, scheduler};

/// How much of a line a comment quotes.
const QUOTED_CHARS: usize = 400;

/// What a person has against a result.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rejection {
    text: String,
    comments: Vec<LineComment>,
    commit: String,
}

impl Rejection {
    /// The text is about the whole result. It may be empty if there are comments.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds comments on lines. The agent gets each with its file, its number and the line itself.
    pub fn comments(mut self, comments: impl IntoIterator<Item = LineComment>) -> Self {
        self.comments.extend(comments);
        self
    }

    /// Names the [commit](crate::Diff::commit) that was read, by its id or the start of it. Nothing
    /// is rejected if the result is another by now.
    pub fn commit(self, commit: impl AsRef<str>) -> Self {
        Self { commit: commit.as_ref().to_lowercase(), ..self }
    }
}

/// What [`Runtime::reject_with`] did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejected {
    /// The task, and then each that was stacked on it, with the status that it had.
    pub changed: Vec<(TaskId, Status)>,
    /// Whether the task runs a command. That starts afresh, and no agent reads the rejection.
    pub starts_afresh: bool,
}

impl Runtime {
    /// Sends a waiting result back to its agent with `feedback`, for the next run. Tasks that were
    /// stacked on it start again. Returns each task that changed, with the status that it had.
    pub async fn reject(
        &self,
        source: &Source,
        name: &str,
        feedback: &str,
    ) -> Result<Vec<(TaskId, Status)>> {
        let feedback = if feedback.trim().is_empty() { NO_REASON } else { feedback };
        self.reject_with(source, name, Rejection::new(feedback)).await.map(|it| it.changed)
    }

    /// The same, with comments on lines. A rejection for an agent must say something.
    pub async fn reject_with(
        &self,
        source: &Source,
        name: &str,
        rejection: Rejection,
    ) -> Result<Rejected> {
        let (source, name) = (source.clone(), name.to_owned());
        self.command(&self.settings_for(&source), move |cx| {
            let board = Board::load(&cx.shared, &source)?;
            let key = board.find(&name)?;
            let starts_afresh = board.entry(key).task.run.is_some();
            let feedback = feedback(&cx, &board, key, &rejection)?;
            let changed = scheduler::reject(&cx, board, key, feedback, &rejection.commit)?;
            scheduler::withdraw_now(&cx, &source)?;
            if let Some((id, _)) = changed.first() {
                compat::feedback::export(&cx, &source, id)?;
            }
            cx.store().ring(source.name())?;
            write_back(&cx, &source);
            Ok(Rejected { changed, starts_afresh })
        })
        .await
    }
}

const NO_REASON: &str = "a person sent it back";

fn feedback(cx: &Context, board: &Board<'_>, key: Key, rejection: &Rejection) -> Result<Feedback> {
    let (entry, Rejection { text, comments, .. }) = (board.entry(key), rejection);
    let reason = match (text.trim().is_empty(), comments.is_empty()) {
        (false, _) => text,
        (true, false) => "a person has commented on these lines",
        (true, true) if entry.task.run.is_some() => NO_REASON,
        (true, true) => {
            return Err(Error::usage("the rejection says nothing")
                .with_hint("tell the agent what to change, or comment on a line"));
        }
    };
    let comments = comments.iter().map(|comment| {
        Ok(LineComment { quote: quote(cx, board, key, comment)?, ..comment.clone() })
    });
    let (comments, attempt) = (comments.collect::<Result<_>>()?, diff::attempt_of(cx, board, key)?);
    Ok(Feedback { attempt, comments, ..Feedback::new(Step::Person, reason) })
}

/// The line that a comment is on.
fn quote(cx: &Context, board: &Board<'_>, key: Key, comment: &LineComment) -> Result<String> {
    let (LineComment { path, side, line, text, .. }, name) = (comment, board.graph.id(key));
    let refusal = |message: String, hint: &str| {
        Error::invalid(message).with_hint(format!("{hint}; nothing was rejected"))
    };
    if text.trim().is_empty() {
        return Err(refusal(format!("the comment on {path}:{line} is empty"), "give it a text"));
    }
    let objects = cx.repo()?.objects()?;
    let blob = match &comment.blob {
        Some(blob) => Some(diff::find_blob(&objects, blob)?.0),
        None => {
            let result = latest_result(cx, board, key)?;
            let (old, new) = (objects.tree_of(result.start)?, objects.tree_of(result.commit)?);
            let path = Path::new(path);
            let mut files = objects.diff(old, new, |_| false)?.into_iter();
            let changed = files.find(|file| file.new.as_ref().is_some_and(|(at, _)| at == path));
            let entry = match (side, changed) {
                (Side::New, _) => objects.entry(new, path),
                (Side::Old, Some(changed)) => changed.old.map(|(_, entry)| entry),
                (Side::Old, None) => objects.entry(old, path),
            };
            entry.map(|entry| entry.id)
        }
    };
    let version = if *side == Side::Old { "before" } else { "after" };
    let Some(blob) = blob.and_then(|blob| objects.blob(blob).ok()) else {
        return Err(refusal(
            format!("there is no file {path} {version} the change of `{name}`"),
            "name it as the diff does, from the top of the repository",
        ));
    };
    let contents = String::from_utf8_lossy(blob.content());
    let Some(found) = line.checked_sub(1).and_then(|index| contents.lines().nth(index)) else {
        return Err(refusal(
            format!("{path} has no line {line} {version} the change"),
            &format!("its lines count from 1 to {}", contents.lines().count()),
        ));
    };
    let more = if found.chars().nth(QUOTED_CHARS).is_some() { "…" } else { "" };
    Ok(printable(&format!("{found:.QUOTED_CHARS$}{more}")).replace('\n', " "))
}
