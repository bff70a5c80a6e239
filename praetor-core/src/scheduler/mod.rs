//! Takes a source's tasks through their lives.
//!
//! ```text
//! ready → attempt → screen → check → review → deliver
//!            ↑ feedback ────────────────────────┘
//! ```
//!
//! `state` decides what happens next, and `outcome`, `contest`, `pull_request` and `stall` what follows from a step.
//! They do no I/O. The `driver` carries their decisions out, and `recovery` puts right what was cut short.

mod contest;
mod driver;
mod outcome;
mod pull_request;
mod recovery;
mod scope;
mod stall;
mod state;

pub(crate) use contest::judge_again;
pub(crate) use driver::{Run, await_planner, drive, preflight};
pub(crate) use recovery::{
    Selection, change_settled, forget_conversation, pick, recover, reject, reset, retry_failed,
    withdraw_now,
};
pub(crate) use scope::{Chosen, MergeOrder, Scope, Seen};
