//! Why a task waits or failed, and why a run left ready tasks undone.
//!
//! [`Reason`] is a stored format: a variant may be added, and none renamed. Code decides by the
//! variant. The words are in `reason_text`, and only people read them.

use std::time::SystemTime;

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::evidence::without;
use super::{Feedback, Id, Status, Step};

/// Why a task is where it is. A field called `name` is what commands call the task in question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Reason {
    /// An import has made it done or cancelled, and takes that back if its tracker does.
    ByTracker {
        why: String,
    },
    // A pending task that has not started.
    DependencyFailed,
    BeingWritten,
    MaxPending {
        most: u64,
    },
    StepLimit {
        setting: String,
        most: u64,
    },
    BudgetSpent {
        budget: String,
    },
    RateLimited {
        agent: String,
        until: SystemTime,
    },
    ProviderDown {
        agent: String,
        cause: String,
        until: SystemTime,
    },
    ToolServerDown {
        /// What people call it.
        server: String,
        cause: String,
        until: SystemTime,
    },
    /// A local server does not start on `tree`, which has no task's unmerged work.
    ToolServerBroken {
        server: String,
        how: String,
        remedy: String,
        tree: Id,
    },
    AgentAtCap {
        agent: String,
        most: usize,
    },
    AwaitsAgent,
    AgentDown {
        error: String,
    },
    /// The disk is full, or descriptors have run out.
    Shortage {
        error: String,
    },
    PathsOverlap {
        other: String,
    },
    ParentNotInCheckout {
        parent: String,
        base: String,
    },
    ParentUncommitted {
        parent: String,
        base: String,
    },
    ParentWithdrawn {
        parent: String,
        name: String,
        base: String,
    },
    /// It holds only while `parent` is unmerged. `obstacle` follows the parent's id in the words.
    CannotStack {
        parent: String,
        obstacle: String,
    },
    HeldByHook {
        objection: String,
    },

    // A pending task whose attempt goes on later.
    BudgetRanOut {
        error: String,
    },
    UnheardMessage,
    /// The agent changed files apart from the copies in which their earlier changes were set aside.
    CopyConflicts {
        files: String,
    },
    ToolServerLost {
        server: String,
    },
    Question {
        question: String,
    },
    ParentDidNotLand {
        parent: String,
    },

    /// Its kept work conflicts with the base, which has moved since the attempt.
    Outgrown {
        objection: String,
    },

    // A running task whose result is in the merge queue, or on its way back there.
    InMergeQueue {
        base: String,
    },
    BaseIsMoving {
        base: String,
    },
    AwaitsTurn {
        files: String,
    },

    /// A task or a result that waits for the base to pass its checks.
    RedBase(Box<RedGate>),

    // A result that waits for a person.
    Held {
        causes: Vec<String>,
        name: String,
    },
    /// It holds only while a parent is unmerged.
    BuildsOn {
        parents: String,
    },
    Redone {
        why: String,
        name: String,
    },
    BranchMoved {
        approved: Id,
        name: String,
    },
    EmptyResult {
        answer: String,
    },
    CheckoutEdited {
        files: String,
    },
    EditsInTheWay {
        files: String,
    },
    GatesUnreadable {
        base: String,
        error: String,
    },
    GitBusy {
        operation: String,
        base: String,
    },
    GitLocked {
        lock: String,
    },

    // A result that is for a pull request.
    /// Only `asker`, and not the user, wants it pushed.
    PullRequestNotAllowed {
        asker: String,
    },
    /// Its history has a commit that a person has forced off the branch `from`.
    HoldsDropped {
        from: String,
    },
    AwaitsPush,
    InPullRequest {
        note: Option<String>,
    },
    /// The forge is down or rate limited, or else does not take the token.
    ForgeUnusable {
        error: String,
        is_temporary: bool,
    },
    ForgeRefused {
        error: String,
    },
    ParentNotPushed {
        parents: String,
    },
    SeveralParents {
        parents: String,
    },
    ParentCancelled {
        parent: String,
        name: String,
    },
    MergedIntoParent {
        parent: String,
    },
    /// It was merged into its parent's branch, and a person has taken it off that.
    TakenOffParent {
        parent: String,
        name: String,
    },
    /// Its history has a commit that was forced off `from`, and only a person can move it from there.
    NeedsRebase {
        from: String,
        objection: String,
        branch: String,
        name: String,
    },
    RemoteBranchGone {
        branch: String,
        remote: String,
    },
    RoundsUsed {
        objection: String,
        rounds: u64,
    },
    /// The task runs a command, which cannot read an objection.
    NeedsPerson {
        objection: String,
    },
    NotMended {
        jobs: String,
    },
    RevisionFailed {
        cause: Box<Reason>,
    },
    /// The result after a person's rejection is the rejected one.
    RejectedUnchanged,
    PullRequestClosed,

    // A task that failed, or whose merge did.
    Rejected {
        step: Step,
        objection: String,
        /// The part of the objection that only a person is told.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        private: Option<String>,
    },
    BranchGone {
        branch: String,
        kept: Id,
    },
    WorktreeEdited {
        folder: String,
        files: String,
    },
    WouldDropCommits {
        objection: String,
    },
    NoAgentForRepair {
        objection: Option<String>,
        cause: Box<Reason>,
    },
    HostError {
        error: String,
    },
    /// The result is checked out in `folder`, for a person to put right.
    HandedOver {
        cause: Box<Reason>,
        folder: String,
        base: String,
        name: String,
    },

    /// A task that is done, and changed nothing.
    Unchanged {
        answer: String,
    },

    // Reports derive these from the graph, so none is stored.
    Needs {
        parents: String,
    },
    MarkedBlocked,
    WaitsFor {
        parents: String,
        also: Option<Box<Reason>>,
    },
    OtherRunsAlone {
        other: String,
    },
    RunsAlone,
    RunnerGone,
    BeingJudged,
    BeingDelivered,
    AwaitsMerge,

    /// Words from a store of schema 1, which kept nothing else.
    Words {
        text: String,
    },
}

