//! The warden and the keeper on macOS: level `seatbelt`.
//!
//! This module is type-checked but has never been run. Whatever can be tested elsewhere is in
//! [`profile`](super::profile) and [`sweep`](super::sweep).

pub(super) mod descendants;
pub(crate) mod seatbelt;
mod watch;

use std::ffi::c_void;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::process;
pub(super) use watch::Watch;

use super::profile::Profile;
use super::serve::Listeners;
use crate::level::Abi;
use crate::protocol::{Failure, Plan, SetupContext};
use crate::{Level, system};

/// The confining levels that this system has, the strongest first.
pub(crate) const LEVELS: &[Level] = &[Level::Seatbelt];

unsafe extern "C" {
    safe fn _NSGetMachExecuteHeader() -> *const c_void;
}

/// This executable.
pub(crate) fn program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(super) fn program_headers() -> *const c_void {
    _NSGetMachExecuteHeader()
}

pub(super) fn is_privileged() -> bool {
    // SAFETY: issetugid has no preconditions.
    unsafe { libc::issetugid() != 0 }
}

pub(crate) fn landlock_version() -> Abi {
    Abi(0)
}

/// Closes the descriptors above 2, if the system can do that in one step.
///
/// # Safety
///
/// Nothing may own one of them.
pub(super) unsafe fn close_descriptors_above_2() -> bool {
    false
}

/// The folder that lists a process's own descriptors.
pub(super) const DESCRIPTORS: &str = "/dev/fd";

/// What the warden does before it starts the keeper.
pub(super) fn become_warden(_: &Plan) -> Result<(), Failure> {
    descendants::own_session().map(drop).ok_or("it is still in the host's").step("start a session")
}

/// Confines the keeper. Returns the listeners for the host.
pub(super) fn become_keeper(plan: &Plan) -> Result<Vec<OwnedFd>, Failure> {
    let Listeners { sockets, .. } = Listeners::open(plan)?;
    // Leak a copy of each socket: the kernel may flush one that only a message in transit holds.
    for socket in &sockets {
        std::mem::forget(socket.try_clone().step("listen on loopback")?);
    }
    match plan.level {
        Level::Seatbelt => {
            let session = descendants::own_session().ok_or("it is gone").step("find the warden")?;
            let profile = Profile::new(plan, &system::readable(), &descendants::mark(session))?;
            seatbelt::enter(&profile).step("apply a Seatbelt profile")?;
        }
        Level::Full | Level::Landlock => return Err("only Linux has it").step("use this level"),
        Level::Off => {}
    }
    Ok(sockets)
}

/// Makes a command, between fork and exec, the leader of a process group. It stays in the warden's
/// session, by which it is found again.
pub(super) fn become_command() -> io::Result<()> {
    Ok(process::setpgid(None, None)?)
}
