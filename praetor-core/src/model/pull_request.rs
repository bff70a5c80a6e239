//! What the store knows about a task's pull request. Like a record, it is a stored format.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Arrival, Feedback, Id, Progress, Reason, Record, Resume, Status, Target};
use crate::base::{Error, Result};

/// A branch on the remote that holds a task's results, and the pull request from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pull {
    pub(crate) branch: String,
    /// `None` until it is open, and on a forge that praetor cannot ask.
    pub(crate) number: Option<u64>,
    pub(crate) url: Option<String>,
    /// What the agent said of the first result.
    pub(crate) summary: String,
    /// The commits that passed and are on the remote, oldest first.
    pub(crate) passed: Vec<Id>,
    /// The branch's tip on the remote, when praetor last pushed it or took it in.
    pub(crate) head: Option<Id>,
    /// The commit that the forge was last told has passed.
    pub(crate) published: Option<Id>,
    /// The branch that praetor last chose for it to merge into.
    pub(crate) base: String,
    /// Whether people have put commits on it.
    pub(crate) was_added_to: bool,
    /// Whether a person has rejected its head, and the forge has yet to hear of that.
    pub(crate) is_rejected: bool,
    /// The tree that a person last rejected there. It does not pass again.
    pub(crate) rejected: Option<Id>,
    /// Whether the forge may have a request to merge it.
    pub(crate) is_merge_asked: bool,
    /// Whether the forge has dropped that request, which praetor then does not make again unasked.
    pub(crate) is_merge_dropped: bool,
    /// The address of a pull request that this replaces, if a person had requested changes there and
    /// nobody has asked for auto-merge since.
    pub(crate) opposed_on: Option<String>,
    /// A head whose CI has failed while the base's still ran, and when that was first seen.
    pub(crate) undecided: Option<(Id, SystemTime)>,
    /// The ids of the objections to which its agent has made a result.
    pub(crate) handled: Vec<String>,
    /// Those whose answers have yet to be posted, each with its answer.
    pub(crate) answers: Vec<(String, String)>,
    pub(crate) merged: Option<MergedAs>,
    /// The tip of its branch that was merged, if the merge bears that out.
    pub(crate) merged_head: Option<Id>,
    /// Those of `passed` that its branch no longer had when it was merged.
    pub(crate) dropped: Vec<Id>,
    /// Whether it is given up for a new one. Recording that ends it, so this is never stored.
    #[serde(skip)]
    pub(crate) is_superseded: bool,
}

impl Pull {
    /// Notes, as it is merged, which of the commits that passed were no part of that.
    pub(crate) fn note_dropped(&mut self, was_merged: impl Fn(Id) -> bool) {
        self.dropped = self.passed.iter().copied().filter(|it| !was_merged(*it)).collect();
    }
}

/// What a task has left behind because its history held a commit that people had dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Superseded {
    /// Its earlier results, on which other tasks may be stacked.
    pub(crate) commits: Vec<Id>,
    /// Whether people had put commits on those, whose changes its result now carries.
    pub(crate) was_added_to: bool,
    /// The number and the address of each of its earlier pull requests, oldest first.
    pub(crate) pulls: Vec<(u64, String)>,
    /// What kept the last of those from auto-merge, as in [`Pull`]. The next one begins with that.
    pub(crate) is_merge_dropped: bool,
    pub(crate) opposed_on: Option<String>,
}

/// A branch on the remote that has served its purpose, and is to be deleted if it is still at `tip`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SpentBranch {
    pub(crate) branch: RemoteBranch,
    pub(crate) tip: Id,
}

/// How a pull request was merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MergedAs {
    /// The base branch, or the branch of a parent's pull request.
    pub(crate) into: String,
    /// What the merge left at the tip of that branch.
    pub(crate) commit: Id,
}

/// A branch on the remote whose pull request may be open. It outlasts a reset, so that the pull
/// request of a result that was taken back gets closed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RemoteBranch {
    pub(crate) name: String,
    /// The base branch, which says which remote it is.
    pub(crate) base: String,
}

/// Why a task that has a pull request makes a further result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Revision {
    /// The task's count of attempts when this began. While that stays, no agent has had a part.
    pub(crate) attempts: u32,
    /// The message of its commit, unless an agent has a part. Empty for the task's usual one.
    pub(crate) message: String,
    /// The ids of the objections that its agent is given.
    pub(crate) objections: Vec<String>,
}

/// A revision to begin.
pub(crate) struct Revise {
    pub(crate) revision: Revision,
    /// What its agent is told, if it needs one. That costs a round.
    pub(crate) feedback: Option<Feedback>,
    pub(crate) from: Resume,
}

/// The last result that was cleared for pushing, and the holds that people have released so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Released {
    pub(crate) start: Id,
    pub(crate) tree: Id,
    pub(crate) causes: Vec<String>,
}

