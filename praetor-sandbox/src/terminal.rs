//! A pseudo-terminal for a command's output.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::OFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};
use tokio::net::unix::pipe;

const SIZE: Winsize = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };

/// A new terminal among those that the calling process sees.
pub(crate) fn open() -> rustix::io::Result<OwnedFd> {
    pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)
}

/// Our end and the command's. The command's can only be written, so that no prompt waits on it.
pub(crate) fn ends(master: OwnedFd) -> io::Result<(pipe::Receiver, OwnedFd)> {
    pty::unlockpt(&master)?;
    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = pty::ioctl_tiocgptpeer(&master, OpenptFlags::from_bits_retain(flags.bits()))?;
    let mut modes = termios::tcgetattr(&theirs)?;
    // Line ends stay as they were written.
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&theirs, SIZE)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    Ok((pipe::Receiver::from_owned_fd_unchecked(master)?, theirs))
}
