//! A sandbox, as agents and checks use it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::future::pending;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use praetor_sandbox as sandbox;
use praetor_sandbox::{Level, Policy, Sandbox, Standby, Upstream};
use praetor_turn as turn;
use praetor_turn::{Cancel, Launcher, Urgency, async_trait, countdown};
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;

use super::services::Running;
use crate::base::{Error, Excerpt, Log, Result, locked};
use crate::config::Environment;

/// How long processes that outlive their attempt get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// How much is read after a command has ended: more than a pipe holds. Reading on would let a
/// detached writer keep a finished command open.
const PIPE_BYTES: usize = 1 << 20;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
    Cancelled,
}

pub(crate) struct Ran {
    pub(crate) end: End,
    /// The last lines of the command's output.
    pub(crate) tail: String,
    /// What people and agents are shown of it. That has any earlier failures too.
    pub(crate) excerpt: String,
}

impl Ran {
    pub(crate) fn succeeded(&self) -> bool {
        matches!(self.end, End::Exited(status) if status.success())
    }

    /// Completes "the command …".
    pub(crate) fn describe(&self) -> String {
        self.end.describe()
    }
}

impl End {
    pub(crate) fn describe(self) -> String {
        match self {
            End::Exited(status) => match status.code() {
                Some(code) => format!("exited with {code}"),
                None => format!("was ended by {status}"),
            },
            End::TimedOut(limit) => format!("did not finish within {limit:?}"),
            End::Cancelled => "was cancelled".into(),
        }
    }
}

/// A sandbox that starts on first use, and the environment of its processes.
pub(crate) struct Confined {
    policy: Policy,
    sandbox: OnceCell<Sandbox>,
    workdir: PathBuf,
    vars: BTreeMap<OsString, OsString>,
    /// Maps each program whose link is hidden in the sandbox to the link's target.
    renamed: BTreeMap<PathBuf, PathBuf>,
    /// Whether [`Confined::run`] gives commands a terminal.
    pub(super) on_terminal: bool,
    pub(super) services: Mutex<Vec<Running>>,
}

impl Confined {
    pub(super) fn new(
        policy: Policy,
        workdir: PathBuf,
        vars: BTreeMap<OsString, OsString>,
        renamed: BTreeMap<PathBuf, PathBuf>,
    ) -> Self {
        let (policy, sandbox) = (policy.workdir(&workdir), OnceCell::new());
        Self {
            policy,
            sandbox,
            workdir,
            vars,
            renamed,
            on_terminal: false,
            services: Mutex::default(),
        }
    }

    /// A launcher on the host: nothing is confined, but every process still ends with the attempt.
    pub(crate) fn on_host(
        environment: &Environment,
        upstream: &Upstream,
        workdir: PathBuf,
    ) -> Self {
        let policy = Policy::new(Level::Off).upstream(upstream.clone());
        Self::new(policy, workdir, environment.vars().clone(), BTreeMap::new())
    }

    pub(crate) async fn started(&self) -> Result<&Sandbox, sandbox::Error> {
        self.sandbox.get_or_try_init(|| Sandbox::start(self.policy.clone())).await
    }

    pub(super) async fn start_now(&self, standby: Standby) -> Result<&Sandbox, sandbox::Error> {
        self.sandbox.get_or_try_init(|| standby.start(self.policy.clone())).await
    }

    /// Returns once every process is dead.
    pub(crate) async fn stop(&self) -> Result<()> {
        let Some(sandbox) = self.sandbox.get() else { return Ok(()) };
        let services = std::mem::take(&mut *locked(&self.services));
        for service in services {
            service.kill().await;
        }
        Ok(sandbox.stop(GRACE).await?)
    }

    pub(super) fn shows(&self, on_host: &Path) -> bool {
        self.policy.shows(on_host)
    }

    pub(super) fn forwarded(&self) -> Vec<(String, std::net::SocketAddr)> {
        self.policy.forwarded()
    }

    pub(crate) fn refused_hosts(&self) -> Vec<String> {
        self.sandbox.get().map(Sandbox::refused_hosts).unwrap_or_default()
    }

