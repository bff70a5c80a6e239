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

/// Resets every signal to its default action. Ignored signals stay ignored across exec. A host
/// under `nohup` or `&` would otherwise pass on commands that cannot be interrupted.
pub(super) fn restore_defaults() {
    for signal in 1..32 {
        // SAFETY: the default action runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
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
