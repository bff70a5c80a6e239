//! The source of issues in a project of its own, for the tests of both forges.

use std::process::Command;
use std::sync::Arc;

use praetor_core::task_sources::{Listing, Origin, StatusUpdate, TaskSource};
use praetor_core::{Environment, Project, Result, Settings, Status, Task};
use praetor_integrations::imports;
use tempfile::TempDir;

pub(crate) const LABEL: &str = "praetor";

pub(crate) struct Source {
    pub(crate) project: Project,
    pub(crate) settings: Settings,
    _folder: TempDir,
}

impl Source {
    pub(crate) fn new(forge: &str, site: &str, remote: &str, token: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [home, work] = ["my home", "work"].map(|name| folder.path().join(name));
        for (place, line) in [
            (folder.path(), "init -b main work"),
            (&work, "-c user.name=Me -c user.email=me@example.test commit --allow-empty -m First"),
            (&work, &format!("remote add origin {remote}")),
        ] {
            let ran = Command::new("git").current_dir(place).args(line.split(' ')).output();
            assert!(ran.unwrap().status.success(), "{line}");
        }
        let environment = Environment::capture().unwrap().in_folder(work).with_var("HOME", home);
        let environment =
            environment.with_var("GITEA_TOKEN", token).with_var("GH_ENTERPRISE_TOKEN", token);
        let project = Project::here(environment).unwrap();
        let mut settings = Settings::load(&project).unwrap();
        settings.set("forge", forge).unwrap();
        settings.set("forge-url", site).unwrap();
        Self { project, settings, _folder: folder }
    }

    pub(crate) fn connect(&self, label: &str) -> Result<Box<dyn TaskSource>> {
        Ok(imports::open(&format!("issues:{label}"), &self.project, &self.settings)?.unwrap())
    }

    /// Lists with a new connection, as a first import does.
    #[track_caller]
    pub(crate) fn list(&self) -> Listing {
        self.connect(LABEL).unwrap().list(&self.project).unwrap()
    }

    /// Shows a status with a new connection.
    pub(crate) fn write(&self, update: &StatusUpdate) -> Result<bool> {
        self.connect(LABEL)?.write_status(&self.project, update)
    }
}

pub(crate) fn update(origin: Origin, to: Status) -> StatusUpdate {
    let task = Task::new("task", "").unwrap().origin(origin);
    StatusUpdate::new(Arc::new(task), Status::Pending, to)
}

/// A line for each task: its id, what it waits for, and its status or the first clause of why it
/// is withheld. Nothing in a listing may hold the word CANARY.
#[track_caller]
pub(crate) fn lines(listing: &Listing) -> Vec<String> {
    assert!(!format!("{listing:?}").contains("CANARY"), "{listing:#?}");
    let lines = listing.tasks.iter().map(|listed| {
        let (task, status) = (&listed.task, listed.status.to_string());
        let state = listed.why_withheld.as_deref().unwrap_or(&status).split([';', ',']).next();
        let after: String = task.get_depends_on().iter().map(|id| format!(" after {id}")).collect();
        format!("{}{after}: {}", task.id(), state.unwrap())
    });
    lines.collect()
}
