//! A launcher that starts nothing: every process prints the input, and every server sends it.

use std::ffi::OsStr;
use std::io::{self, Cursor};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use praetor_turn::{Command, Control, Endpoint, Inspector, Launcher, Process, Route, async_trait};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub struct Replay<'a> {
    pub output: &'a [u8],
    /// The response to each request, in order. Any further one finds no server.
    pub responses: Mutex<std::vec::IntoIter<Vec<u8>>>,
    /// Plays a program's requests, when its route is opened.
    pub on_route: &'a (dyn Fn(Arc<dyn Inspector>) + Sync),
    pub listener: &'a TcpListener,
}

struct Lifetime {
    ends: bool,
}

#[async_trait]
impl Control for Lifetime {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        if self.ends { Ok(ExitStatus::default()) } else { std::future::pending().await }
    }
}

#[async_trait]
impl Launcher for Replay<'_> {
    async fn spawn(&self, command: Command) -> io::Result<Process> {
        let has = |word| command.args.iter().any(|arg| arg.to_string_lossy().contains(word));
        let (output, ends): (&[u8], _) = match (has("status"), has("held-calls")) {
            (true, _) => (br#"{"loggedIn":true}"#, true),
            (_, true) => (b"\n", false),
            _ => (self.output, true),
        };
        let stdout = Cursor::new(output.to_vec());
        Ok(Process::new(tokio::io::sink(), stdout, tokio::io::empty(), Lifetime { ends }))
    }

    fn workdir(&self) -> &Path {
        Path::new("/project")
    }

    fn var(&self, name: &str) -> Option<&OsStr> {
        (name == "HOME" || name.ends_with("_API_KEY")).then_some(OsStr::new("canary"))
    }

    async fn route(&self, route: Route) -> io::Result<Endpoint> {
        if let Some(inspector) = route.inspector { (self.on_route)(inspector); }
        Ok(Endpoint::new("http://broker.invalid", "placeholder"))
    }

    async fn connect(&self, _: u16) -> io::Result<TcpStream> {
        let response = self.responses.lock().unwrap().next().ok_or(io::ErrorKind::NotFound)?;
        let client = TcpStream::connect(self.listener.local_addr()?).await?;
        let (mut server, _) = self.listener.accept().await?;
        // Without this, closed connections would linger and the ports would run out.
        #[allow(deprecated)]
        client.set_linger(Some(Duration::ZERO))?;
        tokio::spawn(async move {
            server.read_u8().await?;
            server.write_all(&response).await?;
            tokio::io::copy(&mut server, &mut tokio::io::sink()).await
        });
        Ok(client)
    }
}
