//! Code that runs at the boundaries of a turn's phases, its tool calls and a task's steps.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{AgentError, Journal, Launcher, Phase, Tool, ToolCall, ToolResult};

/// One session's hooks.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Whether anything runs at this point. For a point that is not watched, no context is built
    /// and no call is held.
    fn watches(&self, point: &Point) -> bool;

    /// Runs at a point that is watched. An error fails the turn or the step.
    async fn run(&self, context: &mut HookContext<'_>) -> Result<(), AgentError>;

    /// The tools that the hooks add to one turn.
    fn tools(&self, subject: &Subject, journal: &Arc<dyn Journal>) -> Vec<Arc<dyn Tool>> {
        let _ = (subject, journal);
        Vec::new()
    }
}

/// Where a hook runs. It displays as `before turn.stream`, for instance.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Point {
    /// Before a stage begins.
    Before(Stage),
    /// After a stage that succeeded.
    After(Stage),
    /// Builds the prompt of the role with this name.
    Prompt(String),
    /// Chooses the agent for an attempt.
    Agent,
    /// Adds tasks after one has ended.
    FollowUp,
}

/// Something that has hooks before and after it. It displays as `turn.stream`, for instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// A phase of a turn.
    Turn(Phase),
    /// A tool call.
    Call,
    /// Setting an attempt's workspace up.
    Start,
    /// Checking a result.
    Check,
    /// Reviewing a result.
    Review,
    /// Landing a result, or applying it to the checkout.
    Merge,
    /// The task's success.
    Done,
    /// The task's failure, once no attempt is left.
    Failed,
}

impl Stage {
    /// Every stage.
    pub fn all() -> impl Iterator<Item = Self> {
        let steps = [Self::Start, Self::Check, Self::Review, Self::Merge, Self::Done, Self::Failed];
        Phase::ALL.iter().copied().map(Self::Turn).chain([Self::Call]).chain(steps)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Turn(phase) => return write!(f, "turn.{phase}"),
            Self::Call => "tool.call",
            Self::Start => "task.start",
            Self::Check => "task.check",
            Self::Review => "task.review",
            Self::Merge => "task.merge",
            Self::Done => "task.done",
            Self::Failed => "task.failed",
        })
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Before(stage) => write!(f, "before {stage}"),
            Self::After(stage) => write!(f, "after {stage}"),
            Self::Prompt(role) => write!(f, "prompt {role}"),
            Self::Agent => f.write_str("workflow.agent"),
            Self::FollowUp => f.write_str("workflow.followUp"),
        }
    }
}

/// What a hook sees, and what it leaves for its caller.
#[non_exhaustive]
pub struct HookContext<'a> {
    /// The point at which the hook runs.
    pub point: Point,
    /// The key of this hook run in the journal. It is the same when the run is repeated, so that
    /// its effects replay.
    pub place: String,
    /// The task and attempt that the hook runs for.
    pub subject: &'a Subject,
    /// What hooks have done for this task.
    pub journal: &'a dyn Journal,
    /// Where the hook's effects run. Without a sandbox, it can have none.
    pub sandbox: Option<&'a dyn Launcher>,
    /// The unconfined host, if effects may run there.
    pub host: Option<&'a dyn Launcher>,
    /// The prompt, where there is one. Changes reach the agent up to the first `stream` phase.
    pub prompt: Option<String>,
    /// The last thing that the agent said in this turn.
    pub answer: Option<String>,
    /// The current tool call. Before it runs, its input may be changed.
    pub call: Option<ToolCall>,
    /// What that call returned. Its output may be changed, if the turn ran the tool.
    pub result: Option<ToolResult>,
    /// The paths that the task's result changes, once there is one.
    pub changed: Option<Vec<String>>,
    /// The tasks that the agent has proposed, in the form of [`HookContext::tasks`].
    pub proposals: Option<Vec<Value>>,
    /// Why the task, or else its last attempt, failed.
    pub failure: Option<String>,
    /// Set by a hook that denies the tool call, or holds the step: the reason.
    pub objection: Option<String>,
    /// Set at [`Point::Agent`]: the agent's name.
    pub agent: Option<String>,
    /// Set at [`Point::Agent`]: its model.
    pub model: Option<String>,
    /// Set at [`Point::FollowUp`]: objects with the keys of a task file, and `body`.
    pub tasks: Vec<Value>,
}

impl<'a> HookContext<'a> {
    /// A context that holds only the task, for a point that is passed once.
    pub fn new(point: Point, subject: &'a Subject, journal: &'a dyn Journal) -> Self {
        Self {
            place: point.to_string(),
            point,
            subject,
            journal,
            sandbox: None,
            host: None,
            prompt: None,
            answer: None,
            call: None,
            result: None,
            changed: None,
            proposals: None,
            failure: None,
            objection: None,
            agent: None,
            model: None,
            tasks: Vec::new(),
        }
    }
}

/// The work that a turn belongs to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Subject {
    /// The task's id.
    pub task: String,
    /// The task's title.
    pub title: String,
    /// The file that defines the task, if there is one.
    pub path: Option<PathBuf>,
    /// What that file holds, if it is on another machine. `path` is then never read.
    #[doc(hidden)]
    pub file_contents: Option<Arc<[u8]>>,
    /// The session's name.
    pub session: String,
    /// How many attempts the task has ever begun, this one included.
    pub attempt: u32,
    /// How many attempts were rejected since the task was last reset. An interrupted attempt does
    /// not count.
    pub retries: u32,
}
