//! Sorts what a forge holds against a pull request, and puts it into words for an agent.

use crate::base::{printable, text};
use crate::delivery::Objection;
use crate::delivery::seam::ObjectionKind;
use crate::model::{Feedback, Step};

/// The most bytes of logs in one round, over all jobs.
const LOG_BYTES: usize = 24_000;
/// The most bytes of one comment, and the most comments and jobs in one round. The rest come next.
const COMMENT_BYTES: usize = 8_000;
const MOST_COMMENTS: usize = 40;
const MOST_JOBS: usize = 6;

const ANSWER: &str = "Change what these comments ask for where they are right, and say why where \
                      you do not. Your final answer is posted as the reply to them.";

/// The objections that a task's agent has yet to see, and the failures that it cannot help.
#[derive(Default)]
pub(super) struct Objections {
    failures: Vec<Objection>,
    comments: Vec<Objection>,
    /// The jobs that still fail on a commit which the agent has left as it was.
    pub(super) unmended: Vec<String>,
    /// The jobs that fail on the base too.
    pub(super) inherited: Vec<String>,
    /// The jobs that fail, and whose verdict on the base is awaited.
    pub(super) undecided: Vec<String>,
}

impl Objections {
    /// `awaits_base` says whether there is still time for the base's CI to finish.
    pub(super) fn sort(all: Vec<Objection>, handled: &[String], awaits_base: bool) -> Self {
        let mut sorted = Self::default();
        for mut objection in all {
            objection.subject =
                format!("{:.200}", printable(&objection.subject).replace('\n', " "));
            match (objection.kind, handled.contains(&objection.id)) {
                (ObjectionKind::InheritedFailure, _) => sorted.inherited.push(objection.subject),
                (ObjectionKind::Comment, true) => {}
                (ObjectionKind::Comment, false) => sorted.comments.push(objection),
                (ObjectionKind::UndecidedFailure, false) if awaits_base => {
                    sorted.undecided.push(objection.subject)
                }
                (_, true) => sorted.unmended.push(objection.subject),
                (_, false) => sorted.failures.push(objection),
            }
        }
        sorted.failures.truncate(MOST_JOBS);
        sorted.comments.truncate(MOST_COMMENTS);
        sorted
    }

    pub(super) fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    /// What the agent is to be told, and the ids of those objections. `None` if nothing is new.
    pub(super) fn feedback(&self) -> Option<(Feedback, Vec<String>)> {
        let Self { failures, comments, .. } = self;
        let jobs = text::enumerate(failures.iter().map(|it| &it.subject));
        let reason = match (failures.len(), comments.len()) {
            (0, 0) => return None,
            (0, _) => "its pull request has review comments".into(),
            (_, 0) => format!("CI failed on its pull request: {jobs}"),
            _ => format!("its pull request has review comments, and CI failed there: {jobs}"),
        };
        let quoted = comments.iter().map(|Objection { subject, text, .. }| {
            let start = &text[..text.floor_char_boundary(COMMENT_BYTES)];
            format!("From {subject}:\n> {}", printable(start.trim()).replace('\n', "\n> "))
        });
        let hints = quoted.chain((!comments.is_empty()).then(|| ANSWER.into())).collect();
        let logs = failures.iter().map(|Objection { subject, text, .. }| {
            let cut = text.len().saturating_sub(LOG_BYTES / failures.len());
            format!("{subject}:\n{}\n", printable(text[text.ceil_char_boundary(cut)..].trim_end()))
        });
        let feedback =
            Feedback { hints, output: logs.collect(), ..Feedback::new(Step::PullRequest, reason) };
        Some((feedback, failures.iter().chain(comments).map(|it| it.id.clone()).collect()))
    }
}
