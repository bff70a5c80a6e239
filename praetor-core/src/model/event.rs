//! The one record of what happened. Every report is made from it.

use std::time::SystemTime;

use praetor_turn as turn;
use praetor_turn::{AgentError, Phase, Usage};
use serde::{Deserialize, Serialize};

use crate::model::{
    CheckResult, Feedback, Outcome, Proposal, Role, Status, TaskFilter, WorkerStatus,
};

/// Something that happened, as it was committed to the store. Its JSON is a line of `praetor events`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its number in the project's log, which grows with each event of any source. Pass it to
    /// [`Runtime::events_after`](crate::Runtime::events_after) to resume from here.
    pub seq: u64,
    /// When it happened.
    #[serde(with = "rfc3339")]
    pub time: SystemTime,
    /// The [name](crate::Source::name) of its source. Empty if it concerns the whole project.
    pub source: String,
    /// The id of the task that it concerns, if any.
    pub task: Option<String>,
    /// The [candidate](crate::Candidates) of that task that it concerns, from 1. The events of a
    /// task's candidates are interleaved. Those after the choice have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidate: Option<u32>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// Times in UTC, with the microseconds that the store keeps.
mod rfc3339 {
    use std::time::SystemTime;

    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{:.6}", Timestamp::try_from(*time).unwrap_or_default()))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
        let time: Timestamp = String::deserialize(from)?.parse().map_err(de::Error::custom)?;
        let elapsed = time.as_duration().try_into().ok();
        let time = elapsed.and_then(|elapsed| SystemTime::UNIX_EPOCH.checked_add(elapsed));
        time.ok_or_else(|| de::Error::custom("the time is before 1970"))
    }
}

