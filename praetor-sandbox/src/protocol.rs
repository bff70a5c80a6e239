//! What the host and the keeper say to each other.
//!
//! A frame is a length and a postcard body on a stream socket, so its size has no bearing on
//! socket buffers. Descriptors travel with a frame's first byte. Both ends are the same
//! executable, so there are no versions. Paths are `OsString`s, which need not be UTF-8.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, FdFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::caps::Limits;
use crate::{Caps, Level};

const MAX_DESCRIPTORS: usize = 3;

/// rustix does not offer this flag on macOS, which has had it since version 11.
const NO_SIGNAL: SendFlags = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as _);
#[cfg(target_os = "linux")]
const RECEIVE: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(target_os = "macos")]
const RECEIVE: RecvFlags = RecvFlags::empty();

/// The host's first message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) level: Level,
    pub(crate) grants: Vec<Grant>,
    pub(crate) workdir: OsString,
    /// Whether commands at level `landlock` may list every folder.
    pub(crate) lists_folders: bool,
    /// A folder for the warden to make, and to remove at the end.
    pub(crate) scratch: Option<OsString>,
    /// A file for the warden to remove once every process is dead. The plan carries its descriptor.
    pub(crate) marker: Option<OsString>,
    pub(crate) limits: Limits,
    pub(crate) proxy: bool,
    /// The addresses inside at which to listen in place of a server outside.
    pub(crate) forwarded: Vec<SocketAddr>,
    /// Who commands are. Only level `full` can make that someone else than the host's user.
    pub(crate) ids: Ids,
    /// Whether the host's user is root. The kernel then treats commands as root's, whatever their
    /// ids inside.
    pub(crate) host_is_root: bool,
    /// The paths and texts of files to put in the new root.
    pub(crate) files: Vec<(OsString, String)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ids {
    pub(crate) user: u32,
    pub(crate) group: u32,
}

impl Ids {
    /// The user's folder for sockets and locks at level `full`.
    pub(crate) fn runtime_folder(self) -> String {
        format!("/run/user/{}", self.user)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) source: OsString,
    pub(crate) target: OsString,
    pub(crate) access: Access,
    pub(crate) optional: bool,
    /// The folders that lie on top of an overlay's source, the lowest first.
    pub(crate) layers: Vec<OsString>,
    /// The folder that an overlay writes to, if that is to stay.
    pub(crate) changes: Option<OsString>,
    /// An ancestor of `source` that commands can write to.
    pub(crate) untrusted_below: Option<OsString>,
}

/// Why a grant is refused when a link lies below its `untrusted_below`.
pub(crate) fn untrusted_symlink_error() -> io::Error {
    io::Error::other("its path leads through a symlink in a folder that the sandbox can write to")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    ReadOnly,
    Writable,
    Overlay,
}

/// The answer to the [`Plan`]. Success says how many listeners follow, each in an empty frame: the
/// broker's, the proxy's if any, and the forwarded ones.
pub(crate) type Readiness = Result<(Caps, usize), Failure>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    Host { step: String, cause: String },
    Mount { source: OsString, cause: String },
}

/// Turns an error during set-up into a [`Failure`] that names the step or the mount.
pub(crate) trait SetupContext<T> {
    fn step(self, step: &str) -> Result<T, Failure>;
    fn mounting(self, source: &OsString) -> Result<T, Failure>;
}

impl<T, E: Display> SetupContext<T> for Result<T, E> {
    fn step(self, step: &str) -> Result<T, Failure> {
        self.map_err(|cause| Failure::Host { step: step.to_owned(), cause: cause.to_string() })
    }

    fn mounting(self, source: &OsString) -> Result<T, Failure> {
        self.map_err(|cause| Failure::Mount { source: source.clone(), cause: cause.to_string() })
    }
}

