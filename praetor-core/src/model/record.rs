//! What the store knows about a task. These types are a stored format: a field may be added with a
//! default, and never renamed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Contest, Doubt, Identity, Pull, Reason, Released, RemoteBranch, Revision, SpentBranch,
    Superseded,
};
use crate::model::{Evidence, Feedback, Gate, Id, Status, Task};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) status: Status,
    /// What the task's file said when praetor last looked. Anything else there is a person's edit.
    pub(crate) mirrored: Status,
    /// Tells a new task from an earlier one that had the same id.
    pub(crate) created: Option<Timestamp>,
    /// Its fingerprint when it was last done. A pending file with another holds a new task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) done_as: Option<String>,
    /// The run or merge that has it, while it is running.
    pub(crate) owner: Option<String>,
    /// Why it failed or waits.
    #[serde(deserialize_with = "Reason::read_stored")]
    pub(crate) reason: Option<Reason>,
    /// Every attempt that it ever began.
    pub(crate) attempts: u32,
    pub(crate) progress: Progress,
    /// Whether a person has reset it, so that it runs though the base branch has a result of it.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) was_reset: bool,
    /// Whether a person has rejected or reset its last result, which may still be on its branch.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) taken_back: bool,
    /// The tasks that hooks added when it ended.
    pub(crate) follow_ups: Vec<FollowUp>,
    /// Its branches on the remote whose pull requests may be open.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) remote_branches: Vec<RemoteBranch>,
    /// Those that are to be deleted once no pull request goes into them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) spent_branches: Vec<SpentBranch>,
}

impl Record {
    /// Whether its result is in the merge queue of the run or merge that has it.
    pub(crate) fn is_queued(&self) -> bool {
        use Reason::{AwaitsTurn, BaseIsMoving, InMergeQueue};
        let waits = matches!(
            self.reason,
            Some(InMergeQueue { .. } | BaseIsMoving { .. } | AwaitsTurn { .. })
        );
        waits && self.status == Status::Running && self.progress.rework.is_none()
    }

    /// What keeps it from going on by itself, if that is outside the run and needs no command.
    pub(crate) fn obstacle(&self) -> Option<&Reason> {
        let is_wanted = self.progress.land || self.progress.target == Some(Target::Checkout);
        let waits =
            self.status == Status::Pending || self.status == Status::PendingMerge && is_wanted;
        self.reason.as_ref().filter(|reason| waits && reason.is_obstacle(self.status))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FollowUp {
    pub(crate) id: String,
    /// Its nearest ancestor that is no follow-up.
    pub(crate) root: String,
    /// As [`Task::from_json`](crate::Task::from_json) takes it.
    pub(crate) task: serde_json::Value,
}

/// Everything that a reset forgets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    pub(crate) retries_used: u32,
    pub(crate) merge_attempts_used: u32,
    /// When its first attempt began. What it spent since then counts against its budget.
    pub(crate) began: Option<SystemTime>,
    pub(crate) stall: Stall,
    /// Chosen at the first attempt and kept, because a tree that began in the checkout may hold the
    /// user's uncommitted edits, and so must never be committed.
    pub(crate) target: Option<Target>,
    /// Whether its present result is to land without further waiting for a person.
    pub(crate) land: bool,
    /// Whether it ran with `merge-strategy = "auto"`, so that none of its results needs a person.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) automatic: bool,
    /// What a person has asked to land. It lasts until that merge has come to an end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Approval>,
    /// Why the result that a person approved had to be made again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) redone: Option<String>,
    /// Where its first result started. A result that is reworked on a newer base must still pass
    /// the checks of everything that landed since then.
    pub(crate) first_start: Option<Id>,
    /// Parents that were still unmerged when it started from their results, and those results.
    pub(crate) stacked_on: Vec<(String, Id)>,
    /// What the next attempt is to put right.
    pub(crate) rework: Option<Box<Rework>>,
    /// What people have said to its agent, oldest first.
    pub(crate) told: Vec<String>,
    /// How much of that its conversation holds.
    pub(crate) heard: usize,
    /// People's rejections of its present work, also those that a later attempt has answered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) rejections: Vec<Feedback>,
    /// What its agent needs to know before it can go on.
    pub(crate) question: Option<String>,
    /// The last result that passed.
    pub(crate) candidate: Option<Box<Candidate>>,
    /// What its last attempt left, if the task failed with that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failed_with: Option<Box<Unjudged>>,
    /// The task's fingerprint, while finished work of it waits to be judged. If a person rewrites
    /// the task meanwhile, that work no longer answers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) made_for: Option<String>,
    /// Whether it has been in no run's line since its last conflict, so that others could overtake it.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) has_lost_turn: bool,
    /// The files in which its results have conflicted with the base branch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) contested: Vec<String>,
    /// How many of its steps with hooks are over.
    pub(crate) steps: u32,
    /// What hooks keep for it, as the last of those steps left it.
    pub(crate) scratch: serde_json::Value,
    /// Whether it has ended, and the hooks for that have yet to.
    pub(crate) ending_due: bool,
    /// Its pull request, from when that has a branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pull: Option<Box<Pull>>,
    /// Why it has last made a further result for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<Box<Revision>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) released: Option<Box<Released>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) superseded: Option<Box<Superseded>>,
    /// Whether it ran with `stack`, so that the pull requests on top of its own can go on in any run.
    #[serde(skip_serializing_if = "is_false")]
    pub(crate) stacks: bool,
    /// Its candidates, if it has had several tries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) contest: Option<Box<Contest>>,
    /// Which of those all the rest describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) identity: Option<Identity>,
}

impl Progress {
    /// Gives up the task's work. What people have said about it goes to the next attempt, as messages.
    pub(crate) fn start_afresh(&mut self, task: &Task) {
        let Self { mut told, rejections, .. } = std::mem::take(self);
        told.extend(rejections.iter().map(|rejection| {
            format!(
                "I sent attempt {} back. Its work has been discarded since, but this still holds:\n{}",
                rejection.attempt,
                rejection.reason_for_agent()
            )
        }));
        // A command hears no messages, and no result passes while one is unheard.
        if task.run.is_none() {
            self.told = told;
        }
    }

