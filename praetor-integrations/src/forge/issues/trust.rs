//! Decides whether an issue may reach a model, and how much of it.

use super::{Act, Distrust, History, IssueText, Reading};
use crate::forge::threads::{self, RawComment, RawThread};
use crate::forge::{Result, visible};

/// `by_writer` says whether the issue's author may write.
pub(super) fn read(
    History { title, body, labelled, edits }: &History,
    comments: &[RawComment],
    by_writer: bool,
    is_writer: impl Fn(&str) -> Result<bool>,
) -> Result<Reading> {
    let is_writers = |act: &Act| act.by.as_deref().map_or(Ok(false), &is_writer);
    let labelled = match labelled {
        Some(act) if is_writers(act)? => act.at,
        _ => return Ok(Reading::Untrusted(Distrust::Label)),
    };
    let Some(edits) = edits else { return Ok(Reading::Untrusted(Distrust::EditsHidden)) };
    // Times are whole seconds, so an edit in the label's second may have come after it.
    for edit in edits.iter().filter(|edit| edit.at >= labelled) {
        if !is_writers(edit)? {
            return Ok(Reading::Untrusted(Distrust::Edited));
        }
    }
    // A team-mate's praetor has a writer's token, and posts an agent's words with it.
    let of_people = comments.iter().filter(|comment| !comment.is_marked()).cloned().collect();
    let heard = threads::of_writers(vec![RawThread::conversation(of_people)], &is_writer)?;
    let body = body.replace("\r\n", "\n");
    Ok(Reading::Trusted(IssueText {
        title: visible::characters(title).split_whitespace().collect::<Vec<_>>().join(" "),
        body: if by_writer { body } else { visible::markdown(&body) },
        comments: heard.into_iter().flat_map(|thread| thread.comments).collect(),
    }))
}
