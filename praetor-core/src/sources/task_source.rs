//! The seam behind which tasks are listed, watched and told their status.

use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::base::{Change, Error, Result, TextFile, Watch};
use crate::config::Project;
use crate::model::{Entry, Listed, Reason, Status, Task, TaskId, TrackerEdit};

/// What a source has at one moment.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Oldest first. Their ids are unique, and each dependency names one of them.
    pub tasks: Vec<Listed>,
    /// Why others could not be read. While there is one, nothing is run or imported.
    pub faults: Vec<Error>,
    /// What a person should know, such as a line that looks like a task and is none.
    pub warnings: Vec<Error>,
    /// Whether an id may come to mean another item, as in a list that is numbered anew. An import then
    /// knows an item by its text first.
    pub ids_may_shift: bool,
    pub(crate) places: HashMap<TaskId, (TextFile, usize)>,
}

impl Listing {
    /// Adds a task that stands at a byte offset of a file, where a fault of the graph is then shown.
    pub fn push_at(&mut self, listed: Listed, file: &TextFile, offset: usize) {
        self.places.insert(listed.task.id.clone(), (file.clone(), offset));
        self.tasks.push(listed);
    }
}

impl FromIterator<Listed> for Listing {
    fn from_iter<I: IntoIterator<Item = Listed>>(tasks: I) -> Self {
        Self { tasks: tasks.into_iter().collect(), ..Self::default() }
    }
}

/// Where a task stands now, for its source to show.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StatusUpdate {
    /// The task.
    pub task: Arc<Task>,
    /// The status that the source showed last.
    pub from: Status,
    /// The status to show.
    pub to: Status,
    /// Why it failed or waits. This may hold an agent's words, or a check's.
    pub reason: Option<String>,
    /// The address of its pull request, once it has one.
    pub pull_request: Option<String>,
    /// The [fingerprints](Listed::fingerprints) that its item had at the last import.
    pub fingerprints: Vec<String>,
    /// What the source has changed for it.
    pub(crate) edit: OnceLock<TrackerEdit>,
}

impl StatusUpdate {
    /// An update with no reason and no pull request.
    pub fn new(task: impl Into<Arc<Task>>, from: Status, to: Status) -> Self {
        Self {
            task: task.into(),
            from,
            to,
            reason: None,
            pull_request: None,
            fingerprints: Vec::new(),
            edit: OnceLock::new(),
        }
    }

    /// Shows the status by replacing a range of a file's [text](TextFile::text), in one step and with
    /// every other byte kept. Fails with [`Busy`](crate::ErrorKind::Busy) if the file has changed since
    /// it was read.
    ///
    /// The runtime then knows the edit for its own. If it is in the way of a commit, the runtime takes it
    /// back, and has the status written again afterwards.
    pub fn write_to(&self, file: &TextFile, range: Range<usize>, with: &str) -> Result<()> {
        let [before, after] = file.replace(range, with)?;
        let path = file.path().canonicalize()?.to_string_lossy().into_owned();
        self.edit.get_or_init(|| TrackerEdit { path, before, after });
        Ok(())
    }

    pub(crate) fn of(Entry { task, record, .. }: &Entry, from: Status) -> Self {
        Self {
            reason: record.reason.as_ref().map(Reason::to_string),
            pull_request: record.progress.pull.as_ref().and_then(|pull| pull.url.clone()),
            ..Self::new(Arc::clone(task), from, record.status)
        }
    }
}

/// Where tasks are kept: a tracker, a database, or files.
///
/// There are two ways to use one. [`Runtime::import`](crate::Runtime::import) copies its tasks into the
/// queue, where every command sees them, and calls it only from threads that hold up no task.
/// [`Source::custom`](crate::Source::custom) runs them where they are; then only `list` and `stamp`
/// may be slow.
///
/// A status reaches the source through an outbox: the store holds what the source last showed, and
/// while that is out of date, [`TaskSource::write_status`] is called again. So a crash or a failed
/// write loses nothing, and a repeated write must double nothing.
pub trait TaskSource: Debug + Send + Sync + RefUnwindSafe {
    /// Every task, finished ones too if another depends on them.
    fn list(&self, project: &Project) -> Result<Listing>;

    /// A number that changes when it is worth listing again. A run that stays up asks often.
    fn stamp(&self, _project: &Project) -> u64 {
        0
    }

    /// The file or folder that holds the items, if one does. If git tracks it, an imported task shows
    /// as done only while the checkout has its work. Without one, that work must be on the base branch.
    /// Until then the task shows as waiting for a merge.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// Shows a status, unless a person has changed it meanwhile. Returns whether the source now
    /// shows it.
    fn write_status(&self, _project: &Project, _update: &StatusUpdate) -> Result<bool> {
        Ok(false)
    }

    /// Whether a run of this source is to call `reread` and `write_status` for this task. An import
    /// goes by its own `write_back` instead.
    fn shows_status(&self, _task: &Task) -> bool {
        false
    }

    /// The task as the source has it now. `None` if it is gone, or another has taken its place.
    fn reread(&self, _task: &Task) -> Result<Option<Listed>> {
        Ok(None)
    }

    /// Lists every task but those in the files `being_written`, for a run that does so again and
    /// again. It may reuse a task in which neither the watch nor `stamp` has found a change.
    #[doc(hidden)]
    fn list_again(&self, project: &Project, _being_written: &[PathBuf]) -> Result<Listing> {
        self.list(project)
    }

    /// Makes the next `list_again` find every change by itself.
    #[doc(hidden)]
    fn doubt(&self) {}

    /// Calls `report` when a task may have changed. `None` if only `stamp` shows changes.
    #[doc(hidden)]
    fn watch(
        &self,
        _project: &Project,
        _report: Box<dyn Fn(Change) + Send>,
    ) -> Result<Option<Watch>> {
        Ok(None)
    }

    /// The task in a file that a watch has named, if it holds a sound one.
    #[doc(hidden)]
    fn task_at(&self, _file: &Path) -> Option<Listed> {
        None
    }
}

/// Tasks that never change: those made in code, and those of a plan.
#[derive(Debug)]
pub(super) struct Fixed(pub(super) Vec<Listed>);

impl TaskSource for Fixed {
    fn list(&self, _: &Project) -> Result<Listing> {
        Ok(self.0.iter().cloned().collect())
    }
}
