//! The registered agents and hooks: which agent serves for which, parking, outages, caps and budgets.

mod blame;
mod hooks;
mod limits;
mod money;
mod outages;
mod parking;
mod pool;
mod registry;
mod server_health;

pub(crate) use blame::{Fault, Faults};
pub use hooks::HookFactory;
pub(crate) use hooks::Hooking;
pub(crate) use money::task_budget;
pub(crate) use outages::{Probed, Service, may_be_outage};
pub(crate) use parking::Parked;
pub(crate) use pool::{
    AgentPool, AgentStack, Pick, as_executor, as_reviewer, fallbacks, reviewer, with_fallbacks,
};
pub(crate) use registry::Registry;
pub(crate) use server_health::Loss;
