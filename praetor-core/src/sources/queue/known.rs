//! The task files as a run last read them, so that it reads again only those that have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{listing, require_within_limit, task_file, task_files};
use crate::base::watch::Stamp;
use crate::base::{Result, files, locked, parallel};
use crate::model::Listed;
use crate::sources::Listing;

#[derive(Debug, Default)]
pub(super) struct KnownFiles {
    /// By file name. `None` until the first listing.
    files: Mutex<Option<BTreeMap<OsString, Known>>>,
    /// It has a lock of its own, so that raising a doubt never waits for a listing.
    doubts: Mutex<Doubts>,
}

#[derive(Debug)]
struct Known {
    listed: Listed,
    /// Taken before the file was read. `None` if a further write might have left it the same.
    stamp: Option<Stamp>,
}

/// What the next listing must not take on trust.
#[derive(Debug, Default)]
struct Doubts {
    /// Whether every file's stamp must be compared.
    all: bool,
    /// The names of the files that must be read.
    names: BTreeSet<OsString>,
}

fn name_of(path: &Path) -> OsString {
    path.file_name().unwrap_or_default().into()
}

fn stamps(folder: &Path) -> Result<Vec<(OsString, Stamp)>> {
    Ok(parallel::map(&task_files(folder)?, |path| (name_of(path), Stamp::of(path))))
}

impl KnownFiles {
    pub(super) fn doubt(&self, file: &Path) {
        locked(&self.doubts).names.insert(name_of(file));
    }

    pub(super) fn doubt_all(&self) {
        locked(&self.doubts).all = true;
    }

    /// A number that changes when a file does. The next listing has whatever that change was.
    pub(super) fn stamp(&self, folder: &Path) -> u64 {
        let stamps = stamps(folder).inspect_err(|_| self.doubt_all()).unwrap_or_default();
        if let Some(known) = &*locked(&self.files) {
            let mut present = 0;
            for (name, stamp) in &stamps {
                let file = known.get(name);
                present += usize::from(file.is_some());
                if file.is_none_or(|file| file.stamp != Some(*stamp)) {
                    self.doubt(Path::new(name));
                }
            }
            if present < known.len() {
                self.doubt_all();
            }
        }
        stamps.iter().map(|(_, stamp)| stamp.number).fold(0, u64::wrapping_add)
    }

    pub(super) fn list(&self, folder: &Path, being_written: &[PathBuf]) -> Result<Listing> {
        let mut known = locked(&self.files);
        // A change from here on raises a new doubt.
        let Doubts { all, mut names } = std::mem::take(&mut *locked(&self.doubts));
        // After an error nothing is known, since the doubts are gone.
        let (mut files, is_first) = known.take().map_or((BTreeMap::new(), true), |it| (it, false));
        if all || is_first {
            let mut before = std::mem::take(&mut files);
            for (name, stamp) in stamps(folder)? {
                match before.remove(&name).filter(|file| file.stamp == Some(stamp)) {
                    Some(file) => drop(files.insert(name, file)),
                    None => drop(names.insert(name)),
                }
            }
        }
        names.extend(being_written.iter().map(|path| name_of(path)));
        for name in &names {
            files.remove(name);
        }
        let (open, whole): (Vec<_>, Vec<_>) =
            names.iter().map(|name| folder.join(name)).partition(|it| being_written.contains(it));
        open.iter().for_each(|path| self.doubt(path));
        let mut faults = Vec::new();
        for (path, outcome) in whole.iter().zip(parallel::map(&whole, |path| read(path))) {
            match outcome {
                Ok(file) => files.extend(file.map(|file| (name_of(path), file))),
                // The cause may pass with no change to the file.
                Err(fault) => {
                    self.doubt(path);
                    faults.push(fault);
                }
            }
        }
        require_within_limit(folder, files.len() + faults.len())?;
        let tasks = known.insert(files).values().map(|file| file.listed.clone());
        Ok(listing(tasks.collect(), faults))
    }
}

/// `None` if the file is gone.
fn read(path: &Path) -> Result<Option<Known>> {
    let stamp = Some(Stamp::of(path)).filter(Stamp::is_settled);
    match task_file::read(path) {
        Ok(listed) => Ok(Some(Known { listed, stamp })),
        Err(_) if matches!(files::if_present(fs::symlink_metadata(path)), Ok(None)) => Ok(None),
        Err(fault) => Err(fault),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;

    fn write(folder: &Path, name: &str, title: &str) {
        fs::write(folder.join(name), format!("# {title}\n")).unwrap();
    }

    #[test]
    fn only_a_file_that_is_in_doubt_or_has_a_new_stamp_is_read_again() {
        let (folder, known) = (tempfile::tempdir().unwrap(), KnownFiles::default());
        let folder = folder.path();
        ["a.md", "b.md", "c.md"].iter().for_each(|name| write(folder, name, "old"));
        let first = known.list(folder, &[]).unwrap().tasks;
        // As if the files had been written long ago.
        for (name, file) in locked(&known.files).iter_mut().flatten() {
            file.stamp = Some(Stamp::of(&folder.join(name)));
        }
        let reused = || {
            let now = known.list(folder, &[]).unwrap().tasks;
            Vec::from_iter(now.iter().zip(&first).map(|(it, was)| Arc::ptr_eq(&it.task, &was.task)))
        };
        write(folder, "b.md", "reported");
        write(folder, "c.md", "not reported");
        known.doubt(&folder.join("b.md"));
        assert_eq!(reused(), [true, false, true]);
        known.stamp(folder);
        assert_eq!(reused(), [true, false, false]);
        known.doubt_all();
        assert_eq!(reused(), [true, false, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 60, ..crate::seeded() })]

        #[test]
        fn however_a_change_is_noticed_the_listing_is_that_of_reading_everything(
            steps in proptest::collection::vec((0..4, 0..4, 0..3, any::<bool>()), 1..20),
        ) {
            let (folder, known) = (tempfile::tempdir().unwrap(), KnownFiles::default());
            let folder = folder.path();
            for (step, (file, change, noticed, is_open)) in steps.into_iter().enumerate() {
                let path = folder.join(format!("t{file}.md"));
                match change {
                    0 => drop(fs::remove_file(&path)),
                    1 => fs::write(&path, "---\nverfy: x\n---\n").unwrap(),
                    2 => fs::write(&path, "---\ncreated: 2026-01-01T00:00:00Z\n---\nx").unwrap(),
                    _ => fs::write(&path, format!("# {step:02}\n")).unwrap(),
                }
                match noticed {
                    0 => known.doubt(&path),
                    1 => known.doubt_all(),
                    _ => drop(known.stamp(folder)),
                }
                let open = Vec::from_iter(is_open.then(|| folder.join("t0.md")));
                let (found, all) =
                    (known.list(folder, &open).unwrap(), super::super::read_all(folder, &open).unwrap());
                let tasks = |it: &Listing| Vec::from_iter(it.tasks.iter().map(|it| it.task.clone()));
                prop_assert_eq!((tasks(&found), found.faults.len()), (tasks(&all), all.faults.len()));
            }
        }
    }
}
