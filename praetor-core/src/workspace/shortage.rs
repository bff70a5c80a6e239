//! Waits out a full disk, and a lack of descriptors or processes.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use praetor_turn::{Cancel, Urgency};
use rustix::process::{Resource, getrlimit};

use super::{Machine, Workspace};
use crate::base::{Error, ErrorKind, Result, files, locked};
use crate::config::keys;

/// The most descriptors that a session has open, and that a run needs besides, with some to spare.
const FILES_PER_SESSION: u64 = 24;
const FILES_PER_RUN: u64 = 64;
/// How often work is repeated after a shortage whose end cannot be seen. The pause doubles.
const BLIND_TRIES: u32 = 6;
const PAUSE: Duration = Duration::from_millis(100);
/// An error is put down to a disk that was full this recently. All the blind tries take longer.
const RECENT: Duration = Duration::from_secs(3);

/// What one command has seen of shortages.
#[derive(Default)]
pub(crate) struct Shortages {
    seen: AtomicU64,
    /// Since when the disk has had no room. All who wait for it give up together.
    full_since: Mutex<Option<Instant>>,
    /// When a disk was last seen with no room at all.
    last_full: Mutex<Option<Instant>>,
    /// Held by a step that runs short again and again, so that such steps take turns.
    pub(crate) turn: tokio::sync::Mutex<()>,
}

impl Shortages {
    /// Grows whenever any step meets one.
    pub(crate) fn seen(&self) -> u64 {
        self.seen.load(Ordering::Relaxed)
    }
}

/// How much of the disk is waited for.
#[derive(Clone, Copy)]
pub(crate) enum Room {
    /// Any at all, for work that is done and has yet to be stored.
    ToSave,
    /// `min-free-mib`.
    ToStart,
}

/// The waits between the tries of one piece of work.
pub(crate) struct Patience<'a> {
    machine: &'a Machine,
    room: Room,
    cancel: &'a Cancel,
    tell: &'a dyn Fn(String),
    blind_tries: u32,
}

impl Machine {
    /// `tell` is given what is waited for.
    pub(crate) fn patience<'a>(
        &'a self,
        room: Room,
        cancel: &'a Cancel,
        tell: &'a dyn Fn(String),
    ) -> Patience<'a> {
        Patience { machine: self, room, cancel, tell, blind_tries: 0 }
    }

    /// Fails when the disks that hold the workspaces and the repository lack this room.
    pub(crate) fn require_room(&self, room: Room) -> Result<()> {
        let (project, floor) = (self.project(), self.settings.count(&keys::MIN_FREE_MIB));
        let (home, free) = (project.home(), free_mib(&project.state("")));
        let is_checkout_full = free_mib(project.checkout()) == 0;
        if free == 0 || is_checkout_full {
            *locked(&self.shortages.last_full) = Some(Instant::now());
        }
        let lack = if matches!(room, Room::ToStart) && free < floor {
            format!("{} has less than {floor} MiB free (min-free-mib)", home.display())
        } else if free == 0 {
            format!("the disk of {} is full", home.display())
        } else if is_checkout_full {
            format!("the disk of {} is full", project.checkout().display())
        } else {
            *locked(&self.shortages.full_since) = None;
            return Ok(());
        };
        Err(Error::new(ErrorKind::DiskFull, lack))
    }

    /// Puts an error of the host down to the disk if that is full, or was until another step made
    /// room. Programs have many words for it.
    pub(crate) fn explained(&self, error: Error) -> Error {
        let was_full = || locked(&self.shortages.last_full).is_some_and(|at| at.elapsed() < RECENT);
        if error.kind() == ErrorKind::Host
            && (self.require_room(Room::ToSave).is_err() || was_full())
        {
            return Error::new(ErrorKind::DiskFull, error.to_string());
        }
        error
    }

    /// How many sessions fit within this process's limit on open files, and that limit.
    pub(crate) fn sessions_within_file_limit(&self) -> Option<(u64, u64)> {
        let limit = getrlimit(Resource::Nofile).current?;
        let open = files::list(Path::new("/dev/fd")).len() as u64;
        Some(((limit.saturating_sub(open + FILES_PER_RUN) / FILES_PER_SESSION).max(1), limit))
    }

    /// Deletes the workspaces and installs that hold nothing but what can be made again.
    fn free_idle_workspaces(&self) {
        let _ = super::confine::remove_idle_installs(self.project());
        for workspace in Workspace::idle(self.project()).flatten() {
            if workspace.occupant().is_none() {
                let _ = workspace.delete();
            }
        }
    }
}

impl Patience<'_> {
    /// Does `work`, and does it again after each shortage.
    pub(crate) fn repeat<T>(mut self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match work() {
                Err(error) => self.outlast(error)?,
                done => return done,
            }
        }
    }

    /// Waits until the work that failed so is worth repeating. Fails if it never will be.
    pub(crate) fn outlast(&mut self, error: Error) -> Result<()> {
        let error = self.machine.explained(error);
        if !error.is_shortage() {
            return Err(error);
        }
        self.machine.shortages.seen.fetch_add(1, Ordering::Relaxed);
        match self.await_room() {
            Ok(true) => Ok(()),
            Ok(false) if self.blind_tries < BLIND_TRIES => {
                if self.machine.is_first_mention(&format!("{:?}", error.kind())) {
                    (self.tell)(format!("{error}; that is tried again"));
                }
                self.blind_tries += 1;
                self.sleep(1 << (self.blind_tries - 1)).then_some(()).ok_or(error)
            }
            _ => Err(error),
        }
    }

    /// Returns whether it had to wait. Fails after `max-wait`, or when cancelled.
    pub(crate) fn await_room(&self) -> Result<bool> {
        let (machine, shortages) = (self.machine, &self.machine.shortages);
        if machine.require_room(self.room).is_ok() {
            return Ok(false);
        }
        shortages.seen.fetch_add(1, Ordering::Relaxed);
        machine.free_idle_workspaces();
        let (max_wait, mut has_waited) = (machine.settings.limit(&keys::MAX_WAIT), false);
        while let Err(lack) = machine.require_room(self.room) {
            let (since, is_news) = {
                let mut since = locked(&shortages.full_since);
                let is_news = since.is_none();
                (*since.get_or_insert_with(Instant::now), is_news)
            };
            if is_news {
                (self.tell)(format!("{lack}; the work goes on when there is room"));
            }
            if max_wait.is_some_and(|most| since.elapsed() >= most) || !self.sleep(1) {
                return Err(lack);
            }
            has_waited = true;
        }
        Ok(has_waited)
    }

    /// Returns `false` if it is cancelled first.
    fn sleep(&self, pauses: u32) -> bool {
        (0..pauses).all(|_| {
            std::thread::sleep(PAUSE);
            !self.cancel.is(Urgency::Drain)
        })
    }
}

fn free_mib(folder: &Path) -> u64 {
    match rustix::fs::statvfs(folder) {
        Ok(disk) if disk.f_files > 0 && disk.f_favail == 0 => 0,
        // Some file systems report no size at all.
        Ok(disk) if disk.f_blocks > 0 => disk.f_bavail.saturating_mul(disk.f_frsize) >> 20,
        _ => u64::MAX,
    }
}
