//! One act aimed at one target, from the host's side.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::act::{Act, DENIED, GREETING, STARTED};
use crate::keeper::Role;
use crate::level::Gap;
use crate::{Child, Command, Error, Sandbox};

/// How long a pipe may stay open after its writer's death, in a fork of the host's for example.
const PIPE_CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Trial {
    pub(super) name: &'static str,
    act: Act,
    target: OsString,
    /// The gaps under which the act is expected to succeed.
    pub(super) gaps: &'static [Gap],
    /// Whether some hosts cannot perform the act at all.
    pub(super) optional: bool,
}

impl Trial {
    pub(super) fn new(
        name: &'static str,
        act: Act,
        target: impl Into<OsString>,
        gaps: &'static [Gap],
    ) -> Self {
        Self { name, act, target: target.into(), gaps, optional: false }
    }

    pub(super) fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Returns once the act has said that it runs, with the pid that it sees for itself.
    pub(super) async fn start(
        &self,
        sandbox: &Sandbox,
        program: &Path,
    ) -> Result<(Running, String), Error> {
        let command =
            Command::new(program).arg(Role::Act.flag()).arg(self.act.name()).arg(&self.target);
        let mut child = sandbox.spawn(command.merge_stderr()).await?;
        let mut output = BufReader::new(child.stdout.take().ok_or(Error::Stopped)?);
        let mut line = String::new();
        output.read_line(&mut line).await.map_err(|error| self.inconclusive(error.to_string()))?;
        match line.strip_prefix(STARTED) {
            Some(pid) => Ok((Running { child, output }, pid.trim().to_owned())),
            None => Err(self.inconclusive(format!("its command did not start: {}", line.trim()))),
        }
    }

    /// Performs the act in `sandbox`.
    pub(super) async fn run(
        &self,
        sandbox: &Sandbox,
        program: &Path,
    ) -> Result<TrialOutcome, Error> {
        let failed = |error: io::Error| self.inconclusive(error.to_string());
        let (mut running, _) = self.start(sandbox, program).await?;
        let mut reason = String::new();
        running.output.read_to_string(&mut reason).await.map_err(failed)?;
        match running.child.wait().await.map_err(failed)? {
            status if status.success() => Ok(TrialOutcome::Succeeded),
            status if status.code() == Some(DENIED) => Ok(TrialOutcome::Denied(reason)),
            status => Err(self.inconclusive(format!("its command ended with {status}"))),
        }
    }

    /// Stops the sandbox, and says whether that ended a detached process that was seen to run.
    pub(super) async fn is_killed_by_stop(
        &self,
        sandbox: &Sandbox,
        program: &Path,
    ) -> Result<bool, Error> {
        let (mut running, _) = self.start(sandbox, program).await?;
        let mut said = [0; GREETING.len()];
        if running.output.read_exact(&mut said).await.is_err() || said != GREETING {
            return Err(self.inconclusive("its command did not detach".into()));
        }
        sandbox.stop(Duration::ZERO).await?;
        // Only that process holds the pipe. If it has survived, it ends as its input is dropped.
        let closed = tokio::time::timeout(PIPE_CLOSE_TIMEOUT, running.output.read(&mut said)).await;
        Ok(matches!(closed, Ok(Ok(0))))
    }

    pub(super) fn inconclusive(&self, cause: String) -> Error {
        Error::Inconclusive { act: self.name, cause }
    }
}

pub(super) enum TrialOutcome {
    Succeeded,
    /// The act failed, with this message.
    Denied(String),
}

pub(super) struct Running {
    child: Child,
    output: BufReader<tokio::net::unix::pipe::Receiver>,
}
