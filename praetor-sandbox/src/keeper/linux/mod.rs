//! The warden and the keeper on Linux: levels `full` and `landlock`.

pub(super) mod descendants;
mod landlock;
mod mount_point;
mod namespaces;
mod netlink;
mod network;
mod root;
mod seccomp;
mod source;
mod watch;

use std::ffi::c_void;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

pub(crate) use namespaces::drop_capabilities;
use rustix::process::{self, DumpableBehavior};
pub(super) use watch::Watch;

use super::serve::Listeners;
use crate::Level;
use crate::level::Abi;
use crate::protocol::{Failure, Plan, SetupContext};

/// The confining levels that this system has, the strongest first.
pub(crate) const LEVELS: &[Level] = &[Level::Full, Level::Landlock];

/// This executable, even if its file has been replaced since it started.
pub(crate) fn program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

pub(super) fn program_headers() -> *const c_void {
    // SAFETY: getauxval has no preconditions.
    unsafe { libc::getauxval(libc::AT_PHDR) as *const c_void }
}

pub(super) fn is_privileged() -> bool {
    // SAFETY: getauxval has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub(crate) fn landlock_version() -> Abi {
    const ASK_VERSION: u32 = 1;
    let no_rules = std::ptr::null::<u8>();
    // SAFETY: with this flag the kernel reads no memory and makes no descriptor.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, no_rules, 0usize, ASK_VERSION) };
    Abi(i32::try_from(version).unwrap_or(0).max(0))
}

/// Closes the descriptors above 2, if the system can do that in one step.
///
/// # Safety
///
/// Nothing may own one of them.
pub(super) unsafe fn close_descriptors_above_2() -> bool {
    // SAFETY: the caller vouches for the descriptors, and the call touches no memory.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) == 0 }
}

/// The folder that lists a process's own descriptors.
pub(super) const DESCRIPTORS: &str = "/proc/self/fd";

/// What the warden does before it starts the keeper.
pub(super) fn become_warden(plan: &Plan) -> Result<(), Failure> {
    let _ = rustix::thread::set_name(c"sandbox-warden");
    process::set_child_subreaper(Some(process::getpid())).step("adopt orphans")?;
    if plan.level == Level::Full {
        namespaces::enter_user_and_pid(plan.ids)?;
    }
    // This comes after the namespaces, since an undumpable process cannot write its own uid map.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("refuse debuggers")
}

/// Confines the keeper. Returns the listeners for the host.
pub(super) fn become_keeper(plan: &Plan) -> Result<Vec<OwnedFd>, Failure> {
    let _ = rustix::thread::set_name(c"sandbox-keeper");
    process::setsid().step("start a session")?;
    process::set_child_subreaper(Some(process::getpid())).step("adopt orphans")?;
    let abi = landlock_version();

    let (mut writable, mut forwarded) = (Vec::new(), Vec::new());
    if plan.level == Level::Full {
        namespaces::enter_other_namespaces()?;
        forwarded = network::enter(plan)?;
        writable = root::build(plan)?;
    }
    // A socket belongs to the network in which it was made, whoever accepts on it later.
    let Listeners { mut sockets, ports } = Listeners::open(plan)?;
    sockets.extend(forwarded);
    match plan.level {
        Level::Full => landlock::confine_within_namespaces(abi, writable)?,
        Level::Landlock => landlock::confine(abi, plan, &ports)?,
        Level::Seatbelt => return Err("only macOS has it").step("use Seatbelt"),
        Level::Off => return Ok(sockets),
    }
    drop_capabilities().step("drop capabilities")?;
    seccomp::install(plan.level, abi).step("install a seccomp filter")?;
    Ok(sockets)
}

/// Makes a command, between fork and exec, the leader of a process group.
pub(super) fn become_command() -> io::Result<()> {
    Ok(process::setsid().map(drop)?)
}
