//! The data that every other folder exchanges. Nothing here does I/O.

mod candidates;
mod caution;
mod comment;
mod contest;
mod delivered;
mod entry;
mod event;
mod evidence;
mod filter;
mod gate;
mod id;
pub(crate) mod ledger;
mod origin;
mod proposal;
mod pull_request;
mod reason;
mod reason_text;
mod record;
mod status;
mod step;
mod task;
mod task_id;
mod worker;

pub use candidates::Candidates;
pub use caution::Caution;
pub(crate) use caution::{Doubt, Paths};
pub use comment::{LineComment, Side};
pub use contest::ChangeSize;
pub(crate) use contest::{Contest, Decision, Entrant, EntrantStage, Identity, Why};
pub(crate) use delivered::{Arrival, Delivered};
pub(crate) use entry::Entry;
pub use entry::Listed;
pub use event::{Event, EventKind, Limits, Runner, StallAction};
pub(crate) use evidence::Hint;
pub use evidence::{CheckOutcome, CheckResult, Feedback, Step};
pub use filter::TaskFilter;
pub(crate) use gate::{Gate, Layer, View};
pub(crate) use id::Id;
pub use ledger::{Charge, Role, Spending};
pub use origin::Origin;
pub(crate) use origin::TrackerEdit;
pub use proposal::Proposal;
pub(crate) use pull_request::{
    MergedAs, Pull, Released, RemoteBranch, Revise, Revision, SpentBranch, Superseded, Withdrawn,
};
pub use reason::Halt;
pub(crate) use reason::{Reason, RedGate};
pub(crate) use record::{
    Approval, FollowUp, Landing, Progress, Resume, Rework, Stall, Target, Unchanged, Unjudged, Work,
};
pub(crate) use record::{Candidate, Record};
pub use status::{MergeStrategy, Outcome, PickRule, Priority, Review, Status};
pub(crate) use step::{
    AgentSpec, Check, Evidence, Failure, JobSettings, Performer, Picked, Preference, Setback,
    StepSpec, Subject, Talk,
};
pub(crate) use step::{
    AttemptId, AttemptOutcome, AttemptSpec, ChecksOutcome, ChecksSpec, ReviewOutcome, ReviewSpec,
};
pub use task::Task;
pub(crate) use task::{KeyPlaces, Share};
pub use task_id::TaskId;
pub use worker::WorkerStatus;
pub(crate) use worker::{DEFAULT_POOL, plain_name, pool_name};
