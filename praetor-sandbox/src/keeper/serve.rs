//! The keeper: confines itself, then starts and reaps commands until the host hangs up.
//!
//! Commands inherit the keeper's confinement rather than each getting their own. Landlock would
//! keep separately confined commands from signalling each other or sharing a unix socket.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{self, Pid, Signal};

use super::os::{self, Watch, descendants};
use super::signals::{self, Until};
use super::warden;
use crate::Level;
use crate::caps::{Cgroup, Limits};
use crate::protocol::{
    Failure, Id, Inbox, Launch, Outgoing, Plan, Readiness, Refusal, Reply, Request, SetupContext,
};

/// How often a stopping keeper looks for processes whose end would not wake it.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn run(host: BorrowedFd<'_>, plan: &Plan, cgroup: Option<&Cgroup>) {
    let (caps, limits) = Limits::enter(plan, cgroup);
    let watch = Watch::new(host, Until::Input, &[libc::SIGCHLD]).step("watch for signals");
    let (watch, listeners) = match watch.and_then(|watch| Ok((watch, os::become_keeper(plan)?))) {
        Ok(ready) => ready,
        Err(failure) => return warden::report(host, failure),
    };
    let mut keeper = Keeper {
        host,
        is_init: plan.level == Level::Full,
        limits,
        running: HashMap::new(),
        leaderless: HashMap::new(),
        stopping: false,
    };
    // Any error means that the host is gone, and the sandbox ends in the same way.
    let _ = Outgoing::new(&Readiness::Ok((caps, listeners.len())), Vec::new())
        .and_then(|mut ready| ready.send(host))
        .and_then(|()| {
            listeners.into_iter().try_for_each(|it| Outgoing::new(&(), vec![it])?.send(host))
        })
        .and_then(|()| keeper.serve(&watch));
    // The warden kills the remaining processes too, unless it was killed itself. When the keeper is
    // pid 1, the kernel kills them.
    if !keeper.is_init {
        descendants::kill_all();
    }
}

/// The listening sockets: the broker's, then the proxy's if there is one.
#[derive(Default)]
pub(super) struct Listeners {
    pub(super) sockets: Vec<OwnedFd>,
    pub(super) ports: Vec<u16>,
}

impl Listeners {
    pub(super) fn open(plan: &Plan) -> Result<Self, Failure> {
        let mut all = Self::default();
        for _ in 0..=usize::from(plan.proxy) {
            let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).step("listen on loopback")?;
            all.ports.push(socket.local_addr().step("listen on loopback")?.port());
            all.sockets.push(socket.into());
        }
        Ok(all)
    }
}

struct Keeper<'a> {
    host: BorrowedFd<'a>,
    is_init: bool,
    limits: Limits,
    running: HashMap<Id, Pid>,
    /// The process groups of commands that have exited and left something running.
    leaderless: HashMap<Id, Pid>,
    stopping: bool,
}

