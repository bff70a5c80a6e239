//! Compares a folder with an index, by the host's own walk and by file status alone.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexTime};
use rustix::fs::{self as sys, AtFlags, Dir, FileType, Mode, Stat};

use super::root::{FOLDER, Owner, Root};
use crate::Result;
use crate::error::Context;
use crate::git::{Entry, Id, path_of};

/// A file or link on disk that the index does not describe.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) stat: Stat,
    /// What the index has at this path.
    pub(super) known: Option<Entry>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) differing: Vec<Found>,
    /// In the index, and not on disk as a file, link or submodule.
    pub(super) missing: Vec<(PathBuf, Entry)>,
}

/// An index entry. Without `stat` it matches no file on disk.
pub(crate) fn index_entry(path: &Path, entry: Entry, stat: Option<&Stat>) -> IndexEntry {
    // Git's index keeps the low 32 bits of each number.
    let field = |of: fn(&Stat) -> u32| stat.map_or(0, of);
    IndexEntry {
        ctime: IndexTime::new(
            field(|s| s.st_ctime as u32) as i32,
            field(|s| s.st_ctime_nsec as u32),
        ),
        mtime: IndexTime::new(
            field(|s| s.st_mtime as u32) as i32,
            field(|s| s.st_mtime_nsec as u32),
        ),
        dev: field(|s| s.st_dev as u32),
        ino: field(|s| s.st_ino as u32),
        mode: entry.mode,
        uid: field(|s| s.st_uid),
        gid: field(|s| s.st_gid),
        file_size: field(|s| s.st_size as u32),
        id: entry.id.0,
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().to_vec(),
    }
}

pub(super) fn entry_of(entry: &IndexEntry) -> Entry {
    Entry { id: Id(entry.id), mode: entry.mode }
}

/// No process can set a file's change time, so one that matches has not been written.
fn is_current(known: &IndexEntry, stat: &Stat) -> bool {
    let now = index_entry(Path::new(""), entry_of(known), Some(stat));
    (now.ctime, now.mtime, now.ino, now.file_size)
        == (known.ctime, known.mtime, known.ino, known.file_size)
}

/// Walks `root`. For each path that the index lacks, `wanted` gets the path and its type, and says
/// whether to list it or, for a folder, to go in.
pub(super) fn survey(
    root: &Root,
    index: &Index,
    wanted: &mut dyn FnMut(&Path, FileType) -> bool,
) -> Result<Survey> {
    let mut walk = Walk {
        unseen: HashMap::with_capacity(index.len()),
        folders: HashSet::new(),
        owner: root.owner,
        wanted,
        differing: Vec::new(),
    };
    for mut entry in index.iter() {
        let path = std::mem::take(&mut entry.path);
        let mut folder = path.as_slice();
        while let Some(slash) = folder.iter().rposition(|&byte| byte == b'/') {
            folder = &folder[..slash];
            if walk.folders.contains(folder) {
                break;
            }
            walk.folders.insert(folder.to_vec());
        }
        walk.unseen.insert(path, entry);
    }
    let mut path = Vec::new();
    walk.folder(&root.handle, &mut path).cannot_at("read", path_of(&path))?;
    let unseen = walk.unseen.iter();
    let mut missing: Vec<_> =
        unseen.map(|(path, entry)| (path_of(path).to_owned(), entry_of(entry))).collect();
    missing.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
    walk.differing.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    Ok(Survey { differing: walk.differing, missing })
}

struct Walk<'a> {
    unseen: HashMap<Vec<u8>, IndexEntry>,
    /// Every folder that holds something of the index.
    folders: HashSet<Vec<u8>>,
    owner: Owner,
    wanted: &'a mut dyn FnMut(&Path, FileType) -> bool,
    differing: Vec<Found>,
}

impl Walk<'_> {
    /// On an error, `path` is left at the place of the fault.
    fn folder(&mut self, handle: &OwnedFd, path: &mut Vec<u8>) -> io::Result<()> {
        let prefix = path.len();
        for item in Dir::read_from(handle)? {
            let item = item?;
            let name = item.file_name();
            if matches!(name.to_bytes(), b"." | b"..") {
                continue;
            }
            path.truncate(prefix);
            path.extend(name.to_bytes());
            let stat = match sys::statat(handle, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(rustix::io::Errno::NOENT) => continue,
                stat => stat?,
            };
            let kind = FileType::from_raw_mode(stat.st_mode);
            let fits = |known: &IndexEntry| match known.mode {
                Entry::SUBMODULE => kind.is_dir(),
                _ => kind.is_file() || kind.is_symlink(),
            };
            let known = if self.unseen.get(path).is_some_and(fits) {
                self.unseen.remove(path)
            } else {
                None
            };
            let relevant = match &known {
                Some(known) => !kind.is_dir() && !is_current(known, &stat),
                None => {
                    kind.is_dir() && self.folders.contains(path)
                        || (self.wanted)(path_of(path), kind)
                }
            };
            if !relevant {
                continue;
            }
            // A task may have taken away our own right to look.
            let needed = if kind.is_dir() { 0o700 } else { 0o400 };
            if self.owner == Owner::Praetor && !kind.is_symlink() && stat.st_mode & needed != needed
            {
                sys::chmodat(
                    handle,
                    name,
                    Mode::from_raw_mode(stat.st_mode | needed),
                    AtFlags::empty(),
                )?;
            }
            if kind.is_dir() {
                path.push(b'/');
                self.folder(&sys::openat(handle, name, FOLDER, Mode::empty())?, path)?;
            } else {
                let known = known.as_ref().map(entry_of);
                self.differing.push(Found { path: path_of(path).to_owned(), stat, known });
            }
        }
        Ok(())
    }
}
