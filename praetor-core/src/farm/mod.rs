//! Steps that run on other machines.
//!
//! The run's own machine is *home*. It writes each step to a shared store as a *job*, and a queue
//! hands the job's id to one worker. That runs the step on its replica of the project, and writes
//! back its progress and then its report. Everything in the store is signed, or named by its hash
//! in something that is. So the queue carries nothing but ids, and need not be trusted.

mod budgets;
mod collect;
mod conversation;
mod describe;
mod dispatch;
mod exchange;
mod execute;
mod follow;
mod history;
mod outbox;
mod protocol;
mod record;
mod relay;
mod replica;
mod roster;
mod seam;
mod steps;
mod strays;
mod support;
mod sweep;
mod waiting;

pub(crate) use dispatch::{Connect, Farm, Request};
pub(crate) use exchange::{Exchange, SECRET, secret};
pub(crate) use execute::{Site, serve};
pub(crate) use protocol::{Announcement, Description, VERSION, queue_name, worker_file};
pub(crate) use record::{Begun, stray_attempts};
pub(crate) use replica::Replica;
pub use seam::{Job, JobState, Storage, Stored, Worker};
pub(crate) use sweep::{KEPT_FOR, sweep_store};
