//! What a folder holds: a tree, and how each of its files looked on disk.

use std::collections::HashSet;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use praetor_sandbox::Level;
use rustix::fs::Stat;
use sha1::{Digest, Sha1};

use crate::base::{Result, files, path_of};
use crate::git::{Change, Entry, Objects};
use crate::model::Id;

/// The header of git's index, version 2. The number of entries follows it.
const HEADER: &[u8; 8] = b"DIRC\0\0\0\x02";
/// The size of an entry before its path: ten numbers, an id and two bytes of flags.
const FIXED_BYTES: usize = 62;
const ID_BYTES: usize = 20;

/// A file's status, cut to the 32 bits a number that git's index has. The default matches no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Stamp {
    /// No process can set a file's change time, so one that matches has not been written.
    pub(super) changed: [u32; 2],
    modified: [u32; 2],
    inode: u32,
    owner: [u32; 2],
    size: u32,
}

impl Stamp {
    pub(super) fn of(stat: &Stat) -> Self {
        Self {
            changed: [stat.st_ctime as u32, stat.st_ctime_nsec as u32],
            modified: [stat.st_mtime as u32, stat.st_mtime_nsec as u32],
            inode: stat.st_ino as u32,
            owner: [stat.st_uid, stat.st_gid],
            size: stat.st_size as u32,
        }
    }

