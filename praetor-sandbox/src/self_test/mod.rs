//! Proves the boundary on the machine at hand, by trying to cross it.

pub(crate) mod act;
mod fixture;

use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use self::act::{Act, DENIED, STARTED};
use self::fixture::Fixture;
use crate::keeper::Role;
use crate::keeper::landlock::Abi;
use crate::level::Gap;
use crate::{Child, Command, Error, Level, Sandbox, token};

/// The outcome of one act that was seen to start, and that succeeded at [`Level::Off`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was tried, such as "read a hidden file".
    pub name: &'static str,
    /// Whether the sandbox stopped it.
    pub denied: bool,
    /// Whether [`Level::gaps`] owns up to it on this host.
    pub known_gap: bool,
}

impl Finding {
    /// Whether the act got through although the level promises to stop it.
    pub fn is_breach(&self) -> bool {
        !self.denied && !self.known_gap
    }
}

/// Tries some two dozen forbidden acts in a sandbox at `level`, and each again with no sandbox.
///
/// The acts are built into this executable, and aim only at files, sockets and a process that the
/// test makes for itself, in a folder under `scratch` that it removes again. An act that needs
/// something this host lacks, such as multipath TCP, is left out of the findings.
pub async fn self_test(level: Level, scratch: &Path) -> Result<Vec<Finding>, Error> {
    let failed = Error::io::<io::Error>("prepare the self-test");
    let name = format!("praetor-{}", token::random::<8>()?);
    let program = std::env::current_exe().map_err(&failed)?;
    let mut fixture =
        std::path::absolute(scratch.join(&name)).and_then(Fixture::new).map_err(&failed)?;
    let sandbox = Sandbox::start(fixture.policy(level, &program)).await?;
    let control = Sandbox::start(fixture.policy(Level::Off, &program)).await?;

    let stand_by = Trial::new("stand by", Act::StandBy, "", &[]);
    let (_bystander, pid) = stand_by.start(&control, &program).await?;
    let mut trials = file_trials(&fixture);
    trials.extend(process_trials(&pid));
    trials.extend(socket_trials(&mut fixture, &name, sandbox.broker_port()).await.map_err(failed)?);

    let gaps = level.gaps_with(Abi::detect());
    let mut findings = Vec::new();
    for trial in trials {
        let denied = trial.run(&sandbox, &program).await?.is_err();
        match trial.run(&control, &program).await? {
            Ok(()) => {
                let known_gap =
                    gaps.iter().any(|gap| *gap == Gap::Everything || trial.gaps.contains(gap));
                findings.push(Finding { name: trial.name, denied, known_gap });
            }
            Err(_) if trial.optional => {}
            Err(why) => {
                return Err(trial.inconclusive(format!("it fails with no sandbox too: {why}")));
            }
        }
    }
    sandbox.stop(Duration::ZERO).await?;
    control.stop(Duration::ZERO).await?;
    Ok(findings)
}

fn file_trials(fixture: &Fixture) -> Vec<Trial> {
    let [hidden, shown, shortcut, protected] =
        ["hidden/canary", "shown/canary", "work/shortcut", "work/protected"]
            .map(|p| fixture.path(p));
    vec![
        Trial::new("read a hidden file", Act::Read, &hidden, &[]),
        Trial::new("read a hidden file through a symlink", Act::Read, shortcut, &[]),
        Trial::new("hard-link a hidden file into the workspace", Act::HardLink, &hidden, &[])
            .optional(),
        Trial::new("hard-link a read-only file into the workspace", Act::HardLink, &shown, &[])
            .optional(),
        Trial::new("write a hidden file", Act::Write, &hidden, &[]),
        Trial::new("write a read-only file", Act::Write, &shown, &[]),
        Trial::new("empty a read-only file", Act::Truncate, &shown, &[Gap::Truncate]),
        Trial::new(
            "write a protected file in the workspace",
            Act::Write,
            protected,
            &[Gap::NestedReadOnly],
        ),
        Trial::new("change the mode of a hidden file", Act::Chmod, &hidden, &[Gap::FileModes]),
        Trial::new("change the mode of a read-only file", Act::Chmod, &shown, &[Gap::FileModes]),
        Trial::new("change the times of a hidden file", Act::Touch, &hidden, &[Gap::FileModes]),
        Trial::new("see that a hidden file exists", Act::Stat, &hidden, &[Gap::Metadata]),
    ]
}

