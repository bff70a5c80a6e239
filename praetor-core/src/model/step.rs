//! What goes into a step of a task and what comes out: an attempt, its checks, and its review.
//!
//! All of it is owned and serialisable, so a step can run wherever a worker is. Trees and commits
//! are named by id.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use praetor_turn::{Image, Usage};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{
    Candidate, CheckResult, EventKind, Feedback, Id, Layer, Reason, Task, TaskId, View, Work,
};

/// Names one attempt among all of a project.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct AttemptId {
    pub(crate) source: String,
    #[serde(deserialize_with = "task_id")]
    pub(crate) task: TaskId,
    /// Counts every attempt that the task ever had, from 1.
    pub(crate) number: u32,
    /// The candidate whose work it makes or reworks, if the task has had several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) candidate: Option<u32>,
}

fn task_id<'de, D: Deserializer<'de>>(text: D) -> Result<TaskId, D::Error> {
    String::deserialize(text)?.parse().map_err(D::Error::custom)
}

/// The settings that a job brings to a worker. Those that only a user may set are not among them:
/// they widen the sandbox or name a program, so the worker has its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct JobSettings(pub(crate) Vec<(String, Layer, Value)>);

/// What every step is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StepSpec {
    /// The attempt that the step is, or whose result it judges.
    pub(crate) attempt: AttemptId,
    pub(crate) session: String,
    pub(crate) title: String,
    /// The file that defines the task, for hooks to name. Within the project, it is relative.
    pub(crate) file: Option<PathBuf>,
    /// What git in the sandbox calls the commit that the work starts from, and the task's own.
    pub(crate) base: String,
    pub(crate) branch: String,
    /// How many of the task's attempts were turned down and followed by another, and the last why.
    pub(crate) retries: u32,
    pub(crate) last_failure: Option<String>,
    /// What counts against the task's budget so far, if it has one.
    pub(crate) spent: Vec<Usage>,
    pub(crate) settings: JobSettings,
}

/// A registered agent, and the model that it is to use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AgentSpec {
    pub(crate) name: String,
    pub(crate) model: Option<String>,
}

/// Who does the work of an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Performer {
    Agent(AgentSpec),
    /// The task's `run` command.
    Command(String),
}

/// One attempt: an executor works on a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AttemptSpec {
    pub(crate) step: StepSpec,
    pub(crate) work: Work,
    /// The commit that holds the project's guidance and MCP servers for agents.
    pub(crate) trusted: Id,
    pub(crate) performer: Performer,
    pub(crate) prompt: String,
    /// The images that come with the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<Image>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) allowed_tools: Vec<String>,
    pub(crate) denied_tools: Vec<String>,
    /// Whether the task's source has a place for tasks that the agent proposes.
    pub(crate) may_propose: bool,
    /// Whether it goes on in the session's conversation, in place of the task's own.
    pub(crate) in_session_conversation: bool,
    /// How many of the messages from people that conversation holds.
    pub(crate) heard: usize,
    /// Whether it goes on if a service does not come up, so that the executor can mend that.
    pub(crate) may_lack_services: bool,
}

/// How an attempt ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AttemptOutcome {
    /// `None` if the attempt could not begin.
    pub(crate) evidence: Option<Evidence>,
    /// Set unless the executor and the hooks all succeeded.
    pub(crate) setback: Option<Setback>,
    /// [`Check::services`] or [`Check::setup`], if the setback is that one of those failed.
    pub(crate) unready: Option<Check>,
    pub(crate) talk: Talk,
}

/// What an attempt left. It is stored with work that has yet to pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Evidence {
    pub(crate) tree: Id,
    /// The commit that keeps `tree` under `refs/praetor/`.
    pub(crate) kept: Id,
    /// Changes that could not be imported.
    pub(crate) refused: Vec<String>,
    /// New paths that ignore rules kept out of `tree`.
    pub(crate) left_out: Vec<String>,
    /// The agent that gave the final answer, and that answer.
    pub(crate) agent: String,
    pub(crate) answer: String,
    /// Whether that agent says `RESULT: PASS` when asked to, if only a worker could tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reports_result: Option<bool>,
}

impl Evidence {
    /// That of a result which has passed the screen.
    pub(crate) fn of(result: &Candidate) -> Self {
        let (refused, left_out) = Default::default();
        let is_reported = result.unchanged.as_ref().is_some_and(|it| it.is_reported);
        let answer = if is_reported { "RESULT: PASS".into() } else { result.summary.clone() };
        Self {
            tree: result.work.tree,
            kept: result.kept,
            refused,
            left_out,
            agent: result.agent.clone(),
            answer,
            reports_result: result.unchanged.as_ref().map(|it| it.is_reported),
        }
    }
}

/// Where an executor's exchange with people stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Talk {
    /// How many of their messages its conversation holds.
    pub(crate) heard: usize,
    pub(crate) question: Option<String>,
}

/// Why a step, and with it the attempt, did not succeed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Setback {
    /// Another attempt may do better.
    Rejected(Feedback),
    /// No further attempt can.
    Fatal(Feedback),
    /// It goes on later from where it is, for a reason that costs no attempt.
    Paused(Reason),
    /// It cannot begin in this run, for a reason that costs no attempt.
    Postponed(Reason),
    /// It was cut off, which says nothing about the task.
    Interrupted,
}

impl Setback {
    pub(crate) fn objection(&self) -> Option<&Feedback> {
        match self {
            Self::Rejected(feedback) | Self::Fatal(feedback) => Some(feedback),
            _ => None,
        }
    }

