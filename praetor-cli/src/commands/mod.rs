//! Each command: what it asks of the runtime, and how it shows the answer.

pub(crate) mod check;
pub(crate) mod completion;
pub(crate) mod config;
pub(crate) mod costs;
pub(crate) mod doctor;
pub(crate) mod events;
pub(crate) mod exec;
pub(crate) mod graph;
pub(crate) mod hooks;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod mcp;
pub(crate) mod merge;
pub(crate) mod plan;
pub(crate) mod queue;
pub(crate) mod run;
pub(crate) mod sandbox;
mod sandbox_setup;
pub(crate) mod serve;
pub(crate) mod show;
pub(crate) mod status;
pub(crate) mod steer;
pub(crate) mod summary;
pub(crate) mod task_flags;
mod tmux;
