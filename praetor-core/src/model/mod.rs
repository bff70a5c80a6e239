//! The data that every other folder exchanges. Nothing here does I/O.

mod entry;
mod event;
mod evidence;
mod gate;
mod id;
pub(crate) mod ledger;
mod proposal;
mod reason;
mod record;
mod status;
mod task;

pub(crate) use entry::{Entry, Listed};
pub use event::{Event, EventKind, Limits, Runner, StallAction};
pub use evidence::{CheckOutcome, CheckResult, Feedback, Step};
pub(crate) use gate::{Gate, Layer, View};
pub(crate) use id::Id;
pub use ledger::{Charge, Role, Spending};
pub use proposal::Proposal;
pub use reason::Halt;
pub(crate) use reason::{BUILDS_ON, CANNOT_STACK, RATE_LIMITED};
pub(crate) use record::{
    Approval, Candidate, FollowUp, Landing, Progress, Record, Resume, Rework, Target, Unchanged,
    Work,
};
pub use status::{MergeStrategy, Outcome, Priority, Review, Status};
pub(crate) use task::Origin;
pub use task::{Task, TaskId};
