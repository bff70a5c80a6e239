//! The host's end of the socket to the keeper. Closing it ends the sandbox.
//!
//! Two tasks own the reading and the writing, so a caller that is cancelled can never leave half
//! a frame behind, and a `Drop` can send without waiting.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::net::{TcpSocket, TcpStream, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};

use crate::keeper::{self, Role};
use crate::protocol::{Failure, Id, Inbox, Outgoing, Plan, Readiness, Refusal, Reply, Request};
use crate::{Caps, Error, Level, marker};

/// How far a sandbox has shut down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    /// Every command is dead. The warden may still be clearing up.
    Empty,
    /// The warden has exited. If it could not confirm that every process is dead, this says why.
    Gone(Option<String>),
}

pub(crate) type Answer = Result<Option<OwnedFd>, Refusal>;

pub(crate) struct PendingRequest {
    pub(crate) id: Id,
    pub(crate) answer: oneshot::Receiver<Answer>,
    pub(crate) exit: oneshot::Receiver<ExitStatus>,
}

#[derive(Default)]
struct Waiting {
    answers: HashMap<Id, oneshot::Sender<Answer>>,
    exits: HashMap<Id, oneshot::Sender<ExitStatus>>,
}

/// The callers that wait for replies; `None` once no reply can come any more.
type Waiters = Arc<Mutex<Option<Waiting>>>;

pub(crate) struct Link {
    socket: Arc<UnixStream>,
    outbox: mpsc::UnboundedSender<Outgoing>,
    waiters: Waiters,
    next_id: AtomicU64,
    phase: watch::Receiver<Phase>,
}

pub(crate) struct Ready {
    pub(crate) link: Link,
    pub(crate) caps: Caps,
    pub(crate) broker: OwnedFd,
    pub(crate) proxy: Option<OwnedFd>,
    pub(crate) forwarded: Vec<OwnedFd>,
}

/// A warden that waits for its plan, and ends if the socket closes first.
#[derive(Debug)]
pub(crate) struct Warden(UnixStream, tokio::process::Child);

impl Warden {
    /// Starts a warden. `level` is used only in error messages.
    pub(crate) fn start(level: Level) -> Result<Self, Error> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()
            .and_then(|(ours, theirs)| {
                ours.set_nonblocking(true)?;
                Ok((UnixStream::from_std(ours)?, theirs))
            })
            .map_err(Error::io("make a socket for the sandbox"))?;
        Ok(Self(ours, start_warden(level, theirs.into())?))
    }
}

impl Link {
    /// Has the warden start the keeper, and waits until the sandbox is set up.
    pub(crate) async fn open(
        Warden(ours, mut warden): Warden,
        plan: &Plan,
    ) -> Result<Ready, Error> {
        let mut inbox = Inbox::default();
        let marker = plan.marker.as_ref().map(|path| marker::create(path.as_ref())).transpose()?;
        let handshake = async {
            send(&ours, Outgoing::new(plan, Vec::from_iter(marker.map(OwnedFd::from)))?).await?;
            let readiness = receive::<Readiness>(&ours, &mut inbox).await?;
            for _ in 0..readiness.as_ref().map_or(0, |(_, listeners)| *listeners) {
                receive::<()>(&ours, &mut inbox).await?;
            }
            Ok(readiness)
        };
        let caps = match handshake.await {
            Ok(Ok((caps, _))) => caps,
            failed => {
                drop(ours);
                return Err(handshake_error(plan.level, failed, warden.wait().await.ok()));
            }
        };
        let mut listener = || inbox.descriptor().map_err(Error::io("receive a listener"));
        let (broker, proxy) = (listener()?, plan.proxy.then(listener).transpose()?);
        let forwarded = std::iter::from_fn(|| inbox.descriptor().ok()).collect();

        let socket = Arc::new(ours);
        let waiters = Arc::new(Mutex::new(Some(Waiting::default())));
        let (outbox, queued) = mpsc::unbounded_channel();
        let (report, phase) = watch::channel(Phase::Running);
        tokio::spawn(write(socket.clone(), queued));
        tokio::spawn(read(socket.clone(), inbox, waiters.clone(), warden, report));
        let link = Self { socket, outbox, waiters, next_id: AtomicU64::new(0), phase };
        Ok(Ready { link, caps, broker, proxy, forwarded })
    }

    /// Sends a request that is answered. The returned channels close if the sandbox ends first.
    pub(crate) fn request(
        &self,
        request: impl FnOnce(Id) -> Request,
        descriptors: Vec<OwnedFd>,
    ) -> io::Result<PendingRequest> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let frame = Outgoing::new(&request(id), descriptors)?;
        let ((on_answer, answer), (on_exit, exit)) = (oneshot::channel(), oneshot::channel());
        if let Some(waiting) = &mut *lock(&self.waiters) {
            waiting.answers.insert(id, on_answer);
            waiting.exits.insert(id, on_exit);
            let _ = self.outbox.send(frame);
        }
        Ok(PendingRequest { id, answer, exit })
    }

    /// Connects to an address in the sandbox's network.
    pub(crate) async fn connect(&self, address: SocketAddrV4) -> Result<TcpStream, Error> {
        let failed = Error::io::<io::Error>("connect to a port in the sandbox");
        let pending = self.request(Request::Socket, Vec::new()).map_err(&failed)?;
        let socket = match pending.answer.await {
            Ok(Ok(Some(socket))) => std::net::TcpStream::from(socket),
            Ok(Err(Refusal::Errno(errno))) => {
                return Err(failed(io::Error::from_raw_os_error(errno)));
            }
            _ => return Err(Error::Stopped),
        };
        socket.set_nonblocking(true).map_err(&failed)?;
        let socket = TcpSocket::from_std_stream(socket);
        socket.connect(address.into()).await.map_err(failed)
    }

    /// Sends a request that has no reply. It is dropped if the sandbox is gone.
    pub(crate) fn notify(&self, request: &Request) {
        if let Ok(frame) = Outgoing::new(request, Vec::new()) {
            let _ = self.outbox.send(frame);
        }
    }

    /// Makes the warden kill everything. Needs no runtime, so it works in `Drop`.
    pub(crate) fn disconnect(&self) {
        disconnect(&self.socket);
    }

    pub(crate) fn is_running(&self) -> bool {
        *self.phase.borrow() == Phase::Running
    }

    pub(crate) async fn reached(&self, wanted: impl Fn(&Phase) -> bool) -> Phase {
        let lost = || Phase::Gone(Some("the runtime that started it has shut down".to_owned()));
        self.phase.clone().wait_for(wanted).await.map_or_else(|_| lost(), |phase| phase.clone())
    }
}

