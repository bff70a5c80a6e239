//! Finds out which files of a workspace a program reads, by their access times.

use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rustix::fs::{self as sys, AtFlags, Timespec, Timestamps};

use super::inventory::Stamp;
use super::{Root, Workspace};
use crate::base::{Cannot, Result};

/// A modification time at which a file is read again, whatever was compiled from it before. Some
/// caches look for a later time than their own, and others for a different one.
pub(crate) fn ahead_of_caches() -> Timestamp {
    Timestamp::now().saturating_add(SignedDuration::from_hours(24)).unwrap_or(Timestamp::MAX)
}

/// Calls `act`, and returns those of `paths` that were read or written meanwhile; `None` if the file
/// system records no reads.
pub(crate) fn read_during<T>(
    workspace: &Workspace,
    paths: &[PathBuf],
    act: impl FnOnce() -> Result<T>,
) -> Result<(Option<Vec<PathBuf>>, T)> {
    let (mirror, sample) = (workspace.mirror(), workspace.fresh_folder("reads")?.join("sample"));
    let is_recorded = || {
        fs::write(&sample, "a")?;
        mark_unread(sys::CWD, &sample)?;
        fs::read(&sample)?;
        io::Result::Ok(sys::stat(&sample)?.st_atime != 0)
    };
    let is_recorded = is_recorded().cannot_at("write", &sample)?;
    let mut root = Root::open(&mirror.folder, mirror.owner)?;
    let mut before = Vec::new();
    for path in paths {
        if root.kind(path).is_some() {
            let marked = root.parent(path, false).and_then(|(at, it)| mark_unread(at, it.as_ref()));
            marked.cannot_at("touch", path)?;
        }
        before.push(state(&mut root, path));
    }
    let acted = act()?;
    let mut root = Root::open(&mirror.folder, mirror.owner)?;
    let read = paths.iter().zip(before).filter(|(path, before)| state(&mut root, path) != *before);
    Ok((is_recorded.then(|| read.map(|(path, _)| path.clone()).collect()), acted))
}

/// By default, Linux and macOS record a read only if the last one is older than the last write.
fn mark_unread(folder: impl AsFd, name: &Path) -> io::Result<()> {
    let at = |tv_sec| Timespec { tv_sec, tv_nsec: 0 };
    let times =
        Timestamps { last_access: at(0), last_modification: at(ahead_of_caches().as_second()) };
    Ok(sys::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Whether a file is unread, and its stamp, which changes if a program sets the access time back.
fn state(root: &mut Root, path: &Path) -> Option<(bool, Stamp)> {
    let (folder, name) = root.parent(path, false).ok()?;
    let stat = sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    Some((stat.st_atime == 0, Stamp::of(&stat)))
}
