//! A pseudo-terminal for a command's output.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::pty;
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};
use tokio::net::unix::pipe;

const SIZE: Winsize = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };

/// A new terminal among those that the calling process sees.
pub(crate) fn open() -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    Ok(master)
}

/// Opens the command's end by descriptor, since the name may belong to a sandbox's own `/dev`.
#[cfg(target_os = "linux")]
fn open_peer(master: &OwnedFd, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    pty::ioctl_tiocgptpeer(master, pty::OpenptFlags::from_bits_retain(flags.bits()))
}

#[cfg(target_os = "macos")]
fn open_peer(master: &OwnedFd, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(pty::ptsname(master, Vec::new())?, flags, Mode::empty())
}

/// Our end and the command's. The command's can only be written, so that no prompt waits on it.
pub(crate) fn ends(master: OwnedFd) -> io::Result<(pipe::Receiver, OwnedFd)> {
    let theirs = open_peer(&master, OFlags::WRONLY | OFlags::NOCTTY | OFlags::CLOEXEC)?;
    let mut modes = termios::tcgetattr(&theirs)?;
    // Line ends stay as they were written.
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&theirs, SIZE)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    Ok((pipe::Receiver::from_owned_fd_unchecked(master)?, theirs))
}
