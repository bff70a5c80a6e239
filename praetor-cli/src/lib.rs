//! The `praetor` command as a library.
//!
//! [`Praetor`] makes the runtime that the command has: the built-in agents, those that the user's
//! settings declare, their prices, and the project's `.praetor/hooks.ts`.
//!
//! ```no_run
//! use praetor_cli::Praetor;
//! use praetor_core::{Environment, Project, Source};
//!
//! # #[tokio::main] async fn main() -> praetor_core::Result<()> {
//! let runtime = Praetor::new().runtime(Project::discover(Environment::capture()?)?)?;
//! let summary = runtime.run(&Source::queue()).await?;
//! # Ok(()) }
//! ```
//!
//! It also runs the whole command line, with agents of your own beside the others:
//!
//! ```no_run
//! # use praetor_agents::MockAgent as MyAgent;
//! fn main() -> std::process::ExitCode {
//!     praetor_cli::Praetor::new().agent("mine", MyAgent::new()).run_command_line()
//! }
//! ```

mod args;
mod commands;
#[cfg(feature = "dashboard")]
mod dashboard;
mod demo;
mod diff_text;
mod dispatch;
mod editor;
mod exit;
mod flags;
mod footer;
mod help;
mod locate;
mod log_tail;
mod menu;
mod notify;
mod pager;
mod process;
mod progress;
mod providers;
#[cfg(test)]
mod reference;
mod relay;
mod screen;
mod script;
mod stdin;
mod table;
mod terminal;
mod trace;
mod wiring;
mod workers;

use std::process::ExitCode;
use std::sync::Arc;

use praetor_core::turn::layers::{Layer, Layered};
use praetor_core::{Agent, Cancel, Project, Result, Runtime};

use crate::wiring::Wiring;

/// The `praetor` command, and what you add to it.
#[derive(Clone, Default)]
#[must_use]
pub struct Praetor {
    wiring: Wiring,
}

impl Praetor {
    /// The command as it is released.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers an agent in every runtime. Making a runtime fails if another agent has the name.
    pub fn agent(mut self, name: impl Into<String>, agent: impl Agent + 'static) -> Self {
        self.wiring.agents.push((name.into(), Layered::new(agent)));
        self
    }

    /// Puts a layer around every agent, as [`praetor_core::RuntimeBuilder::layer`] does.
    pub fn layer(mut self, layer: impl Layer + 'static) -> Self {
        self.wiring.layers.push(Arc::new(layer));
        self
    }

    /// The runtime that `praetor run` would have in this project. Fails if the settings or the
    /// script are broken.
    ///
    /// It prints nothing. Warnings about settings are in [`praetor_core::Settings::warnings`]. If
    /// an edit breaks the script later, the last good version stays, and `tracing` gets a warning.
    pub fn runtime(&self, project: Project) -> Result<Runtime> {
        self.runtime_with(project, &[], Cancel::new())
    }

    /// Like [`Praetor::runtime`], with settings given as flags, such as `("max-parallel", "4")`.
    /// All work stops when `cancel` asks.
    pub fn runtime_with(
        &self,
        project: Project,
        flags: &[(&str, &str)],
        cancel: Cancel,
    ) -> Result<Runtime> {
        self.wiring.runtime_for_embedder(project, flags, cancel)
    }

    /// Carries out the command in this process's arguments, and returns the code to exit with.
    ///
    /// Call it from a plain `main`, outside any tokio runtime. It takes over the standard streams
    /// and the signals, and may end the process, as it does after `--help`.
    #[must_use]
    pub fn run_command_line(self) -> ExitCode {
        process::run(&self.wiring)
    }
}