/// A base that fails a gate, `setup` or the start of a service, without any task's change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RedGate {
    /// What people call it.
    pub(crate) base: String,
    /// `None` if it is no commit that they know.
    pub(crate) commit: Option<Id>,
    pub(crate) tree: Id,
    /// The tree of the branch or the checkout then. That is `tree`, unless the task is stacked.
    pub(crate) seen: Id,
    pub(crate) gate: String,
    pub(crate) command: String,
    pub(crate) objection: String,
    /// Whether the task's `verify` is another gate's command. Two such tasks would wait for each other.
    pub(crate) mends_another: bool,
}

impl Reason {
    /// Whether it names something outside the run that may go away with no word to praetor.
    pub(crate) fn is_obstacle(&self, status: Status) -> bool {
        match self {
            Self::RedBase(_) | Self::ToolServerBroken { .. } => true,
            Self::BuildsOn { .. }
            | Self::ParentWithdrawn { .. }
            | Self::CheckoutEdited { .. }
            | Self::EditsInTheWay { .. }
            | Self::GatesUnreadable { .. }
            | Self::GitBusy { .. }
            | Self::GitLocked { .. } => status == Status::PendingMerge,
            _ => false,
        }
    }

    pub(crate) fn rejected(feedback: Feedback) -> Self {
        Self::Rejected {
            step: feedback.step,
            objection: feedback.reason,
            private: feedback.private,
        }
    }

    /// Its words for an agent, or for a script that may pass them on.
    pub(crate) fn for_agent(&self) -> String {
        match self {
            Self::Rejected { objection, private, .. } => without(objection, private.as_deref()),
            other => other.to_string(),
        }
    }

    /// Reads the reason of a record of any schema.
    pub(super) fn read_stored<'de, D: Deserializer<'de>>(
        stored: D,
    ) -> Result<Option<Self>, D::Error> {
        match Value::deserialize(stored)? {
            Value::String(text) => {
                Ok(Some(Self::from_schema_1(&text).unwrap_or(Self::Words { text })))
            }
            other => serde_json::from_value(other).map_err(D::Error::custom),
        }
    }

    /// Migrates the three reasons that lapse by themselves.
    fn from_schema_1(text: &str) -> Option<Self> {
        if let Some(rest) = text.strip_prefix("cannot start on top of ") {
            let (parent, obstacle) = rest.split_at(rest.find([':', ','])?);
            return Some(Self::CannotStack { parent: parent.into(), obstacle: obstacle.into() });
        }
        if let Some(rest) = text.strip_prefix("it builds on ") {
            let parents = rest.strip_suffix(", which must be merged first")?;
            return Some(Self::BuildsOn { parents: parents.into() });
        }
        let (agent, until) = text.split_once(" is rate limited until ")?;
        let until = until.parse::<Timestamp>().ok()?.try_into().ok()?;
        Some(Self::RateLimited { agent: agent.into(), until })
    }
}

/// What can keep a run from starting tasks that are ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Halt {
    /// The budget of the run or the plan is spent.
    Budget,
    /// Their agent is rate limited for longer than `max-wait`.
    RateLimit,
    /// Their agent cannot run, or an MCP server refuses its token.
    AgentDown,
    /// The plan's `timeout` has passed.
    TimeLimit,
    /// The plan has had its `max-iterations` or `max-transitions`.
    StepLimit,
    /// Their agent's provider or an MCP server was down for longer than `max-wait`.
    Outage,
    /// Without their changes, the base fails a gate or an MCP server does not start.
    RedBase,
    /// The forge is down, is rate limited or does not take the token, so pull requests wait.
    Forge,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Record;

    fn stored(reason: Value) -> serde_json::Result<Option<Reason>> {
        serde_json::from_value::<Record>(serde_json::json!({"reason": reason}))
            .map(|record| record.reason)
    }

    #[test]
    fn words_of_schema_1_keep_their_text_and_those_that_lapse_gain_their_kind() {
        for (text, kind) in [
            ("cannot start on top of a.1: its branch praetor/a.1 is gone", "cannot_stack"),
            ("cannot start on top of a, which conflicts in x: y; merge it first", "cannot_stack"),
            ("it builds on a, b, which must be merged first", "builds_on"),
            ("claude is rate limited until 2031-05-06T07:08:09Z", "rate_limited"),
            ("the command printed: the API is rate limited until noon", "words"),
            ("it builds on sand", "words"),
        ] {
            let reason = stored(text.into()).unwrap().unwrap();
            assert_eq!(reason.to_string(), text);
            let written = serde_json::to_value(&reason).unwrap();
            assert_eq!(written["kind"], kind);
            assert_eq!(stored(written).unwrap(), Some(reason));
        }
    }

    #[test]
    fn a_reason_from_a_newer_version_is_refused_and_not_guessed_at() {
        assert_eq!(stored(Value::Null).unwrap(), None);
        assert!(stored(serde_json::json!({"kind": "invented_later"})).is_err());
    }
}