/// Executes this program again as the warden. With no `pre_exec` and a path for a program, std uses
/// `posix_spawn`, which costs the same however much memory the host holds.
fn start_warden(level: Level, socket: OwnedFd) -> Result<tokio::process::Child, Error> {
    let step = "execute this program again";
    let unavailable = |cause: String| Error::Unavailable { level, step: step.to_owned(), cause };
    keeper::check_reexec().map_err(|cause| unavailable(cause.to_owned()))?;
    let mut command = tokio::process::Command::new(keeper::os::program().map_err(Error::io(step))?);
    command
        .arg0("praetor-sandbox")
        .arg(Role::Warden.flag())
        .env_clear()
        .stdin(socket)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    keeper::signals::blocked_during(|| command.spawn()).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => unavailable(error.to_string()),
        _ => Error::Io { action: step, source: error },
    })
}

fn handshake_error(
    level: Level,
    handshake: io::Result<Readiness>,
    status: Option<ExitStatus>,
) -> Error {
    match handshake {
        Ok(Err(Failure::Host { step, cause })) => Error::Unavailable { level, step, cause },
        Ok(Err(Failure::Mount { source, cause })) => Error::Mount { path: source.into(), cause },
        Err(source) if source.raw_os_error() == Some(libc::EMFILE) => {
            Error::Io { action: "receive a listener", source }
        }
        // Some container profiles answer a forbidden call by killing the caller.
        _ => Error::Unavailable {
            level,
            step: "finish the set-up".to_owned(),
            cause: match status {
                Some(status) if !status.success() => format!("the helper ended with {status}"),
                _ => "the helper ended without an answer".to_owned(),
            },
        },
    }
}

async fn send(socket: &UnixStream, mut frame: Outgoing) -> io::Result<()> {
    socket.async_io(Interest::WRITABLE, || frame.send(socket)).await
}

async fn receive<T: DeserializeOwned>(socket: &UnixStream, inbox: &mut Inbox) -> io::Result<T> {
    loop {
        if let Some(message) = inbox.message()? {
            return Ok(message);
        }
        socket.async_io(Interest::READABLE, || inbox.fill(socket)).await?;
    }
}

async fn write(socket: Arc<UnixStream>, mut queued: mpsc::UnboundedReceiver<Outgoing>) {
    while let Some(frame) = queued.recv().await {
        if send(&socket, frame).await.is_err() {
            return disconnect(&socket);
        }
    }
}

async fn read(
    socket: Arc<UnixStream>,
    mut inbox: Inbox,
    waiters: Waiters,
    mut warden: tokio::process::Child,
    report: watch::Sender<Phase>,
) {
    while let Ok(reply) = receive(&socket, &mut inbox).await {
        let mut waiting = lock(&waiters);
        let Some(waiting) = waiting.as_mut() else { break };
        match reply {
            Reply::Started(id) => waiting.answer(id, Ok(None)),
            Reply::Opened(id) => waiting.finish(id, Ok(inbox.descriptor().ok())),
            Reply::Refused(id, refusal) => waiting.finish(id, Err(refusal)),
            Reply::Exited(id, status) => {
                if let Some(exit) = waiting.exits.remove(&id) {
                    let _ = exit.send(ExitStatus::from_raw(status));
                }
            }
            Reply::Empty => drop(report.send_replace(Phase::Empty)),
        }
    }
    disconnect(&socket);
    // Waiting fails only in a host that reaps its children by other means.
    let survivors_cause = warden.wait().await.ok().filter(|status| !status.success());
    let survivors_cause =
        survivors_cause.filter(|_| *report.borrow() != Phase::Empty).map(|status| {
            match status.code() {
                Some(_) => "they belong to another user, or could not be caught".to_owned(),
                None => format!("the process that watched over them ended with {status}"),
            }
        });
    lock(&waiters).take();
    report.send_replace(Phase::Gone(survivors_cause));
}

impl Waiting {
    fn answer(&mut self, id: Id, answer: Answer) {
        if let Some(waiter) = self.answers.remove(&id) {
            let _ = waiter.send(answer);
        }
    }

    fn finish(&mut self, id: Id, answer: Answer) {
        self.exits.remove(&id);
        self.answer(id, answer);
    }
}

fn disconnect(socket: &UnixStream) {
    // Unlike closing, this also counts for copies that a fork in another thread holds just now.
    let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Write);
}

fn lock(waiters: &Waiters) -> MutexGuard<'_, Option<Waiting>> {
    waiters.lock().unwrap_or_else(PoisonError::into_inner)
}
