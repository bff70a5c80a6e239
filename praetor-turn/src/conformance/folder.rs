//! A launcher for tests.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use async_trait::async_trait;

use crate::{Command, Control, Launcher, Process};

/// Starts processes in a folder, and **confines nothing**. It opens no routes: for those, and for
/// a real sandbox, take the launchers of `praetor-core`'s executor and reviewer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Folder {
    path: PathBuf,
    vars: BTreeMap<OsString, OsString>,
}

impl Folder {
    /// The folder must exist. It is also `HOME`, and `PATH` holds only the system's programs.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let folder = Self { path: path.clone(), vars: BTreeMap::new() };
        folder.with_var("HOME", path).with_var("PATH", "/usr/bin:/bin")
    }

    /// Sets a variable.
    pub fn with_var(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }
}

#[async_trait]
impl Launcher for Folder {
    async fn spawn(&self, command: Command) -> io::Result<Process> {
        let mut child = tokio::process::Command::new(command.program)
            .args(command.args)
            .env_clear()
            .envs(self.vars.iter().filter(|(name, _)| !command.env_removed.contains(name)))
            .envs(command.env)
            .current_dir(&self.path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok(Process::new(stdin, stdout, stderr, Child(child)))
            }
            _ => Err(io::Error::other("a process lacks one of its pipes")),
        }
    }

    fn workdir(&self) -> &Path {
        &self.path
    }

    fn var(&self, name: &str) -> Option<&OsStr> {
        self.vars.get(OsStr::new(name)).map(OsString::as_os_str)
    }
}

struct Child(tokio::process::Child);

#[async_trait]
impl Control for Child {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }
}
