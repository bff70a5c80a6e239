//! The built-in agents, their settings, and agents that the user declares.

mod programs;
mod rest;

use praetor_agents::MockAgent;
use praetor_core::settings::Key;
use praetor_core::{Result, Runtime};

pub(crate) use self::programs::AGENTS;

pub(crate) fn keys() -> impl Iterator<Item = &'static Key> {
    programs::KEYS.iter().chain(rest::KEYS)
}

pub(crate) fn register_built_in(runtime: &Runtime) -> Result<()> {
    programs::register(runtime)?;
    runtime.register("mock", MockAgent::new())?;
    rest::register(runtime)
}

pub(crate) fn register_declared(runtime: &Runtime) -> Result<()> {
    rest::register_declared(runtime)?;
    programs::register_declared(runtime)
}
