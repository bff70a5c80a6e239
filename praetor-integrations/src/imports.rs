//! Imports of trackers' files and of issues, under names by which a later process opens them again.

use std::path::Path;

use praetor_core::task_sources::{Import, TaskSource};
use praetor_core::{Project, Result, Settings};

use crate::{Issues, Tracker};

const ISSUES: &str = "issues";
const TRACKERS: [&str; 5] = ["backlog-md", "beads", "checklist", "spec-kit", "task-master"];

/// The import of the [`Tracker`] at an absolute path. It is named as in `checklist:TODO.md`.
pub fn of_path(project: &Project, path: &Path) -> Result<Import> {
    let tracker = Tracker::find(project, path)?;
    Ok(Import::new(format!("{}:{}", tracker.kind(), tracker.name()), tracker))
}

/// The import of the [`Issues`] with a label, named `issues:LABEL`. It writes back by default.
pub fn of_issues(project: &Project, settings: &Settings, label: &str) -> Result<Import> {
    let issues = Issues::connect(project, settings, label)?;
    Ok(Import::new(format!("{ISSUES}:{label}"), issues).write_back_by_default())
}

/// The source of one of these imports. Give this function to
/// [`RuntimeBuilder::task_sources`](praetor_core::RuntimeBuilder::task_sources).
pub fn open(
    name: &str,
    project: &Project,
    settings: &Settings,
) -> Result<Option<Box<dyn TaskSource>>> {
    Ok(match name.split_once(':') {
        Some((ISSUES, label)) => Some(Box::new(Issues::connect(project, settings, label)?)),
        Some((kind, path)) if TRACKERS.contains(&kind) => {
            Some(Box::new(Tracker::find(project, &project.root().join(path))?))
        }
        _ => None,
    })
}
