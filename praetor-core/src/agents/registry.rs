//! The agents, layers and hooks that an embedder has given a runtime.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use praetor_turn::layers::{Layer, Layered};
use praetor_turn::{Agent, Prices};

use super::{HookFactory, Hooking};
use crate::base::{Error, Result, locked, text};
use crate::config::Field;

pub(crate) struct Registry {
    pub(crate) hooks: Hooking,
    /// They go around every agent, innermost first.
    pub(super) layers: Vec<Arc<dyn Layer>>,
    pub(super) prices: Prices,
    agents: Mutex<BTreeMap<String, Layered>>,
}

impl Registry {
    pub(crate) fn new(
        hooks: Option<Box<dyn HookFactory>>,
        layers: Vec<Arc<dyn Layer>>,
        prices: Prices,
    ) -> Self {
        Self { hooks: Hooking::new(hooks), layers, prices, agents: Mutex::default() }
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
        let agents = locked(&self.agents);
        agents.get(&name.trim().to_lowercase()).cloned().ok_or_else(|| {
            let names: Vec<_> = agents.keys().map(String::as_str).collect();
            Error::usage(format!("unknown agent `{name}`")).with_hint(text::suggest(name, &names))
        })
    }
}
