//! Whether a task's `may_change` can only be a person's word.

use std::path::{Path, PathBuf};

use super::Job;
use crate::base::Log;
use crate::config::{FOLDER, Project};

impl Job<'_> {
    /// The task's `may_change`, unless another task's result could have written that.
    pub(crate) fn may_change(&self, log: &Log) -> &[String] {
        let patterns = &self.task.may_change;
        let file = self.task.path().or(self.source.plan().map(|plan| plan.path()));
        let Some(file) = file.filter(|_| !patterns.is_empty()) else { return patterns };
        match in_checkout(self.cx.project(), file) {
            Some(inside) if can_tasks_change(&inside) => {
                log.line(&format!(
                    "praetor: may_change has no effect in {}, which tasks can change; move that \
                     into {FOLDER}/",
                    inside.display()
                ));
                &[]
            }
            _ => patterns,
        }
    }
}

/// Where `file` is in the checkout, once links are followed.
pub(super) fn in_checkout(project: &Project, file: &Path) -> Option<PathBuf> {
    // A task's file may be deleted while it runs.
    let real = file.ancestors().find_map(|path| path.canonicalize().ok())?;
    real.strip_prefix(project.checkout()).ok().map(Path::to_owned)
}

/// A result can change any file of the checkout outside `.praetor/`, such as a plan or the target
/// of a link.
pub(super) fn can_tasks_change(inside: &Path) -> bool {
    inside.iter().all(|part| part != FOLDER)
}
