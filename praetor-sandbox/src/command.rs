//! A command to run inside, and the handle to it once it runs.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::{fmt, io};

use tokio::net::unix::pipe;
use tokio::sync::oneshot;

use crate::Error;
use crate::link::Link;
use crate::policy::Variables;
use crate::protocol::{Id, Launch, Refusal, Request};

/// A program to run in a [`Sandbox`](crate::Sandbox). Its three standard streams are pipes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    pub(crate) env: Variables,
    dir: PathBuf,
    merge_stderr: bool,
    pub(crate) on_terminal: bool,
}

impl Command {
    /// A name without a slash is looked up inside, on the `PATH` that the command will have.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            args: Vec::new(),
            env: Variables::default(),
            dir: PathBuf::new(),
            merge_stderr: false,
            on_terminal: false,
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds several arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets a variable, over the policy's.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.set(name, value);
        self
    }

    /// Where the command starts. A relative path counts from the policy's working directory.
    pub fn current_dir(mut self, inside: impl AsRef<Path>) -> Self {
        self.dir = inside.as_ref().to_owned();
        self
    }

    /// Sends stderr into the stdout pipe, which keeps the two in the order they were written.
    pub fn merge_stderr(mut self) -> Self {
        self.merge_stderr = true;
        self
    }

    /// Makes stdout and stderr one pseudo-terminal of 120 by 40, which [`Child::stdout`] reads.
    /// When the terminal closes, reading gives an error instead of end of file. It takes no input
    /// and is not the controlling terminal.
    pub fn on_terminal(mut self) -> Self {
        self.on_terminal = true;
        self
    }

    pub(crate) async fn spawn(
        self,
        terminal: Option<OwnedFd>,
        link: &Arc<Link>,
        workdir: &Path,
        env: Variables,
    ) -> Result<Child, Error> {
        let program = self.program.to_string_lossy().into_owned();
        let failed = |source| Error::Spawn { program: program.clone(), source };
        let dir: PathBuf = workdir.join(self.dir).components().collect();
        let launch = Launch {
            program: self.program,
            args: self.args,
            env: env.0.into_iter().collect(),
            dir: dir.clone().into(),
        };

        let (stdin, stdout, stderr, theirs) = pipes(self.merge_stderr, terminal).map_err(failed)?;
        let pending = link.request(|id| Request::Spawn(id, launch), theirs).map_err(failed)?;
        // The handle is made before the answer comes, so that cancelling this future kills the
        // command.
        let process =
            Process { link: link.clone(), id: pending.id, exit: pending.exit, status: None };
        match pending.answer.await {
            Ok(Ok(_)) => Ok(Child { stdin: Some(stdin), stdout: Some(stdout), stderr, process }),
            Ok(Err(Refusal::Errno(errno))) => Err(failed(io::Error::from_raw_os_error(errno))),
            Ok(Err(Refusal::NoWorkdir)) => Err(Error::Workdir { path: dir }),
            Ok(Err(Refusal::Stopping)) | Err(_) => Err(Error::Stopped),
        }
    }
}

type Pipes = (pipe::Sender, pipe::Receiver, Option<pipe::Receiver>, Vec<OwnedFd>);

fn pipes(merge_stderr: bool, terminal: Option<OwnedFd>) -> io::Result<Pipes> {
    let merge_stderr = merge_stderr || terminal.is_some();
    let output = || -> io::Result<_> {
        let (ours, theirs) = io::pipe()?;
        Ok((pipe::Receiver::from_owned_fd(ours.into())?, OwnedFd::from(theirs)))
    };
    let (their_stdin, stdin) = io::pipe()?;
    let (stdout, their_stdout) = terminal.map_or_else(output, crate::terminal::ends)?;
    let (stderr, their_stderr) = match merge_stderr {
        true => (None, their_stdout.try_clone()?),
        false => output().map(|(ours, theirs)| (Some(ours), theirs))?,
    };
    let theirs = vec![their_stdin.into(), their_stdout, their_stderr];
    Ok((pipe::Sender::from_owned_fd(stdin.into())?, stdout, stderr, theirs))
}

/// A running command, which leads a process group of its own.
///
/// Dropping it while the command runs kills that group. Whatever a command leaves running after
/// its own exit lives until the sandbox stops.
#[derive(Debug)]
pub struct Child {
    /// Drop this to give the command the end of its input.
    pub stdin: Option<pipe::Sender>,
    /// The command's output. It ends when the command, and everything that inherited it, has closed
    /// it.
    pub stdout: Option<pipe::Receiver>,
    /// The command's error output; `None` after [`Command::merge_stderr`].
    pub stderr: Option<pipe::Receiver>,
    process: Process,
}

impl Child {
    /// Waits for the command itself, and leaves `stdin` open. It is safe to cancel and to repeat.
    /// A command that went down with its sandbox reports SIGKILL.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = match self.process.status {
            Some(status) => status,
            None => (&mut self.process.exit).await.unwrap_or(ExitStatus::from_raw(libc::SIGKILL)),
        };
        self.process.status = Some(status);
        Ok(status)
    }

    /// Sends SIGINT to the command's process group.
    pub fn interrupt(&self) {
        self.process.signal(libc::SIGINT);
    }

    /// Sends SIGKILL to the command's process group, or to what is left of it.
    pub fn kill(&self) {
        self.process.signal(libc::SIGKILL);
    }
}

/// Kills the command when dropped. It is separate from [`Child`] so that callers can move the pipes
/// out of that.
struct Process {
    link: Arc<Link>,
    id: Id,
    exit: oneshot::Receiver<ExitStatus>,
    status: Option<ExitStatus>,
}

impl Process {
    fn signal(&self, signal: i32) {
        self.link.notify(&Request::Signal(self.id, signal));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.status.is_none() && self.exit.try_recv().is_err() {
            self.signal(libc::SIGKILL);
        }
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").field("status", &self.status).finish_non_exhaustive()
    }
}
