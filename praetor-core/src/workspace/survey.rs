//! Compares a folder with its inventory, by the host's own walk and by file status alone.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs as sys;
use rustix::fs::{AtFlags, Dir, FileType, Mode, Stat};

use super::inventory::{Inventory, Stamp};
use super::root::{FOLDER, Owner, Root};
use crate::base::{Cannot, Result, path_of};
use crate::git::Entry;

/// A file or link on disk that the inventory does not describe.
pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) stat: Stat,
    /// What the inventory has at this path.
    pub(super) known: Option<Entry>,
}

pub(super) struct Survey {
    pub(super) differing: Vec<Found>,
    /// Paths that are in the inventory, and not on disk as a file, link or submodule.
    pub(super) missing: Vec<(PathBuf, Entry)>,
    /// The folders that the walk went into, as it found them. Only for a workspace.
    pub(super) folders: Vec<(PathBuf, Stat)>,
}

/// Walks `root`. For each path that the inventory lacks, `wanted` gets the path and its type, and says
/// whether to list it or, for a folder, to go in.
pub(super) fn survey(
    root: &Root,
    inventory: &Inventory,
    wanted: &mut dyn FnMut(&Path, FileType) -> bool,
) -> Result<Survey> {
    let seen = vec![false; inventory.items.len()];

    let mut walk = Walk {
        inventory,
        seen,
        owner: root.owner,
        wanted,
        differing: Vec::new(),
        folders: Vec::new(),
    };
    let mut path = Vec::new();
    let top = Dir::read_from(&root.handle).map_err(io::Error::from);
    top.and_then(|top| walk.folder(top, &mut path)).cannot_at("read", path_of(&path))?;
    let unseen = inventory.items.iter().zip(walk.seen).filter(|(_, seen)| !seen);
    let missing = unseen.map(|(item, _)| (item.path().to_owned(), item.entry)).collect();
    walk.differing.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    Ok(Survey { differing: walk.differing, missing, folders: walk.folders })
}

struct Walk<'a> {
    inventory: &'a Inventory,
    /// Whether the walk has seen each item of the inventory.
    seen: Vec<bool>,
    owner: Owner,
    wanted: &'a mut dyn FnMut(&Path, FileType) -> bool,
    differing: Vec<Found>,
    folders: Vec<(PathBuf, Stat)>,
}

impl Walk<'_> {
    /// Walks one folder. On an error, `path` is left at the place of the fault.
    fn folder(&mut self, mut listing: Dir, path: &mut Vec<u8>) -> io::Result<()> {
        let (prefix, inside) = (path.len(), self.inventory.below(path));
        while let Some(item) = listing.read() {
            let (item, handle) = (item?, listing.fd()?);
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
            let place = self.inventory.find(path, inside.clone()).filter(|place| {
                match self.inventory.items[*place].entry.mode {
                    Entry::SUBMODULE => kind.is_dir(),
                    _ => kind.is_file() || kind.is_symlink(),
                }
            });
            if let Some(place) = place {
                self.seen[place] = true;
            }
            let known = place.map(|place| &self.inventory.items[place]);
            let relevant = match known {
                Some(known) => !kind.is_dir() && known.stamp != Stamp::of(&stat),
                None => {
                    kind.is_dir() && !self.inventory.below(&[path, &b"/"[..]].concat()).is_empty()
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
                if self.owner == Owner::Praetor {
                    self.folders.push((path_of(path).to_owned(), stat));
                }
                path.push(b'/');
                self.folder(Dir::new(sys::openat(handle, name, FOLDER, Mode::empty())?)?, path)?;
            } else {
                let known = known.map(|known| known.entry);
                self.differing.push(Found { path: path_of(path).to_owned(), stat, known });
            }
        }
        Ok(())
    }
}
