//! The project's script: finding it, and keeping its last good version while it is edited.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use praetor_core::turn::Hooks;
use praetor_core::{Error, ErrorKind, HookFactory, Project, Result, Settings, Task};
use praetor_script::{Limits, Script, ScriptError};

/// Folders of `.praetor/` that can be large, and hold no part of a script.
const SKIPPED_FOLDERS: [&str; 4] = ["logs", "tasks", "worktrees", "node_modules"];

/// Each file that a script might be made of, with its size and the time of its last change.
type Stamp = Vec<(PathBuf, u64, Option<SystemTime>)>;

pub(crate) struct ProjectScript {
    project: Project,
    limits: Limits,
    /// Called when an edit breaks the script.
    warn: fn(&Error),
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stamp: Stamp,
    edition: u64,
    good: Option<(Script, Vec<Task>)>,
}

impl ProjectScript {
    /// The script is not read until [`ProjectScript::refresh`].
    pub(crate) fn new(project: &Project, settings: &Settings, warn: fn(&Error)) -> Self {
        let key = |name| settings.key(name);
        let mebibytes = key("script-memory-mib").map_or(0, |key| settings.count(&key));
        let time = key("script-time-limit").and_then(|key| settings.limit(&key));
        let limits = Limits::default()
            .memory(mebibytes.saturating_mul(1 << 20).try_into().unwrap_or(usize::MAX))
            .time(time.unwrap_or(Duration::MAX));
        Self { project: project.clone(), limits, warn, state: Mutex::default() }
    }

    /// Reloads the script if its files have changed. A broken version is reported once, and the last
    /// good version stays in use.
    pub(crate) fn refresh(&self) -> Result<Option<Script>> {
        let mut state = self.state();
        // An editor or git may remove the file for a moment, and the hooks must not lapse then.
        if let Some(path) = self.project.script() {
            let mut stamp = Stamp::new();
            collect_stamps(path.parent().unwrap_or(&path), &mut stamp);
            stamp.sort();
            if stamp != state.stamp {
                state.stamp = stamp;
                let script = Script::load(&path, self.limits).map_err(invalid)?;
                let tasks = declared_tasks(&script)?;
                (state.good, state.edition) = (Some((script, tasks)), state.edition + 1);
            }
        }
        Ok(state.good.as_ref().map(|(script, _)| script.clone()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HookFactory for ProjectScript {
    fn create(&self) -> Option<Box<dyn Hooks>> {
        self.state().good.as_ref().map(|(script, _)| Box::new(script.instantiate()) as _)
    }

    fn edition(&self) -> u64 {
        if let Err(broken) = self.refresh() {
            (self.warn)(&broken.with_hint(match self.state().good {
                Some(_) => "the last version of the script that loaded stays in use",
                None => "the script, and any task that it defines, is left out until it loads",
            }));
        }
        self.state().edition
    }

    fn tasks(&self) -> Result<Vec<Task>> {
        self.edition();
        Ok(self.state().good.as_ref().map(|(_, tasks)| tasks.clone()).unwrap_or_default())
    }

    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.state().good.as_ref().map(|(script, _)| script.files()).unwrap_or_default()
    }
}

fn collect_stamps(folder: &Path, stamp: &mut Stamp) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name());
        let is_code =
            |end: &std::ffi::OsStr| ["ts", "mts", "js", "mjs"].iter().any(|it| end == *it);
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !SKIPPED_FOLDERS.iter().any(|passed| name == *passed) {
                collect_stamps(&path, stamp);
            }
        } else if let Some(file) =
            path.metadata().ok().filter(|_| path.extension().is_some_and(is_code))
        {
            stamp.push((path, file.len(), file.modified().ok()));
        }
    }
}

fn declared_tasks(script: &Script) -> Result<Vec<Task>> {
    let tasks = script.registrations().iter().filter_map(|registered| {
        let (path, position) = registered.place().unwrap_or((script.path(), (1, 1)));
        Some(Task::from_json(registered.task()?).map_err(|error| error.at(path, position)))
    });
    tasks.collect()
}

fn invalid(error: ScriptError) -> Error {
    Error::new(ErrorKind::Invalid, error.message())
        .at(error.path(), error.position().unwrap_or((1, 1)))
        .with_source(error)
}
