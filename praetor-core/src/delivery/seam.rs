//! The public seam through which results become pull requests.

use std::fmt;
use std::time::SystemTime;

use crate::base::Error;
use crate::config::{Environment, Settings};
use crate::model::{CheckResult, Origin, Spending, TaskId};

type Result<T> = std::result::Result<T, DeliveryError>;

/// Turns results into pull requests on one repository, for `merge-strategy = "pr"`.
///
/// An implementation talks to a forge, or to any other review system, and decides nothing. The
/// runtime screens and checks each result, keeps held ones back, runs `git push`, takes in the
/// commits that people add, and bounds the rounds of repair. It names only commits that have passed.
///
/// Calls block, and come one at a time from a thread that holds up no task. Any call may come again
/// after an error or a crash, and must then double nothing. Branches are named without
/// `refs/heads/`, and commits by their full ids.
///
/// Give one to [`RuntimeBuilder::delivery`](crate::RuntimeBuilder::delivery).
pub trait Delivery: Send + Sync {
    /// Opens the pull request for a commit that has just been pushed, or brings the open one up to
    /// date with it. Returns `None` if there is no way to ask about it later. The runtime then
    /// looks for the work on the base branch.
    fn publish(&self, submission: &Submission) -> Result<Option<PullRequest>>;

    /// The latest pull request from `branch`, open or not. `number` is its number, if that is known.
    fn find(&self, branch: &str, number: Option<u64>) -> Result<Option<PullRequest>>;

    /// Closes a pull request whose task was cancelled or reset.
    fn close(&self, pull_request: &PullRequest) -> Result<()>;

    /// What stands against the submission's commit now. The text goes into a prompt, so leave out
    /// whatever comes from people who may not change the repository. Comments that are still open on
    /// the pull requests which this one [replaces](Submission::replaces) count too.
    fn objections(
        &self,
        _pull_request: &PullRequest,
        _submission: &Submission,
    ) -> Result<Vec<Objection>> {
        Ok(Vec::new())
    }

    /// Asks the forge to merge the submission's commit once its rules allow. This is called only
    /// under the `auto-merge` setting.
    fn merge(&self, _pull_request: &PullRequest, _submission: &Submission) -> Result<()> {
        Err(DeliveryError::refused("this delivery cannot merge"))
    }

    /// Whether the forge shows that the request to [merge](Delivery::merge) is no longer in force.
    /// The runtime then says so, and does not repeat the request.
    fn has_dropped_merge(&self, _pull_request: &PullRequest) -> Result<bool> {
        Ok(false)
    }

    /// Whether someone who may change the repository has requested changes, and has not approved
    /// since. The runtime then asks for no [merge](Delivery::merge) of a pull request that replaces it.
    fn has_request_for_changes(&self, _pull_request: &PullRequest) -> Result<bool> {
        Ok(false)
    }

    /// Takes back a request to [merge](Delivery::merge), if there is one. With `rejected`, it also
    /// takes back the word that this commit has passed.
    fn withhold(&self, _pull_request: &PullRequest, _rejected: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Says that a pull request must not be merged, since its `commit` holds one that people have
    /// forced off another branch. `why` is for its readers. The runtime closes it and opens another.
    fn supersede(&self, pull_request: &PullRequest, commit: &str, _why: &str) -> Result<()> {
        self.withhold(pull_request, Some(commit))
    }

    /// Whether an open pull request may come from `branch` or go into it. Unless this says no, the
    /// branch of a merged or superseded pull request stays on the remote.
    fn is_needed(&self, _branch: &str) -> Result<bool> {
        Ok(true)
    }

    /// What a person should know before pull requests go into `base`, one sentence each.
    fn warnings(&self, _base: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The values of `git push --push-option` for a submission's push.
    fn push_options(&self, _submission: &Submission) -> Vec<String> {
        Vec::new()
    }

    /// Settings for git when it pushes and fetches, as keys and values. They may hold a secret:
    /// git gets them in its environment, and they are not stored.
    fn git_config(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// The remote for which a [`Delivery`] is made.
#[non_exhaustive]
pub struct Remote<'a> {
    /// The URL to which git pushes. It may hold a password.
    pub url: &'a str,
    /// The command's settings.
    pub settings: &'a Settings,
    /// The command's environment.
    pub environment: &'a Environment,
}

/// A commit that has passed, and what there is to say about it.
///
/// Its title, its texts and the commands of its checks may be an agent's words. Post them so that
/// a forge does not act on them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Submission {
    /// The task's id.
    pub task: TaskId,
    /// The task's title.
    pub title: String,
    /// The task's own text.
    pub description: String,
    /// The tracker's item from which the task was imported.
    pub origin: Option<Origin>,
    /// What the agent said of its first result. Empty for a task that runs a command.
    pub summary: String,
    /// The agent that made the latest result.
    pub agent: String,
    /// The checks that ran on the commit's tree.
    pub checks: Vec<CheckResult>,
    /// Whether `prove` found that `verify` fails without the change.
    pub is_proved: bool,
    /// What should make its reader careful.
    pub cautions: Vec<crate::model::Caution>,
    /// The reviewing agent and its reason, if one has passed the work.
    pub review: Option<(String, String)>,
    /// What the task has cost so far.
    pub spent: Spending,
    /// The commit.
    pub commit: String,
    /// The branch on the remote that has it.
    pub branch: String,
    /// The branch to merge it into: the base branch, or that of the pull request it is stacked on.
    pub base: String,
    /// The latest commit of `base` that it holds.
    pub base_commit: String,
    /// The tip of `base`, with which a forge's CI may merge the commit before it tests it.
    pub base_tip: String,
    /// The number of its pull request, once that is known.
    pub number: Option<u64>,
    /// The number and the address of each of the task's pull requests that were
    /// [superseded](Delivery::supersede), oldest first.
    pub replaces: Vec<(u64, String)>,
    /// Whether the `merge-method` setting asks for one commit for each task.
    pub squash: bool,
    /// The ids of the objections that it answers, each with what the agent said.
    pub answers: Vec<(String, String)>,
}

/// A pull request as its forge has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PullRequest {
    /// Its number in the repository.
    pub number: u64,
    /// The address of its page.
    pub url: String,
    /// The commit at its head.
    pub head: String,
    /// The branch that it merges into.
    pub base: String,
    pub(super) state: State,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Open,
    Behind,
    Merged(String),
    Closed,
}

impl PullRequest {
    /// One that is open, with the commit `head`, for the branch `base`.
    pub fn open(
        number: u64,
        url: impl Into<String>,
        head: impl Into<String>,
        base: impl Into<String>,
    ) -> Self {
        Self { number, url: url.into(), head: head.into(), base: base.into(), state: State::Open }
    }

