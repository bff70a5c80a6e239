//! The queue as a [`TaskSource`]. A task's status is a line of its file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::known::KnownFiles;
use crate::base::{Change, Result, Watch, watch};
use crate::config::Project;
use crate::model::{Listed, Task};
use crate::sources::{Listing, StatusUpdate, TaskSource};

#[derive(Debug, Default)]
pub(crate) struct Queue(Arc<KnownFiles>);

impl TaskSource for Queue {
    fn list(&self, project: &Project) -> Result<Listing> {
        super::read_all(&project.file("tasks"), &[])
    }

    fn list_again(&self, project: &Project, being_written: &[PathBuf]) -> Result<Listing> {
        self.0.list(&project.file("tasks"), being_written)
    }

    fn doubt(&self) {
        self.0.doubt_all();
    }

    fn watch(
        &self,
        project: &Project,
        report: Box<dyn Fn(Change) + Send>,
    ) -> Result<Option<Watch>> {
        let known = Arc::clone(&self.0);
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
        self.0.stamp(&project.file("tasks"))
    }

    fn task_at(&self, file: &Path) -> Option<Listed> {
        super::task_file::read(file).ok()
    }

    /// A task that a hook has added has no file.
    fn shows_status(&self, task: &Task) -> bool {
        task.path().is_some()
    }

    fn reread(&self, task: &Task) -> Result<Option<Listed>> {
        // The next listing must not be older than what the caller learns here.
        task.path().inspect(|path| self.0.doubt(path));
        let listed = task.path().map(super::task_file::read).transpose()?;
        Ok(listed.filter(|listed| listed.task.id == task.id))
    }

    fn write_status(&self, _: &Project, update: &StatusUpdate) -> Result<bool> {
        let Some(path) = update.task.path() else { return Ok(false) };
        let written = super::write_status(path, update.from, update.to);
        // The watch may report this only after the next listing.
        self.0.doubt(path);
        written
    }
}
