//! Signals, for processes that must not be ended by one.

use std::mem::MaybeUninit;

/// What a process waits for on the host's socket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    /// Data to read, or a hang-up.
    Input,
    /// Only a hang-up. The data is for another process to read.
    Hangup,
}

/// Why a wait ended. If neither field is set, a child changed state or the time ran out.
#[derive(Default)]
pub(super) struct Woken {
    pub(super) by_host: bool,
    pub(super) by_sigterm: bool,
}

/// Drops the signals that are pending, and resets each to its default action. Ignored signals stay
/// ignored across exec. A host under `nohup` or `&` would otherwise pass on commands that cannot be
/// interrupted.
pub(super) fn restore_defaults() {
    for signal in 1..32 {
        // SAFETY: neither action runs code of ours.
        unsafe {
            libc::signal(signal, libc::SIG_IGN);
            libc::signal(signal, libc::SIG_DFL);
        }
    }
}

/// Calls `spawn` with every signal blocked in this thread, which its child inherits. A child is in
/// the host's process group at first, where Ctrl-C would end it before it could leave.
pub(crate) fn blocked_during<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: sigfillset initialises `all` before pthread_sigmask reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: the call above, which fails only for an unknown first argument, has filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    spawned
}

pub(super) fn block_all() {
    let mut set = MaybeUninit::uninit();
    // SAFETY: sigfillset initialises the set before sigprocmask reads it.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), std::ptr::null_mut());
    }
}

pub(super) fn unblock_all() {
    let mut set = MaybeUninit::uninit();
    // SAFETY: sigemptyset initialises the set before sigprocmask reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), std::ptr::null_mut());
    }
}
