//! The agents, layers and hooks that an embedder has given a runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use praetor_turn::layers::{Layer, Layered};
use praetor_turn::{Agent, AgentError, ErrorKind, Prices, Reply, Turn, async_trait};

use super::{HookFactory, Hooking};
use crate::base::{Error, Result, locked, text};
use crate::config::Field;

pub(crate) struct Registry {
    pub(crate) hooks: Hooking,
    /// They go around every agent, innermost first.
    pub(super) layers: Vec<Arc<dyn Layer>>,
    pub(super) prices: Prices,
    agents: Mutex<BTreeMap<String, Layered>>,
    has_workers: bool,
    /// The names of the agents that workers have.
    elsewhere: Mutex<BTreeSet<String>>,
}

/// Holds the place of an agent that only workers have.
struct Elsewhere(String);

#[async_trait]
impl Agent for Elsewhere {
    async fn stream(&self, _: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let message = format!("only workers have the agent {}", self.0);
        Err(AgentError::new(ErrorKind::Unavailable, message))
    }
}

impl Registry {
    pub(crate) fn new(
        hooks: Option<Box<dyn HookFactory>>,
        layers: Vec<Arc<dyn Layer>>,
        prices: Prices,
        has_workers: bool,
    ) -> Self {
        Self {
            hooks: Hooking::new(hooks),
            layers,
            prices,
            agents: Mutex::default(),
            has_workers,
            elsewhere: Mutex::default(),
        }
    }

    /// Lets tasks name agents that workers have and this runtime lacks.
    pub(crate) fn learn_of(&self, names: impl IntoIterator<Item = String>) {
        locked(&self.elsewhere).extend(names);
    }

    pub(crate) fn register(&self, name: &str, agent: impl Agent + 'static) -> Result<()> {
        let mut agents = locked(&self.agents);
        if agents.contains_key(&name.to_lowercase()) {
            return Err(Error::usage(format!("an agent named `{name}` is registered already")));
        }
        agents.insert(name.to_lowercase(), Layered::new(agent));
        Ok(())
    }

    pub(crate) fn agents(&self) -> BTreeMap<String, Layered> {
        locked(&self.agents).clone()
    }

    /// An agent that a setting names.
    pub(crate) fn agent_in(&self, name: &str, field: &Field) -> Result<Layered> {
        self.agent(name).map_err(|unknown| {
            field.fault(unknown.message()).with_hint(unknown.hint().unwrap_or_default())
        })
    }

    pub(crate) fn agent(&self, name: &str) -> Result<Layered> {
        let (agents, key) = (locked(&self.agents), name.trim().to_lowercase());
        let of_workers =
            || Some(Layered::new(Elsewhere(locked(&self.elsewhere).get(&key)?.clone())));
        agents.get(&key).cloned().or_else(of_workers).ok_or_else(|| {
            let names: Vec<_> = agents.keys().map(String::as_str).collect();
            let mut hint = text::suggest(name, &names);
            if self.has_workers {
                hint += "; for one that only workers have, start a worker first";
            }
            Error::usage(format!("unknown agent `{name}`")).with_hint(hint)
        })
    }

    /// Fails if a task may not name this agent. Which ones workers have shows only when a run starts.
    pub(crate) fn admit(&self, name: &str) -> Result<()> {
        if self.has_workers { Ok(()) } else { self.agent(name).map(drop) }
    }
}