/// A number that the host chooses, to pair a request with its replies.
pub(crate) type Id = u64;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Starts a command. The frame carries its stdin, stdout and stderr.
    Spawn(Id, Launch),
    /// Signals the process group of the command that was spawned under this id.
    Signal(Id, i32),
    /// Asks for a TCP socket of the sandbox's network.
    Socket(Id),
    /// Asks for a new pseudo-terminal among the sandbox's own.
    Terminal(Id),
    /// Sends SIGTERM to everything, and asks for [`Reply::Empty`].
    Terminate,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) dir: OsString,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Started(Id),
    /// The frame carries the requested socket or the terminal.
    Opened(Id),
    Refused(Id, Refusal),
    /// A command exited, with this status as `waitpid` gives it.
    Exited(Id, i32),
    /// No process is left, and none will be started.
    Empty,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Refusal {
    Errno(i32),
    NoWorkdir,
    Stopping,
}

/// A frame on its way out.
pub(crate) struct Outgoing {
    bytes: Vec<u8>,
    sent: usize,
    descriptors: Vec<OwnedFd>,
}

impl Outgoing {
    pub(crate) fn new(message: &impl Serialize, descriptors: Vec<OwnedFd>) -> io::Result<Self> {
        let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let length = u32::try_from(body.len()).map_err(|_| io::ErrorKind::ArgumentListTooLong)?;
        Ok(Self { bytes: [&length.to_ne_bytes(), &body[..]].concat(), sent: 0, descriptors })
    }

    /// Sends the rest. After `WouldBlock`, call it again.
    pub(crate) fn send(&mut self, socket: impl AsFd) -> io::Result<()> {
        while self.sent < self.bytes.len() {
            let descriptors: Vec<BorrowedFd<'_>> =
                self.descriptors.iter().map(AsFd::as_fd).collect();
            let mut space =
                [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            if !descriptors.is_empty() {
                control.push(SendAncillaryMessage::ScmRights(&descriptors));
            }
            let rest = [IoSlice::new(&self.bytes[self.sent..])];
            self.sent += rustix::io::retry_on_intr(|| {
                match rustix::net::sendmsg(&socket, &rest, &mut control, NO_SIGNAL) {
                    // How macOS says that the descriptors do not fit into the buffer just now.
                    Err(Errno::MSGSIZE) if cfg!(target_os = "macos") => Err(Errno::AGAIN),
                    sent => sent,
                }
            })?;
            self.descriptors.clear();
        }
        Ok(())
    }
}

/// Bytes and descriptors that have arrived but are not yet claimed.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    descriptors: VecDeque<OwnedFd>,
}

impl Inbox {
    /// Reads once. The end of the stream is an error like any other: both end the sandbox.
    pub(crate) fn fill(&mut self, socket: impl AsFd) -> io::Result<()> {
        let mut chunk = [0; 16 * 1024];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::io::retry_on_intr(|| {
            let buffers = &mut [IoSliceMut::new(&mut chunk)];
            rustix::net::recvmsg(&socket, buffers, &mut control, RECEIVE)
        })?;
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Errno::MFILE.into());
        }
        self.bytes.extend(chunk.iter().take(received.bytes));
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                for descriptor in descriptors {
                    if RECEIVE.is_empty() {
                        rustix::io::fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
                    }
                    self.descriptors.push_back(descriptor);
                }
            }
        }
        Ok(())
    }

    /// The next message, if all of it is here.
    pub(crate) fn message<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.bytes.split_first_chunk() else { return Ok(None) };
        let Some(body) = rest.get(..u32::from_ne_bytes(*length) as usize) else { return Ok(None) };
        let message = postcard::from_bytes(body).map_err(io::Error::other)?;
        self.bytes.drain(..length.len() + body.len());
        Ok(Some(message))
    }

    /// The next descriptor of the message that was just taken.
    pub(crate) fn descriptor(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.pop_front().ok_or_else(|| io::Error::other("a descriptor went missing"))
    }
}
