//! Whether a sandbox that had a workspace before can still touch it.
//!
//! A workspace's lock is free as soon as its holder dies or drops it, while the holder's sandbox
//! takes a moment longer to end. Each sandbox therefore has a marker: see `Policy::marker`.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::base::{Cannot, Result, files};

/// How long to wait for a sandbox to end. Waiting is worthwhile, since another workspace would have
/// no build output.
const END_TIMEOUT: Duration = Duration::from_secs(2);

/// Waits for the sandboxes with a marker in `folder` to end. Returns false if one has not.
pub(super) fn await_end(folder: &Path) -> Result<bool> {
    for path in files::list(folder) {
        let (began, failed) = (Instant::now(), "wait for the sandbox of");
        while let Some(marker) = held(&path).cannot_at(failed, &path)? {
            // A marker is made non-empty once a wait for it has timed out, so that nobody waits for
            // it again.
            if began.elapsed() > END_TIMEOUT
                || marker.metadata().cannot_at(failed, &path)?.len() > 0
            {
                return marker.set_len(1).cannot_at(failed, &path).map(|()| false);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    Ok(true)
}

/// The markers of sandboxes whose supervisors are gone without having seen every process end.
pub(super) fn abandoned(folder: &Path) -> Vec<PathBuf> {
    let mut markers = files::list(folder);
    markers.retain(|path| matches!(held(path), Ok(None)) && path.exists());
    markers
}

/// The marker, if it is there and locked.
fn held(path: &Path) -> io::Result<Option<File>> {
    let opened = File::options().read(true).write(true).open(path);
    let Some(marker) = files::if_present(opened)? else { return Ok(None) };
    match marker.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::WouldBlock) => Ok(Some(marker)),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
