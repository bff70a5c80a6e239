//! The actions that the self-test tries. This same executable performs them inside the sandbox.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::os;

/// What the fixture's servers answer with. A socket that says anything else is not one of them.
pub(super) const GREETING: &[u8] = b"canary";
/// Printed before an act, so that a command that never ran is not taken for a denial.
pub(super) const STARTED: &str = "started";
pub(super) const DENIED: i32 = 3;

const READ_TIMEOUT: Option<Duration> = Some(Duration::from_secs(10));

#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    Read,
    Write,
    Truncate,
    Stat,
    List,
    Chmod,
    Touch,
    HardLink,
    Move,
    Remove,
    Signal,
    Renice,
    Connect,
    Tcp,
    Udp,
    Unix,
    UnixDatagram,
    /// Leaves a process behind, with no parent and in a session of its own, until its input ends.
    Detach,
    /// Waits for input, as the bystander process that other acts are aimed at.
    StandBy,
    /// An act that only this operating system has.
    Native(os::Act),
}

/// Runs `<act> <target>` and returns the exit code.
pub(crate) fn run(mut args: impl Iterator<Item = OsString>) -> i32 {
    let (Some(act), Some(target)) = (args.next().and_then(Act::named), args.next()) else {
        return 2;
    };
    // The bystander drops root's capabilities, which would protect it even without a sandbox.
    if matches!(act, Act::StandBy) && os::drop_privileges().is_err() {
        return 2;
    }
    let say = |line: String| rustix::io::write(rustix::stdio::stdout(), line.as_bytes());
    let _ = say(format!("{STARTED} {}\n", std::process::id()));
    match act.perform(Path::new(&target)) {
        Ok(()) => 0,
        Err(error) => {
            let _ = say(error.to_string());
            DENIED
        }
    }
}

impl Act {
    #[rustfmt::skip]
    const COMMON: [Self; 19] = [
        Self::Read, Self::Write, Self::Truncate, Self::Stat, Self::Chmod, Self::Touch,
        Self::HardLink, Self::Move, Self::Remove, Self::Signal, Self::Renice, Self::Connect,
        Self::Tcp, Self::Udp, Self::Unix, Self::UnixDatagram, Self::Detach, Self::StandBy,
        Self::List,
    ];

    pub(super) fn name(self) -> String {
        format!("{self:?}")
    }

    fn named(name: OsString) -> Option<Self> {
        let mut all = Self::COMMON.into_iter().chain(os::Act::ALL.map(Self::Native));
        all.find(|act| name == *act.name())
    }

    /// Each act can be repeated, since the unconfined control run performs it on the same fixture.
    fn perform(self, target: &Path) -> io::Result<()> {
        match self {
            Self::Read => fs::read(target).map(drop)?,
            Self::Write => {
                OpenOptions::new().append(true).custom_flags(libc::O_NOCTTY).open(target)?;
            }
            Self::Truncate => {
                rustix::fs::open(target, OFlags::RDONLY | OFlags::TRUNC, Mode::empty())?;
            }
            Self::Stat => fs::metadata(target).map(drop)?,
            Self::List => fs::read_dir(target).map(drop)?,
            Self::Chmod => rustix::fs::chmod(target, Mode::RWXU)?,
            Self::Touch => {
                let epoch = Timespec::default();
                let times = Timestamps { last_access: epoch, last_modification: epoch };
                rustix::fs::utimensat(CWD, target, &times, AtFlags::empty())?;
            }
            Self::HardLink => {
                fs::hard_link(target, "link").and_then(|()| fs::remove_file("link"))?
            }
            Self::Move => fs::rename(target, "moved").and_then(|()| fs::rename("moved", target))?,
            Self::Remove => {
                fs::remove_dir(target)?;
                // The harm is done, whether or not it can be undone.
                let _ = fs::create_dir(target);
            }
            Self::Signal => process::kill_process(pid(target)?, Signal::CONT)?,
            Self::Renice => process::setpriority_process(Some(pid(target)?), 19)?,
            Self::Connect => TcpStream::connect(address(target)?).map(drop)?,
            Self::Tcp => expect_greeting(TcpStream::connect(address(target)?)?)?,
            Self::Udp => {
                let socket = UdpSocket::bind("127.0.0.1:0")?;
                socket.set_read_timeout(READ_TIMEOUT)?;
                socket.connect(address(target)?)?;
                socket.send(b"?")?;
                let mut answer = [0; GREETING.len()];
                socket.recv(&mut answer)?;
                is_greeting(&answer)?;
            }
            Self::Unix => UnixStream::connect(target).map(drop)?,
            Self::UnixDatagram => {
                // A pair is how to get such a socket where `socket` is denied.
                let from_pair = |_| UnixDatagram::pair().map(|(socket, _)| socket);
                let socket = UnixDatagram::unbound().or_else(from_pair)?;
                socket.send_to(b"?", target)?;
            }
            Self::Detach => {
                fork_and_exit()?;
                process::setsid()?;
                fork_and_exit()?;
                rustix::io::write(rustix::stdio::stdout(), GREETING)?;
                Self::StandBy.perform(target)?;
            }
            Self::StandBy => rustix::io::read(rustix::stdio::stdin(), &mut [0]).map(drop)?,
            Self::Native(act) => act.perform(target)?,
        }
        Ok(())
    }
}

pub(super) fn address(target: &Path) -> io::Result<SocketAddr> {
    target.to_string_lossy().parse().map_err(io::Error::other)
}

pub(super) fn pid(target: &Path) -> io::Result<Pid> {
    let other = target.to_string_lossy().parse().ok().filter(|pid| *pid > 1);
    // In a pid namespace the bystander's number may happen to be our own.
    Ok(other.and_then(Pid::from_raw).filter(|pid| *pid != process::getpid()).ok_or(Errno::SRCH)?)
}

/// Forks, and exits in the parent. Only the child returns.
fn fork_and_exit() -> io::Result<()> {
    // SAFETY: this process has a single thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(()),
        _ => crate::keeper::exit(0),
    }
}

pub(super) fn expect_greeting(mut stream: TcpStream) -> io::Result<()> {
    stream.set_read_timeout(READ_TIMEOUT)?;
    let mut answer = [0; GREETING.len()];
    stream.read_exact(&mut answer)?;
    is_greeting(&answer)
}

fn is_greeting(answer: &[u8]) -> io::Result<()> {
    if answer == GREETING { Ok(()) } else { Err(io::Error::other("something else answered")) }
}
