//! The installs that are kept, each in a folder of its own that never changes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::{Cannot, Lock, Result, files};
use crate::config::Project;
use crate::model::Hint;
use crate::model::Id;

/// How many installs stay, besides those in use.
const KEPT: usize = 16;
const RECORD: &str = "install.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// The paths in the tree for which the install decides, whether or not it made a folder there.
    pub(super) paths: Vec<PathBuf>,
    /// The tree's path as the install saw it, which its files may name.
    pub(super) made_in: PathBuf,
    /// Whether the install also wrote elsewhere in the tree. That part is not kept.
    pub(super) writes_to_tree: bool,
    /// The files outside the set that the tree's own scripts read, as they were.
    pub(super) read: Vec<(PathBuf, Id)>,
    /// The folders in which those scripts looked for such files, with a digest of the names there.
    pub(super) listed: Vec<(PathBuf, String)>,
}

/// A kept install, which is not removed while this lives.
pub(in crate::workspace::confine) struct Install {
    folder: PathBuf,
    pub(super) record: Record,
    /// The record's file, with a shared lock.
    _use: File,
    /// An install that failed is of use only to the command that made it.
    pub(super) failure: Option<Failure>,
}

pub(super) enum Failure {
    /// The sandbox kept something from it, and this allows that.
    Refused(Hint),
    /// A registry did not answer.
    Outage,
    Other,
}

impl Install {
    /// What the install added to a cache.
    pub(in crate::workspace::confine) fn layer(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join("layers").join(name)).filter(|layer| layer.is_dir())
    }

    /// Where the folder for this path of the tree is kept, if the install decides for that path.
    pub(in crate::workspace::confine) fn folder_for(&self, path: &Path) -> Option<PathBuf> {
        let index = self.record.paths.iter().position(|own| own == path)?;
        Some(kept_folder(&self.folder, index))
    }

    pub(in crate::workspace::confine) fn made_in(&self) -> &Path {
        &self.record.made_in
    }

    pub(super) fn open(folder: PathBuf) -> Result<Option<Self>> {
        let path = folder.join(RECORD);
        let Some(file) = files::if_present(File::open(&path)).cannot_at("read", &path)? else {
            return Ok(None);
        };
        file.lock_shared().cannot_at("lock", &path)?;
        // It is read by name, since it may have been removed while the lock was awaited.
        let text = files::if_present(fs::read(&path)).cannot_at("read", &path)?;
        let record = text.and_then(|text| serde_json::from_slice(&text).ok());
        // Its time decides only which install is removed first.
        let _ = file.set_modified(SystemTime::now());
        Ok(record.map(|record| Self { folder, record, _use: file, failure: None }))
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        if self.failure.is_some() {
            let _ = files::remove(&self.folder);
        }
    }
}

fn kept_folder(install: &Path, index: usize) -> PathBuf {
    install.join(index.to_string())
}

pub(super) fn folder_of(project: &Project, name: &str) -> PathBuf {
    project.state("installs").join(name)
}

/// An install that is being made. Nobody else makes the same one meanwhile.
pub(super) struct Draft {
    folder: PathBuf,
    _lock: Lock,
}

impl Draft {
    /// Returns `None` while another is at it.
    pub(super) fn begin(project: &Project, key: &str) -> Result<Option<Self>> {
        let folder = folder_of(project, key).with_extension("draft");
        let lock = Lock::try_take(&folder.with_extension("lock"))?;
        Ok(lock.map(|_lock| Self { folder, _lock }))
    }

    /// Empties the draft, and returns the folder for its layers on the caches.
    pub(super) fn layers(&self) -> Result<PathBuf> {
        files::keep_only(&self.folder, &[]).map(|()| self.folder.join("layers"))
    }

    /// Takes over the folder that was installed for one of the record's paths.
    pub(super) fn take(&self, index: usize, installed: &Path) -> Result<()> {
        files::unlock_folder(installed)
            .and_then(|()| fs::rename(installed, kept_folder(&self.folder, index)))
            .cannot_at("keep", installed)
    }

    pub(super) fn finish(&self, record: &Record, is_whole: bool) -> Result<Option<Install>> {
        for layer in files::list(&self.folder.join("layers")) {
            // This removes only the empty ones.
            let _ = fs::remove_dir(layer);
        }
        let text = serde_json::to_vec(record).cannot("describe an install")?;
        files::overwrite(&self.folder.join(RECORD), &text)?;
        let name = if is_whole { String::new() } else { uuid::Uuid::new_v4().simple().to_string() };
        let target = self.folder.with_extension(name);
        // The lock is taken before the install has its name, so that nobody prunes it.
        let Some(mut install) = Install::open(self.folder.clone())? else { return Ok(None) };
        if is_whole {
            // After a loss of power, an install that has its name must have its files too.
            files::sync_disk_of(&self.folder)?;
        }
        files::remove(&target)?;
        fs::rename(&self.folder, &target).cannot_at("keep", &self.folder)?;
        install.folder = target;
        Ok(Some(install))
    }
}

/// Removes the installs that were used longest ago, and what failed or interrupted ones left.
pub(super) fn prune(project: &Project) -> Result<usize> {
    keep_newest(project, KEPT)
}

/// Removes every install that is not in use. Returns how many there were.
pub(crate) fn remove_idle_installs(project: &Project) -> Result<usize> {
    keep_newest(project, 0)
}

fn keep_newest(project: &Project, count: usize) -> Result<usize> {
    let mut folders = files::list(&project.state("installs"));
    folders.retain(|folder| folder.is_dir());
    let (mut whole, others): (Vec<_>, _) =
        folders.into_iter().partition(|folder| folder.extension().is_none());
    whole.sort_by_cached_key(|it| fs::metadata(it.join(RECORD)).and_then(|it| it.modified()).ok());
    whole.truncate(whole.len().saturating_sub(count));
    let mut removed = 0;
    for folder in whole.into_iter().chain(others) {
        let is_draft = folder.extension().is_some_and(|ending| ending == "draft");
        let lock = is_draft.then(|| Lock::try_take(&folder.with_extension("lock"))).transpose()?;
        let record = folder.join(RECORD);
        let file = files::if_present(File::open(&record)).cannot_at("read", &record)?;
        if matches!(lock, Some(None)) || file.as_ref().is_some_and(|it| it.try_lock().is_err()) {
            continue;
        }
        // Once it has another name, nobody opens it and the same install can be made anew.
        let doomed = folder.with_extension(uuid::Uuid::new_v4().simple().to_string());
        if files::if_present(fs::rename(&folder, &doomed)).cannot_at("remove", &folder)?.is_some() {
            // What stays is removed the next time.
            removed += usize::from(files::remove(&doomed).is_ok());
        }
    }
    Ok(removed)
}
