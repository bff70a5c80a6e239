//! Clients for the pull requests and issues of GitHub, Gitea and Forgejo.
//!
//! [`Repository::discover`] finds the forge, [`Token::find`] its token, and [`connect`] gives a
//! [`Forge`]. Text that praetor did not write goes through [`inert`] before it is posted.

mod client;
mod discovery;
mod error;
mod gitea;
mod github;
mod http;
mod issues;
mod log;
mod model;
mod text;
mod threads;
mod token;
mod visible;

use std::fmt::Debug;
use std::panic::RefUnwindSafe;

use praetor_core::sandbox::Upstream;

use self::client::Client;
use self::gitea::Gitea;
use self::github::GitHub;
use self::http::Http;

pub(crate) use client::MAX_BODY_BYTES;
pub use discovery::{Kind, Repository};
pub use error::{Error, Result};
pub use issues::{Blocker, Distrust, Issue, IssueState, IssueText, IssueTracker, Reading};
pub(crate) use model::matches;
pub use model::{
    Check, CheckState, Comment, MergeMethod, Mergeability, NewPullRequest, PullRequest, Rules,
    State, Status, Subject, Thread, Update, Verdict, overall,
};
pub use text::{Place, inert};
pub(crate) use text::{cut, pattern};
pub use token::Token;
#[cfg(any(test, fuzzing))]
pub(crate) use visible::fuzz as fuzz_hidden_text;

/// The pull requests and issues of one repository.
///
/// Every call blocks, so make it on a thread that is not running async tasks. Every call may be
/// repeated after an error or a crash without doubling anything. Branches are named without
/// `refs/heads/`, and commits by their full ids.
pub trait Forge: IssueTracker + Debug + Send + Sync + RefUnwindSafe {
    /// The login of the token's owner.
    fn user(&self) -> Result<String>;

    /// The open pull request from the repository's own branch `head`, or else the newest closed or
    /// merged one. A fork's branch of the same name does not count. Gitea cannot search by head, so
    /// of its closed ones only the 200 that changed last are looked at.
    fn find(&self, head: &str) -> Result<Option<PullRequest>>;

    /// Whether an open pull request comes from a branch of this name, or goes into it.
    fn is_in_use(&self, branch: &str) -> Result<bool>;

    /// Opens a pull request, or returns the one that is open from that head, unchanged.
    ///
    /// A closed or merged one does not stop a new one: ask [`find`](Self::find) first to see it.
    fn create(&self, new: &NewPullRequest<'_>) -> Result<PullRequest>;

    /// A pull request as it is now.
    fn read(&self, number: u64) -> Result<PullRequest>;

    /// Changes the parts that `update` sets.
    fn update(&self, number: u64, update: &Update<'_>) -> Result<()>;

    /// Closes a pull request, unless it is closed or merged already.
    fn close(&self, number: u64) -> Result<()>;

    /// Posts a commit status, which replaces an earlier one of the same name.
    fn set_status(&self, commit: &str, status: &Status<'_>) -> Result<()>;

    /// The latest statuses and check runs of a commit, praetor's own among them. See [`overall`].
    fn checks(&self, commit: &str) -> Result<Vec<Check>>;

    /// Why a check failed, in at most `limit` bytes: its annotations and the end of its log, or
    /// else its description.
    fn failure_log(&self, check: &Check, limit: usize) -> Result<String>;

    /// The reviews, line comments and conversation of a pull request.
    ///
    /// Only the text of people with write access is returned, less what they quote from anyone
    /// else. A thread with no such text is left out. praetor's answers are in the threads that they
    /// answer, wherever the forge shows them.
    ///
    /// In a Gitea organisation with a team that only reads, telling writers from readers takes the
    /// token of its owner, or of their team-mate. Whoever cannot be told is left out.
    fn threads(&self, number: u64) -> Result<Vec<Thread>>;

    /// Answers in `thread`, or in the conversation where the forge cannot, unless the token's owner
    /// has posted under `key` on this pull request before.
    ///
    /// `key` comes back as [`Comment::key`]. It is made of ASCII letters, digits and `_.:/=+-`, as
    /// the ids of threads and comments are.
    fn reply(&self, number: u64, thread: &Thread, key: &str, body: &str) -> Result<()>;

    /// Adds to the conversation, once for each `key`, as [`reply`](Self::reply) does.
    fn comment(&self, number: u64, key: &str, body: &str) -> Result<()>;

    /// Asks the forge to merge `head` when the branch's rules allow, through its queue if it has
    /// one. With nothing to wait for, it merges at once.
    ///
    /// Refused if the pull request's head is another commit. A forge may keep the request when a
    /// writer pushes later, so cancel it before pushing, and when the head has moved.
    fn auto_merge(&self, number: u64, head: &str, method: MergeMethod) -> Result<()>;

    /// Withdraws [`auto_merge`](Self::auto_merge), if it is in force.
    fn cancel_auto_merge(&self, number: u64) -> Result<()>;

    /// Whether an open pull request, for which [`auto_merge`](Self::auto_merge) was asked, shows that
    /// the request is gone: a person cancelled it, or the queue ejected it. Gitea shows only the first.
    fn has_dropped_auto_merge(&self, number: u64) -> Result<bool>;

    /// What the forge requires before it merges into `branch`.
    fn rules(&self, branch: &str) -> Result<Rules>;
}

/// A client for `repository`, which reaches it through `upstream`. Nothing is sent yet.
pub fn connect(
    repository: &Repository,
    token: Token,
    upstream: Upstream,
) -> Result<Box<dyn Forge>> {
    let http = Http::new(repository, token, upstream)?;
    match repository.kind {
        Kind::GitHub => Ok(Box::new(Client::new(GitHub::new(http, repository)))),
        Kind::Gitea => Ok(Box::new(Client::new(Gitea::new(http, repository)))),
        Kind::GitLab => Err(token::no_client()),
    }
}
