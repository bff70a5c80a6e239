//! The queue as a [`TaskSource`]. A task's status is a line of its file.

use std::path::{Path, PathBuf};

use crate::base::{Change, Result, Watch, files, watch};
use crate::config::Project;
use crate::model::{Listed, Status, Task};
use crate::sources::{Listing, TaskSource};

#[derive(Debug)]
pub(crate) struct Queue;

impl TaskSource for Queue {
    fn list(&self, project: &Project, being_written: &[PathBuf]) -> Result<Listing> {
        let is_whole = |path: &Path| being_written.iter().all(|open| open != path);
        super::load_readable(project, is_whole).map(|(tasks, faults)| Listing { tasks, faults })
    }

    fn watch(
        &self,
        project: &Project,
        report: Box<dyn Fn(Change) + Send>,
    ) -> Result<Option<Watch>> {
        watch::folder(&project.file("tasks"), super::is_task_file, report).map(Some)
    }

    fn stamp(&self, project: &Project) -> u64 {
        files::list(&project.file("tasks")).into_iter().map(watch::stamp).fold(0, u64::wrapping_add)
    }

    fn task_at(&self, file: &Path) -> Option<Listed> {
        super::task_file::read(file).ok()
    }

    /// A task that a hook has added has no file.
    fn shows_status(&self, task: &Task) -> bool {
        task.path().is_some()
    }

    fn reread(&self, task: &Task) -> Result<Option<Listed>> {
        let listed = task.path().map(super::task_file::read).transpose()?;
        Ok(listed.filter(|listed| listed.task.id == task.id))
    }

    fn write_status(&self, task: &Task, from: Status, to: Status) -> Result<bool> {
        task.path().map_or(Ok(false), |path| super::write_status(path, from, to))
    }
}
