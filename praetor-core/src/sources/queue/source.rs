//! The queue as a [`TaskSource`]. A task's status is a line of its file.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::known::KnownFiles;
use super::{status_line, task_file};
use crate::base::{Change, Result, Watch, files, locked, text, watch};
use crate::config::Project;
use crate::model::{Listed, Status, Task};
use crate::sources::{Listing, StatusUpdate, TaskSource};

#[derive(Debug, Default)]
pub(crate) struct Queue {
    known: Arc<KnownFiles>,
    /// The file that was last read alone, with its text. One change of a task reads its file several times.
    last: Mutex<Option<(PathBuf, String, Listed)>>,
}

impl Queue {
    fn parse(&self, source: &str, path: &Path) -> Result<Listed> {
        let mut last = locked(&self.last);
        match &*last {
            Some((file, text, listed)) if file == path && text == source => Ok(listed.clone()),
            _ => Ok(last
                .insert((path.into(), source.into(), task_file::parse(source, path)?))
                .2
                .clone()),
        }
    }

    fn read(&self, path: &Path) -> Result<Listed> {
        self.parse(&text::read_exact(path)?.0, path)
    }

    /// Writes `status` into a task's file if the file still says `expected`.
    /// Returns whether the file now says `status`.
    fn replace_status(&self, path: &Path, expected: Status, status: Status) -> Result<bool> {
        let (source, encoding) = text::read_exact(path)?;
        let Listed { task, status: current, .. } = self.parse(&source, path)?;
        if current == status || current != expected {
            return Ok(current == status);
        }
        let rewritten = status_line::rewrite(&source, task, path, status)?;
        files::replace(path, &encoding.encode(&rewritten), true).map(|()| true)
    }
}

impl TaskSource for Queue {
    fn list(&self, project: &Project) -> Result<Listing> {
        super::read_all(&project.file("tasks"), &[])
    }

    fn list_again(&self, project: &Project, being_written: &[PathBuf]) -> Result<Listing> {
        self.known.list(&project.file("tasks"), being_written)
    }

    fn doubt(&self) {
        self.known.doubt_all();
    }

    fn watch(
        &self,
        project: &Project,
        report: Box<dyn Fn(Change) + Send>,
    ) -> Result<Option<Watch>> {
        let known = Arc::clone(&self.known);
        let report = move |change: Change| {
            match &change {
                Change::Writing(file) | Change::Written(file) => known.doubt(file),
                Change::Unknown => known.doubt_all(),
            }
            report(change);
        };
        let watch = watch::folder(&project.file("tasks"), super::is_task_file, report);
        // Files may have changed before the watch began.
        self.doubt();
        watch.map(Some)
    }

    fn stamp(&self, project: &Project) -> u64 {
        self.known.stamp(&project.file("tasks"))
    }

    fn task_at(&self, file: &Path) -> Option<Listed> {
        task_file::read(file).ok()
    }

    /// A task that a hook has added has no file.
    fn shows_status(&self, task: &Task) -> bool {
        task.path().is_some()
    }

    fn reread(&self, task: &Task) -> Result<Option<Listed>> {
        // The next listing must not be older than what the caller learns here.
        task.path().inspect(|path| self.known.doubt(path));
        let listed = task.path().map(|path| self.read(path)).transpose()?;
        Ok(listed.filter(|listed| listed.task.id == task.id))
    }

    fn write_status(&self, _: &Project, update: &StatusUpdate) -> Result<bool> {
        let Some(path) = update.task.path() else { return Ok(false) };
        let written = self.replace_status(path, update.from, update.to);
        // The watch may report this only after the next listing.
        self.known.doubt(path);
        written
    }
}
