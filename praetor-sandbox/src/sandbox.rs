//! The handle through which the host uses a sandbox.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::net::TcpStream;

use crate::broker::Broker;
use crate::egress::Proxy;
use crate::link::{Link, Phase, Warden};
use crate::policy::Variables;
use crate::protocol::{Refusal, Request};
use crate::self_test::SelfTestGuard;
use crate::{Caps, Child, Command, Endpoint, Error, Level, Policy, Route, system};

/// A running sandbox. Dropping it kills everything inside, and so does the death of the host.
///
/// It depends on the tokio runtime that started it, which must have I/O and time enabled.
pub struct Sandbox {
    level: Level,
    link: Arc<Link>,
    workdir: PathBuf,
    env: Variables,
    caps: Caps,
    has_scratch: bool,
    marker: Option<PathBuf>,
    broker: Broker,
    proxy: Option<Proxy>,
}

/// A sandbox's first process, which loads while the caller is still preparing its files. That
/// saves a few milliseconds over [`Sandbox::start`]. Dropping it ends the process.
#[derive(Debug)]
pub struct Standby(Option<Warden>);

impl Standby {
    /// Starts the process. If that fails, [`Standby::start`] tries again and reports the error.
    pub async fn new() -> Self {
        Self(Warden::start(Level::Off).ok())
    }

    /// The same as [`Sandbox::start`].
    pub async fn start(self, policy: Policy) -> Result<Sandbox, Error> {
        static SEATBELT: SelfTestGuard = SelfTestGuard::new(Level::Seatbelt);
        SEATBELT.admit(policy.level, Path::new("/tmp")).await?;
        Sandbox::start_without_self_test(policy, self.0).await
    }
}

impl Sandbox {
    /// Sets a sandbox up, with nothing running in it yet.
    ///
    /// At [`Level::Seatbelt`], the first call in a process runs the
    /// [self-test](crate::self_test()) in `/tmp`, and a breach is an [`Error::Unavailable`].
    pub async fn start(policy: Policy) -> Result<Self, Error> {
        Standby(None).start(policy).await
    }

    pub(crate) async fn start_without_self_test(
        policy: Policy,
        warden: Option<Warden>,
    ) -> Result<Self, Error> {
        // The warden starts first, so that it loads while the plan is made.
        let warden = warden.map_or_else(|| Warden::start(policy.level), Ok);
        let plan = policy.plan()?;
        let allowed = policy.allowed()?;
        let ready = Link::open(warden?, &plan).await?;
        let Policy { level, workdir, mut env, upstream, .. } = policy;
        if let (Some(scratch), false) = (&plan.scratch, level == Level::Full) {
            env.set_default("TMPDIR", scratch);
            // zsh keeps here-documents in `/tmp`, whatever `TMPDIR` says.
            env.set_default("TMPPREFIX", Path::new(scratch).join("zsh"));
        }
        if level == Level::Seatbelt {
            // Java reaches 127.0.0.1 through an IPv6 socket, which Seatbelt takes for another host.
            env.set_default("JAVA_TOOL_OPTIONS", "-Djava.net.preferIPv4Stack=true");
        }
        if matches!(level, Level::Landlock | Level::Seatbelt) {
            // Git would die on settings that exist but are unreadable. At `full` they are absent.
            env.set_default("GIT_CONFIG_NOSYSTEM", "1");
            env.set_default("GIT_ATTR_NOSYSTEM", "1");
        }
        let link = Arc::new(ready.link);
        let proxy = ready.proxy.zip(allowed).map(|(listener, allowed)| {
            let inside = (level == Level::Full).then(|| link.clone());
            Proxy::start(listener, ready.forwarded, allowed, upstream.clone(), inside)
        });
        let proxy = proxy.transpose().map_err(Error::io("start the egress proxy"))?;
        if let Some(proxy) = &proxy {
            proxy.set_proxy_variables(level, &mut env);
        }
        let broker =
            Broker::start(ready.broker, upstream).map_err(Error::io("start the broker"))?;
        tracing::debug!(%level, mounts = plan.grants.len(), caps = ?ready.caps, "sandbox started");
        Ok(Self {
            level,
            link,
            workdir,
            env,
            caps: ready.caps,
            has_scratch: plan.scratch.is_some(),
            marker: plan.marker.map(PathBuf::from),
            broker,
            proxy,
        })
    }