    /// Whatever lands after this needs a person's word again, unless the task is automatic.
    pub(crate) fn end_approval(&mut self) {
        (self.land, self.approval, self.redone) = (self.automatic, None, None);
    }

    /// Whether a merge that a person asked for has yet to come to an end.
    pub(crate) fn is_being_merged(&self) -> bool {
        self.candidate.is_some() && (self.land || self.redone.is_some())
    }

    /// Whether its attempts are at a result that the merge queue or a pull request has handed back.
    pub(crate) fn is_being_repaired(&self) -> bool {
        (self.merge_attempts_used > 0 || self.is_for_pull_request()) && self.candidate.is_some()
    }

    /// Whether its work exists, and its next step only judges that.
    pub(crate) fn needs_only_judging(&self) -> bool {
        let from = self.rework.as_ref().map(|rework| &rework.from);
        matches!(from, Some(Resume::Review(_) | Resume::Check(_)))
    }

    /// Whether it has made work that has yet to pass, for no fault that is known to be its own.
    pub(crate) fn unjudged(&self) -> Option<&Unjudged> {
        match &self.rework.as_ref()?.from {
            Resume::Check(kept) | Resume::Rebase(kept) => Some(kept),
            _ => None,
        }
    }

    /// How many of its attempts were turned down and followed by another.
    pub(crate) fn retries(&self) -> u32 {
        self.retries_used.saturating_add(self.merge_attempts_used)
    }
}

/// A person's request to land one commit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) commit: Id,
    /// Whether it releases that commit's holds.
    pub(crate) accept_held: bool,
    /// Whether it extends to what is made of the commit if it does not merge.
    pub(crate) accept_repairs: bool,
}

/// What is known of a task's going round in circles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stall {
    /// The fingerprints of its latest rejected attempts.
    pub(crate) recent: Vec<String>,
    pub(crate) count: u32,
    /// Whether the next attempt starts a new conversation.
    pub(crate) afresh: bool,
    /// The agent that has taken the task over.
    pub(crate) agent: Option<String>,
    /// How often its prompt budget was halved.
    pub(crate) halvings: u32,
}

/// Where a task starts from, and where its result goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    Checkout,
    Branch(String),
    /// It starts from this branch as the remote has it, and gets there by a pull request.
    PullRequest(String),
}

impl Target {
    /// The base branch.
    pub(crate) fn branch(&self) -> Option<&str> {
        match self {
            Self::Checkout => None,
            Self::Branch(base) | Self::PullRequest(base) => Some(base),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rework {
    /// Oldest first. Empty if the work was only interrupted.
    pub(crate) feedback: Vec<Feedback>,
    pub(crate) from: Resume,
}

/// The files with which a further attempt begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resume {
    /// Where an earlier attempt stopped.
    Tree(Work),
    /// This commit, merged with the base branch as it is by then.
    Merge(Id),
    /// No further attempt: this result needs only its review, which was interrupted.
    Review(Box<Candidate>),
    /// No further attempt: this work is screened and checked on top of the base as it is by then.
    Check(Box<Unjudged>),
    /// This work on top of the base as it is by then, with which it conflicts.
    Rebase(Box<Unjudged>),
}

/// What an attempt left, with all that is needed to judge it again in another run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unjudged {
    pub(crate) work: Work,
    pub(crate) evidence: Evidence,
    /// The gates, and the other settings of checks, that its run had as flags.
    pub(crate) flagged_gates: Vec<Gate>,
    pub(crate) flags: Vec<(String, String)>,
    /// The gate that its start failed too, if that is why it waits.
    pub(crate) red_gate: Option<String>,
}

/// A tree, and where it came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    /// The commit that it builds on.
    pub(crate) start: Id,
    pub(crate) tree: Id,
    /// An earlier result of the task that it merges with `start`.
    pub(crate) resolves: Option<Id>,
    /// Files that began with conflict markers.
    pub(crate) conflicts: Vec<PathBuf>,
}

