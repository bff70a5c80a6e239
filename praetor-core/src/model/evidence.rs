//! What was found of a result: how its checks ended, and why it was turned down.

use serde::{Deserialize, Serialize};

use super::{Check, LineComment, Subject};
use crate::base::failure_line;

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckOutcome {
    /// It exited with 0.
    Passed,
    /// It passed on this very tree before, and did not run again.
    Remembered,
    /// It exited with something else.
    Failed,
    /// It was stopped at its time limit.
    TimedOut,
}

/// One run of `verify` or of a gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckResult {
    /// `verify`, or the gate's name.
    pub name: String,
    /// The shell command.
    pub command: String,
    /// Whether its failure rejects the result.
    pub required: bool,
    /// The id of the tree that it ran on.
    pub tree: String,
    /// How it ended.
    pub outcome: CheckOutcome,
    /// Its exit code, if it had one.
    pub exit_code: Option<i32>,
    /// How long it took.
    pub millis: u64,
    /// If it did not pass: the first failures in its output and the end, with a line for each gap.
    pub output: String,
    /// Whether it failed, and so runs again on the same tree. Only the last run counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// Whether it passed after it had failed on the same tree.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    /// How many results the tree held, if the merge queue checked several together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
}

impl CheckResult {
    pub(crate) fn new(check: &Check, subject: Subject, outcome: CheckOutcome) -> Self {
        Self {
            name: check.name.clone(),
            command: check.command.clone(),
            required: check.required,
            tree: subject.tree.to_string(),
            outcome,
            exit_code: None,
            millis: 0,
            output: String::new(),
            repeated: false,
            flaky: false,
            batch: Some(subject.batch).filter(|results| *results > 1),
        }
    }

    /// The index of the first line of its output that looks like a failure.
    pub fn failure_line(&self) -> Option<usize> {
        failure_line(&self.output)
    }

    /// Whether it passed, now or before.
    pub fn passed(&self) -> bool {
        matches!(self.outcome, CheckOutcome::Passed | CheckOutcome::Remembered)
    }
}

/// The step of a task's life at which a result was turned down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// Preparing the prompt or the workspace, before any agent ran.
    Setup,
    /// The agent or the `run` command.
    Execute,
    /// The post-task hook.
    Hook,
    /// The screen for changes that a task may not make.
    Screen,
    /// `verify` or a gate.
    Check,
    /// The reviewing agent.
    Review,
    /// A conflict, or a check of the merged tree.
    Merge,
    /// A person, with `praetor reject`.
    Person,
    /// CI or the reviewers of its pull request.
    PullRequest,
    /// `prove`: its `verify` passes without the change too.
    Prove,
}

/// Why a result was turned down. The next attempt is told all of it, except what the reason says
/// of the host's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Feedback {
    /// The attempt.
    pub attempt: u32,
    /// Who or what objected.
    pub step: Step,
    /// The objection, on one line.
    pub reason: String,
    /// Advice from a reviewer.
    pub hints: Vec<String>,
    /// A failed command's output, cut as that of a [`CheckResult`] is.
    pub output: String,
    /// The files in which it conflicts with the base branch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    /// A person's comments on lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub comments: Vec<LineComment>,
    /// The part of the reason that only a person is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) private: Option<String>,
}

/// A reason without a remedy that was appended to it.
pub(super) fn without(reason: &str, remedy: Option<&str>) -> String {
    remedy.map_or_else(|| reason.into(), |remedy| reason.replace(&format!("; {remedy}"), ""))
}

/// What the sandbox kept from a failed command, and how to allow it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hint {
    pub(crate) network: Option<String>,
    /// For a person alone, since it tells which paths the host has.
    pub(crate) paths: Option<String>,
}

impl Hint {
    /// Takes from `other` the parts that it lacks.
    pub(crate) fn or(self, other: Self) -> Self {
        Self { network: self.network.or(other.network), paths: self.paths.or(other.paths) }
    }

    /// All of it, for a person.
    pub(crate) fn text(self) -> Option<String> {
        self.network.into_iter().chain(self.paths).reduce(|one, other| format!("{one}; {other}"))
    }
}

impl Feedback {
    pub(crate) fn new(step: Step, reason: impl Into<String>) -> Self {
        Self {
            attempt: 0,
            step,
            reason: reason.into(),
            hints: Vec::new(),
            output: String::new(),
            conflicts: Vec::new(),
            comments: Vec::new(),
            private: None,
        }
    }

    /// The index of the first line of its output that looks like a failure.
    pub fn failure_line(&self) -> Option<usize> {
        failure_line(&self.output)
    }

    pub(crate) fn with_output(self, output: String) -> Self {
        Self { output, ..self }
    }

    pub(crate) fn with_hint(self, Hint { network, paths }: Hint) -> Self {
        Self { private: paths.clone(), ..self.with_remedy(network).with_remedy(paths) }
    }

    /// The reason as an agent, or a script that may pass it on, is told it.
    pub(crate) fn reason_for_agent(&self) -> String {
        let reason = without(&self.reason, self.private.as_deref());
        self.comments.iter().fold(reason, |all, comment| format!("{all}\n\n{comment}"))
    }

    /// Appends the remedy, if there is one.
    pub(crate) fn with_remedy(self, remedy: Option<String>) -> Self {
        let reason = remedy
            .map_or_else(|| self.reason.clone(), |remedy| format!("{}; {remedy}", self.reason));
        Self { reason, ..self }
    }
}
