//! A kernel sandbox for untrusted commands, with a credential broker.
//!
//! A [`Policy`] lists what commands may see. A [`Sandbox`] made from it runs any number of
//! [`Command`]s, which share its files, processes and loopback, and which all end with it.
//!
//! ```
//! use praetor_sandbox::{Command, Error, Level, Mount, Policy, Sandbox};
//! use std::time::Duration;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let project = tempfile::tempdir()?;
//! let policy = Policy::new(Level::default())
//!     .mount(Mount::writable(project.path()))
//!     .workdir(project.path());
//! let sandbox = match Sandbox::start(policy).await {
//!     Err(error @ Error::Unavailable { .. }) => return Ok(eprintln!("{error}")),
//!     started => started?,
//! };
//!
//! let script = "echo inside > note; echo outside > /usr/note";
//! let mut child = sandbox.spawn(Command::new("sh").args(["-c", script])).await?;
//! assert!(!child.wait().await?.success());
//! sandbox.stop(Duration::from_secs(2)).await?;
//!
//! assert_eq!(std::fs::read_to_string(project.path().join("note"))?, "inside\n");
//! # Ok(())
//! # }
//! ```
//!
//! # Processes
//!
//! ```text
//! host ── warden ── keeper ── commands
//! ```
//!
//! There is no helper binary. The host executes its own program again, and a constructor in this
//! crate takes that process over before `main`, so nothing of the host's memory or environment
//! is carried along. That process is the *warden*: it stays outside, and kills everything below
//! it when the host's socket closes, for whatever reason. Its child, the *keeper*, confines
//! itself and then starts commands on request. At [`Level::Full`] the keeper is pid 1.
//!
//! The crate must therefore be linked into the executable, not into a shared library.
//!
//! macOS gives orphans to launchd, so there the warden searches for them: by their session, and by
//! a mark in their Seatbelt profile. Nothing in this crate has been run on macOS.
//!
//! # Network
//!
//! Commands have two ways to the network, both served by the host's tokio runtime. The broker
//! ([`Sandbox::route`]) relays chosen requests to one API, and swaps a placeholder for the real key
//! on the way. The egress proxy ([`Policy::allow_host`]) connects to listed hosts, and at
//! [`Level::Full`] also forwards plain TCP to those that are listed with a port.

#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("praetor runs on Linux and macOS; on Windows, use WSL 2");

mod account;
mod apparmor;
mod broker;
mod caps;
mod command;
mod egress;
mod error;
mod etc;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod http;
mod keeper;
mod level;
mod link;
mod marker;
mod mount;
#[cfg_attr(target_os = "macos", allow(dead_code))]
mod network;
mod policy;
mod protocol;
mod sandbox;
mod self_test;
mod system;
mod terminal;
mod token;
mod upstream;

#[doc(hidden)]
pub use apparmor::AppArmorProfile;
pub use broker::{Endpoint, Inspector, Observer, Route};
pub use caps::{Cap, Caps};
pub use command::{Child, Command};
#[doc(hidden)]
pub use egress::valid_host;
pub use error::Error;
pub use level::Level;
pub use mount::Mount;
pub use policy::Policy;
pub use sandbox::{Sandbox, Standby, probe};
pub use self_test::{Finding, self_test};
pub use upstream::Upstream;
