//! Tells what a program writes to a workspace as it starts from the task's own work.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{self as sys, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::inventory::Stamp;
use super::survey::{Found, Survey, survey};
use super::{Mirror, Root};
use crate::base::{Cannot, Result};
use crate::git::{Entry, Filters, Repo};
use crate::model::Id;

/// How much of what `setup` wrote to tracked files is remembered. The rest goes back to the tree's.
const SAVED_BYTES: usize = 64 << 20;

/// A file's mode, as git has it, and its contents on disk.
#[derive(PartialEq)]
struct Version {
    mode: u32,
    bytes: Vec<u8>,
}

/// What one start wrote.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Footprint {
    /// The outermost new paths, in order.
    pub(crate) made: Vec<PathBuf>,
    /// The files among and below them.
    stamps: HashMap<PathBuf, Stamp>,
    /// The tracked files that it changed.
    pub(crate) changed: Vec<PathBuf>,
    /// Those of them that have yet to be restored. A binary file may be an open database.
    binaries: HashMap<PathBuf, Stamp>,
}

impl Footprint {
    /// Calls `start`, and restores the tracked text files that it changed. Filters come from the
    /// tree `trusted`.
    pub(crate) fn of<T>(
        mirror: &Mirror,
        (repo, trusted): (&Repo, Id),
        start: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        let (mut root, inventory) = (Root::open(&mirror.folder, mirror.owner)?, mirror.inventory());
        let (mut strays, mut edited, mut room) = (HashSet::new(), HashMap::new(), SAVED_BYTES);
        let before = survey(&root, &inventory, &mut |path, _| {
            strays.insert(path.to_owned());
            false
        })?;
        for found in &before.differing {
            let left = room.checked_sub(found.stat.st_size as usize);
            let saved = left.and_then(|_| read(&mut root, found).ok());
            room = left.unwrap_or(room);
            edited.insert(&found.path, (Stamp::of(&found.stat), saved));
        }

        let started = start()?;

        let (mut root, mut all) = (Root::open(&mirror.folder, mirror.owner)?, Self::default());
        let Survey { differing, missing, .. } = survey(&root, &inventory, &mut |path, _| {
            let is_new = !strays.contains(path);
            if is_new && all.made.last().is_none_or(|outer| !path.starts_with(outer)) {
                all.made.push(path.to_owned());
            }
            is_new
        })?;
        all.made.sort();
        let were_missing: HashSet<_> = before.missing.iter().map(|(path, _)| path).collect();
        let gone = missing.iter().filter(|(path, _)| !were_missing.contains(path));
        let mut written: Vec<_> = gone.map(|(path, entry)| (path, *entry, None)).collect();
        for found @ Found { path, stat, known } in &differing {
            match known {
                None => _ = all.stamps.insert(path.clone(), Stamp::of(stat)),
                Some(_) if edited.get(path).is_some_and(|it| it.0 == Stamp::of(stat)) => {}
                Some(entry) => written.push((path, *entry, Some(found))),
            }
        }
        for (path, entry, found) in written.into_iter().filter(|it| it.1.mode != Entry::SUBMODULE) {
            let saved = edited.remove(path).and_then(|(_, saved)| saved);
            let old = saved.map_or_else(|| checked_out(repo, trusted, path, entry), Ok)?;
            let new = found.and_then(|found| read(&mut root, found).ok());
            if new.as_ref() == Some(&old) {
                continue;
            }
            all.changed.push(path.clone());
            match found.filter(|_| new.is_some_and(|it| it.bytes.contains(&0))) {
                Some(found) => _ = all.binaries.insert(path.clone(), Stamp::of(&found.stat)),
                None => restore(&mut root, path, &old).cannot_at("restore", path)?,
            }
        }
        Ok((all, started))
    }

    /// This, without the paths that JSON cannot hold. Those then count as the task's work.
    pub(crate) fn storable(&self) -> Self {
        let (mut all, is_text) = (self.clone(), |path: &PathBuf| path.to_str().is_some());
        all.made.retain(is_text);
        all.changed.retain(is_text);
        all.stamps.retain(|path, _| is_text(path));
        all.binaries.retain(|path, _| is_text(path));
        all
    }

