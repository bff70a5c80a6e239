//! How other processes get a live run's attention.
//!
//! What they have to say is in the store or in a task file. The bell is a file in the praetor home,
//! which no sandbox sees, and writing it only makes the run look.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use crate::base::{Cannot, Error, Result, files};
use crate::config::Project;
use crate::sources::{Source, queue};

/// Something that a run should look at.
pub(crate) enum WatchEvent {
    /// The store has news, or file events were lost.
    Bell,
    /// A task file is open for writing, and may be incomplete.
    Writing(PathBuf),
    /// A task file was closed, moved or removed.
    Changed(PathBuf),
}

fn bell(project: &Project, source: &Source) -> PathBuf {
    project.state("bells").join(source.name())
}

pub(crate) fn ring(project: &Project, source: &Source) -> Result<()> {
    let path = bell(project, source);
    project.create_state().and_then(|()| files::create_folder(&project.state("bells")))?;
    fs::write(&path, "\n").cannot_at("write", &path)
}

/// Calls `hear` until the result is dropped.
pub(crate) fn listen(
    project: &Project,
    source: &Source,
    hear: impl Fn(WatchEvent) + Send + 'static,
) -> Result<RecommendedWatcher> {
    let (bell, bells) = (bell(project, source), project.state("bells"));
    files::create_folder(&bells)?;
    let handler = move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return hear(WatchEvent::Bell);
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
        for path in event.paths {
            match (queue::is_task_file(&path), is_open) {
                (true, true) => hear(WatchEvent::Writing(path)),
                (true, false) => hear(WatchEvent::Changed(path)),
                (false, false) if path.file_name() == bell.file_name() => hear(WatchEvent::Bell),
                _ => {}
            }
        }
    };
    let watch = || {
        let mut watcher = notify::recommended_watcher(handler)?;
        let mut folders = [bells].into_iter().chain(source.task_folder(project));
        folders.try_for_each(|folder| watcher.watch(&folder, RecursiveMode::NonRecursive))?;
        notify::Result::Ok(watcher)
    };
    watch().map_err(|error| Error::host(format!("cannot watch for changes: {error}")))
}

/// Two numbers that change when the bell rings, and when a task file does. No file is read.
pub(crate) fn stamps(project: &Project, source: &Source) -> (u64, u64) {
    let tasks = source.task_folder(project).into_iter().flat_map(|folder| files::list(&folder));
    (stamp(bell(project, source)), tasks.map(stamp).fold(0, u64::wrapping_add))
}

pub(crate) fn stamp(path: PathBuf) -> u64 {
    let mut hasher = DefaultHasher::new();
    let file = fs::metadata(&path).ok();
    (path, file.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))).hash(&mut hasher);
    hasher.finish()
}
