//! Code that runs at phase boundaries.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::{AgentError, Phase};

/// Runs before each phase of a session's turns.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// An error fails the turn. `persist` and `finalize` still happen.
    async fn before(&self, context: &mut HookContext<'_>) -> Result<(), AgentError>;
}

/// What a hook sees.
#[derive(Debug)]
#[non_exhaustive]
pub struct HookContext<'a> {
    /// The phase that is about to start.
    pub phase: Phase,
    /// What the turn is for.
    pub subject: &'a Subject,
    /// The turn's prompt. Changes reach the agent up to the first `stream` phase.
    pub prompt: &'a mut String,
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
    /// The session's name.
    pub session: String,
    /// Which try at the task this is, from 1.
    pub attempt: u32,
}
