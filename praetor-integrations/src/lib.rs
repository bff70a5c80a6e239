//! Connects praetor to forges and trackers: pull requests and issues on GitHub, Gitea and Forgejo,
//! merge requests on GitLab, and [`imports`] of task lists in files. It uses only the documented
//! interface of `praetor-core`.
//!
//! ```no_run
//! use praetor_core::{Environment, Project, Runtime, Settings, Source};
//! use praetor_integrations::PullRequests;
//!
//! # #[tokio::main] async fn main() -> praetor_core::Result<()> {
//! let project = Project::discover(Environment::capture()?)?;
//! let mut settings = Settings::load(&project)?;
//! settings.set("merge-strategy", "pr")?;
//! let builder = Runtime::builder(project).settings(settings);
//! builder.delivery(PullRequests::connect).build()?.run(&Source::queue()).await?;
//! # Ok(()) }
//! ```

mod connection;
#[doc(hidden)]
pub mod forge;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
pub mod imports;
mod issues;
mod pull_requests;
mod trackers;

pub use pull_requests::PullRequests;
