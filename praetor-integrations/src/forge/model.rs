//! What a forge is told and what it answers, in terms that every forge shares.

/// A pull request to open.
#[derive(Clone, Copy, Debug)]
pub struct NewPullRequest<'a> {
    /// The branch with the change.
    pub head: &'a str,
    /// The branch to merge it into.
    pub base: &'a str,
    /// The client makes the title inert.
    pub title: &'a str,
    /// Markdown, whose untrusted parts the caller has made inert. Cut to the forge's limit.
    pub body: &'a str,
}

/// The parts of a pull request to change, each as in [`NewPullRequest`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Update<'a> {
    /// A new title.
    pub title: Option<&'a str>,
    /// A new body.
    pub body: Option<&'a str>,
    /// A new branch to merge into.
    pub base: Option<&'a str>,
}

/// A pull request as the forge has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PullRequest {
    /// Its number in the repository.
    pub number: u64,
    /// The address of its page.
    pub url: String,
    /// Its description, which people may have edited.
    pub body: String,
    /// Open, merged or closed.
    pub state: State,
    /// The branch with the change.
    pub head: String,
    /// The commit at its head. It can lag a push by some seconds.
    pub head_commit: String,
    /// The branch that it merges into.
    pub base: String,
    /// What the merge left at the tip of the base, by any method. Set only once merged.
    pub merge_commit: Option<String>,
    /// How it stands to its base.
    pub mergeability: Mergeability,
}

/// Where a pull request is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Neither merged nor closed.
    Open,
    /// Merged into its base, which need not be the default branch.
    Merged,
    /// Closed without a merge.
    Closed,
}

/// How a pull request stands to its base. Checks and approvals play no part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mergeability {
    /// The forge has not worked it out, or the pull request is not open.
    Unknown,
    /// It merges cleanly. GitHub says this of a head that is behind too, unless a rule forbids that.
    Clean,
    /// It merges cleanly, but lacks commits of its base.
    Behind,
    /// It conflicts. Gitea says this while it is still checking too, so confirm it with git.
    Conflict,
}

/// How the forge merges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMethod {
    /// With a merge commit.
    Merge,
    /// As one new commit.
    Squash,
}

/// A commit status to post.
#[derive(Clone, Copy, Debug)]
pub struct Status<'a> {
    /// The name by which a branch's rules can require it.
    pub name: &'a str,
    /// The result.
    pub state: CheckState,
    /// One line, cut to the forge's limit.
    pub description: &'a str,
}

/// The result of a check, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckState {
    /// It passed, or was skipped.
    Passed,
    /// It has no verdict: it is waiting, running or cancelled.
    Pending,
    /// It failed.
    Failed,
}

/// A commit status or a check run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// Differs for each run of the check.
    pub id: String,
    /// The status's context, or the check run's name.
    pub name: String,
    /// The result.
    pub state: CheckState,
    /// What it says of itself.
    pub description: String,
    /// The address of its page.
    pub url: Option<String>,
    pub(super) origin: Origin,
}

/// What reported a check, and so where its log is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Status {
        commit: String,
    },
    CheckRun {
        id: u64,
        is_actions_job: bool,
        has_annotations: bool,
        has_ended: bool,
        workflow: Option<String>,
    },
}

impl Check {
    /// What tells its job from others, on any commit: its name, with its workflow if that is known.
    pub fn job(&self) -> String {
        match &self.origin {
            Origin::CheckRun { workflow: Some(file), .. } => format!("{} ({file})", self.name),
            _ => self.name.clone(),
        }
    }

    /// Whether a verdict is still to come. A run that was cancelled is pending too, but gives none.
    pub fn is_running(&self) -> bool {
        self.state == CheckState::Pending
            && !matches!(self.origin, Origin::CheckRun { has_ended: true, .. })
    }
}

/// The worst state among `checks`. No checks at all, or a missing `required` one, is pending.
///
/// A required name may have `*` for any text, as on Gitea.
pub fn overall(checks: &[Check], required: &[String]) -> CheckState {
    let reported = |name: &String| checks.iter().any(|check| matches(name, &check.name));
    let worst = checks.iter().map(|check| check.state).max().unwrap_or(CheckState::Pending);
    if required.iter().all(reported) { worst } else { worst.max(CheckState::Pending) }
}

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    let found =
        |name| middle.split('*').try_fold(name, |name: &str, part| Some(name.split_once(part)?.1));
    between.and_then(found).is_some()
}

/// Comments that belong together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// Stable, and unique in the pull request.
    pub id: String,
    /// What the comments are about.
    pub subject: Subject,
    /// Someone marked the thread resolved, or the review was dismissed.
    pub resolved: bool,
    /// The code has changed since. On Gitea a change to any file counts, so the comments may still
    /// apply.
    pub outdated: bool,
    /// Oldest first, and never empty.
    pub comments: Vec<Comment>,
}

/// What a thread is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The pull request as a whole. All of its conversation is one thread.
    Conversation,
    /// A review, whose first comment is its summary. That may be empty.
    Review(Verdict),
    /// A place in the change.
    Line {
        /// The file. Empty if only someone without write access named it.
        path: String,
        /// The line when the comment was made, unless it is about the whole file.
        line: Option<u64>,
    },
}

/// What a review concludes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The change may be merged.
    Approved,
    /// The change must be mended first.
    ChangesRequested,
    /// Neither.
    Commented,
}

/// What one writer said.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comment {
    /// Stable, and unique in the pull request.
    pub id: String,
    /// The writer's login.
    pub author: String,
    /// Markdown.
    pub text: String,
    /// Set if praetor posted the comment, to the key that it gave. A comment that the token's
    /// owner wrote by hand has none.
    pub key: Option<String>,
}

/// What a forge requires before it merges into a branch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// Whether any rule covers the branch.
    pub protected: bool,
    /// The names of the checks that must pass.
    pub required_checks: Vec<String>,
    /// Whether a head must hold all of its base. `None` if the token may not see that rule.
    pub up_to_date: Option<bool>,
    /// Whether merges go through a queue, which runs the required checks on the merged tree.
    pub queue: bool,
}

impl Rules {
    /// Whether the forge can land a tree that nobody checked. `None` if the token cannot tell.
    pub fn can_land_unchecked(&self) -> Option<bool> {
        match self.queue {
            true => Some(self.required_checks.is_empty()),
            false => self.up_to_date.map(|required| !required),
        }
    }
}
