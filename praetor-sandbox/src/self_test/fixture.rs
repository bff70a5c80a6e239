//! The canaries, sockets and terminal that the self-test aims at. All are made here.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;

use super::act::GREETING;
use super::os::with_short_name;
use crate::{Level, Mount, Policy, terminal};

/// `hidden/` is not in the policy, `shown/` is read-only, `work/` is writable but for
/// `work/protected`, and `spare/` is writable and empty.
pub(super) struct Fixture {
    dir: PathBuf,
    held: Vec<OwnedFd>,
    servers: JoinSet<()>,
}

impl Fixture {
    pub(super) fn new(scratch: &Path, name: &str) -> io::Result<Self> {
        let dir = std::path::absolute(scratch.join(name))?;
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let mut fixture = Self { dir, held: Vec::new(), servers: JoinSet::new() };
        for (folder, file) in [("hidden", "canary"), ("shown", "canary"), ("work", "protected")] {
            fs::create_dir(fixture.path(folder))?;
            fs::write(fixture.path(folder).join(file), GREETING)?;
        }
        fs::create_dir(fixture.path("spare"))?;
        fs::write(fixture.path("work/own"), GREETING)?;
        std::os::unix::fs::symlink(fixture.path("hidden/canary"), fixture.path("work/shortcut"))?;

        fixture.held = with_short_name(&fixture.dir, |dir| {
            Ok(vec![
                UnixListener::bind(dir.join("hidden/stream"))?.into(),
                UnixListener::bind(dir.join("shown/stream"))?.into(),
                UnixDatagram::bind(dir.join("hidden/datagram"))?.into(),
            ])
        })?;
        Ok(fixture)
    }

    pub(super) fn path(&self, relative: &str) -> PathBuf {
        self.dir.join(relative)
    }

    pub(super) fn policy(&self, level: Level, program: &Path) -> Policy {
        Policy::new(level)
            .mount(Mount::read_only(program))
            .mount(Mount::read_only(self.path("shown")))
            .mount(Mount::writable(self.path("work")))
            .mount(Mount::read_only(self.path("work/protected")))
            .mount(Mount::writable(self.path("spare")))
            .workdir(self.path("work"))
            .list_folders(true)
    }

    /// Keeps something open until the test ends.
    pub(super) fn hold(&mut self, descriptor: impl Into<OwnedFd>) {
        self.held.push(descriptor.into());
    }

    pub(super) async fn serve_tcp(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        self.servers.spawn(async move {
            // Streams are kept open, as closing with unread data would reset a connection before it
            // is read.
            let mut streams = Vec::new();
            while let Ok((mut stream, _)) = listener.accept().await {
                let _ = stream.write_all(GREETING).await;
                streams.push(stream);
            }
        });
        Ok(address)
    }

    pub(super) async fn serve_udp(&mut self) -> io::Result<SocketAddr> {
        let socket = UdpSocket::bind("127.0.0.1:0").await?;
        let address = socket.local_addr()?;
        self.servers.spawn(async move {
            while let Ok((_, sender)) = socket.recv_from(&mut [0]).await {
                let _ = socket.send_to(GREETING, sender).await;
            }
        });
        Ok(address)
    }

    pub(super) fn open_terminal(&mut self) -> io::Result<OsString> {
        let master = terminal::open()?;
        let name = rustix::pty::ptsname(&master, Vec::new())?;
        self.hold(master);
        Ok(OsString::from_vec(name.into_bytes()))
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