/// What an [`Event`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A run begins to dispatch.
    #[non_exhaustive]
    RunStarted {
        /// The id of its process.
        process: u32,
        /// What it is held to.
        limits: Limits,
        /// How it is set up.
        #[serde(default)]
        runner: Runner,
    },
    /// A run that stays up has nothing to do for now.
    Drained,
    /// It has work again.
    Woke,
    /// A person has stopped the run from starting tasks.
    Paused,
    /// It starts tasks again.
    Resumed,
    /// A person has a message for a task's agent.
    #[non_exhaustive]
    Told {
        /// The message.
        text: String,
    },
    /// An agent needs a person's answer to go on.
    #[non_exhaustive]
    Asked {
        /// The question.
        question: String,
    },
    /// An agent suggests a further task.
    Proposed(Proposal),
    /// A person has decided on a proposal.
    #[non_exhaustive]
    Decided {
        /// Its id.
        proposal: String,
        /// Whether it is now a task.
        accepted: bool,
    },
    /// A run has nothing left to do.
    #[non_exhaustive]
    RunFinished {
        /// How it left its tasks.
        outcome: Outcome,
    },
    /// Every task of the source is pending again, and its spending counts from here.
    SourceReset,
    /// An agent that the run will use has said how it signs in.
    #[non_exhaustive]
    SignedIn {
        /// The agent's name.
        agent: String,
        /// Such as `login` or `api-key`.
        auth: String,
    },
    /// A task's status changed.
    #[non_exhaustive]
    Status {
        /// The status before.
        from: Status,
        /// The status now.
        to: Status,
        /// Why it failed or waits.
        reason: Option<String>,
    },
    /// A session takes a task on.
    #[non_exhaustive]
    AttemptStarted {
        /// Counts every attempt that the task ever had, from 1.
        attempt: u32,
        /// The session's name.
        session: String,
        /// The agent's name; `run` for a task that runs a command.
        agent: String,
    },
    /// A session takes on an attempt that has gone on at a worker since an earlier run began it.
    #[non_exhaustive]
    AttemptAdopted {
        /// The attempt.
        attempt: u32,
        /// The session's name.
        session: String,
        /// The agent's name; `run` for a task that runs a command.
        agent: String,
    },
    /// The workers that a run knows of are now these.
    #[non_exhaustive]
    Workers {
        /// All of them, by name.
        workers: Vec<WorkerStatus>,
    },
    /// No worker has taken a task's next step yet.
    #[non_exhaustive]
    AwaitsWorker {
        /// Why not.
        reason: String,
    },
    /// A worker has taken a task's attempt, checks or review.
    #[non_exhaustive]
    Assigned {
        /// The worker's name.
        worker: String,
        /// `attempt`, `checks`, `review`, or `probe` of an agent that was down.
        step: String,
    },
    /// A turn entered a phase.
    #[non_exhaustive]
    Phase {
        /// The phase.
        phase: Phase,
    },
    /// An agent called a tool.
    #[non_exhaustive]
    ToolCalled {
        /// The tool's name.
        tool: String,
    },
    /// Such a call has its result.
    ToolReturned,
    /// An agent spent tokens.
    #[non_exhaustive]
    Spent {
        /// The agent's name.
        agent: String,
        /// What it was doing.
        role: Role,
        /// What it spent.
        usage: Usage,
    },
    /// A turn ended without an answer.
    #[non_exhaustive]
    AgentFailed {
        /// The agent's name.
        agent: String,
        /// What it was doing.
        role: Role,
        /// The class of the failure.
        class: turn::ErrorKind,
        /// What happened.
        reason: String,
    },
    /// A request failed, and the turn pauses before it makes the request again.
    #[non_exhaustive]
    Retrying {
        /// When the pause ends.
        until: SystemTime,
        /// What happened.
        reason: String,
    },
    /// Another agent serves in place of the one that was asked for.
    #[non_exhaustive]
    Switched {
        /// The one that was asked for.
        from: String,
        /// The one that serves.
        to: String,
        /// The class of the first one's failure.
        class: turn::ErrorKind,
        /// What happened to it.
        reason: String,
    },
    /// An agent gets no work until its provider's usage limit ends, or its provider answers again.
    #[non_exhaustive]
    Parked {
        /// The agent's name.
        agent: String,
        /// When it gets work again.
        until: SystemTime,
        /// What the provider said.
        reason: String,
    },
    /// A budget has passed its warning threshold, or is spent.
    #[non_exhaustive]
    Budget {
        /// `task` or `run`.
        scope: String,
        /// Whether it is spent.
        spent: bool,
        /// Where it stands.
        message: String,
    },
    /// A task's attempts keep failing in the same way.
    #[non_exhaustive]
    Stalled {
        /// The share of the latest attempts that were alike.
        similarity: f64,
        /// How many were compared.
        window: u64,
        /// What follows.
        action: StallAction,
    },
    /// A prompt was put together.
    #[non_exhaustive]
    Prompted {
        /// Whom it is for.
        role: Role,
        /// That agent's name.
        agent: String,
        /// Its size.
        bytes: usize,
        /// What was cut or left out to fit its budget.
        cut: Vec<String>,
    },
    /// What an attempt left is safe under a ref.
    #[non_exhaustive]
    Imported {
        /// The attempt.
        attempt: u32,
        /// The ref, under `refs/praetor/`.
        reference: String,
        /// The commit that it names.
        commit: String,
    },
    /// An attempt wrote files that are no part of its result, since they are ignored.
    #[non_exhaustive]
    LeftOut {
        /// The first of those files and folders.
        paths: Vec<String>,
        /// How many more there are.
        more: usize,
    },
    /// A task is done with no changes, and so with no commit.
    #[non_exhaustive]
    Unchanged {
        /// The base branch, unless the result was for the checkout.
        branch: Option<String>,
        /// The words "no changes", and what its agent said.
        reason: String,
    },
    /// `verify` or a gate has run.
    Checked(CheckResult),
    /// A check has failed, and then passed on the same tree.
    #[non_exhaustive]
    Flaked {
        /// `verify`, or the gate's name.
        name: String,
        /// The shell command.
        command: String,
    },
    /// For `prove`, `verify` has run on the starting tree with only the result's tests.
    #[non_exhaustive]
    Proved {
        /// The shell command.
        command: String,
        /// Whether it failed there, as it should.
        failed_before: bool,
        /// The end of its output, if it failed.
        output: String,
    },
    /// A reviewer gave its verdict.
    #[non_exhaustive]
    Reviewed {
        /// The agent's name.
        reviewer: String,
        /// Whether it was a clear pass.
        passed: bool,
        /// Whether its answer held no clear verdict.
        unreadable: bool,
        /// The reviewer's reason, or why its answer did not count.
        reason: String,
    },
    /// A result passed every check and goes to delivery.
    #[non_exhaustive]
    Accepted {
        /// The attempt.
        attempt: u32,
        /// What its agent said of it.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        summary: String,
    },
    /// A person has read a waiting result, or is rejecting it.
    #[non_exhaustive]
    Read {
        /// The attempt that made it.
        attempt: u32,
        /// The commit that it builds on.
        start: String,
        /// Its own commit.
        commit: String,
    },
    /// A result was turned down.
    Rejected(Feedback),
    /// A candidate has given its session up.
    #[non_exhaustive]
    CandidateEnded {
        /// Whether it passed every check, and so can be chosen.
        passed: bool,
    },
    /// One of a task's candidates has become its result.
    #[non_exhaustive]
    Chosen {
        /// The candidate, from 1.
        number: u32,
        /// The attempt that made its result.
        attempt: u32,
        /// The agent that made it; `run` for a command.
        agent: String,
        /// Why it was chosen.
        reason: String,
    },
    /// A task's pull request is open, or has a new commit that passed.
    #[non_exhaustive]
    Published {
        /// The branch on the remote.
        branch: String,
        /// The commit.
        commit: String,
        /// The address of the pull request, if the forge has named one.
        url: Option<String>,
    },
    /// The merge queue takes a result on.
    MergeStarted,
    /// The base branch holds a result.
    #[non_exhaustive]
    Merged {
        /// The branch.
        branch: String,
        /// The merge commit.
        commit: String,
        /// The later commit of its batch that was checked in its place, if it was not checked itself.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        checked_as: Option<String>,
    },
    /// Work has begun to wait for something outside the run, such as a base branch that fails a
    /// gate. It goes on by itself once that is past.
    #[non_exhaustive]
    Obstructed {
        /// What is in the way, and the remedy.
        reason: String,
    },
    /// Something that a person should know, though the run goes on.
    #[non_exhaustive]
    Notice {
        /// What.
        message: String,
    },
}

