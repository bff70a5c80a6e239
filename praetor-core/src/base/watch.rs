//! Notices changes to files: by the system's events, or by comparing stamps.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind};
use notify::{EventKind, RecursiveMode, Watcher};

use super::{Error, Result};

/// What has happened in something that is watched.
#[derive(Debug)]
#[doc(hidden)]
pub enum Change {
    /// A file is open for writing, and may be incomplete.
    Writing(PathBuf),
    /// A file was closed, moved or removed.
    Written(PathBuf),
    /// Anything may have changed.
    Unknown,
}

/// Changes are reported until this is dropped.
#[doc(hidden)]
pub type Watch = Box<dyn Send>;

/// Reports changes to those files of a folder that `matter`.
pub(crate) fn folder(
    folder: &Path,
    matter: impl Fn(&Path) -> bool + Send + 'static,
    report: impl Fn(Change) + Send + 'static,
) -> Result<Watch> {
    let handler = move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return report(Change::Unknown);
        };
        let is_open = match event.kind {
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => false,
            EventKind::Access(_) => return,
            // Only Linux says when a writer is done.
            EventKind::Create(CreateKind::File) | EventKind::Modify(ModifyKind::Data(_)) => {
                cfg!(target_os = "linux")
            }
            _ => false,
        };
        for path in event.paths.into_iter().filter(|path| matter(path)) {
            report(if is_open { Change::Writing(path) } else { Change::Written(path) });
        }
    };
    let watch = || {
        let mut watcher = notify::recommended_watcher(handler)?;
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
        notify::Result::Ok(Box::new(watcher) as Watch)
    };
    watch().map_err(|error| Error::host(format!("cannot watch for changes: {error}")))
}

/// What changes when a file does. The file is not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) number: u64,
    /// The second of the file's last change.
    changed: i64,
}

impl Stamp {
    pub(crate) fn of(path: &Path) -> Self {
        let mut hasher = DefaultHasher::new();
        let file = fs::metadata(path).ok();
        let facts = file.as_ref().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        (path.as_os_str(), facts).hash(&mut hasher);
        Self { number: hasher.finish(), changed: file.map_or(0, |file| file.ctime()) }
    }

    /// Whether any further write would change it. A file system's clock may tick only every two seconds.
    pub(crate) fn is_settled(&self) -> bool {
        jiff::Timestamp::now().as_second().abs_diff(self.changed) > 2
    }
}

/// The number of a file's [`Stamp`].
pub(crate) fn stamp(path: PathBuf) -> u64 {
    Stamp::of(&path).number
}
