//! The registered agents and hooks: which agent serves for which, parking, caps and budgets.

mod hooks;
mod limits;
mod money;
mod parking;
mod pool;
mod registry;

pub use hooks::HookFactory;
pub(crate) use hooks::Hooking;
pub(crate) use money::budget;
pub(crate) use pool::{AgentPool, AgentStack, Pick, Picked, fallbacks};
pub(crate) use registry::Registry;
