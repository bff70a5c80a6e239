//! A scratch project, and ways to run things in a sandbox around it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use praetor_sandbox::{Child, Command, Error, Level, Mount, Policy, Sandbox};
use tokio::io::AsyncReadExt;

pub(crate) const NO_SKIP: &str = "PRAETOR_TEST_NO_SKIP";

/// Longer than any test may run, so that waiting it out shows as a hang.
pub(crate) const FOREVER: Duration = Duration::from_secs(3600);

/// Those of the levels that this host can give.
pub(crate) async fn available(levels: &[Level]) -> Vec<Level> {
    let mut usable = Vec::new();
    for &level in levels {
        match praetor_sandbox::probe(level).await {
            Ok(()) => usable.push(level),
            Err(error @ Error::Unavailable { .. }) => skip(&error.to_string()),
            Err(error) => panic!("{error}"),
        }
    }
    usable
}

pub(crate) fn skip(reason: &str) {
    assert!(std::env::var_os(NO_SKIP).is_none_or(|value| value != "1"), "{reason}");
    // Straight to the stream, past the test harness's capture.
    std::io::stderr().write_all(format!("skipped: {reason}\n").as_bytes()).unwrap();
}

pub(crate) async fn full() -> Vec<Level> {
    available(&[Level::Full]).await
}

pub(crate) async fn confining() -> Vec<Level> {
    available(&[Level::Full, Level::Landlock]).await
}

pub(crate) async fn every_level() -> Vec<Level> {
    available(&[Level::Full, Level::Landlock, Level::Off]).await
}

/// A temporary folder in which `work/` is the workspace, and `scratch/` the sandbox's scratch.
pub(crate) struct Project(tempfile::TempDir);

impl Project {
    pub(crate) fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.dir("work");
        project.dir("scratch");
        project
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub(crate) fn dir(&self, relative: &str) -> PathBuf {
        fs::create_dir_all(self.path(relative)).unwrap();
        self.path(relative)
    }

    pub(crate) fn file(&self, relative: &str, text: &str) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub(crate) fn link(&self, relative: &str, destination: impl AsRef<Path>) -> PathBuf {
        std::os::unix::fs::symlink(destination, self.path(relative)).unwrap();
        self.path(relative)
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Builds a C program into the workspace.
    pub(crate) fn compile(&self, name: &str, source: &str) -> PathBuf {
        let program = self.path("work").join(name);
        let mut cc = std::process::Command::new("cc");
        cc.arg(self.file(&format!("{name}.c"), source)).args(["-pthread", "-o"]).arg(&program);
        assert!(cc.status().unwrap().success());
        program
    }

    pub(crate) fn with_probe(self) -> Self {
        self.compile("probe", include_str!("probe.c"));
        self
    }

    pub(crate) fn policy(&self, level: Level) -> Policy {
        let work = self.path("work");
        Policy::new(level).mount(Mount::writable(&work)).workdir(work).scratch(self.path("scratch"))
    }

    pub(crate) async fn sandbox(&self, level: Level) -> Sandbox {
        start(self.policy(level)).await
    }
}

pub(crate) async fn start(policy: Policy) -> Sandbox {
    Sandbox::start(policy).await.unwrap()
}

pub(crate) fn shell(script: &str) -> Command {
    Command::new("sh").args(["-c", script]).merge_stderr()
}

/// Gives the command no input, and returns whether it succeeded and what it printed.
pub(crate) async fn finish(mut child: Child) -> (bool, String) {
    child.stdin = None;
    let mut output = String::new();
    child.stdout.take().unwrap().read_to_string(&mut output).await.unwrap();
    (child.wait().await.unwrap().success(), output)
}

/// Runs a script that is known to have started, whatever else it does.
pub(crate) async fn attempt(sandbox: &Sandbox, script: &str) -> (bool, String) {
    let child = sandbox.spawn(shell(&format!("set -e; echo started\n{script}"))).await.unwrap();
    let (succeeded, output) = finish(child).await;
    let rest = output.strip_prefix("started\n").unwrap_or_else(|| panic!("no start: {output}"));
    (succeeded, rest.trim_end().to_owned())
}

/// The output of a script that must succeed.
pub(crate) async fn run(sandbox: &Sandbox, script: &str) -> String {
    let (succeeded, output) = attempt(sandbox, script).await;
    assert!(succeeded, "{sandbox:?}: `{script}` failed: {output}");
    output
}

/// Each script must fail in `sandbox`, and then succeed with no confinement.
pub(crate) async fn assert_denied(project: &Project, sandbox: &Sandbox, scripts: &[&str]) {
    let control = project.sandbox(Level::Off).await;
    for script in scripts {
        let (succeeded, output) = attempt(sandbox, script).await;
        assert!(!succeeded, "{sandbox:?} allowed `{script}`: {output}");
        run(&control, script).await;
    }
}

/// Reads byte by byte, so that the rest stays in the pipe.
pub(crate) async fn next_line(child: &mut Child) -> String {
    let mut line = String::new();
    loop {
        match child.stdout.as_mut().unwrap().read_u8().await.unwrap() {
            b'\n' => return line,
            byte => line.push(byte.into()),
        }
    }
}
