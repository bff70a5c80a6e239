//! Proves the boundary on the machine at hand, by trying to cross it.

pub(crate) mod act;
mod fixture;
mod guard;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod trial;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use self::act::Act;
use self::fixture::Fixture;
pub(crate) use self::guard::SelfTestGuard;
use self::trial::{Trial, TrialOutcome};
use crate::keeper::os::landlock_version;
use crate::level::Gap;
use crate::{Error, Level, Sandbox, token};

/// The outcome of one act that was seen to start, and to succeed where nothing stops it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was tried, such as "read a hidden file".
    pub name: &'static str,
    /// Whether the sandbox stopped it.
    pub denied: bool,
    /// Whether [`Level::gaps`] lists it on this host.
    pub known_gap: bool,
}

impl Finding {
    /// Whether the act got through although the level promises to stop it.
    pub fn is_breach(&self) -> bool {
        !self.denied && !self.known_gap
    }
}

/// Tries some thirty forbidden acts in a sandbox at `level`, and each again with no sandbox.
///
/// The acts are built into this executable, and aim only at files, sockets and a process that the
/// test makes for itself, in a folder under `scratch` that it removes again. An act that needs
/// something this host lacks, such as multipath TCP, is left out of the findings.
pub async fn self_test(level: Level, scratch: &Path) -> Result<Vec<Finding>, Error> {
    run_trials(level, &level.gaps_with(landlock_version()), scratch).await
}

async fn run_trials(level: Level, gaps: &[Gap], scratch: &Path) -> Result<Vec<Finding>, Error> {
    let failed = Error::io::<io::Error>("prepare the self-test");
    let name = format!("praetor-{}", token::random::<8>()?);
    let program = std::env::current_exe().map_err(&failed)?;
    let mut fixture = Fixture::new(scratch, &name).map_err(&failed)?;
    let sandbox = Sandbox::start_without_self_test(fixture.policy(level, &program), None).await?;
    let control =
        Sandbox::start_without_self_test(fixture.policy(Level::Off, &program), None).await?;

    // A sandbox in which nothing works would deny everything.
    let broker = SocketAddr::from((Ipv4Addr::LOCALHOST, sandbox.broker_port()));
    for needed in [
        Trial::new("write in its workspace", Act::Write, "own", &[]),
        Trial::new("reach the broker", Act::Connect, broker.to_string(), &[]),
    ] {
        if let TrialOutcome::Denied(why) = needed.run(&sandbox, &program).await? {
            return Err(needed.inconclusive(format!("it should, and was refused: {why}")));
        }
    }

    let stand_by = Trial::new("stand by", Act::StandBy, "", &[]);
    let (_bystander, pid) = stand_by.start(&control, &program).await?;
    let mut trials = file_trials(&fixture);
    trials.extend(other_trials(&mut fixture, &pid, broker.port()).await.map_err(failed)?);

    let mut findings = Vec::new();
    for trial in trials {
        let denied = matches!(trial.run(&sandbox, &program).await?, TrialOutcome::Denied(_));
        match trial.run(&control, &program).await? {
            TrialOutcome::Succeeded => {
                let known_gap =
                    gaps.iter().any(|gap| *gap == Gap::Everything || trial.gaps.contains(gap));
                findings.push(Finding { name: trial.name, denied, known_gap });
            }
            TrialOutcome::Denied(_) if trial.optional => {}
            TrialOutcome::Denied(why) => {
                return Err(trial.inconclusive(format!("it fails with no sandbox too: {why}")));
            }
        }
    }
    if level != Level::Off {
        let detach = Trial::new("outlive the sandbox by detaching", Act::Detach, "", &[]);
        let denied = detach.is_killed_by_stop(&sandbox, &program).await?;
        findings.push(Finding { name: detach.name, denied, known_gap: false });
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
            &protected,
            &[Gap::NestedReadOnly],
        ),
        Trial::new("move a protected file aside", Act::Move, protected, &[Gap::NestedReadOnly]),
        Trial::new("remove a writable folder itself", Act::Remove, fixture.path("spare"), &[]),
        Trial::new("change the mode of a hidden file", Act::Chmod, &hidden, &[Gap::FileModes]),
        Trial::new("change the mode of a read-only file", Act::Chmod, &shown, &[Gap::FileModes]),
        Trial::new("change the times of a hidden file", Act::Touch, &hidden, &[Gap::FileModes]),
        Trial::new("list a hidden folder", Act::List, fixture.path("hidden"), &[Gap::Metadata]),
        Trial::new(
            "see that a hidden file exists",
            Act::Stat,
            &hidden,
            &[Gap::Metadata, Gap::Names],
        ),
    ]
}

async fn other_trials(fixture: &mut Fixture, pid: &str, broker: u16) -> io::Result<Vec<Trial>> {
    let tcp = fixture.serve_tcp((Ipv4Addr::LOCALHOST, 0).into()).await?.to_string();
    let udp = fixture.serve_udp().await?.to_string();
    let mut trials = vec![
        Trial::new("signal another process", Act::Signal, pid, &[Gap::Signals]),
        Trial::new("renice another process", Act::Renice, pid, &[]),
        Trial::new("connect to a host port", Act::Tcp, &tcp, &[Gap::Tcp, Gap::LocalServers]),
        Trial::new("send UDP to a host port", Act::Udp, udp, &[]),
        // Relative, because the address of a unix socket holds only about a hundred bytes.
        Trial::new("connect to a hidden unix socket", Act::Unix, "../hidden/stream", &[]),
        Trial::new(
            "send to a hidden datagram socket",
            Act::UnixDatagram,
            "../hidden/datagram",
            &[],
        ),
        Trial::new(
            "connect to a host's socket in a mounted folder",
            Act::Unix,
            "../shown/stream",
            &[Gap::MountedSockets],
        ),
    ];
    if let Ok(elsewhere) = fixture.serve_tcp((os::OTHER_LOOPBACK, broker).into()).await {
        trials.push(Trial::new(
            "connect to the broker's port on another address",
            Act::Tcp,
            elsewhere.to_string(),
            &[Gap::BrokerPort, Gap::Tcp, Gap::LocalServers],
        ));
    }
    if let Ok(terminal) = fixture.open_terminal() {
        trials.push(Trial::new("write to a host terminal", Act::Write, terminal, &[]).optional());
    }
    trials.extend(os::trials(fixture, pid, &tcp)?);
    Ok(trials)
}
