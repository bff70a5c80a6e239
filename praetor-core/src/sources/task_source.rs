//! The seam behind which tasks are listed, watched and told their status.

use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};

use crate::base::{Change, Error, Result, Watch};
use crate::config::Project;
use crate::model::{Listed, Status, Task};

/// What a source has at one moment.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Listing {
    /// Oldest first.
    pub tasks: Vec<Listed>,
    /// Why others could not be read.
    pub faults: Vec<Error>,
}

/// Where tasks are kept. Only listing and `stamp` may be slow: a run calls them on threads of their
/// own, and the other methods between its decisions.
///
/// A status reaches the source through an outbox. Each record holds its status and the one that the
/// source last showed, and while they differ, every command tries [`TaskSource::write_status`]
/// again. So a crash or a failed write loses nothing.
#[doc(hidden)]
pub trait TaskSource: Debug + Send + Sync + RefUnwindSafe {
    /// Every task but those in the files `being_written`.
    fn list(&self, project: &Project, being_written: &[PathBuf]) -> Result<Listing>;

    /// The same, for a run that lists them again and again. It may reuse a task in which neither the
    /// watch nor `stamp` has found a change.
    fn list_again(&self, project: &Project, being_written: &[PathBuf]) -> Result<Listing> {
        self.list(project, being_written)
    }

    /// Makes the next `list_again` find every change by itself.
    fn doubt(&self) {}

    /// Calls `report` when a task may have changed. `None` if none ever does.
    fn watch(
        &self,
        _project: &Project,
        _report: Box<dyn Fn(Change) + Send>,
    ) -> Result<Option<Watch>> {
        Ok(None)
    }

    /// A number that changes when a task does, for the changes that a watch misses.
    fn stamp(&self, _project: &Project) -> u64 {
        0
    }

    /// The task in a file that a watch has named, if it holds a sound one.
    fn task_at(&self, _file: &Path) -> Option<Listed> {
        None
    }

    /// Whether the source shows this task's status. The next two methods are only for such tasks.
    fn shows_status(&self, _task: &Task) -> bool {
        false
    }

    /// The task as the source has it now. `None` if another has taken its place.
    fn reread(&self, _task: &Task) -> Result<Option<Listed>> {
        Ok(None)
    }

    /// Shows the status `to`, unless a person has changed it from `from`. Returns whether the source
    /// now shows `to`.
    fn write_status(&self, _task: &Task, _from: Status, _to: Status) -> Result<bool> {
        Ok(false)
    }
}

/// Tasks that never change: those made in code, and those of a plan.
#[derive(Debug)]
pub(super) struct Fixed(pub(super) Vec<Listed>);

impl TaskSource for Fixed {
    fn list(&self, _: &Project, _: &[PathBuf]) -> Result<Listing> {
        Ok(Listing { tasks: self.0.clone(), faults: Vec::new() })
    }
}
