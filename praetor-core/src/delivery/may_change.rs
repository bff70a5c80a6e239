//! Whether a task's `may_change` can only be a person's word.

use super::Job;
use crate::base::Log;
use crate::config::FOLDER;

impl Job<'_> {
    /// The task's `may_change`, unless another task's result could have written that. A result can
    /// change any file of the checkout outside `.praetor/`, such as a plan or the target of a link.
    pub(crate) fn may_change(&self, log: &Log) -> &[String] {
        let patterns = &self.task.may_change;
        let file = self.task.path().or(self.source.plan().map(|plan| plan.path()));
        let Some(file) = file.filter(|_| !patterns.is_empty()) else { return patterns };
        // A task's file may be deleted while it runs.
        let real = file.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
        match real.strip_prefix(self.cx.project().checkout()) {
            Ok(inside) if inside.iter().all(|part| part != FOLDER) => {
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