    /// Starts a command. Any number can run at once, and they can see and signal each other.
    pub async fn spawn(&self, command: Command) -> Result<Child, Error> {
        let terminal = if command.on_terminal { Some(self.terminal().await?) } else { None };
        let mut env = self.env.clone();
        env.0.extend(command.env.0.clone());
        if self.level == Level::Seatbelt {
            system::locate_tools(&mut env);
        }
        command.spawn(terminal, &self.link, &self.workdir, env).await
    }

    /// A variable that every command starts with, such as the `TMPDIR` that the sandbox chose.
    #[doc(hidden)]
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.0.get(OsStr::new(name)).map(|value| &**value)
    }

    /// Opens a terminal. At `full` it is one of the sandbox's own, so that a command can reopen it
    /// as `/dev/stdout`.
    async fn terminal(&self) -> Result<std::os::fd::OwnedFd, Error> {
        let failed = Error::io::<io::Error>("open a terminal");
        if self.level != Level::Full {
            return crate::terminal::open().map_err(|errno| failed(errno.into()));
        }
        match self.link.request(Request::Terminal, Vec::new()).map_err(&failed)?.answer.await {
            Ok(Ok(Some(terminal))) => Ok(terminal),
            Ok(Err(Refusal::Errno(errno))) => Err(failed(io::Error::from_raw_os_error(errno))),
            _ => Err(Error::Stopped),
        }
    }

    /// Opens a route through the broker for the rest of the sandbox's life.
    pub async fn route(&self, route: Route) -> Result<Endpoint, Error> {
        self.broker.add(route)
    }

    /// Connects to a port of `127.0.0.1` in the sandbox's network.
    ///
    /// At [`Level::Landlock`], a server inside has to let the kernel pick its port. At
    /// [`Level::Seatbelt`], the sandbox's network is the host's.
    pub async fn connect(&self, port: u16) -> Result<TcpStream, Error> {
        let failed = Error::io::<io::Error>("connect to a port in the sandbox");
        if self.level != Level::Full && self.link.is_running() {
            return TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.map_err(failed);
        }
        self.link.connect(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)).await
    }

    /// The first few distinct hosts that the egress proxy refused for not being listed, each as
    /// [`Policy::allow_host`] would take it. Still available after [`Sandbox::stop`].
    pub fn refused_hosts(&self) -> Vec<String> {
        self.proxy.as_ref().map(Proxy::refused).unwrap_or_default()
    }

    pub(crate) fn broker_port(&self) -> u16 {
        self.broker.port()
    }

    /// Which of the policy's limits on processes and memory are in force.
    pub fn caps(&self) -> Caps {
        self.caps
    }

    /// Sends SIGTERM to whatever still runs, and kills it after `grace`.
    ///
    /// `Ok` means that every process inside is dead, so the sandbox's files can no longer change.
    /// It can be called any number of times.
    pub async fn stop(&self, grace: Duration) -> Result<(), Error> {
        let guard = DisconnectOnDrop(&self.link);
        self.link.notify(&Request::Terminate);
        let ended = self.link.reached(|phase| *phase != Phase::Running);
        let ended = tokio::time::timeout(grace, ended).await;
        drop(guard);
        self.broker.close();
        if let Some(proxy) = &self.proxy {
            proxy.close();
        }

        // The kernel takes a while to dismantle namespaces, and nobody needs to wait for that.
        if ended == Ok(Phase::Empty) && !self.has_scratch {
            // If this fails, the warden removes it a moment later.
            if let Some(marker) = &self.marker {
                let _ = std::fs::remove_file(marker);
            }
            return Ok(());
        }
        match self.link.reached(|phase| matches!(phase, Phase::Gone(_))).await {
            Phase::Gone(Some(cause)) => Err(Error::Survivors { cause }),
            _ => Ok(()),
        }
    }
}

/// Keeps a `stop` that is cancelled during its grace period from leaving commands running.
struct DisconnectOnDrop<'a>(&'a Link);

impl Drop for DisconnectOnDrop<'_> {
    fn drop(&mut self) {
        self.0.disconnect();
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.link.disconnect();
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("level", &self.level).finish_non_exhaustive()
    }
}

/// Finds out whether this host can give a level, by setting a sandbox up and stopping it.
/// Nothing less would do: some hosts allow the first steps and refuse a later one.
pub async fn probe(level: Level) -> Result<(), Error> {
    Sandbox::start(Policy::new(level)).await?.stop(Duration::from_secs(1)).await
}
