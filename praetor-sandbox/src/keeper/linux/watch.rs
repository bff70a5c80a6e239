//! Waiting for the host and for signals at once.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::keeper::signals::{self, Until, Woken};

pub(in crate::keeper) struct Watch<'a> {
    host: BorrowedFd<'a>,
    until: PollFlags,
    signals: OwnedFd,
}

impl<'a> Watch<'a> {
    /// Blocks every signal, and has the listed ones end a wait.
    pub(in crate::keeper) fn new(
        host: BorrowedFd<'a>,
        until: Until,
        wanted: &[i32],
    ) -> io::Result<Self> {
        signals::block_all();
        let until = if until == Until::Input { PollFlags::IN } else { PollFlags::RDHUP };
        let mut set = MaybeUninit::uninit();
        // SAFETY: sigemptyset initialises the set before anything reads it, and a descriptor that
        // signalfd returns is new and ours alone.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in wanted {
                libc::sigaddset(set.as_mut_ptr(), *signal);
            }
            match libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self { host, until, signals: OwnedFd::from_raw_fd(descriptor) }),
            }
        }
    }

    pub(in crate::keeper) fn wait(&self, limit: Option<Duration>) -> io::Result<Woken> {
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        let mut events =
            [PollFd::new(&self.host, self.until), PollFd::new(&self.signals, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut events, limit.as_ref()))?;
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        let _ = rustix::io::read(&self.signals, &mut info);
        Ok(Woken {
            by_host: !events[0].revents().is_empty(),
            by_sigterm: info.starts_with(&libc::SIGTERM.to_ne_bytes()),
        })
    }

    /// In a forked child, lets go of the parent's watch.
    pub(in crate::keeper) fn disown(self) {}
}
