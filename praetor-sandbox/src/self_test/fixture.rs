//! The canaries, sockets and terminal that the self-test aims at. All are made here.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{self as unix, UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};

use rustix::pty::{self, OpenptFlags};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;

use super::act::{GREETING, with_short_path};
use crate::{Level, Mount, Policy};

/// `hidden/` is not in the policy, `shown/` is read-only, and `work/` is writable but for
/// `work/protected`.
pub(super) struct Fixture {
    dir: PathBuf,
    held: Vec<OwnedFd>,
    servers: JoinSet<()>,
}

impl Fixture {
    pub(super) fn new(dir: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let mut fixture = Self { dir, held: Vec::new(), servers: JoinSet::new() };
        for (folder, file) in [("hidden", "canary"), ("shown", "canary"), ("work", "protected")] {
            fs::create_dir(fixture.path(folder))?;
            fs::write(fixture.path(folder).join(file), GREETING)?;
        }
        std::os::unix::fs::symlink(fixture.path("hidden/canary"), fixture.path("work/shortcut"))?;

        fixture.held = vec![
            with_short_path(&fixture.path("hidden/stream"), UnixListener::bind)?.into(),
            with_short_path(&fixture.path("shown/stream"), UnixListener::bind)?.into(),
            with_short_path(&fixture.path("hidden/datagram"), UnixDatagram::bind)?.into(),
        ];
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
            .workdir(self.path("work"))
    }

    pub(super) fn listen_abstract(&mut self, name: &str) -> io::Result<()> {
        self.held
            .push(UnixListener::bind_addr(&unix::SocketAddr::from_abstract_name(name)?)?.into());
        Ok(())
    }

    pub(super) async fn serve_tcp(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        self.servers.spawn(async move {
            // Kept open, as closing with unread data would reset a connection before it is read.
            let mut greeted = Vec::new();
            while let Ok((mut stream, _)) = listener.accept().await {
                let _ = stream.write_all(GREETING).await;
                greeted.push(stream);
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
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::unlockpt(&master)?;
        let name = pty::ptsname(&master, Vec::new())?;
        self.held.push(master);
        Ok(OsString::from_vec(name.into_bytes()))
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
