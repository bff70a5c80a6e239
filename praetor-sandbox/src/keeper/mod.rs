//! The sandbox's two supervising processes, and the constructor that starts them before `main`.
//!
//! The *warden* stays outside the confinement and ends the sandbox. Its child, the *keeper*,
//! confines itself and starts commands.
//!
//! These processes have one thread and never reach `main`. What differs between systems is in
//! [`os`], which is one of two modules with the same interface.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
pub(crate) mod os;
#[cfg(any(target_os = "macos", test))]
mod profile;
mod serve;
pub(crate) mod signals;
#[cfg(any(target_os = "macos", test))]
mod sweep;
mod warden;

use std::ffi::{OsString, c_void};
use std::mem::MaybeUninit;

use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions};

/// Why the program was executed again, as its first argument says.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Warden,
    /// One act of the self-test.
    Act,
}

impl Role {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Warden => "--praetor-sandbox-warden",
            Self::Act => "--praetor-sandbox-act",
        }
    }
}

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
static CONSTRUCTOR: extern "C" fn() = run_role_before_main;

extern "C" fn run_role_before_main() {
    let mut args = arguments().skip(1);
    let Some(flag) = args.next() else { return };
    let role = [Role::Warden, Role::Act].into_iter().find(|role| flag == role.flag());
    match role {
        None => {}
        // A set-uid program would run any command for whoever started it with this flag.
        Some(_) if os::is_privileged() => exit(126),
        Some(Role::Warden) => exit(warden::run()),
        Some(Role::Act) => exit(crate::self_test::act::run(args)),
    }
}

/// glibc gives std the arguments in a constructor that runs before ours. On macOS std asks dyld.
#[cfg(any(target_env = "gnu", target_os = "macos"))]
fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os()
}

#[cfg(not(any(target_env = "gnu", target_os = "macos")))]
fn arguments() -> impl Iterator<Item = OsString> {
    use std::os::unix::ffi::OsStringExt;
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let line = line.strip_suffix(&[0]).unwrap_or(&line);
    let args: Vec<_> = line.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    args.into_iter().map(OsString::from_vec)
}

/// Checks that executing this program again would reach [`run_role_before_main`], and not the
/// host's `main`.
pub(crate) fn check_reexec() -> Result<(), &'static str> {
    // SAFETY: this reads a live, initialised static. The read is volatile so that whoever can start
    // a sandbox also links the constructor, however hard the linker prunes.
    let constructor = unsafe { std::ptr::read_volatile(&raw const CONSTRUCTOR) };
    if os::is_privileged() {
        Err("it is set-uid, set-gid or has file capabilities")
    } else if object_at(constructor as *const c_void) != object_at(os::program_headers()) {
        Err("the sandbox was loaded from a shared library")
    } else {
        Ok(())
    }
}

/// The base of the loaded object that holds an address. A static executable has none.
fn object_at(address: *const c_void) -> Option<*mut c_void> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr does not dereference the address, and fills `info` when it returns non-zero.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase) }
}

/// Reports each child that has exited, with its raw status. Returns whether any child is left.
fn reap(mut exited: impl FnMut(Pid, i32)) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => exited(pid, status.as_raw()),
            Ok(None) => return true,
            Err(Errno::INTR) => {}
            Err(_) => return false,
        }
    }
}

/// Exits without the host program's destructors, whose constructors may not have run.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(code) }
}