    /// The stamp of a file of the user's, unless it changed too shortly before `moment`. They may
    /// write to it again within the same tick of the file clock, which would leave no trace.
    pub(super) fn if_settled(stat: &Stat, moment: jiff::Timestamp) -> Self {
        let stamp = Self::of(stat);
        let [seconds, nanos] = stamp.changed.map(i64::from);
        let tick_millis = if nanos == 0 { 3000 } else { 50 };
        let age = moment.as_millisecond() - (seconds * 1000 + nanos / 1_000_000);
        if age < tick_millis { Self::default() } else { stamp }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Item {
    path: Box<[u8]>,
    pub(super) entry: Entry,
    pub(super) stamp: Stamp,
}

impl Item {
    pub(super) fn path(&self) -> &Path {
        path_of(&self.path)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inventory {
    /// `None` stands for the empty tree.
    pub(super) tree: Option<Id>,
    /// The files, links and submodules of that tree, sorted by path.
    pub(super) items: Vec<Item>,
}

impl Inventory {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.items.iter().map(Item::path)
    }

    /// The index of the item with this path. Only the range `among` is searched.
    pub(super) fn find(&self, path: &[u8], among: Range<usize>) -> Option<usize> {
        let found = self.items[among.clone()].binary_search_by(|item| (*item.path).cmp(path));
        Some(among.start + found.ok()?)
    }

    /// The range of the items that are inside a folder.
    pub(super) fn below(&self, folder_and_slash: &[u8]) -> Range<usize> {
        let start = self.items.partition_point(|item| *item.path < *folder_and_slash);
        let is_inside = |item: &Item| item.path.starts_with(folder_and_slash);
        start..start + self.items[start..].partition_point(is_inside)
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        self.find(path.as_os_str().as_bytes(), 0..self.items.len()).is_some()
    }

    pub(super) fn submodules(&self) -> impl Iterator<Item = (&Path, Id)> {
        let links = self.items.iter().filter(|item| item.entry.mode == Entry::SUBMODULE);
        links.map(|item| (item.path(), item.entry.id))
    }

    pub(super) fn stamp(&mut self, path: &Path, stamp: Stamp) {
        if let Some(place) = self.find(path.as_os_str().as_bytes(), 0..self.items.len()) {
            self.items[place].stamp = stamp;
        }
    }

    /// Makes the inventory describe `tree`, and returns the paths that changed. Their stamps are
    /// reset, so they match nothing on disk.
    pub(super) fn move_to(&mut self, objects: &Objects, tree: Id) -> Result<Vec<PathBuf>> {
        // Git may have collected the old tree since.
        let changes = objects.changes_since(self.tree, tree).or_else(|_| {
            self.items.clear();
            objects.changes_since(None, tree)
        })?;
        let outdated: HashSet<_> =
            changes.iter().filter(|it| it.old.is_some()).map(|it| &*it.path).collect();
        if !outdated.is_empty() {
            self.items.retain(|item| !outdated.contains(item.path()));
        }
        self.items.extend(changes.iter().filter_map(|Change { path, new, .. }| {
            Some(Item {
                path: path.as_os_str().as_bytes().into(),
                entry: (*new)?,
                stamp: Stamp::default(),
            })
        }));
        self.items.sort_by(|one, other| one.path.cmp(&other.path));
        self.tree = Some(tree);
        Ok(changes.into_iter().map(|change| change.path).collect())
    }

    /// The inventory in the format of git's index.
    pub(crate) fn to_index(&self) -> Vec<u8> {
        self.encode(&[], |id| id)
    }

    /// The index for a sandbox. Git compares each file's owner, so those are as they appear inside.
    /// It also names its tree, so that `git write-tree` need not write one.
    pub(super) fn to_index_at(&self, level: Level) -> Vec<u8> {
        let cached_tree = self.tree.map_or(Vec::new(), |tree| {
            let root =
                [format!("\0{} 0\n", self.items.len()).as_bytes(), tree.0.as_bytes()].concat();
            [&b"TREE"[..], &(root.len() as u32).to_be_bytes(), &root].concat()
        });
        self.encode(&cached_tree, |id| level.id_inside(id))
    }

    /// Overwrites the file in place. It is only a cache, and the checksum detects one that a crash
    /// left half written.
    pub(super) fn save(&self, path: &Path) -> Result<()> {
        let tree = self.tree.as_ref().map_or(&[][..], |tree| tree.0.as_bytes());
        files::overwrite(path, &self.encode(tree, |id| id))
    }

    /// Reads a saved inventory; `None` if the file is missing or damaged.
    pub(super) fn load(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (body, checksum) = bytes.split_last_chunk::<ID_BYTES>()?;
        let (count, mut rest) = body.strip_prefix(HEADER)?.split_first_chunk()?;
        if Sha1::digest(body)[..] != *checksum {
            return None;
        }
        let count = u32::from_be_bytes(*count) as usize;
        let mut items = Vec::with_capacity(count.min(rest.len() / FIXED_BYTES));
        for _ in 0..count {
            let (fixed, after) = rest.split_first_chunk::<FIXED_BYTES>()?;
            let path = std::ffi::CStr::from_bytes_until_nul(after).ok()?.to_bytes();
            let numbers = fixed.as_chunks().0.first_chunk::<10>()?.map(u32::from_be_bytes);
            let [c, c_nanos, m, m_nanos, _, inode, mode, user, group, size] = numbers;
            items.push(Item {
                path: path.into(),
                entry: Entry { id: Id(git2::Oid::from_bytes(&fixed[40..60]).ok()?), mode },
                stamp: Stamp {
                    changed: [c, c_nanos],
                    modified: [m, m_nanos],
                    inode,
                    owner: [user, group],
                    size,
                },
            });
            rest = rest.get(entry_bytes(path)..)?;
        }
        Some(Self { tree: Some(Id(git2::Oid::from_bytes(rest).ok()?)), items })
    }

    fn encode(&self, after_entries: &[u8], map_owner: impl Fn(u32) -> u32) -> Vec<u8> {
        let size: usize = self.items.iter().map(|item| entry_bytes(&item.path)).sum();
        let mut bytes = Vec::with_capacity(size + 64);
        bytes.extend(HEADER);
        bytes.extend((self.items.len() as u32).to_be_bytes());
        for Item { path, entry, stamp } in &self.items {
            let Stamp { changed: [c, c_nanos], modified: [m, m_nanos], inode, owner, size } =
                *stamp;
            let [user, group] = owner.map(&map_owner);
            let end = bytes.len() + entry_bytes(path);
            // Git leaves the device number out of its comparisons.
            let numbers = [c, c_nanos, m, m_nanos, 0, inode, entry.mode, user, group, size];
            bytes.extend(numbers.map(u32::to_be_bytes).as_flattened());
            bytes.extend(entry.id.0.as_bytes());
            bytes.extend((path.len().min(0xfff) as u16).to_be_bytes());
            bytes.extend(path);
            bytes.resize(end, 0);
        }
        bytes.extend(after_entries);
        let checksum = Sha1::digest(&bytes);
        bytes.extend(checksum);
        bytes
    }
}

/// The size of an index entry, including the one to eight zero bytes after its path.
fn entry_bytes(path: &[u8]) -> usize {
    (FIXED_BYTES + path.len() + 1).next_multiple_of(8)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tree(objects: &Objects, paths: &[&str]) -> Id {
        let entry = Entry { id: objects.write_blob(b"text").unwrap(), mode: Entry::FILE };
        objects.edit(None, paths.iter().map(|path| (Path::new(path), Some(entry)))).unwrap()
    }

    #[test]
    fn it_follows_any_trees_and_git_reads_it_as_an_index() {
        let folder = tempfile::tempdir().unwrap();
        let objects = Objects(git2::Repository::init_bare(folder.path()).unwrap());
        let names = ["a", "a.b", "a/x", "a/y/z", "a0", "bb/x", "ccc", "d/\u{8a9e}", "eeeeeeeeee"];
        let paths = || prop::sample::subsequence(names.to_vec(), 0..6);
        let file = folder.path().join("inventory");
        proptest!(crate::seeded(), |(first in paths(), second in paths())| {
            let (mut inventory, last) = (Inventory::default(), tree(&objects, &second));
            inventory.move_to(&objects, tree(&objects, &first)).unwrap();
            inventory.move_to(&objects, last).unwrap();
            let stamp = Stamp::of(&rustix::fs::stat(folder.path()).unwrap());
            inventory.stamp(Path::new("a0"), stamp);

            fs::write(&file, inventory.to_index()).unwrap();
            let mut index = git2::Index::open(&file).unwrap();
            prop_assert_eq!(Id(index.write_tree_to(&objects.0).unwrap()), last);
            let size = index.get_path(Path::new("a0"), 0).map(|entry| entry.file_size);
            prop_assert_eq!(size, second.contains(&"a0").then_some(stamp.size));

            inventory.save(&file).unwrap();
            prop_assert_eq!(Inventory::load(&file), Some(inventory));
            let mut torn = fs::read(&file).unwrap();
            let middle = torn.len() / 2;
            torn[middle] ^= 1;
            fs::write(&file, torn).unwrap();
            prop_assert_eq!(Inventory::load(&file), None);
        });
    }
}
