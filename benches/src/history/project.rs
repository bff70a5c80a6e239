//! The folders and processes of one history.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use super::gates::{self, Gates};
use crate::{Result, Scratch};

/// How long to wait for anything, so that a history that hangs fails instead.
const TIMEOUT: Duration = Duration::from_secs(180);

pub(super) struct Project<'a> {
    pub(super) scratch: &'a Scratch,
    /// The checkout, which changes when the person renames or clones it.
    pub(super) folder: PathBuf,
    /// A folder that tasks and gates may write to.
    pub(super) signals: PathBuf,
}

impl<'a> Project<'a> {
    pub(super) fn create(scratch: &'a Scratch, sandbox: &str, method: &str) -> Result<Self> {
        let folder = scratch.path("repo").canonicalize()?;
        let signals = folder.with_file_name("signals");
        for name in ["signals/attempts", "signals/plans", ".praetor", "output"] {
            fs::create_dir_all(scratch.path(name))?;
        }
        fs::write(signals.join("attempt.sh"), include_str!("attempt.sh"))?;
        fs::write(signals.join("pause.sh"), include_str!("pause.sh"))?;
        let path = signals.display();
        let settings = format!(
            "sandbox = '{sandbox}'\nallow-write = ['{path}']\nagent = 'script'\n\
             merge-method = '{method}'\n\
             [programs.script]\ncommand = ['sh', '{path}/attempt.sh', '{path}']\n"
        );
        fs::write(scratch.path(".praetor/config.toml"), settings)?;

        let project = Self { scratch, folder, signals };
        project.write("check.sh", gates::SCRIPT)?;
        project.write(".praetor/config.toml", "[gates]\n")?;
        project.shell(
            "mkdir work notes; touch work/.keep notes/.keep; echo start | tee shared staged unstaged
             git add .; git commit -qm start; git branch side",
        )?;
        Ok(project)
    }

    pub(super) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.scratch.command(program);
        command.current_dir(&self.folder);
        command
    }

    /// What a script prints in the checkout, if it succeeds.
    pub(super) fn shell(&self, script: &str) -> Result<String> {
        crate::shell(self.command("sh"), script)
    }

    /// A file of the checkout, or nothing if it is missing.
    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap_or_default()
    }

    pub(super) fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.folder.join(name), text)?)
    }

    pub(super) fn is_on_main(&self) -> bool {
        self.read(".git/HEAD") == "ref: refs/heads/main\n"
    }

    /// The reflog of the base branch, with a line for each move.
    pub(super) fn reflog(&self) -> String {
        self.read(".git/logs/refs/heads/main")
    }

    pub(super) fn gates_at(&self, commit: &str) -> Result<Gates> {
        Ok(gates::from_config(&self.shell(&format!("git show {commit}:.praetor/config.toml"))?))
    }

    pub(super) fn gates_in_checkout(&self) -> Gates {
        gates::from_config(&self.read(".praetor/config.toml"))
    }

    /// The status in a task's file.
    pub(super) fn status(&self, task: &str) -> String {
        let file = self.read(&format!(".praetor/tasks/{task}.md"));
        file.lines().find_map(|line| line.strip_prefix("status: ")).unwrap_or("pending").into()
    }

    /// Waits for the git commands that a killed praetor had started. Without `/proc` it cannot.
    pub(super) fn await_orphans(&self) -> Result<()> {
        wait_until("the end of a killed command's children", || {
            let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
            let mut folders = processes.flat_map(|entry| fs::read_link(entry.path().join("cwd")));
            Ok(!folders.any(|folder| folder.starts_with(&self.folder)))
        })
    }
}

/// A praetor command that was started. Dropping this kills it.
pub(super) struct Process {
    /// The judge's number for the command.
    pub(super) number: usize,
    child: Child,
    output: PathBuf,
}

impl Process {
    pub(super) fn start(project: &Project, mut command: Command, number: usize) -> Result<Self> {
        let output = project.scratch.path(&format!("output/{number}"));
        let file = fs::File::create(&output)?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { number, child, output })
    }

    pub(super) fn ended(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// `kill -9`, of this process alone.
    pub(super) fn kill(&mut self) -> Result<()> {
        Ok(self.child.kill()?)
    }

    pub(super) fn output(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.output)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        if began.elapsed() > TIMEOUT {
            return Err(format!("gave up waiting for {what}").into());
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
