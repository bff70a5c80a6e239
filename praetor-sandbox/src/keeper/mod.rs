//! The warden and the keeper, and the constructor that gets there.
//!
//! These processes have one thread and never reach `main`.

mod family;
pub(crate) mod landlock;
mod mount_point;
pub(crate) mod namespaces;
mod root;
mod seccomp;
mod serve;
mod signals;
mod source;
mod warden;

use std::ffi::{OsString, c_void};
use std::mem::MaybeUninit;

/// Why the program was executed again. It is told by the first argument.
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
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = divert;

extern "C" fn divert() {
    let mut args = arguments().skip(1);
    let Some(flag) = args.next() else { return };
    let role = [Role::Warden, Role::Act].into_iter().find(|role| flag == role.flag());
    match role {
        None => {}
        // A set-uid program would run any command for whoever started it with this flag.
        Some(_) if is_privileged() => exit(126),
        Some(Role::Warden) => exit(warden::run()),
        Some(Role::Act) => exit(crate::self_test::act::run(args)),
    }
}

/// glibc gives std the arguments in a constructor that runs before ours.
#[cfg(target_env = "gnu")]
fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os()
}

#[cfg(not(target_env = "gnu"))]
fn arguments() -> impl Iterator<Item = OsString> {
    use std::os::unix::ffi::OsStringExt;
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let line = line.strip_suffix(&[0]).unwrap_or(&line);
    let args: Vec<_> = line.split(|byte| *byte == 0).map(<[u8]>::to_vec).collect();
    args.into_iter().map(OsString::from_vec)
}

/// Whether executing this program again would reach [`divert`], and not the host's `main`.
pub(crate) fn check_divertible() -> Result<(), &'static str> {
    // SAFETY: this reads a live, initialised static. The read is volatile so that whoever can start
    // a sandbox also links the constructor, however hard the linker prunes.
    let constructor = unsafe { std::ptr::read_volatile(&raw const CONSTRUCTOR) };
    // SAFETY: getauxval has no preconditions.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    if is_privileged() {
        Err("it is set-uid, set-gid or has file capabilities")
    } else if object_at(constructor as *const c_void) != object_at(program_headers as *const c_void)
    {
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

fn is_privileged() -> bool {
    // SAFETY: getauxval has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Skips the host program's destructors, whose constructors may not have run.
fn exit(code: i32) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(code) }
}
