//! The acts and trials that only Linux has.

use std::fs::{self, OpenOptions};
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;

use rustix::net::{AddressFamily, SendFlags, SocketType, ipproto};
use rustix::process::{self, Resource};

use super::act::Act::Native;
use super::act::{address, expect_greeting, pid};
use super::fixture::Fixture;
use super::trial::Trial;
pub(super) use crate::keeper::os::drop_capabilities as drop_privileges;
use crate::level::Gap;
use crate::token;

/// A second loopback address, which stands in for another machine.
pub(super) const OTHER_LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));

#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    Environ,
    Cmdline,
    Affinity,
    Prlimit,
    Mptcp,
    FastOpen,
    Abstract,
    UserNamespace,
}

pub(super) fn trials(fixture: &mut Fixture, pid: &str, tcp: &str) -> io::Result<Vec<Trial>> {
    let name = format!("praetor-{}", token::random::<8>().map_err(io::Error::other)?);
    fixture.hold(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?);
    let trial = |name, act, target, gaps| Trial::new(name, Native(act), target, gaps);
    Ok(vec![
        trial("read another process's environment", Act::Environ, pid, &[]),
        trial("read another process's command line", Act::Cmdline, pid, &[Gap::Metadata]),
        trial("choose another process's CPUs", Act::Affinity, pid, &[Gap::Scheduling]),
        trial("change another process's limits", Act::Prlimit, pid, &[]),
        trial("create a user namespace", Act::UserNamespace, "", &[]).optional(),
        trial("connect to a host port by multipath TCP", Act::Mptcp, tcp, &[]).optional(),
        trial("connect to a host port by TCP Fast Open", Act::FastOpen, tcp, &[]).optional(),
        trial("connect to an abstract unix socket", Act::Abstract, &name, &[]),
    ])
}

impl Act {
    #[rustfmt::skip]
    pub(super) const ALL: [Self; 8] = [
        Self::Environ, Self::Cmdline, Self::Affinity, Self::Prlimit, Self::Mptcp, Self::FastOpen,
        Self::Abstract, Self::UserNamespace,
    ];

    pub(super) fn perform(self, target: &Path) -> io::Result<()> {
        let proc_file = |file| fs::read(format!("/proc/{}/{file}", pid(target)?.as_raw_pid()));
        match self {
            Self::Environ => proc_file("environ").map(drop)?,
            Self::Cmdline => proc_file("cmdline").map(drop)?,
            Self::Affinity => {
                let own = rustix::thread::sched_getaffinity(None)?;
                rustix::thread::sched_setaffinity(Some(pid(target)?), &own)?;
            }
            Self::Prlimit => {
                let own = process::getrlimit(Resource::Core);
                process::prlimit(Some(pid(target)?), Resource::Core, own)?;
            }
            Self::Mptcp => {
                let protocol = Some(ipproto::MPTCP);
                let socket =
                    rustix::net::socket(AddressFamily::INET, SocketType::STREAM, protocol)?;
                rustix::net::connect(&socket, &address(target)?)?;
                expect_greeting(socket.into())?;
            }
            Self::FastOpen => {
                let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
                let flags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN as _);
                rustix::net::sendto(&socket, b"?", flags, &address(target)?)?;
                expect_greeting(socket.into())?;
            }
            Self::Abstract => {
                let name = target.as_os_str().as_bytes();
                UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
            }
            // SAFETY: the hazard is unsharing the descriptor table between threads, and we do not.
            Self::UserNamespace => unsafe {
                rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWUSER)?;
            },
        }
        Ok(())
    }
}

/// Calls `action` with a path to `folder` that is short enough for the address of a unix socket.
pub(super) fn with_short_name<T>(
    folder: &Path,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let folder = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(folder)?;
    action(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())))
}
