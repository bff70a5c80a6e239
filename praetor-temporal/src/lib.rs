//! Runs praetor's attempts, checks and reviews on other machines.
//!
//! [`Temporal`] is a [`Worker`](praetor_core::workers::Worker): each job is a standalone activity,
//! so the server has the queue, knows which workers live, and passes cancellation on. The activity
//! has an id and nothing else. Code, logs and results go through a [`Store`], signed with
//! `PRAETOR_REMOTE_SECRET`.
//!
//! On the machine that has the project:
//!
//! ```no_run
//! use praetor_core::{Environment, Project, Runtime, Source};
//! use praetor_temporal::{Store, Temporal};
//!
//! # #[tokio::main] async fn main() -> praetor_core::Result<()> {
//! let environment = Environment::capture()?;
//! let project = Project::discover(environment.clone())?;
//! let runtime = Runtime::builder(project).worker(move || {
//!     let store = Store::open("s3://bucket/praetor", &environment)?;
//!     Ok(Box::new(Temporal::connect("queue.example:7233", store, &environment)?))
//! });
//! runtime.build()?.run(&Source::queue()).await?;
//! # Ok(()) }
//! ```
//!
//! On each worker:
//!
//! ```no_run
//! use praetor_core::workers::{Host, Worker};
//! use praetor_core::{Environment, Project, Runtime, Settings};
//! use praetor_temporal::{Store, Temporal};
//!
//! # #[tokio::main] async fn main() -> praetor_core::Result<()> {
//! let environment = Environment::capture()?;
//! let store = Store::open("s3://bucket/praetor", &environment)?;
//! let temporal = Temporal::connect("queue.example:7233", store, &environment)?;
//! let here = Project::here(environment)?;
//! let settings = Settings::load(&here)?;
//! // Register this machine's agents with each runtime.
//! let runtime = |project, settings| Runtime::builder(project).settings(settings).build();
//! let host = Host::new(here, settings, temporal.storage(), runtime).await?;
//! temporal.serve(host.slots(4)).await
//! # }
//! ```

mod queue;
mod serve;
mod store;
mod threads;

pub use queue::Temporal;
pub use store::Store;

use praetor_core::{Error, ErrorKind};

/// An error that may pass, with the deepest cause, which says most.
fn unavailable(what: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    let root = std::iter::successors(Some(cause), |it| it.source()).last().unwrap_or(cause);
    let words = match root.downcast_ref::<temporalio_client::tonic::Status>() {
        Some(status) => status.message().to_owned(),
        None => root.to_string(),
    };
    Error::new(ErrorKind::Unavailable, format!("{what}: {words:.400}"))
}
