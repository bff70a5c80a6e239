//! What the benchmarks and soak tests share: a scratch project, and seeded histories in one.

pub mod history;
pub mod serving;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// A result whose error is only ever printed.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A home folder that holds a git repository, `repo`, and a folder of programs, `bin`.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// The repository has a branch `main` with no commit, and an empty queue.
    pub fn new() -> Result<Self> {
        let scratch = Self(tempfile::tempdir()?);
        fs::create_dir_all(scratch.path("repo/.praetor/tasks"))?;
        fs::create_dir(scratch.path("bin"))?;
        let settings = "[user]\nname = Bench\nemail = bench@example.invalid\n\
                        [gc]\nauto = 0\n[maintenance]\nauto = false\n";
        fs::write(scratch.path(".gitconfig"), settings)?;
        scratch.shell("git init -q -b main").map(|_| scratch)
    }

    /// A path below the home folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a task's file.
    pub fn add_task(&self, id: &str, keys: &str, body: &str) -> Result<()> {
        let path = self.path(&format!("repo/.praetor/tasks/{id}.md"));
        Ok(fs::write(path, format!("---\n{keys}\n---\n{body}"))?)
    }

    /// A command in the repository, which sees none of the caller's variables or settings.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let path = format!("{}:/usr/bin:/bin:/usr/local/bin", self.path("bin").display());
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("HOME", self.0.path()).env("PATH", path);
        command.env("LANG", "C.UTF-8").env("GIT_CONFIG_NOSYSTEM", "1");
        command.current_dir(self.path("repo")).stdin(Stdio::null());
        command
    }

    /// What a script prints, if it succeeds.
    pub fn shell(&self, script: &str) -> Result<String> {
        shell(self.command("sh"), script)
    }

    /// The number that a script prints.
    pub fn number(&self, script: &str) -> Result<u64> {
        Ok(self.shell(script)?.trim().parse()?)
    }

    /// Lets praetor pack its objects, as it does by default. Git itself still never collects garbage.
    pub fn allow_upkeep(&self) -> Result<()> {
        self.shell("git config maintenance.auto true; git config gc.auto 1000000000").map(drop)
    }

    /// Runs `work`. If that fails, the folder stays, and the error says where.
    pub fn kept_if_failed<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let outcome = work(self);
        self.0.disable_cleanup(outcome.is_err());
        outcome.map_err(|fault| format!("in {}: {fault}", self.0.path().display()).into())
    }
}

/// A process that is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What a script prints under `sh`, if it succeeds.
fn shell(mut sh: Command, script: &str) -> Result<String> {
    let output = sh.args(["-ec", script]).output()?;
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout)?),
        false => Err(format!("`{script}`: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}
