//! Imports of trackers' files and of issues, under names by which a later process opens them again.
//!
//! ```
//! use praetor_core::{Environment, Project, Settings};
//! use praetor_integrations::imports;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (folder, home) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let environment = Environment::new(folder.path()).with_var("PRAETOR_HOME", home.path());
//! let project = Project::here(environment)?;
//! std::fs::write(project.root().join("TODO.md"), "1. [ ] Build\n2. [ ] Ship\n")?;
//!
//! // Give this to `Runtime::import`.
//! let import = imports::of_path(&project, project.root())?;
//! assert_eq!(import.name(), "checklist:TODO.md");
//!
//! let source = imports::open(import.name(), &project, &Settings::load(&project)?)?.ok_or("none")?;
//! assert_eq!(source.list(&project)?.tasks[1].task.get_depends_on(), ["build"]);
//! # Ok(()) }
//! ```

use std::path::Path;

use praetor_core::task_sources::{Import, TaskSource};
use praetor_core::{Project, Result, Settings};

use crate::issues::Issues;
use crate::trackers::Tracker;

const ISSUES: &str = "issues";
const TRACKERS: [&str; 5] = ["backlog-md", "beads", "checklist", "spec-kit", "task-master"];

/// The import of the files of beads, Task Master, spec-kit or Backlog.md, or of a Markdown checklist.
/// It is named as in `checklist:TODO.md`.
///
/// The absolute `path` is a file, a tracker's own folder, or a project's folder that holds just one
/// tracker. A path to Task Master's tasks may end in `#tag`.
pub fn of_path(project: &Project, path: &Path) -> Result<Import> {
    let tracker = Tracker::find(project, path)?;
    Ok(Import::new(format!("{}:{}", tracker.kind(), tracker.name()), tracker))
}

/// The import of the open issues that have a label, on the GitHub or Gitea behind the project's remote.
/// It is named `issues:LABEL`, and writes back by default.
///
/// Number N becomes the task `issue-N` if someone with write access applied the label, and nobody
/// else has edited the issue since. Any other is withheld, without its text. A status is shown in
/// one comment on the issue, which is closed when the work has landed.
///
/// The import fails with `Unavailable` while the forge is down or limits the
/// rate, with `Invalid` if the token or the settings must change, and with
/// `Host` if the forge refuses one request.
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
