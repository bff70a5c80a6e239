//! Opens a merge request on GitLab with nothing but git's push options.

use praetor_core::pull_requests::Submission;

use super::description;
use crate::forge::{Place, inert};

pub(super) const NOT_FOLLOWED: &str = "merge requests on GitLab are opened, but not followed: no CI \
    log or review reaches an agent, and a task is done once the base branch has its work";

/// Git sends each option in a packet of at most 65,520 bytes.
const BODY_BYTES: usize = 30_000;

pub(super) fn push_options(submission: &Submission) -> Vec<String> {
    let body = description::body(submission);
    // An option is one line, and GitLab reads `\n` in a description as a line break. One that an
    // agent wrote must not become a line of its own, which could be a quick action.
    let body = body[..body.floor_char_boundary(BODY_BYTES)]
        .replace("\\n", "\\\u{2060}n")
        .replace('\n', "\\n");
    vec![
        "merge_request.create".into(),
        format!("merge_request.target={}", submission.base),
        format!("merge_request.title={}", inert(&submission.title, Place::Title)),
        format!("merge_request.description={body}"),
    ]
}
