//! The public interface: [`Runtime`], [`Session`] and the two roles. Every front end is a client of it.

mod add;
mod candidates;
mod check;
mod commands;
mod create_plan;
mod diff;
mod dry_run;
mod exec;
mod host;
mod import;
mod merge;
mod plans;
mod proposals;
mod pull_requests;
mod queries;
mod reject;
mod reports;
mod reviewer;
mod roles;
mod run;
mod runtime;
mod script_guard;
mod session;
mod single_turn;
mod steering;

pub use add::{Added, AddedEach, Each};
pub use check::{Rechecked, Verdicts};
pub use commands::Reset;
pub use create_plan::{CreatedPlan, PlanDraft};
pub use diff::{
    Blob, ChangedFile, Diff, DiffKind, DiffQuery, DiffedTask, FileKind, FileSide, FileStatus,
    LastReview,
};
pub use dry_run::DryRun;
pub use exec::AgentProbe;
pub use host::Host;
pub use import::{Import, ImportAction, Imported, ImportedItem};
pub use merge::{Merge, Merged};
pub use queries::{Attempt, History};
pub use reject::{Rejected, Rejection};
pub use reviewer::Reviewer;
pub use roles::Executor;
pub use runtime::{Runtime, RuntimeBuilder};
pub use session::Session;
