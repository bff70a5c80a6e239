//! A `praetor loop` that lands what it is given, and is watched from outside. Linux only.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::{Result, Running, Scratch};

/// How long the loop may go without landing anything.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The loop, whose events go to the file `log`.
pub struct Loop<'a> {
    scratch: &'a Scratch,
    /// Its process.
    pub process: Running,
}

impl<'a> Loop<'a> {
    /// Makes the repository's first commit, and starts the loop.
    pub fn start(scratch: &'a Scratch, program: &Path, sessions: usize) -> Result<Self> {
        scratch.allow_upkeep()?;
        scratch.shell("git commit -qm start --allow-empty")?;
        let mut praetor = scratch.command(program.canonicalize()?);
        praetor.args(["loop", "--merge-strategy", "auto", "--isolation", "worktree"]);
        praetor.arg(format!("--max-parallel={sessions}")).stdout(Stdio::null());
        let process = Running(praetor.stderr(fs::File::create(scratch.path("log"))?).spawn()?);
        Ok(Self { scratch, process })
    }

    /// Waits until so many tasks have landed in all, and the loop is idle.
    pub fn await_landings(&mut self, count: usize) -> Result<()> {
        let (mut known, mut progressed) = (0, Instant::now());
        loop {
            thread::sleep(Duration::from_millis(200));
            let log = fs::read_to_string(self.scratch.path("log"))?;
            let landed = log.matches("[merge_succeeded]").count();
            if landed == count && log.ends_with("[waiting]\n") {
                return Ok(());
            }
            if std::mem::replace(&mut known, landed) != landed {
                progressed = Instant::now();
            }
            if self.process.0.try_wait()?.is_some() || progressed.elapsed() > TIMEOUT {
                return Err(format!("only {landed} of {count} tasks landed; see `log`").into());
            }
        }
    }

    /// The CPU time that its own process has used, in ticks of the clock.
    pub fn ticks(&self) -> Result<u64> {
        self.scratch
            .number(&format!("awk '{{print $14 + $15}}' /proc/{}/stat", self.process.0.id()))
    }
}
