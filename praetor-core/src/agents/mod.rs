//! The registered agents and hooks: which agent serves for which, parking, caps and budgets.

mod hooks;
mod limits;
mod money;
mod parking;
mod pool;
mod registry;

pub use hooks::HookFactory;
pub(crate) use hooks::Hooking;
pub(crate) use money::task_budget;
pub(crate) use pool::{AgentPool, AgentStack, Pick, fallbacks, reviewer};
pub(crate) use registry::Registry;