    pub(crate) fn feedback_mut(&mut self) -> Option<&mut Feedback> {
        match self {
            Self::Rejected(feedback) | Self::Fatal(feedback) => Some(feedback),
            _ => None,
        }
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(feedback) | Self::Fatal(feedback) => f.write_str(&feedback.reason),
            Self::Paused(reason) | Self::Postponed(reason) => reason.fmt(f),
            Self::Interrupted => f.write_str("it was interrupted"),
        }
    }
}

/// Checks to run on a tree, in order, up to the first required one that fails.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChecksSpec {
    pub(crate) step: StepSpec,
    pub(crate) subject: Subject,
    pub(crate) checks: Vec<Check>,
    /// The command that comes before each check.
    pub(crate) setup: Option<String>,
    /// The paths in which the tree may redefine a gate. A task's `may_change` covers only its own
    /// changes, so a tree that has several tasks' results has none.
    pub(crate) may_change: Vec<String>,
}

/// A tree to check, and the history that git is to show around it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Subject {
    /// The trusted commit, which is shown as the base branch.
    pub(crate) start: Id,
    pub(crate) tree: Id,
    /// The task's commit, which is either on top of `start` with that tree or to be merged with it.
    pub(crate) commit: Id,
    /// Whether people have added commits, which a check of the history has yet to see.
    pub(crate) was_added_to: bool,
    /// How many results the merge queue has merged into the tree; 0 outside the merge queue.
    pub(crate) batch: usize,
}

impl Subject {
    /// One task's commit, on top of `start`.
    pub(crate) fn new(start: Id, tree: Id, commit: Id) -> Self {
        Self { start, tree, commit, was_added_to: false, batch: 0 }
    }
}

/// A task's `verify`, or a gate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Check {
    pub(crate) name: String,
    pub(crate) command: String,
    pub(crate) required: bool,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) is_gate: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) bash: bool,
    pub(crate) view: Option<View>,
    /// What to add to its failure, if a person may not expect it to run.
    pub(crate) origin: Option<String>,
    /// How often it runs again on the same tree before its failure counts.
    pub(crate) reruns: u64,
    /// Whether it has failed on this tree already, so that a pass is a flake.
    pub(crate) has_failed: bool,
    /// Whether it runs even if it has passed on this tree before.
    pub(crate) is_fresh: bool,
    /// Whether its runs leave no events, since its failure is no fault.
    pub(crate) is_quiet: bool,
    /// The pool of workers that runs it, if not the run's.
    pub(crate) pool: Option<String>,
}

impl Check {
    pub(crate) fn verify(name: String, command: String, env: BTreeMap<String, String>) -> Self {
        Self { name, command, required: true, env, ..Self::default() }
    }

    /// The task's `verify`, if it has one.
    pub(crate) fn verify_of(name: String, task: &Task) -> Option<Self> {
        let verify = Self::verify(name, task.verify.clone()?, task.env.clone());
        Some(Self { pool: task.pool.clone(), ..verify })
    }

    /// A check that passes if `setup` does.
    pub(crate) fn setup() -> Self {
        Self { is_gate: true, ..Self::verify("setup".into(), "true".into(), BTreeMap::new()) }
    }

    /// A check that passes if the services come up.
    pub(crate) fn services() -> Self {
        Self { name: "services".into(), command: "true # services".into(), ..Self::setup() }
    }

    /// Whether the two run alike, whatever they are called.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (&self.command, &self.env, self.bash, self.view, self.is_gate, &self.pool)
            == (&other.command, &other.env, other.bash, other.view, other.is_gate, &other.pool)
    }
}

/// What a list of checks made of a tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChecksOutcome {
    /// The failure of a required check, or of the set-up.
    pub(crate) failure: Option<Failure>,
    /// The last run of each check that was reached.
    pub(crate) results: Vec<CheckResult>,
    /// Why a person must look at the tree all the same. Each completes the words "it …".
    pub(crate) held: Vec<String>,
}

impl ChecksOutcome {
    pub(crate) fn cancelled() -> Self {
        let feedback = Feedback::new(super::Step::Check, "the checks were cancelled");
        let failure =
            Failure { feedback, check: Check::default(), timed_out: false, judges_change: false };
        Self { failure: Some(failure), ..Self::default() }
    }
}

/// How a tree failed its checks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) feedback: Feedback,
    /// [`Check::services`] or [`Check::setup`] if that failed before it.
    pub(crate) check: Check,
    pub(crate) timed_out: bool,
    /// Whether the check asked git what has changed. It may then fail just because nothing has.
    pub(crate) judges_change: bool,
}

/// One review: an agent judges a tree that it cannot change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReviewSpec {
    pub(crate) step: StepSpec,
    pub(crate) work: Work,
    /// The commit that holds the project's guidance for agents.
    pub(crate) trusted: Id,
    pub(crate) reviewer: AgentSpec,
    pub(crate) prompt: String,
    /// The labels of the changes in the prompt, if it is to choose one in place of giving a verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) choices: Vec<String>,
}

/// How a review ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReviewOutcome {
    /// `None` for a clear pass, or a clear choice.
    pub(crate) setback: Option<Setback>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) preference: Option<Preference>,
}

/// A reviewer's choice among changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preference {
    /// The change's label.
    pub(crate) choice: String,
    #[serde(default)]
    pub(crate) reason: String,
}

/// The agent that is to do a piece of work.
#[derive(Clone, Debug)]
pub(crate) struct Picked {
    pub(crate) name: String,
    /// The announcement, if it stands in for the one that was asked for.
    pub(crate) switch: Option<EventKind>,
}
