//! Talking to a process line by line, without deadlocks and without trusting it to end cleanly.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Duration;
use std::{future, io, mem};

use praetor_turn::{AgentError, Command, Control, ErrorKind, Launcher};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout};

/// The longest line that is kept.
const LINE_LIMIT: usize = 64 << 20;
/// How long, in all, to wait for output once the process is gone. A detached child of it may hold
/// the pipes open for ever.
const PATIENCE: Duration = Duration::from_millis(500);
/// How much is read once the process is gone: no pipe holds more, so the rest is such a child's.
const LEFTOVER_LIMIT: usize = 1 << 20;

/// What a process did next.
#[derive(Debug)]
pub(crate) enum Heard {
    /// A line of stdout, without its newline. Invalid UTF-8 is replaced.
    Out(String),
    /// A line of stderr, likewise.
    Err(String),
    /// It exited, and everything that it wrote has been heard.
    Exit(ExitStatus),
}

/// A running process. Dropping this kills it.
pub(crate) struct Pipes {
    stdin: Outbox,
    stdout: Lines,
    stderr: Lines,
    control: Box<dyn Control>,
    patience: Duration,
    leftover: usize,
    status: Option<ExitStatus>,
}

impl Pipes {
    pub(crate) async fn spawn(place: &dyn Launcher, command: Command) -> Result<Self, AgentError> {
        let program = command.program.clone();
        let process = place.spawn(command).await.map_err(|error| {
            let message = format!("cannot start {}: {error}", program.display());
            AgentError::new(ErrorKind::Unavailable, message)
        })?;
        Ok(Self {
            stdin: Outbox { pipe: Some(process.stdin), queue: VecDeque::new(), closing: false },
            stdout: Lines::new(process.stdout, Heard::Out),
            stderr: Lines::new(process.stderr, Heard::Err),
            control: process.control,
            patience: PATIENCE,
            leftover: 0,
            status: None,
        })
    }

    /// Queues a line for stdin. It is written while [`Self::next`] is awaited.
    pub(crate) fn send(&mut self, line: &str) {
        if self.stdin.pipe.is_some() {
            self.stdin.queue.extend(line.as_bytes());
            self.stdin.queue.push_back(b'\n');
        }
    }

    /// Closes stdin once the queue is written.
    pub(crate) fn close(&mut self) {
        self.stdin.closing = true;
    }

    /// Waits for the next line or for the end. Safe to cancel.
    pub(crate) async fn next(&mut self) -> io::Result<Heard> {
        let status = match self.status {
            Some(status) => status,
            None => tokio::select! {
                biased;
                never = self.stdin.pump() => match never {},
                status = self.control.wait() => *self.status.insert(status?),
                Some(line) = either(&mut self.stdout, &mut self.stderr) => return Ok(line),
            },
        };
        if self.leftover < LEFTOVER_LIMIT {
            let start = Instant::now();
            let heard = timeout(self.patience, either(&mut self.stdout, &mut self.stderr)).await;
            self.patience = self.patience.saturating_sub(start.elapsed());
            if let Ok(Some(heard)) = heard {
                if let Heard::Out(line) | Heard::Err(line) = &heard {
                    // Most of a long line was read before the exit.
                    self.leftover += line.len().min(4096) + 1;
                }
                return Ok(heard);
            }
            self.leftover = LEFTOVER_LIMIT;
        }
        Ok(self.stdout.rest().or_else(|| self.stderr.rest()).unwrap_or(Heard::Exit(status)))
    }
}

async fn either(first: &mut Lines, second: &mut Lines) -> Option<Heard> {
    tokio::select! {
        Some(line) = first.next() => Some(line),
        Some(line) = second.next() => Some(line),
        else => None,
    }
}

struct Outbox {
    pipe: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    queue: VecDeque<u8>,
    closing: bool,
}

impl Outbox {
    async fn pump(&mut self) -> std::convert::Infallible {
        if let Some(pipe) = &mut self.pipe {
            // A process may stop reading at any time; its output and status tell the rest.
            let mut broken = false;
            while !broken && !self.queue.is_empty() {
                match pipe.write(self.queue.as_slices().0).await {
                    Ok(0) | Err(_) => broken = true,
                    Ok(written) => drop(self.queue.drain(..written)),
                }
            }
            if broken || pipe.flush().await.is_err() || self.closing {
                self.pipe = None;
            }
        }
        future::pending().await
    }
}

struct Lines {
    pipe: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    label: fn(String) -> Heard,
    line: Vec<u8>,
    /// Of the current line, which is no longer kept once this passes the limit.
    length: usize,
    ended: bool,
}

impl Lines {
    fn new(pipe: Box<dyn AsyncRead + Send + Unpin>, label: fn(String) -> Heard) -> Self {
        let pipe = BufReader::with_capacity(64 << 10, pipe);
        Self { pipe, label, line: Vec::new(), length: 0, ended: false }
    }

    async fn next(&mut self) -> Option<Heard> {
        while !self.ended {
            let chunk = self.pipe.fill_buf().await.unwrap_or_default();
            self.ended = chunk.is_empty();
            let newline = memchr::memchr(b'\n', chunk);
            let taken = newline.unwrap_or(chunk.len());
            self.length = self.length.saturating_add(taken);
            if self.length <= LINE_LIMIT {
                self.line.extend_from_slice(&chunk[..taken]);
            } else {
                self.line = Vec::new();
            }
            self.pipe.consume(taken + usize::from(newline.is_some()));
            if newline.is_some() {
                return Some(self.take());
            }
        }
        self.rest()
    }

    /// A last line that has no newline.
    fn rest(&mut self) -> Option<Heard> {
        (self.length > 0).then(|| self.take())
    }

    fn take(&mut self) -> Heard {
        let (line, length) = (mem::take(&mut self.line), mem::take(&mut self.length));
        if length > LINE_LIMIT {
            return Heard::Err(format!("skipped a line of {length} bytes: the limit is 64 MiB"));
        }
        let replaced = |error: std::string::FromUtf8Error| {
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        };
        (self.label)(String::from_utf8(line).unwrap_or_else(replaced))
    }
}