impl Work {
    /// A tree that resolves no earlier result.
    pub(crate) fn new(start: Id, tree: Id) -> Self {
        Self { start, tree, resolves: None, conflicts: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub(crate) work: Work,
    /// The commit under `refs/praetor/` that keeps it.
    pub(crate) kept: Id,
    /// Why a person must look at it first.
    pub(crate) held: Vec<String>,
    /// What hooks held against it at the last try to deliver it. They are asked anew at each.
    #[serde(default)]
    pub(crate) held_at_delivery: Vec<String>,
    pub(crate) agent: String,
    /// What that agent said of it, for its commit message. It is the agent's text, and untrusted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) summary: String,
    /// The names of the checks that it passed.
    pub(crate) checks: Vec<String>,
    /// The gates that it ran under, which it must pass to land as well.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) gates: Vec<Gate>,
    /// The `setup` command that those gates had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) setup: Option<String>,
    /// Whether no check was required of it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) unchecked: bool,
    /// What else should make its reader careful.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) doubts: Vec<Doubt>,
    /// Whether its `verify` failed without the change.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) is_proved: bool,
    /// Set if it changes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unchanged: Option<Unchanged>,
    /// The branch that holds it, once there is one, and the commit put there. People may add more.
    pub(crate) published: Option<(String, Id)>,
    /// Whether that commit may be pushed for a pull request: nothing holds it any more.
    #[serde(default, skip_serializing_if = "is_false")]
    pub(crate) is_cleared: bool,
}

/// What is known of a result that changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unchanged {
    /// The words "no changes", and the agent's answer.
    pub(crate) reason: String,
    /// Whether a model has reported that the task needs no change. That needs no merge. Any other
    /// result takes the usual way, on which scripts around `run` tasks and `mock` rely.
    pub(crate) is_reported: bool,
}

impl Candidate {
    /// A result that has yet to be checked.
    pub(crate) fn new(work: Work, kept: Id, agent: String) -> Self {
        let (held, held_at_delivery, checks, gates, setup, unchecked, unchanged, published) =
            Default::default();
        Self {
            work,
            kept,
            held,
            held_at_delivery,
            agent,
            summary: String::new(),
            checks,
            gates,
            setup,
            unchecked,
            doubts: Vec::new(),
            is_proved: false,
            unchanged,
            published,
            is_cleared: false,
        }
    }

    /// The commit that praetor made of it, without what people have added.
    pub(crate) fn commit(&self) -> Id {
        self.published.as_ref().map_or(self.kept, |(_, made)| *made)
    }
}

/// A move of the base branch, written down before it begins. One that somebody else made is written
/// down once it is found, and has `from` equal to `merge`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Landing {
    pub(crate) from: Id,
    pub(crate) merge: Id,
    /// The last commit of its batch, to which the branch moves, if that is not `merge`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) batch: Option<Id>,
    /// The candidate, by the commit that keeps it.
    pub(crate) kept: Id,
    /// The commit of the task's branch, if `merge` has its changes without having it as a parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) copy_of: Option<Id>,
    pub(crate) task: String,
    #[serde(default)]
    pub(crate) source: String,
    /// Later merges must not break this.
    pub(crate) verify: Option<String>,
    pub(crate) env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pool: Option<String>,
}

impl Landing {
    /// Its task's `verify`, as a check of a later tree.
    pub(crate) fn check(&self) -> Option<super::Check> {
        let name = format!("verify of {}", self.task);
        let verify = super::Check::verify(name, self.verify.clone()?, self.env.clone());
        Some(super::Check { pool: self.pool.clone(), ..verify })
    }

    pub(crate) fn of(source: &str, task: &Task, result: &Candidate, from: Id, merge: Id) -> Self {
        Self {
            from,
            merge,
            batch: None,
            kept: result.kept,
            copy_of: None,
            task: task.id.to_string(),
            source: source.into(),
            verify: task.verify.clone(),
            env: task.env.clone(),
            pool: task.pool.clone(),
        }
    }

    /// One that brings the commits of a remote in.
    pub(crate) fn of_no_task(source: &str, merge: Id) -> Self {
        let ((batch, copy_of, task, verify, env, pool), source) =
            (Default::default(), source.into());
        Self { from: merge, merge, batch, kept: merge, copy_of, task, source, verify, env, pool }
    }
}

/// Keeps the usual record short: `status` reads every one.
fn is_false(flag: &bool) -> bool {
    !flag
}
