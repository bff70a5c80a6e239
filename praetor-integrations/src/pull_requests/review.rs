//! Finds the comments that wait for an answer, and posts the answers.
//!
//! An answer's key names the last comment that its agent saw. So the forge itself says what is
//! answered, and a comment that came during the repair is still new afterwards.

use std::collections::{HashMap, HashSet};

use praetor_core::pull_requests::{Objection, Submission};

use crate::forge::{self, Forge, Place, Subject, Thread, Verdict, inert};

const ANSWER: &str = "answer/";

/// One objection for each comment that asks for something and has no answer.
pub(super) fn unanswered(threads: &[Thread]) -> Vec<Objection> {
    let comments = threads.iter().flat_map(|thread| &thread.comments);
    let answered: HashSet<_> =
        comments.filter_map(|it| it.key.as_deref()?.strip_prefix(ANSWER)).collect();
    let mut objections = Vec::new();
    for thread in threads.iter().filter(|thread| !thread.resolved) {
        let place = match &thread.subject {
            Subject::Review(Verdict::Approved) => continue,
            Subject::Review(Verdict::ChangesRequested) => {
                "in a review that asks for changes".into()
            }
            Subject::Review(Verdict::Commented) => "in a review".into(),
            Subject::Conversation => "in the conversation".into(),
            Subject::Line { path, line: Some(line) } => format!("on {path}:{line}"),
            Subject::Line { path, line: None } => format!("on {path}"),
        };
        let last_answered =
            thread.comments.iter().rposition(|it| answered.contains(it.id.as_str()));
        let new = thread.comments.iter().skip(last_answered.map_or(0, |at| at + 1));
        for comment in new.filter(|it| it.key.is_none() && !it.text.trim().is_empty()) {
            objections.push(Objection::comment(
                &comment.id,
                format!("{}, {place}", comment.author),
                &comment.text,
            ));
        }
    }
    objections
}

/// Whether anyone's latest verdict asks for changes. An answer does not take that back.
pub(super) fn requests_changes(threads: &[Thread]) -> bool {
    let mut opposes = HashMap::new();
    for thread in threads {
        if let (Subject::Review(verdict), Some(summary)) =
            (&thread.subject, thread.comments.first())
            && *verdict != Verdict::Commented
        {
            opposes
                .insert(&summary.author, *verdict == Verdict::ChangesRequested && !thread.resolved);
        }
    }
    opposes.into_values().any(|it| it)
}

/// Answers once for each thread that the submission's agent was given comments from. The answer to one
/// of a replaced pull request goes to the open one, which is the one that people read.
pub(super) fn answer(forge: &dyn Forge, number: u64, submission: &Submission) -> forge::Result<()> {
    if submission.answers.iter().all(|(id, _)| id.starts_with("ci/")) {
        return Ok(());
    }
    let answer_to = |thread: &Thread, what: &str| {
        let mut comments = thread.comments.iter().rev();
        let (id, text) = comments
            .find_map(|comment| submission.answers.iter().find(|(id, _)| *id == comment.id))?;
        let mut body =
            format!("The agent has seen {what}, and the result is {:.10}.", submission.commit);
        if !text.trim().is_empty() {
            body += &format!(" It says:\n\n{}", inert(text, Place::Block));
        }
        Some((format!("{ANSWER}{id}"), body))
    };
    for (replaced, url) in &submission.replaces {
        for thread in forge.threads(*replaced)? {
            if let Some((key, body)) = answer_to(&thread, &format!("a comment on {url}")) {
                forge.comment(number, &key, &body)?;
            }
        }
    }
    for thread in forge.threads(number)? {
        if let Some((key, body)) = answer_to(&thread, "this") {
            forge.reply(number, &thread, &key, &body)?;
        }
    }
    Ok(())
}
