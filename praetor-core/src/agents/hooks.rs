//! Where hooks come from, and which session has which.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use praetor_turn::Hooks;

use crate::base::{Result, locked};
use crate::model::Task;

/// Makes the hooks of each session, so that no two share any state.
pub trait HookFactory: Send + Sync {
    /// Hooks of the present edition for one session, or `None` while there are none.
    fn create(&self) -> Option<Box<dyn Hooks>>;

    /// Looks for changes, and returns a number that differs after each. A session whose hooks are
    /// of another edition gets new ones before its next task.
    fn edition(&self) -> u64 {
        0
    }

    /// Tasks that join those of [the queue](crate::Source::queue).
    fn tasks(&self) -> Result<Vec<Task>> {
        Ok(Vec::new())
    }

    /// The files of the script of the present edition, with the entry first and with paths that
    /// count from its folder. A [worker](crate::workers) gets them as its project's
    /// [script](crate::Project::script). Without them, hooks cannot have a part in a turn there.
    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        Vec::new()
    }
}

#[derive(Default)]
pub(crate) struct Hooking {
    factory: Option<Box<dyn HookFactory>>,
    /// By the names of the source and the session.
    issued: Mutex<HashMap<(String, String), Issue>>,
}

struct Issue {
    /// The task that the session last worked on.
    task: String,
    edition: u64,
    hooks: Option<Arc<dyn Hooks>>,
}

impl Hooking {
    pub(crate) fn new(factory: Option<Box<dyn HookFactory>>) -> Self {
        Self { factory, ..Self::default() }
    }

    /// A session's hooks, which do not change while it stays on one task.
    pub(crate) fn of(&self, source: &str, session: &str, task: &str) -> Option<Arc<dyn Hooks>> {
        let (factory, key) = (self.factory.as_ref()?, (source.to_owned(), session.to_owned()));
        if let Some(issue) = locked(&self.issued).get(&key).filter(|issue| issue.task == task) {
            return issue.hooks.clone();
        }
        let (edition, mut issued) = (factory.edition(), locked(&self.issued));
        let current = issued.remove(&key).filter(|issue| issue.edition == edition);
        let hooks = current.map_or_else(|| factory.create().map(Arc::from), |issue| issue.hooks);
        issued.insert(key, Issue { task: task.into(), edition, hooks: hooks.clone() });
        hooks
    }

    /// Hooks of the latest edition that belong to no session.
    pub(crate) fn fresh(&self) -> Option<Box<dyn Hooks>> {
        let factory = self.factory.as_ref()?;
        factory.edition();
        factory.create()
    }

    /// A number that changes when the hooks do. Finding that out may mean loading a script.
    pub(crate) fn edition(&self) -> u64 {
        self.factory.as_ref().map_or(0, |factory| factory.edition())
    }

    pub(crate) fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.factory.as_ref().map(|factory| factory.files()).unwrap_or_default()
    }

    pub(crate) fn dismiss(&self, session: &str) {
        locked(&self.issued).retain(|(_, name), _| name != session);
    }

    pub(crate) fn tasks(&self) -> Result<Vec<Task>> {
        self.factory.as_ref().map_or(Ok(Vec::new()), |factory| factory.tasks())
    }
}