/// How a run is set up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Runner {
    /// Its name, which no other run has.
    pub id: String,
    /// How many sessions it may have.
    pub sessions: u64,
    /// The level of its sandboxes.
    pub sandbox: String,
    /// The commit that its work starts from, if there is one.
    pub revision: Option<String>,
    /// Its choice of tasks, if it takes only those and what they need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Box<TaskFilter>>,
}

/// What a run is held to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// The names of the gates that every result must pass.
    pub required_gates: Vec<String>,
    /// The budget of the plan, or else of the run, in dollars; 0 for none.
    pub plan_dollars: f64,
    /// The budget of each task.
    pub task_dollars: f64,
    /// Whether a spent budget stops work.
    pub enforced: bool,
}

/// What follows a stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StallAction {
    /// The fallback agent takes the task over.
    Fallback,
    /// The next attempt has half the prompt budget.
    BudgetReduced,
    /// The task fails.
    MarkFailed,
}

impl Event {
    /// Reorders events so that those of each attempt by a candidate stand together, where it began.
    pub fn by_attempt(events: &[Self]) -> Vec<&Self> {
        let mut began = std::collections::HashMap::new();
        let places = events.iter().enumerate().map(|(place, event)| {
            let Some(number) = event.candidate else { return (place, event) };
            let start = began.entry((&event.task, number)).or_insert(place);
            if matches!(event.kind, EventKind::AttemptStarted { .. }) {
                *start = place;
            }
            (*start, event)
        });
        let mut placed: Vec<_> = places.collect();
        placed.sort_by_key(|(place, _)| *place);
        placed.into_iter().map(|(_, event)| event).collect()
    }
}

impl EventKind {
    pub(crate) fn switched(from: &str, to: &str, cause: &AgentError) -> Self {
        Self::Switched {
            from: from.into(),
            to: to.into(),
            class: cause.kind,
            reason: cause.to_string(),
        }
    }
}
