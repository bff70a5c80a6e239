//! The praetor runtime: it runs agents over a graph of tasks, each in a sandboxed workspace, checks
//! what they leave, and delivers only what passed.
//!
//! It knows no provider. Register any [`Agent`], then [run](Runtime::run) a [`Source`] of tasks, or
//! [submit](Session::submit) tasks to a [`Session`] one at a time.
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

mod agent_pool;
mod board;
mod commands;
mod confine;
mod delivery;
mod environment;
mod error;
mod event;
mod evidence;
mod exec;
mod files;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod git;
mod hooking;
mod insight;
mod ledger;
mod lock;
mod log;
mod merge;
mod outline;
mod overview;
mod parallel;
mod plan;
mod printable;
mod project;
mod prompts;
mod proposals;
mod queries;
mod queue;
mod report;
mod roles;
mod runtime;
mod session;
mod settings;
mod source;
mod status;
mod steering;
mod store;
mod task;
mod text;
mod verdict;
mod wake;
mod workflow;
mod workspace;

pub use commands::{Added, Reset};
pub use delivery::Reviewer;
pub use environment::Environment;
pub use error::{Error, ErrorKind, Place, Result};
pub use event::{Event, EventKind, Events, Limits, Runner, StallAction};
pub use evidence::{CheckOutcome, CheckResult, Feedback, Step};
pub use hooking::HookFactory;
pub use ledger::{Charge, Role, Spending};
pub use merge::{Merge, Merged};
pub use plan::Plan;
/// Sandbox levels and the self-test.
pub use praetor_sandbox as sandbox;
/// Everything that an agent, a tool or a hook is made of.
pub use praetor_turn as turn;
pub use praetor_turn::{Agent, AgentError, Cancel, Reply, Turn, Urgency, async_trait};
pub use printable::printable;
pub use project::Project;
pub use proposals::Proposal;
pub use queries::{Diff, History};
pub use report::{Halt, Summary, TaskStatus};
pub use roles::Executor;
pub use runtime::{Runtime, RuntimeBuilder};
pub use session::Session;
pub use settings::Settings;
pub use source::Source;
pub use status::{MergeStrategy, Outcome, Priority, Review, Status};
pub use task::{Task, TaskId};
// For praetor's own front ends, as is every method with this attribute. Any release may change them.
#[doc(hidden)]
pub use {
    exec::Checkup,
    insight::{Query, Stretch, Timeline},
    outline::{Logged, Outline},
    overview::{Live, Overview, SessionStatus},
    plan::{Created, Draft, PlanStatus, PlanTask},
    settings::{Effective, Field, Key, Kind, UserFile},
    workflow::DryRun,
};

/// Property tests give the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
