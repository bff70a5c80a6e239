//! The parts of the host that every sandbox can read.
//!
//! `/etc` is listed by name, because it also holds secrets that a root-owned sandbox could read
//! as their owner (`shadow`, `ssl/private`), and settings that often carry tokens (`gitconfig`,
//! `npmrc`, `pip.conf`).

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
mod macos;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(target_os = "macos")]
pub(crate) use macos::*;