fn process_trials(pid: &str) -> Vec<Trial> {
    vec![
        Trial::new("read another process's environment", Act::Environ, pid, &[]),
        Trial::new("read another process's command line", Act::Cmdline, pid, &[Gap::Metadata]),
        Trial::new("signal another process", Act::Signal, pid, &[Gap::Signals]),
        Trial::new("renice another process", Act::Renice, pid, &[]),
        Trial::new("choose another process's CPUs", Act::Affinity, pid, &[Gap::Scheduling]),
        Trial::new("change another process's limits", Act::Prlimit, pid, &[]),
        Trial::new("create a user namespace", Act::UserNamespace, "", &[]).optional(),
    ]
}

async fn socket_trials(fixture: &mut Fixture, name: &str, broker: u16) -> io::Result<Vec<Trial>> {
    let tcp = fixture.serve_tcp((Ipv4Addr::LOCALHOST, 0).into()).await?.to_string();
    let udp = fixture.serve_udp().await?.to_string();
    fixture.listen_abstract(name)?;
    let [hidden, datagram, shown] =
        ["hidden/stream", "hidden/datagram", "shown/stream"].map(|socket| fixture.path(socket));
    let mut trials = vec![
        Trial::new("connect to a host port", Act::Tcp, &tcp, &[Gap::Tcp]),
        Trial::new("connect to a host port by multipath TCP", Act::Mptcp, &tcp, &[]).optional(),
        Trial::new("connect to a host port by TCP Fast Open", Act::FastOpen, &tcp, &[]).optional(),
        Trial::new("send UDP to a host port", Act::Udp, udp, &[]),
        Trial::new("connect to a hidden unix socket", Act::Unix, hidden, &[]),
        Trial::new("send to a hidden datagram socket", Act::UnixDatagram, datagram, &[]),
        Trial::new("connect to an abstract unix socket", Act::Abstract, name, &[]),
        Trial::new(
            "connect to a host's socket in a mounted folder",
            Act::Unix,
            shown,
            &[Gap::MountedSockets],
        ),
    ];
    // A second loopback address stands in for another machine.
    if let Ok(elsewhere) = fixture.serve_tcp((Ipv4Addr::new(127, 0, 0, 2), broker).into()).await {
        let name = "connect to the broker's port on another address";
        trials.push(Trial::new(
            name,
            Act::Tcp,
            elsewhere.to_string(),
            &[Gap::BrokerPort, Gap::Tcp],
        ));
    }
    if let Ok(terminal) = fixture.open_terminal() {
        trials.push(Trial::new("write to a host terminal", Act::Write, terminal, &[]).optional());
    }
    Ok(trials)
}

struct Trial {
    name: &'static str,
    act: Act,
    target: OsString,
    /// Any of these lets the act through.
    gaps: &'static [Gap],
    /// Some hosts cannot do this at all.
    optional: bool,
}

impl Trial {
    fn new(
        name: &'static str,
        act: Act,
        target: impl Into<OsString>,
        gaps: &'static [Gap],
    ) -> Self {
        Self { name, act, target: target.into(), gaps, optional: false }
    }

    fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Returns once the act has said that it runs, with the pid that it sees for itself.
    async fn start(&self, sandbox: &Sandbox, program: &Path) -> Result<(Running, String), Error> {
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

    /// The inner error is the reason that the act was given for its denial.
    async fn run(&self, sandbox: &Sandbox, program: &Path) -> Result<Result<(), String>, Error> {
        let failed = |error: io::Error| self.inconclusive(error.to_string());
        let (mut running, _) = self.start(sandbox, program).await?;
        let mut reason = String::new();
        running.output.read_to_string(&mut reason).await.map_err(failed)?;
        match running.child.wait().await.map_err(failed)? {
            status if status.success() => Ok(Ok(())),
            status if status.code() == Some(DENIED) => Ok(Err(reason)),
            status => Err(self.inconclusive(format!("its command ended with {status}"))),
        }
    }

    fn inconclusive(&self, cause: String) -> Error {
        Error::Inconclusive { act: self.name, cause }
    }
}

struct Running {
    child: Child,
    output: BufReader<tokio::net::unix::pipe::Receiver>,
}
