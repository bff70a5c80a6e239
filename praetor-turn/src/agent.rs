//! The trait that a provider implements.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::guidance::Conventions;
use crate::{AgentError, Launcher, Reasoning, ToolCall, Turn};

/// Something that answers a prompt and may work on files while it does.
///
/// One value serves every session at once, so what belongs to a conversation goes in
/// [`Turn::set_state`], not in `self`.
#[async_trait]
pub trait Agent: Send + Sync {
    /// Says whether the agent can run on this host, and what its sandbox must show.
    ///
    /// A runtime calls it once, before the agent's first turn, so that a missing program or key
    /// stops the run instead of failing every task. After
    /// [`ErrorKind::Transient`](crate::ErrorKind::Transient) it waits, and calls it again.
    async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        let _ = host;
        Ok(Needs::new())
    }

    /// Says what the agent is and where, for a person who is checking their set-up. It may take a
    /// moment, and must work whether or not [`Agent::probe`] succeeds.
    async fn describe(&self, host: &dyn Launcher) -> Description {
        let _ = host;
        Description::default()
    }

    /// Asks the provider whether it takes the agent's key, with a request that costs nothing, for a
    /// person who is checking their set-up. It is called only after a good [`Agent::probe`].
    ///
    /// Returns the provider's address, or `None` if there is nothing to check. A refusal is
    /// [`ErrorKind::Auth`](crate::ErrorKind::Auth); any other error leaves the question open.
    async fn check_key(&self, host: &dyn Launcher) -> Result<Option<String>, AgentError> {
        let _ = host;
        Ok(None)
    }

    /// Runs before each call of [`Agent::stream`]. An agent that knows its model's limit returns
    /// [`ErrorKind::Overflow`](crate::ErrorKind::Overflow) here, and so spends nothing on a request
    /// that cannot fit.
    async fn preflight(&self, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        let _ = turn;
        Ok(())
    }

    /// Produces the model's next reply.
    ///
    /// An agent that only talks to a model returns the calls that the model asked for; the turn
    /// runs them and calls this again. An agent that runs tools itself reports each with
    /// [`Turn::call_started`] and [`Turn::call_finished`], and returns when it is through.
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError>;
}

/// What an agent asks of its sandbox, and how it will sign in.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// Programs on the host that must be runnable inside.
    pub programs: Vec<PathBuf>,
    /// A short label for people, such as `api-key` or `login`.
    pub auth: Option<String>,
    /// What a person should hear once about the agent's set-up.
    pub notices: Vec<String>,
    /// Whether the agent ends its answer with `RESULT: PASS` when a prompt asks for that.
    pub reports_result: bool,
    #[doc(hidden)]
    pub conventions: Option<&'static Conventions>,
    /// Whether the agent copies a login into the sandbox's home folder.
    #[doc(hidden)]
    pub exposes_login: bool,
}

impl Needs {
    /// Needs nothing beyond what every sandbox has.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds something that a person should hear once, such as a setting that is not followed.
    pub fn notice(mut self, text: impl Into<String>) -> Self {
        self.notices.push(text.into());
        self
    }

    /// Makes a program visible at its own path, with the package that it belongs to.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.programs.push(path.into());
        self
    }

    /// Has a task fail if the agent changes nothing and does not answer `RESULT: PASS`.
    pub fn reports_result(mut self, reports_result: bool) -> Self {
        self.reports_result = reports_result;
        self
    }

    /// Asks for the project's guidance under these conventions; see [`Turn::guidance`].
    #[doc(hidden)]
    pub fn conventions(mut self, conventions: &'static Conventions) -> Self {
        self.conventions = Some(conventions);
        self
    }

    /// Names the way in which the agent signs in.
    pub fn auth(mut self, label: impl Into<String>) -> Self {
        self.auth = Some(label.into());
        self
    }
}

/// What an agent is, and where.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Description {
    /// The agent's display name, such as "Claude Code".
    pub title: String,
    /// The path of the agent's program, or the configured name if it was not found.
    pub program: Option<PathBuf>,
    /// The address that the agent calls, if it runs no program.
    pub url: Option<String>,
    /// The version of that program or server.
    pub version: Option<String>,
}

/// What one `stream` phase produced.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reply {
    /// The answer. With no `calls` it ends the turn.
    pub text: String,
    /// Calls for the turn to run before it asks again.
    pub calls: Vec<ToolCall>,
    /// What the model thought first, if its provider wants that back in later requests.
    pub reasoning: Option<Reasoning>,
}

impl Reply {
    /// A reply that holds only text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Asks the turn to run one of its [`Tool`](crate::Tool)s.
    pub fn call(mut self, call: ToolCall) -> Self {
        self.calls.push(call);
        self
    }
}