    /// It is open, and the forge will not merge it until it holds all of its base.
    #[must_use]
    pub fn behind(self) -> Self {
        Self { state: State::Behind, ..self }
    }

    /// It was merged, by any method, which left `commit` at the tip of its base.
    #[must_use]
    pub fn merged(self, commit: impl Into<String>) -> Self {
        Self { state: State::Merged(commit.into()), ..self }
    }

    /// It was closed without a merge.
    #[must_use]
    pub fn closed(self) -> Self {
        Self { state: State::Closed, ..self }
    }
}

/// Something on a pull request that its agent should put right or answer. Each goes to the agent
/// once, by its id, and is only ever part of a prompt.
#[derive(Clone, Debug)]
pub struct Objection {
    pub(super) id: String,
    pub(super) subject: String,
    pub(super) text: String,
    pub(super) kind: ObjectionKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ObjectionKind {
    Comment,
    Failure,
    InheritedFailure,
    UndecidedFailure,
}

impl Objection {
    /// A comment, with a few words on who made it and where, such as `ada on src/lib.rs:12`.
    pub fn comment(
        id: impl Into<String>,
        place: impl Into<String>,
        text: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            subject: place.into(),
            text: text.into(),
            kind: ObjectionKind::Comment,
        }
    }

    /// A CI job that has failed. Only the end of a long log is used.
    pub fn failure(id: impl Into<String>, job: impl Into<String>, log: impl Into<String>) -> Self {
        Self { id: id.into(), subject: job.into(), text: log.into(), kind: ObjectionKind::Failure }
    }

    /// A CI job that fails on the base's [commit](Submission::base_commit) or
    /// [tip](Submission::base_tip) too. It costs no round: the pull request is kept up to date with
    /// the base until the job passes.
    pub fn inherited_failure(job: impl Into<String>) -> Self {
        Self { kind: ObjectionKind::InheritedFailure, ..Self::failure("", job, "") }
    }

    /// Marks a [failure](Self::failure) whose job has yet to finish on the base. It goes to the
    /// agent only if that is still so after `base-ci-wait`.
    #[must_use]
    pub fn undecided(self) -> Self {
        Self { kind: ObjectionKind::UndecidedFailure, ..self }
    }
}

/// Why a call of a [`Delivery`] failed. Its words are shown and stored, so they must hold no secret.
#[derive(Clone, Debug)]
pub struct DeliveryError {
    pub(crate) fault: Fault,
    message: String,
}

/// Whose fault a [`DeliveryError`] is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The forge's, until this time if it has named one.
    Forge(Option<SystemTime>),
    Account,
    Request,
}

impl DeliveryError {
    /// The forge is down, or is rate limited `until` some time. All pull requests wait, and the
    /// runtime tries again by itself.
    pub fn unavailable(message: impl Into<String>, until: Option<SystemTime>) -> Self {
        Self { fault: Fault::Forge(until), message: message.into() }
    }

    /// The forge does not accept the token. All pull requests wait, and the person is told once.
    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self { fault: Fault::Account, message: message.into() }
    }

    /// The forge said no to this request. Only its task is concerned.
    pub fn refused(message: impl Into<String>) -> Self {
        Self { fault: Fault::Request, message: message.into() }
    }
}

impl From<Error> for DeliveryError {
    fn from(error: Error) -> Self {
        Self::refused(error.brief())
    }
}

impl fmt::Display for DeliveryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for DeliveryError {}
