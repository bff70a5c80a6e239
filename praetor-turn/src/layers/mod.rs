//! Middleware: behaviour that goes around any [`Agent`].
//!
//! [`Logging`], [`Metrics`], [`Retry`], [`Fallback`] and [`Budget`](crate::Budget) are layers, and
//! so can yours be:
//!
//! ```
//! use praetor_turn::layers::{Layer, Layered, Metrics};
//! use praetor_turn::{Agent, AgentError, Conversation, Reply, Turn, TurnBuilder, async_trait};
//! # struct Echo;
//! # #[async_trait] impl Agent for Echo {
//! #     async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> { Ok(Reply::text(turn.prompt())) }
//! # }
//!
//! struct Signed;
//!
//! #[async_trait]
//! impl Layer for Signed {
//!     async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
//!         let mut reply = next.stream(turn).await?;
//!         reply.text += " (signed)";
//!         Ok(reply)
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), AgentError> {
//! let metrics = Metrics::default();
//! let agent = Layered::new(Echo).within(Signed).within(metrics.clone());
//! let answer = TurnBuilder::new("hello").run(&agent, &mut Conversation::new()).await?;
//! assert_eq!((answer.as_str(), metrics.totals().requests), ("hello (signed)", 1));
//! # Ok(()) }
//! ```

mod fallback;
mod observers;
mod retry;

use std::sync::Arc;

use async_trait::async_trait;
pub use fallback::Fallback;
pub use observers::{Logging, Metrics, Totals};
pub use retry::Retry;

use crate::{Agent, AgentError, Description, Launcher, Needs, Reply, Turn};

/// Stands between a turn and its agent. `next` is the agent, with the layers further in.
#[async_trait]
pub trait Layer: Send + Sync {
    /// Goes around [`Agent::preflight`].
    async fn preflight(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<(), AgentError> {
        next.preflight(turn).await
    }

    /// Goes around [`Agent::stream`].
    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError>;
}

#[async_trait]
impl<L: Layer + ?Sized> Layer for Arc<L> {
    async fn preflight(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<(), AgentError> {
        L::preflight(self, turn, next).await
    }

    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
        L::stream(self, turn, next).await
    }
}

/// An agent with layers around it. Its clones share them.
#[derive(Clone)]
pub struct Layered {
    inner: Arc<dyn Agent>,
    layer: Option<Arc<dyn Layer>>,
}

impl Layered {
    /// The agent, with no layer yet.
    pub fn new(agent: impl Agent + 'static) -> Self {
        Self { inner: Arc::new(agent), layer: None }
    }

    /// Puts a layer around all that are there.
    #[must_use]
    pub fn within(self, layer: impl Layer + 'static) -> Self {
        Self { inner: Arc::new(self), layer: Some(Arc::new(layer)) }
    }
}

#[async_trait]
impl Agent for Layered {
    async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        self.inner.probe(host).await
    }

    async fn describe(&self, host: &dyn Launcher) -> Description {
        self.inner.describe(host).await
    }

    async fn check_key(&self, host: &dyn Launcher) -> Result<Option<String>, AgentError> {
        self.inner.check_key(host).await
    }

    async fn preflight(&self, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        match &self.layer {
            Some(layer) => layer.preflight(turn, &*self.inner).await,
            None => self.inner.preflight(turn).await,
        }
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        match &self.layer {
            Some(layer) => layer.stream(turn, &*self.inner).await,
            None => self.inner.stream(turn).await,
        }
    }
}
