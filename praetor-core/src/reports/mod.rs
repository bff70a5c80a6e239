//! What queries answer with. All of it is derived from the records and the event log.

mod blocking;
mod candidates;
mod cause;
mod diagnose;
mod estimate;
mod eval;
mod graph;
mod inbox;
mod overview;
mod runs;
mod status;
mod stream;
mod timeline;

pub use candidates::{AgentTally, CandidateStatus, CandidateVerdict};
pub(crate) use candidates::{candidates, tallies};
pub use diagnose::DiagnoseQuery;
pub(crate) use diagnose::diagnose;
pub use estimate::Estimate;
pub(crate) use estimate::{Planned, estimate};
pub(crate) use eval::{evaluate, evaluate_project, status_word};
pub use graph::TaskGraph;
pub(crate) use graph::graph;
pub use inbox::{InboxItem, InboxKind, InboxTask};
pub(crate) use overview::{Activity, choice_of_live_run, live_run, overview};
pub use overview::{LiveRun, Overview, SessionStatus};
pub(crate) use runs::{Run, last_ending, spans};
pub use status::{RunOutcome, Summary, TaskStatus};
pub(crate) use status::{describe, describe_all, mark_unpushed};
pub(crate) use timeline::timeline;
pub use timeline::{Stretch, Timeline};