    /// Once every process has ended, restores the binary files that nothing has written since the
    /// start. Returns the outermost new paths in which nothing was written, apart from logs and
    /// bytecode. Filters come from the tree `trusted`.
    pub(crate) fn settle(
        &self,
        mirror: &Mirror,
        (repo, trusted): (&Repo, Id),
    ) -> Result<Vec<PathBuf>> {
        let is_own =
            |path: &Path| is_bytecode(path) || path.extension().is_some_and(|it| it == "log");
        if self.made.is_empty() && self.binaries.is_empty() {
            return Ok(Vec::new());
        }
        let mut root = Root::open(&mirror.folder, mirror.owner)?;
        let made: HashSet<_> = self.made.iter().map(PathBuf::as_path).collect();
        let is_inside = |path: &Path| path.ancestors().any(|it| made.contains(it));
        let now = survey(&root, &mirror.inventory(), &mut |path, _| is_inside(path))?;
        let (mut worked_in, mut untouched) = (HashSet::new(), Vec::new());
        for Found { path, stat, known } in &now.differing {
            let stamp = Stamp::of(stat);
            if let Some(entry) = known {
                if self.binaries.get(path) == Some(&stamp) {
                    let old = checked_out(repo, trusted, path, *entry)?;
                    restore(&mut root, path, &old).cannot_at("restore", path)?;
                }
            } else if self.stamps.get(path) == Some(&stamp) || is_own(path) {
                untouched.push(path);
            } else {
                worked_in.extend(path.ancestors());
            }
        }
        let outermost = untouched.into_iter().filter_map(|path| {
            path.ancestors().take_while(|it| is_inside(it) && !worked_in.contains(it)).last()
        });
        Ok(outermost.collect::<BTreeSet<_>>().into_iter().map(Path::to_owned).collect())
    }
}

pub(crate) fn is_bytecode(path: &Path) -> bool {
    path.iter().any(|part| part == "__pycache__")
}

fn read(root: &mut Root, Found { path, stat, .. }: &Found) -> io::Result<Version> {
    let (mode, mut bytes) = (Entry::mode_of(stat), Vec::new());
    match mode {
        Entry::LINK => bytes = root.read_link(path)?,
        _ => _ = root.read(path)?.take(SAVED_BYTES as u64).read_to_end(&mut bytes)?,
    }
    Ok(Version { mode, bytes })
}

/// A stored file in its working form.
fn checked_out(repo: &Repo, trusted: Id, path: &Path, entry: Entry) -> Result<Version> {
    let objects = repo.objects()?;
    let (mut filters, mut bytes) = (Filters::new(repo, &objects, trusted), Vec::new());
    if entry.is_file() && filters.may_convert(path) {
        let (staging, file) = (filters.staging()?, (path.to_owned(), entry));
        staging.check_out(&[&file]).cannot("run the repository's checkout filters")?;
        staging.open(path)?.read_to_end(&mut bytes).cannot_at("read", path)?;
    } else {
        bytes.extend(objects.blob(entry.id)?.content());
    }
    Ok(Version { mode: entry.mode, bytes })
}

/// Writes in place where it can, since the program may have the file open to add to it later.
fn restore(root: &mut Root, path: &Path, old: &Version) -> io::Result<()> {
    let (folder, name) = root.parent(path, true)?;
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(mut file) = sys::openat(folder, name, flags, Mode::empty()).map(File::from) {
        let stat = sys::fstat(&file)?;
        // A hard link may lead to any other file.
        if file.metadata()?.is_file() && stat.st_nlink == 1 && Entry::mode_of(&stat) == old.mode {
            return file.set_len(0).and_then(|()| file.write_all(&old.bytes));
        }
    }
    root.write(path, old.mode, &mut &old.bytes[..]).map(drop)
}