impl Keeper<'_> {
    fn serve(&mut self, watch: &Watch<'_>) -> io::Result<()> {
        let mut inbox = Inbox::default();
        loop {
            let limit =
                (self.stopping && !descendants::ADOPTS_ORPHANS).then_some(STOP_POLL_INTERVAL);
            if watch.wait(limit)?.by_host {
                inbox.fill(self.host)?;
            }
            while let Some(request) = inbox.message()? {
                self.handle(request, &mut inbox)?;
            }
            let has_children = self.reap()?;
            if self.stopping && !descendants::any_left(has_children) {
                // Where the keeper does not adopt orphans, only the warden's search can confirm
                // that no process is left.
                return if descendants::ADOPTS_ORPHANS {
                    self.reply(&Reply::Empty, None)
                } else {
                    Ok(())
                };
            }
        }
    }

    fn handle(&mut self, request: Request, inbox: &mut Inbox) -> io::Result<()> {
        match request {
            Request::Spawn(id, launch) => {
                let stdio = [inbox.descriptor()?, inbox.descriptor()?, inbox.descriptor()?];
                match self.spawn(&launch, stdio) {
                    Ok(pid) => {
                        self.running.insert(id, pid);
                        self.reply(&Reply::Started(id), None)?;
                    }
                    Err(refusal) => self.reply(&Reply::Refused(id, refusal), None)?,
                }
            }
            Request::Socket(id) => {
                // The keeper closes this socket before any command can inherit it.
                let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None);
                self.send_descriptor(id, socket)?;
            }
            Request::Terminal(id) => self.send_descriptor(id, crate::terminal::open())?,
            Request::Signal(id, signal) => self.signal(id, signal),
            Request::Terminate => self.terminate()?,
        }
        Ok(())
    }

    fn send_descriptor(&mut self, id: Id, opened: rustix::io::Result<OwnedFd>) -> io::Result<()> {
        match opened {
            Ok(descriptor) => self.reply(&Reply::Opened(id), Some(descriptor)),
            Err(errno) => {
                self.reply(&Reply::Refused(id, Refusal::Errno(errno.raw_os_error())), None)
            }
        }
    }

    fn spawn(
        &self,
        launch: &Launch,
        [stdin, stdout, stderr]: [OwnedFd; 3],
    ) -> Result<Pid, Refusal> {
        if self.stopping {
            return Err(Refusal::Stopping);
        }
        // Checked separately, because the error from `spawn` would read as a missing program.
        if !Path::new(&launch.dir).is_dir() {
            return Err(Refusal::NoWorkdir);
        }
        let mut command = std::process::Command::new(&launch.program);
        command.args(&launch.args).envs(launch.env.iter().map(|(name, value)| (name, value)));
        command.current_dir(&launch.dir).stdin(stdin).stdout(stdout).stderr(stderr);
        let limits = self.limits;
        // SAFETY: the keeper has a single thread, so its fork may do anything.
        unsafe {
            command.pre_exec(move || {
                os::become_command()?;
                signals::unblock_all();
                limits.set_rlimits()
            });
        }
        match command.spawn() {
            Ok(child) => Ok(Pid::from_child(&child)),
            Err(error) => Err(Refusal::Errno(error.raw_os_error().unwrap_or(libc::EINVAL))),
        }
    }

    fn signal(&self, id: Id, signal: i32) {
        let still_ours = |group: &&Pid| self.is_init || descendants::has_group(**group);
        let group = self.running.get(&id).or_else(|| self.leaderless.get(&id).filter(still_ours));
        if let (Some(group), Some(signal)) = (group, Signal::from_named_raw(signal)) {
            let _ = process::kill_process_group(*group, signal);
        }
    }

    fn terminate(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.stopping, true) || !descendants::any_left(self.reap()?) {
            return Ok(());
        }
        // A stopped process would sit on its SIGTERM until the grace period ran out.
        for signal in [Signal::TERM, Signal::CONT] {
            if self.is_init {
                // SAFETY: kill touches no memory. From pid 1, -1 is the rest of its namespace.
                unsafe { libc::kill(-1, signal.as_raw()) };
            } else {
                descendants::signal_all(signal);
            }
        }
        Ok(())
    }

    /// Reports the commands that have exited to the host. Returns whether any child is left.
    fn reap(&mut self) -> io::Result<bool> {
        let mut exited = HashMap::new();
        let any_left = super::reap(|pid, status| exited.extend([(pid, status)]));
        if exited.is_empty() {
            return Ok(any_left);
        }
        let ended: Vec<_> = self.running.extract_if(|_, pid| exited.contains_key(pid)).collect();
        for (id, pid) in ended {
            self.leaderless.insert(id, pid);
            self.reply(&Reply::Exited(id, exited[&pid]), None)?;
        }
        self.leaderless.retain(|_, group| process::test_kill_process_group(*group).is_ok());
        Ok(any_left)
    }

    fn reply(&self, reply: &Reply, descriptor: Option<OwnedFd>) -> io::Result<()> {
        Outgoing::new(reply, descriptor.into_iter().collect())?.send(self.host)
    }
}
