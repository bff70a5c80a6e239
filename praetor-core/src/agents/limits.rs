//! How many turns one agent may have at once.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use praetor_turn::layers::Layer;
use praetor_turn::{Agent, AgentError, Reply, Turn, async_trait};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::AgentPool;
use crate::base::{Error, Result};
use crate::config::keys;

pub(crate) struct Caps(BTreeMap<String, (usize, Cap)>);

/// The scheduler starts no more tasks than the cap allows. This layer holds it for reviews and
/// fallbacks too, which begin within a task.
#[derive(Clone)]
pub(super) struct Cap(Arc<Semaphore>);

impl Caps {
    pub(crate) fn of(&self, agent: &str) -> Option<usize> {
        self.0.get(agent).map(|(most, _)| *most)
    }

    /// Waits for a place under the agent's cap, for a turn that runs elsewhere.
    pub(crate) async fn take(&self, agent: &str) -> Option<SemaphorePermit<'_>> {
        self.0.get(agent)?.1.0.acquire().await.ok()
    }

    pub(super) fn layer(&self, agent: &str) -> Option<Cap> {
        self.0.get(agent).map(|(_, cap)| cap.clone())
    }
}

impl AgentPool {
    pub(crate) fn caps(&self) -> Result<&Caps> {
        let read = || {
            let caps = self.machine.settings.table(&keys::MAX_PER_AGENT).iter().map(|field| {
                self.registry.agent_in(field.name(), field)?;
                let most = field.parse::<NonZeroU16>("a whole number, 1 or more")?.get().into();
                Ok((field.name().to_lowercase(), (most, Cap(Arc::new(Semaphore::new(most))))))
            });
            caps.collect::<Result<_>>().map(Caps)
        };
        self.caps.get_or_init(read).as_ref().map_err(Error::clone)
    }
}

#[async_trait]
impl Layer for Cap {
    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
        let mut place = std::pin::pin!(self.0.acquire());
        loop {
            match tokio::time::timeout(Duration::from_millis(100), &mut place).await {
                Ok(_place) => return next.stream(turn).await,
                // Waiting in line is not the agent's silence.
                Err(_) => turn.meter().touch(),
            }
        }
    }
}
