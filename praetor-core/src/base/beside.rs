//! Chores that go on, each on its own thread, for as long as some work does.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Tells a chore whether the work is still going on.
pub(crate) struct Working(Receiver<()>);

impl Working {
    /// Waits for `pause`, or until the work has ended. Returns whether it goes on.
    pub(crate) fn goes_on_after(&self, pause: Duration) -> bool {
        self.0.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }
}

/// Runs `work`, and returns once the chores have ended too. A chore for which the system has no
/// thread is left out.
pub(crate) fn beside<T>(
    chores: impl IntoIterator<Item = impl FnOnce(&Working) + Send>,
    work: impl FnOnce() -> T,
) -> T {
    thread::scope(|threads| {
        let start = |chore| {
            let (working, ended) = mpsc::channel();
            let _ = thread::Builder::new().spawn_scoped(threads, move || call(chore, ended));
            working
        };
        let _working: Vec<_> = chores.into_iter().map(start).collect();
        work()
    })
}

fn call(chore: impl FnOnce(&Working), ended: Receiver<()>) {
    chore(&Working(ended));
}
