//! What a forge says of an issue.

use jiff::Timestamp;

use crate::forge::Comment;

/// An issue as a list has it. Anyone may have written its text, so only the client sees that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Issue {
    /// Its number in the repository.
    pub number: u64,
    /// Open, or how it ended.
    pub state: IssueState,
    /// The names of its labels, less the one by which it was listed.
    pub labels: Vec<String>,
    /// The logins of those to whom it is assigned.
    pub assignees: Vec<String>,
    /// `OWNER/NAME`, as the forge has it today.
    pub(in crate::forge) repository: String,
    pub(in crate::forge) is_pull_request: bool,
    /// `None` for a bot, or a lost or imported account.
    pub(in crate::forge) author: Option<String>,
    pub(in crate::forge) title: String,
    pub(in crate::forge) body: String,
    pub(in crate::forge) updated: Timestamp,
    /// Whether the list says that its body was never edited.
    pub(in crate::forge) is_unedited: bool,
    /// How many comments it has.
    pub(in crate::forge) comments: u64,
    /// These two are false if the forge says that there are none.
    pub(in crate::forge) may_have_blockers: bool,
    pub(in crate::forge) may_have_sub_issues: bool,
}

/// Where an issue is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IssueState {
    /// It is not closed.
    Open,
    /// It was closed as completed, or with no reason. A pull request was merged.
    Completed,
    /// It was closed as not planned, or as a duplicate. A pull request was closed without a merge.
    Dropped,
}

/// An issue, or on Gitea a pull request, for which another waits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blocker {
    /// Its number in its own repository. Gitea gives 0 for one that the token may not see.
    pub number: u64,
    /// `OWNER/NAME`, if it is in another repository.
    pub elsewhere: Option<String>,
    /// Open, or how it ended.
    pub state: IssueState,
    /// Whether it is a pull request.
    pub is_pull_request: bool,
}

impl Blocker {
    pub(in crate::forge) fn of(waiting: &Issue, blocker: Issue) -> Self {
        let Issue { number, repository, state, is_pull_request, .. } = blocker;
        let elsewhere = Some(repository).filter(|name| *name != waiting.repository);
        Self { number, elsewhere, state, is_pull_request }
    }
}

/// What may reach a model of an issue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    /// A writer has chosen this text.
    Trusted(IssueText),
    /// Nothing may.
    Untrusted(Distrust),
}

/// The text of an issue. If a stranger wrote it, what its page does not show is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IssueText {
    /// One line.
    pub title: String,
    /// Markdown.
    pub body: String,
    /// What writers have added, oldest first, and nothing of praetor's.
    pub comments: Vec<Comment>,
}

/// Why an issue's text is not trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distrust {
    /// No writer is known to have applied the label.
    Label,
    /// Someone other than a writer edited it after it was labelled, or in the same second.
    Edited,
    /// Someone other than a writer opened it, and the forge hides whether they have edited it.
    EditsHidden,
}

/// An issue's text, and what was done to the issue up to the time when that was read, or later.
#[derive(Debug)]
pub(in crate::forge) struct History {
    pub(in crate::forge) title: String,
    pub(in crate::forge) body: String,
    /// The last time that the label was applied, and not after the text was read.
    pub(in crate::forge) labelled: Option<Act>,
    /// The edits of the title and of the body. `None` if the forge hides some.
    pub(in crate::forge) edits: Option<Vec<Act>>,
}

/// Who did something, and when.
#[derive(Debug)]
pub(in crate::forge) struct Act {
    /// `None` for a bot, or a lost or imported account.
    pub(in crate::forge) by: Option<String>,
    pub(in crate::forge) at: Timestamp,
}
