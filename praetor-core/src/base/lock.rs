//! Locks held through the operating system, so that a dead holder never leaves one behind.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::Pid;

use crate::base::{Cannot, Result, files};

/// How long a busy machine may take to start a program.
const CHILD_STARTS: Duration = Duration::from_secs(5);

/// Held until dropped. Unless it is [lasting](Lock::lasting), its file exists only that long, or
/// until the next holder after a crash.
#[derive(Debug)]
pub(crate) struct Lock {
    file: File,
    path: PathBuf,
    lasts: bool,
}

impl Lock {
    /// Takes the lock unless someone has it.
    pub(crate) fn try_take(path: &Path) -> Result<Option<Self>> {
        Self::acquire(path, |file| {
            while !is_granted(file.try_lock())? {
                if !is_granted(file.try_lock_shared())? {
                    return Ok(false);
                }
                // Only callers of `is_held` are in the way, and they let go at once.
                file.unlock()?;
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(true)
        })
    }

    /// Whether someone has the lock. Holders lock exclusively and this asks for a shared lock, so
    /// nobody takes the caller for a holder. It writes nothing. A lock that cannot be examined
    /// counts as held, which keeps its holder's work safe.
    pub(crate) fn is_held(path: &Path) -> bool {
        !if_free(path, || ()).unwrap_or(false)
    }

    /// Removes the file that a dead holder left.
    pub(crate) fn remove_if_free(path: &Path) {
        // What stays is only an empty file.
        let _ = if_free(path, || drop(fs::remove_file(path)));
    }

    /// Waits for the lock.
    pub(crate) fn take(path: &Path) -> Result<Self> {
        loop {
            if let Some(lock) = Self::acquire(path, |file| file.lock().map(|()| true))? {
                return Ok(lock);
            }
        }
    }

    /// Whether its file stays. For a lock that every task takes, that saves making it each time.
    pub(crate) fn lasting(mut self, lasts: bool) -> Self {
        self.lasts = lasts;
        self
    }

    /// Leaves a description of this process for [`Lock::holder`].
    pub(crate) fn sign(&mut self) -> Result<()> {
        let system = rustix::system::uname();
        let (host, now) = (system.nodename().to_string_lossy(), jiff::Timestamp::now());
        let holder = format!("process {} on {host}, since {now:.0}", std::process::id());
        let signed = self.file.set_len(0).and_then(|()| self.file.write_all(holder.as_bytes()));
        signed.cannot_at("write", &self.path)
    }

    pub(crate) fn holder(path: &Path) -> String {
        let signed = fs::read_to_string(path).ok().filter(|holder| !holder.is_empty());
        signed.unwrap_or_else(|| "another process".into())
    }

    /// Waits a while for a lock whose signer has died. A child that a killed process was just
    /// starting holds its locks until it has started.
    pub(crate) fn outlast_dead_signer(path: &Path) {
        let is_dead = || {
            let holder = Self::holder(path);
            let id = holder
                .split(' ')
                .nth(1)
                .and_then(|id| Pid::from_raw(id.parse::<u32>().ok()?.try_into().ok()?));
            id.is_some_and(|id| rustix::process::test_kill_process(id) == Err(Errno::SRCH))
        };
        let began = Instant::now();
        while Self::is_held(path) && is_dead() && began.elapsed() < CHILD_STARTS {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn acquire(path: &Path, lock: impl Fn(&File) -> io::Result<bool>) -> Result<Option<Self>> {
        files::create_folder(path.parent().unwrap_or(path))?;
        let acquire = || loop {
            let mut options = File::options();
            let file = options.create(true).truncate(false).write(true).open(path)?;
            if !lock(&file)? {
                return io::Result::Ok(None);
            }
            // The last holder may have removed the file between the open and the lock.
            let current = files::if_present(fs::metadata(path))?.map(|now| now.ino());
            if current == Some(file.metadata()?.ino()) {
                return Ok(Some(Self { file, path: path.to_owned(), lasts: false }));
            }
        };
        acquire().cannot_at("lock", path)
    }
}

fn is_granted(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether nobody has the lock. If its file is there, `act` runs before anyone can take it.
fn if_free(path: &Path, act: impl FnOnce()) -> io::Result<bool> {
    let Some(file) = files::if_present(File::open(path))? else { return Ok(true) };
    let is_free = is_granted(file.try_lock_shared())?;
    if is_free {
        act();
        file.unlock()?;
    }
    Ok(is_free)
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.lasts {
            let _ = fs::remove_file(&self.path);
        }
        // A child that another thread is just starting may share the descriptor for a moment.
        let _ = self.file.unlock();
    }
}

/// Locks a mutex. A panic in another holder leaves the plain collections that these guard usable.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
