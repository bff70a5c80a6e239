//! The trackers' formats, read from real files and written back to them.
#![cfg(test)]

mod backlog;
mod beads;
mod checklist;
mod files;
mod identity;
mod spec_kit;
mod task_master;

use std::fs;
use std::path::PathBuf;

use praetor_core::task_sources::{Listed, Listing, StatusUpdate, TaskSource};
use praetor_core::{Environment, Error, Project, Result, Settings, Status, Task};
use praetor_integrations::imports;

struct Folder {
    project: Project,
    scratch: tempfile::TempDir,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir(scratch.path().join("project")).unwrap();
        let environment = Environment::new(scratch.path().join("project"))
            .with_var("PRAETOR_HOME", scratch.path().join("home"));
        let folder = Self { project: Project::here(environment).unwrap(), scratch };
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.project.root().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The kind and the name of the tracker at a path.
    fn named(&self, path: &str) -> Result<(String, String)> {
        let import = imports::of_path(&self.project, &self.path(path))?;
        let (kind, name) = import.name().split_once(':').unwrap();
        Ok((kind.into(), name.into()))
    }

    /// A name spells out Task Master's tag, so the tracker is opened by the path as it is given.
    fn find(&self, name: &str) -> Result<Box<dyn TaskSource>> {
        let name = format!("{}:{name}", self.named(name)?.0);
        Ok(imports::open(&name, &self.project, &Settings::load(&self.project)?)?.unwrap())
    }

    fn try_list(&self, name: &str) -> Result<Listing> {
        let listing = self.find(name)?.list(&self.project)?;
        listing.faults.first().cloned().map_or(Ok(listing), Err)
    }

    fn list(&self, name: &str) -> Listing {
        self.try_list(name).unwrap()
    }

    /// Why a tracker is refused. There must be a remedy.
    fn refusal(&self, name: &str) -> String {
        let error = self.try_list(name).unwrap_err();
        assert!(error.hint().is_some(), "{error}");
        self.shown(&error)
    }

    fn shown(&self, error: &Error) -> String {
        error.to_string().replace(&format!("{}/", self.project.root().display()), "")
    }

    fn warnings(&self, name: &str) -> Vec<String> {
        self.list(name).warnings.iter().map(|warning| self.shown(warning)).collect()
    }

    fn task(&self, name: &str, id: &str) -> Task {
        let listed = self.list(name).tasks.into_iter().find(|it| it.task.id().as_str() == id);
        Task::clone(&listed.unwrap().task)
    }

    fn finish(&self, name: &str, task: &Task) -> Result<bool> {
        let update = StatusUpdate::new(task.clone(), Status::Pending, Status::Done);
        self.find(name)?.write_status(&self.project, &update)
    }

    /// Marks an item done, by what an import would have stored of it.
    fn finish_item(&self, item: &Listed) -> bool {
        let mut update = StatusUpdate::new(item.task.clone(), Status::Pending, Status::Done);
        update.fingerprints.clone_from(&item.fingerprints);
        self.find(".").unwrap().write_status(&self.project, &update).unwrap()
    }

    /// A line for each task: its id, what it waits for, and its state unless it is pending.
    fn graph(&self, name: &str) -> Vec<String> {
        let lines = self.list(name).tasks.into_iter().map(|listed| {
            let mut line = listed.task.id().to_string();
            if !listed.task.get_depends_on().is_empty() {
                line += &format!(" < {}", listed.task.get_depends_on().join(" "));
            }
            match (listed.status, listed.why_withheld) {
                (Status::Pending, _) => line,
                (status, why) => format!("{line}: {}", why.unwrap_or_else(|| status.to_string())),
            }
        });
        lines.collect()
    }
}