    /// Runs a command with no input, and copies its output to the log as it comes.
    pub(crate) async fn run(
        &self,
        command: turn::Command,
        limit: Option<Duration>,
        log: &Log,
        cancel: &Cancel,
    ) -> Result<Ran> {
        let mut printed = Excerpt::new();
        let mut command = self.translate(command).merge_stderr();
        if self.on_terminal {
            // A pager would wait for a key that nobody presses.
            command = command.on_terminal().env("PAGER", "cat").env("GIT_PAGER", "cat");
        }
        let mut child = match self.start(command).await {
            Ok(child) => child,
            // A missing program or folder is the task's own fault: report exit code 127, as a shell
            // would.
            Err(error @ (sandbox::Error::Spawn { .. } | sandbox::Error::Workdir { .. })) => {
                let status = std::os::unix::process::ExitStatusExt::from_raw(127 << 8);
                log.line(&error.to_string());
                let (end, tail) = (End::Exited(status), error.to_string());
                return Ok(Ran { end, excerpt: tail.clone(), tail });
            }
            Err(error) => return Err(error.into()),
        };
        child.stdin = None;
        let mut output =
            child.stdout.take().ok_or_else(|| Error::host("a command has no output"))?;
        let mut take = |bytes: &[u8]| {
            log.write(bytes);
            printed.push(bytes);
        };
        let deadline = countdown::timeout(limit.unwrap_or(Duration::MAX), pending::<()>());
        tokio::pin!(deadline);
        let (mut buffer, mut open) = (vec![0; 16 << 10], true);
        let end = loop {
            tokio::select! {
                read = output.read(&mut buffer), if open => match read {
                    Ok(count @ 1..) => take(&buffer[..count]),
                    _ => open = false,
                },
                status = child.wait() => break End::Exited(status?),
                _ = &mut deadline => break End::TimedOut(limit.unwrap_or_default()),
                () = cancel.reached(Urgency::NextPhase) => break End::Cancelled,
            }
        };
        for _ in 0..PIPE_BYTES / buffer.len() {
            let Ok(count @ 1..) = rustix::io::read(&output, &mut buffer[..]) else { break };
            take(&buffer[..count]);
        }
        let (tail, has_passed) = (printed.end(), matches!(end, End::Exited(it) if it.success()));
        Ok(Ran { end, excerpt: if has_passed { tail.clone() } else { printed.text() }, tail })
    }

    pub(super) async fn start(
        &self,
        command: sandbox::Command,
    ) -> Result<sandbox::Child, sandbox::Error> {
        self.started().await?.spawn(command).await
    }

    pub(super) fn translate(&self, command: turn::Command) -> sandbox::Command {
        let renamed = self.renamed.get(Path::new(&command.program));
        let program = renamed.map_or(command.program.as_os_str(), |path| path.as_os_str());
        let inherited = self.vars.iter().filter(|(name, _)| !command.env_removed.contains(name));
        let vars = inherited.chain(command.env.iter().map(|(name, value)| (name, value)));
        vars.fold(sandbox::Command::new(program).args(&command.args), |all, (name, value)| {
            all.env(name, value)
        })
    }
}

fn io_error(error: sandbox::Error) -> io::Error {
    match &error {
        sandbox::Error::Spawn { source, .. } => io::Error::new(source.kind(), error.to_string()),
        _ => io::Error::other(error),
    }
}

#[async_trait]
impl Launcher for Confined {
    async fn spawn(&self, command: turn::Command) -> io::Result<turn::Process> {
        let mut child = self.start(self.translate(command)).await.map_err(io_error)?;
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok(turn::Process::new(stdin, stdout, stderr, Bridge(child)))
            }
            _ => Err(io::Error::other("a process lacks one of its pipes")),
        }
    }

    fn workdir(&self) -> &Path {
        &self.workdir
    }

    fn var(&self, name: &str) -> Option<&OsStr> {
        let own = self.vars.get(OsStr::new(name)).map(OsString::as_os_str);
        own.or_else(|| self.sandbox.get()?.var(name))
    }

    async fn route(&self, wanted: turn::Route) -> io::Result<turn::Endpoint> {
        let mut route = sandbox::Route::new(&wanted.upstream).map_err(io_error)?;
        if !wanted.secret.is_empty() {
            route = route.credential(&wanted.header, &wanted.prefix, &wanted.secret);
        }
        for (name, value) in &wanted.headers {
            route = route.with_header(name, value);
        }
        for (method, path) in &wanted.allowed {
            route = route.allow(method, path);
        }
        if let Some(inspector) = wanted.inspector {
            route = route.inspect(Arc::new(Bridge(inspector)));
        }
        let endpoint =
            self.started().await.map_err(io_error)?.route(route).await.map_err(io_error)?;
        Ok(turn::Endpoint::new(endpoint.url(), endpoint.placeholder()))
    }

    async fn connect(&self, port: u16) -> io::Result<tokio::net::TcpStream> {
        self.started().await.map_err(io_error)?.connect(port).await.map_err(io_error)
    }
}

/// Adapts between the traits of `praetor-turn` and `praetor-sandbox`, which do not depend on each
/// other.
struct Bridge<T>(T);

#[async_trait]
impl turn::Control for Bridge<sandbox::Child> {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }
}

impl sandbox::Inspector for Bridge<Arc<dyn turn::Inspector>> {
    fn request(
        &self,
        path: &str,
        body: &[u8],
    ) -> Result<Option<Box<dyn sandbox::Observer>>, String> {
        Ok(self.0.request(path, body)?.map(|observer| Box::new(Bridge(observer)) as _))
    }
}

impl sandbox::Observer for Bridge<Box<dyn turn::Observer>> {
    fn status(&mut self, status: u16, headers: &[(String, String)]) {
        self.0.status(status, headers);
    }

    fn chunk(&mut self, bytes: &[u8]) {
        self.0.chunk(bytes);
    }
}
