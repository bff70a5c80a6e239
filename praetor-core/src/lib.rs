//! The praetor runtime: it runs agents over a graph of tasks, each in a sandboxed workspace, checks
//! what they leave, and delivers only what passed.
//!
//! It knows no provider. Register any [`Agent`], then [run](Runtime::run) a [`Source`] of tasks, or
//! [submit](Session::submit) tasks to a [`Session`] one at a time. For a runtime with the
//! command's providers and the project's script, see `praetor_cli::Praetor`.
//!
//! ```
//! use praetor_core::{Environment, Project, Runtime, Source, Status, Task};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # if praetor_core::sandbox::probe(praetor_core::sandbox::Level::default()).await.is_err() { return Ok(()) }
//! let (folder, home) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let environment = Environment::new(folder.path()).with_var("PRAETOR_HOME", home.path());
//! let runtime = Runtime::new(Project::here(environment)?)?;
//!
//! let greet = Task::new("greet", "")?.run("echo hello > greeting").verify("grep hello greeting");
//! let shout = Task::new("shout", "")?.run("tr a-z A-Z < greeting > shout").after("greet");
//! let summary = runtime.run(&Source::tasks("example", [greet, shout])?).await?;
//!
//! assert!(summary.tasks.iter().all(|task| task.status == Status::Done));
//! assert_eq!(std::fs::read_to_string(folder.path().join("shout"))?, "HELLO\n");
//! # Ok(()) }
//! ```

// A folder uses only those before it in this list. ARCHITECTURE.md says what each holds.
mod base;

mod model;

mod config;

mod git;

mod store;

mod sources;

mod workspace;

mod agents;

mod board;

mod steps;

mod farm;

mod delivery;

mod scheduler;

mod reports;

mod compat;

mod api;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;

pub use agents::HookFactory;
pub use api::{
    Added, AgentProbe, CreatedPlan, Diff, Executor, History, Merge, Merged, PlanDraft, Reset,
    Reviewer, Runtime, RuntimeBuilder, Session,
};
pub use api::{
    Attempt, Blob, ChangedFile, DiffKind, DiffQuery, DiffedTask, FileKind, FileSide, FileStatus,
    LastReview, Rejected, Rejection,
};
pub use base::{Error, ErrorKind, Place, Result, printable};
pub use compat::{PlanStatus, PlanTaskStatus};
pub use config::{Environment, Project, Settings};
pub use delivery::Unpushed;
pub use model::{
    Candidates, Caution, ChangeSize, Charge, CheckOutcome, CheckResult, Event, EventKind, Feedback,
    Halt, Limits, MergeStrategy, Outcome, PickRule, Priority, Proposal, Review, Role, Runner,
    Spending, StallAction, Status, Step, Task, TaskFilter, TaskId,
};
pub use model::{LineComment, Side};
/// Sandbox levels and the self-test.
pub use praetor_sandbox as sandbox;
/// Everything that an agent, a tool or a hook is made of.
pub use praetor_turn as turn;
pub use praetor_turn::{Agent, AgentError, Cancel, Reply, Turn, Urgency, async_trait};
pub use reports::{
    AgentTally, CandidateStatus, CandidateVerdict, DiagnoseQuery, InboxItem, InboxKind, InboxTask,
    LiveRun, Overview, RunOutcome, SessionStatus, Stretch, Summary, TaskGraph, TaskStatus,
    Timeline,
};
pub use sources::{Plan, Source};
pub use store::Events;
// For the `praetor` command, as is every item with this attribute. Any release may change them.
#[doc(hidden)]
pub use api::{AddedEach, DryRun, Each, Rechecked, Verdicts};
#[doc(hidden)]
pub use config::{Allowance, Detected, Suggestion};
#[doc(hidden)]
pub use reports::Estimate;

/// How settings are declared, where their values come from, and how the user's file is changed.
/// [`Settings`] holds the values.
pub mod settings {
    pub use crate::config::{Effective, Field, Key, Kind, Origin, UserFile};
}

/// The seam through which results become pull requests. Start at [`Delivery`](pull_requests::Delivery).
pub mod pull_requests {
    pub use crate::delivery::{
        Delivery, DeliveryError, Objection, PullRequest, Remote, Submission,
    };
}

/// The seam through which tasks come from a tracker. Start at [`TaskSource`](task_sources::TaskSource).
pub mod task_sources {
    pub use crate::api::{Import, ImportAction, Imported, ImportedItem};
    pub use crate::base::TextFile;
    #[doc(hidden)]
    pub use crate::base::{Change, Watch};
    pub use crate::model::{Listed, Origin};
    pub use crate::sources::{Listing, StatusUpdate, TaskSource};
}

/// The seam through which attempts, checks and reviews run on other machines. Start at
/// [`Worker`](workers::Worker).
pub mod workers {
    pub use crate::api::Host;
    pub use crate::farm::{Job, JobState, Storage, Stored, Worker};
    pub use crate::model::WorkerStatus;
}

/// Property tests give the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
