//! Records what an agent hands to a launcher.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use tokio::net::TcpStream;

use crate::{Command, Endpoint, Launcher, Output, Process, Route};

pub(super) struct Spy<'a> {
    inner: &'a dyn Launcher,
    given: Mutex<String>,
}

impl<'a> Spy<'a> {
    pub(super) fn new(inner: &'a dyn Launcher) -> Self {
        Self { inner, given: Mutex::default() }
    }

    /// Whether an argument, a variable, a command's input or a written file held these words.
    pub(super) fn was_given(&self, words: &str) -> bool {
        self.given.lock().unwrap_or_else(PoisonError::into_inner).contains(words)
    }

    fn note(&self, command: &Command, input: &[u8]) {
        let values = command.args.iter().chain(command.env.iter().map(|(_, value)| value));
        let mut given = self.given.lock().unwrap_or_else(PoisonError::into_inner);
        given.extend(values.map(|value| value.to_string_lossy()));
        given.push_str(&String::from_utf8_lossy(input));
    }
}

#[async_trait]
impl Launcher for Spy<'_> {
    async fn spawn(&self, command: Command) -> io::Result<Process> {
        self.note(&command, &[]);
        self.inner.spawn(command).await
    }

    fn workdir(&self) -> &Path {
        self.inner.workdir()
    }

    fn var(&self, name: &str) -> Option<&OsStr> {
        self.inner.var(name)
    }

    async fn route(&self, route: Route) -> io::Result<Endpoint> {
        self.inner.route(route).await
    }

    async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        self.inner.connect(port).await
    }

    async fn output(&self, command: Command, input: &[u8]) -> io::Result<Output> {
        self.note(&command, input);
        self.inner.output(command, input).await
    }
}
