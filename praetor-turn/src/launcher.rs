//! Starting processes without knowing what confines them.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::ExitStatus;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Endpoint, Route};

/// How much of each stream [`Launcher::output`] keeps.
const OUTPUT_LIMIT: u64 = 64 << 20;

/// A place in which processes run: an attempt's sandbox, or the host.
///
/// Whatever a launcher started is killed when the attempt ends, descendants included.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Starts a process with all three standard streams piped.
    async fn spawn(&self, command: Command) -> io::Result<Process>;

    /// The folder in which processes start, as they see it.
    fn workdir(&self) -> &Path;

    /// A variable of the environment that processes start with. In a sandbox, `HOME` is a private
    /// folder that lasts as long as the conversation.
    fn var(&self, name: &str) -> Option<&OsStr>;

    /// Opens a route to a provider, for processes started here.
    async fn route(&self, route: Route) -> io::Result<Endpoint> {
        let _ = route;
        Err(unsupported("broker requests"))
    }

    /// Connects to a port on which a process started here listens.
    async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let _ = port;
        Err(unsupported("connect to its processes"))
    }

    /// Runs a process to its end with `input` on stdin, keeping the first 64 MiB of each stream.
    async fn output(&self, command: Command, input: &[u8]) -> io::Result<Output> {
        let Process { mut stdin, stdout, stderr, mut control } = self.spawn(command).await?;
        let feed = async move {
            // A process may exit without reading; its status tells the rest.
            let _ = stdin.write_all(input).await;
        };
        let ((), stdout, stderr) = tokio::join!(feed, drain(stdout), drain(stderr));
        Ok(Output { status: control.wait().await?, stdout: stdout?, stderr: stderr? })
    }

    /// Writes a file, and the folders above it, with the rights of a process started here.
    /// A link planted at `path` therefore leads nowhere that such a process could not write.
    async fn write_file(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let command = Command::shell(r#"mkdir -p -- "$1" && cat > "$2""#)
            .arg("sh")
            .arg(folder.unwrap_or(Path::new(".")))
            .arg(path);
        let output = self.output(command, contents).await?;
        if output.status.success() {
            return Ok(());
        }
        let cause = String::from_utf8_lossy(&output.stderr);
        Err(io::Error::other(format!("cannot write {}: {}", path.display(), cause.trim())))
    }
}

fn unsupported(act: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("this launcher cannot {act}"))
}

async fn drain(mut stream: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    (&mut stream).take(OUTPUT_LIMIT).read_to_end(&mut kept).await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Ok(kept)
}

/// The launcher of a turn that was given none.
pub(crate) struct NoLauncher;

#[async_trait]
impl Launcher for NoLauncher {
    async fn spawn(&self, _: Command) -> io::Result<Process> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this turn was given no launcher"))
    }

    fn workdir(&self) -> &Path {
        Path::new("/")
    }

    fn var(&self, _: &str) -> Option<&OsStr> {
        None
    }
}

/// A program and its arguments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Command {
    /// A path, or a name to look up on the launcher's `PATH`.
    pub program: OsString,
    /// The arguments.
    pub args: Vec<OsString>,
    /// Variables to set on top of the launcher's.
    pub env: Vec<(OsString, OsString)>,
    /// Variables of the launcher's to leave out.
    pub env_removed: Vec<OsString>,
}

impl Command {
    /// Runs `program`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let program = program.as_ref().to_owned();
        Self { program, args: Vec::new(), env: Vec::new(), env_removed: Vec::new() }
    }

    /// Runs `script` with `/bin/sh -c`.
    pub fn shell(script: impl AsRef<OsStr>) -> Self {
        Self::new("/bin/sh").arg("-c").arg(script)
    }

    /// Adds an argument.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    /// Adds arguments.
    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Leaves out one of the launcher's variables.
    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.env_removed.push(name.as_ref().to_owned());
        self
    }
}

/// A running process.
#[non_exhaustive]
pub struct Process {
    /// The process's standard input. Dropping this closes it.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// The process's standard output.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// The process's standard error.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// Waits for the process. Dropping this kills it.
    pub control: Box<dyn Control>,
}

impl Process {
    /// For implementations of [`Launcher::spawn`].
    pub fn new(
        stdin: impl AsyncWrite + Send + Unpin + 'static,
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stderr: impl AsyncRead + Send + Unpin + 'static,
        control: impl Control + 'static,
    ) -> Self {
        Self {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            control: Box::new(control),
        }
    }
}

/// Waits for a [`Process`], and kills it when dropped.
#[async_trait]
pub trait Control: Send {
    /// Waits for the process to exit. Safe to cancel and to repeat.
    async fn wait(&mut self) -> io::Result<ExitStatus>;
}

/// The status and output of a finished process.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The process's exit status.
    pub status: ExitStatus,
    /// The process's standard output.
    pub stdout: Vec<u8>,
    /// The process's standard error.
    pub stderr: Vec<u8>,
}
