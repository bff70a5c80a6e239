//! Waiting for the host and for signals at once.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::kqueue::{Event, EventFilter, EventFlags, kevent, kqueue};
use rustix::process::Signal;

use crate::keeper::signals::{self, Until, Woken};

pub(in crate::keeper) struct Watch<'a> {
    _host: BorrowedFd<'a>,
    until: Until,
    queue: OwnedFd,
}

impl<'a> Watch<'a> {
    /// Blocks every signal, and has the listed ones end a wait. A queue hears of blocked ones too.
    pub(in crate::keeper) fn new(
        host: BorrowedFd<'a>,
        until: Until,
        wanted: &[i32],
    ) -> io::Result<Self> {
        signals::block_all();
        // Bytes that another process has yet to read must not end every wait.
        let once = if until == Until::Hangup { EventFlags::CLEAR } else { EventFlags::empty() };
        let add = |filter, flags| Event::new(filter, EventFlags::ADD | flags, std::ptr::null_mut());
        let changes: Vec<_> = (wanted.iter().copied().filter_map(Signal::from_named_raw))
            .map(|signal| add(EventFilter::Signal { signal, times: 0 }, EventFlags::CLEAR))
            .chain([add(EventFilter::Read(host.as_raw_fd()), once)])
            .collect();
        let (queue, none): (_, &mut [Event]) = (kqueue()?, &mut []);
        // SAFETY: the one descriptor in the queue is borrowed for as long as the queue lives.
        unsafe { kevent(&queue, &changes, none, Some(Duration::ZERO)) }?;
        Ok(Self { _host: host, until, queue })
    }

    pub(in crate::keeper) fn wait(&self, limit: Option<Duration>) -> io::Result<Woken> {
        let mut events = Vec::with_capacity(4);
        rustix::io::retry_on_intr(|| {
            // SAFETY: this adds nothing to the queue.
            unsafe { kevent(&self.queue, &[], rustix::buffer::spare_capacity(&mut events), limit) }
        })?;
        let mut woken = Woken::default();
        for event in events {
            match event.filter() {
                EventFilter::Signal { signal, .. } => woken.by_sigterm |= signal == Signal::TERM,
                _ => {
                    woken.by_host =
                        self.until == Until::Input || event.flags().contains(EventFlags::EOF);
                }
            }
        }
        Ok(woken)
    }

    /// In a forked child, lets go of the parent's watch. The kernel has closed the queue already.
    pub(in crate::keeper) fn disown(self) {
        std::mem::forget(self);
    }
}