/// What telling the forge of a withdrawal has achieved, also if it then failed.
#[derive(Default)]
pub(crate) struct Withdrawn {
    /// The branches that have no open pull request any more.
    pub(crate) closed: Vec<RemoteBranch>,
    /// The spent branches that are deleted, or are to stay for good.
    pub(crate) settled: Vec<SpentBranch>,
    /// Whether the forge knows that the pull request's head is rejected.
    pub(crate) is_rejection_told: bool,
    /// Set if the task was cancelled too late.
    pub(crate) landed: Option<(Box<Pull>, Arrival)>,
}

impl Progress {
    pub(crate) fn is_for_pull_request(&self) -> bool {
        matches!(self.target, Some(Target::PullRequest(_)))
    }

    /// Gives its agent all its rounds again, and another try at what it has not mended.
    pub(crate) fn renew_rounds(&mut self) {
        self.merge_attempts_used = 0;
        if let Some(pull) = &mut self.pull {
            (pull.handled, pull.rejected) = (Vec::new(), None);
        }
    }

    /// Forgets people's objections to auto-merge, as a person asks for it.
    pub(crate) fn allow_auto_merge(&mut self) {
        if let Some(pull) = &mut self.pull {
            (pull.is_merge_dropped, pull.opposed_on) = (false, None);
        }
        if let Some(superseded) = &mut self.superseded {
            (superseded.is_merge_dropped, superseded.opposed_on) = (false, None);
        }
    }

    /// Whether people have put commits on its pull request, or on one that this has replaced.
    pub(crate) fn was_added_to(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.was_added_to)
            || self.superseded.as_ref().is_some_and(|it| it.was_added_to)
    }

    /// Its results that were given up for the sake of their history.
    pub(crate) fn superseded_commits(&self) -> &[Id] {
        self.superseded.as_ref().map_or(&[], |it| &it.commits)
    }

    /// Whether it has a result for a pull request, and is making a further one.
    pub(crate) fn is_being_revised(&self) -> bool {
        self.is_for_pull_request() && self.candidate.is_some() && self.rework.is_some()
    }
}

impl Record {
    /// Whether its result is for a pull request, and what happens next is up to the forge.
    pub(crate) fn awaits_forge(&self) -> bool {
        let (waits, progress) =
            (matches!(self.status, Status::PendingMerge | Status::MergeFailed), &self.progress);
        let is_on_its_way =
            |result: &super::Candidate| result.is_cleared || progress.pull.is_some();
        waits
            && progress.is_for_pull_request()
            && progress.candidate.as_deref().is_some_and(is_on_its_way)
    }

    /// Whether it is cancelled only because its pull request was closed, which people may undo.
    pub(crate) fn was_closed(&self) -> bool {
        self.status == Status::Cancelled && self.reason == Some(Reason::PullRequestClosed)
    }

    /// Fails if its work is in a parent's pull request, where taking this task back cannot reach it.
    pub(crate) fn require_own_pull_request(&self) -> Result<()> {
        let Some(Reason::MergedIntoParent { parent }) = &self.reason else { return Ok(()) };
        Err(Error::invalid(format!(
            "its work is merged into the branch of {parent}, and lands with that"
        ))
        .with_hint(format!("revert it on that branch, or reject or cancel {parent}")))
    }

    /// Whether its latest work only brings together what exists, with no agent's part in that.
    pub(crate) fn is_being_updated(&self) -> bool {
        self.progress.revision.as_ref().is_some_and(|it| it.attempts == self.attempts)
    }

    /// Whether a revision has failed, which trying again would only repeat.
    pub(crate) fn has_failed_revision(&self) -> bool {
        matches!(self.reason, Some(Reason::RevisionFailed { .. }))
    }

    /// Its branches on the remote whose results a person has cancelled or reset.
    pub(crate) fn abandoned_branches(&self) -> impl Iterator<Item = &RemoteBranch> {
        let own = self.progress.pull.as_ref().filter(|_| self.status != Status::Cancelled);
        self.remote_branches.iter().filter(move |it| own.is_none_or(|pull| pull.branch != it.name))
    }

    /// Whether it has, or may have, a pull request into `branch` that is open or can be reopened.
    pub(crate) fn may_merge_into(&self, branch: &str) -> bool {
        let is_live = self.status != Status::Cancelled || self.was_closed();
        let pull = self.progress.pull.as_ref().filter(|it| is_live && it.merged.is_none());
        // After a crash, one may be open of which there is no record yet.
        self.owes_withdrawal() || pull.is_some_and(|it| it.base == branch || it.base.is_empty())
    }

    /// Whether the forge has yet to hear of something that a person has taken back.
    pub(crate) fn owes_withdrawal(&self) -> bool {
        self.abandoned_branches().next().is_some()
            || self.progress.pull.as_ref().is_some_and(|pull| pull.is_rejected)
    }
}
