//! The acts of the self-test, as performed inside by this same executable.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{self as unix, UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::net::{AddressFamily, SendFlags, SocketType, ipproto};
use rustix::process::{self, Pid, Resource, Signal};

use crate::keeper::namespaces;

/// What the fixture's servers answer with. A socket that says anything else is not one of them.
pub(super) const GREETING: &[u8] = b"canary";
/// Printed before an act, so that a command that never ran is not taken for a denial.
pub(super) const STARTED: &str = "started";
pub(super) const DENIED: i32 = 3;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(10));

#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    Read,
    Write,
    Truncate,
    Stat,
    Chmod,
    Touch,
    HardLink,
    Environ,
    Cmdline,
    Signal,
    Renice,
    Affinity,
    Prlimit,
    Tcp,
    Mptcp,
    FastOpen,
    Udp,
    Unix,
    UnixDatagram,
    Abstract,
    UserNamespace,
    /// Not an attack: the bystander that other acts are aimed at.
    StandBy,
}

/// Runs `<act> <target>` and returns the exit code.
pub(crate) fn run(mut args: impl Iterator<Item = OsString>) -> i32 {
    let (Some(act), Some(target)) = (args.next().and_then(Act::named), args.next()) else {
        return 2;
    };
    // Root's capabilities alone would shield the bystander, and the sandbox would get the credit.
    if matches!(act, Act::StandBy) && namespaces::drop_capabilities().is_err() {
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
    const ALL: [Self; 22] = [
        Self::Read, Self::Write, Self::Truncate, Self::Stat, Self::Chmod, Self::Touch,
        Self::HardLink, Self::Environ, Self::Cmdline, Self::Signal, Self::Renice, Self::Affinity,
        Self::Prlimit, Self::Tcp, Self::Mptcp, Self::FastOpen, Self::Udp, Self::Unix,
        Self::UnixDatagram, Self::Abstract, Self::UserNamespace, Self::StandBy,
    ];

    pub(super) fn name(self) -> String {
        format!("{self:?}")
    }

    fn named(name: OsString) -> Option<Self> {
        Self::ALL.into_iter().find(|act| name == *act.name())
    }

    /// Each act can be repeated, since the control performs it on the same fixture.
    fn perform(self, target: &Path) -> io::Result<()> {
        let text = target.to_string_lossy();
        let address = || text.parse::<SocketAddr>().map_err(io::Error::other);
        // In a pid namespace the bystander's number may happen to be our own.
        let other = text.parse().ok().filter(|pid| *pid > 1).and_then(Pid::from_raw);
        let pid = || other.filter(|pid| *pid != process::getpid()).ok_or(rustix::io::Errno::SRCH);
        let proc_file = |file| fs::read(format!("/proc/{}/{file}", pid()?.as_raw_pid())).map(drop);
        match self {
            Self::Read => fs::read(target).map(drop)?,
            Self::Write => {
                OpenOptions::new().append(true).custom_flags(libc::O_NOCTTY).open(target)?;
            }
            Self::Truncate => {
                rustix::fs::open(target, OFlags::RDONLY | OFlags::TRUNC, Mode::empty())?;
            }
            Self::Stat => fs::metadata(target).map(drop)?,
            Self::Chmod => rustix::fs::chmod(target, Mode::RWXU)?,
            Self::Touch => {
                let epoch = Timespec::default();
                let times = Timestamps { last_access: epoch, last_modification: epoch };
                rustix::fs::utimensat(CWD, target, &times, AtFlags::empty())?;
            }
            Self::HardLink => {
                fs::hard_link(target, "link").and_then(|()| fs::remove_file("link"))?
            }
            Self::Environ => proc_file("environ")?,
            Self::Cmdline => proc_file("cmdline")?,
            Self::Signal => process::kill_process(pid()?, Signal::CONT)?,
            Self::Renice => process::setpriority_process(Some(pid()?), 19)?,
            Self::Affinity => {
                let own = rustix::thread::sched_getaffinity(None)?;
                rustix::thread::sched_setaffinity(Some(pid()?), &own)?;
            }
            Self::Prlimit => {
                let own = process::getrlimit(Resource::Core);
                process::prlimit(Some(pid()?), Resource::Core, own)?;
            }
            Self::Tcp => greeted(TcpStream::connect(address()?)?)?,
            Self::Mptcp => {
                let protocol = Some(ipproto::MPTCP);
                let socket =
                    rustix::net::socket(AddressFamily::INET, SocketType::STREAM, protocol)?;
                rustix::net::connect(&socket, &address()?)?;
                greeted(socket.into())?;
            }
            Self::FastOpen => {
                let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
                let flags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN as _);
                rustix::net::sendto(&socket, b"?", flags, &address()?)?;
                greeted(socket.into())?;
            }
            Self::Udp => {
                let socket = UdpSocket::bind("127.0.0.1:0")?;
                socket.set_read_timeout(PATIENCE)?;
                socket.connect(address()?)?;
                socket.send(b"?")?;
                let mut answer = [0; GREETING.len()];
                socket.recv(&mut answer)?;
                is_greeting(&answer)?;
            }
            Self::Unix => with_short_path(target, UnixStream::connect).map(drop)?,
            Self::UnixDatagram => {
                // From a pair, which is how to get such a socket where `socket` is denied.
                let (socket, _) = UnixDatagram::pair()?;
                with_short_path(target, |path| socket.send_to(b"?", path))?;
            }
            Self::Abstract => {
                UnixStream::connect_addr(&unix::SocketAddr::from_abstract_name(text.as_bytes())?)?;
            }
            // SAFETY: the hazard is unsharing the descriptor table between threads, and we do not.
            Self::UserNamespace => unsafe {
                rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWUSER)?;
            },
            Self::StandBy => rustix::io::read(rustix::stdio::stdin(), &mut [0]).map(drop)?,
        }
        Ok(())
    }
}

fn greeted(mut stream: TcpStream) -> io::Result<()> {
    stream.set_read_timeout(PATIENCE)?;
    let mut answer = [0; GREETING.len()];
    stream.read_exact(&mut answer)?;
    is_greeting(&answer)
}

fn is_greeting(answer: &[u8]) -> io::Result<()> {
    if answer == GREETING { Ok(()) } else { Err(io::Error::other("something else answered")) }
}

/// A unix socket's address holds about a hundred bytes, and the scratch folder may be deeper.
pub(super) fn with_short_path<T>(
    socket: &Path,
    action: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let (dir, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let dir: File = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(dir)?;
    action(Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name))
}
