//! Talking to a process line by line, without deadlocks and without trusting it to end cleanly.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Duration;
use std::{future, io, mem};

use praetor_turn::countdown::Countdown;
use praetor_turn::{AgentError, Command, Control, ErrorKind, Launcher};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

/// The longest line that is kept.
const LINE_LIMIT: usize = 64 << 20;
/// How long, in all, to wait for output once the process is gone. A detached child of it may hold
/// the pipes open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
/// How many bytes are read after the process has exited. No pipe holds more, so anything further
/// comes from a detached child.
const LEFTOVER_LIMIT: usize = 1 << 20;

/// What a process did next.
#[derive(Debug)]
pub(crate) enum ProcessEvent {
    /// A line of stdout, without its newline. Invalid UTF-8 is replaced.
    Out(String),
    /// A line of stderr, in the same form.
    Err(String),
    /// The process exited, and all of its output has been delivered.
    Exit(ExitStatus),
}

/// A running process. Dropping this kills it.
pub(crate) struct Pipes {
    stdin: StdinQueue,
    stdout: Lines,
    stderr: Lines,
    control: Box<dyn Control>,
    drain_time_left: Countdown,
    leftover: usize,
    status: Option<ExitStatus>,
}

impl Pipes {
    pub(crate) async fn spawn(
        launcher: &dyn Launcher,
        command: Command,
    ) -> Result<Self, AgentError> {
        let program = command.program.clone();
        let process = launcher.spawn(command).await.map_err(|error| {
            let message = format!("cannot start {}: {error}", program.display());
            AgentError::new(ErrorKind::Unavailable, message)
        })?;
        Ok(Self {
            stdin: StdinQueue { pipe: Some(process.stdin), queue: VecDeque::new(), closing: false },
            stdout: Lines::new(process.stdout, ProcessEvent::Out),
            stderr: Lines::new(process.stderr, ProcessEvent::Err),
            control: process.control,
            drain_time_left: Countdown::new(DRAIN_TIMEOUT),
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
    pub(crate) async fn next(&mut self) -> io::Result<ProcessEvent> {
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
            let event = self.drain_time_left.during(either(&mut self.stdout, &mut self.stderr));
            if let Some(Some(event)) = event.await {
                if let ProcessEvent::Out(line) | ProcessEvent::Err(line) = &event {
                    // Most of a long line was read before the exit.
                    self.leftover += line.len().min(4096) + 1;
                }
                return Ok(event);
            }
            self.leftover = LEFTOVER_LIMIT;
        }
        Ok(self.stdout.rest().or_else(|| self.stderr.rest()).unwrap_or(ProcessEvent::Exit(status)))
    }
}

async fn either(first: &mut Lines, second: &mut Lines) -> Option<ProcessEvent> {
    tokio::select! {
        Some(line) = first.next() => Some(line),
        Some(line) = second.next() => Some(line),
        else => None,
    }
}

struct StdinQueue {
    pipe: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    queue: VecDeque<u8>,
    closing: bool,
}

impl StdinQueue {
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
    wrap: fn(String) -> ProcessEvent,
    line: Vec<u8>,
    /// The length of the current line. Past `LINE_LIMIT`, the line's bytes are dropped.
    length: usize,
    ended: bool,
}

impl Lines {
    fn new(pipe: Box<dyn AsyncRead + Send + Unpin>, wrap: fn(String) -> ProcessEvent) -> Self {
        let pipe = BufReader::with_capacity(64 << 10, pipe);
        Self { pipe, wrap, line: Vec::new(), length: 0, ended: false }
    }

    async fn next(&mut self) -> Option<ProcessEvent> {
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
    fn rest(&mut self) -> Option<ProcessEvent> {
        (self.length > 0).then(|| self.take())
    }

    fn take(&mut self) -> ProcessEvent {
        let (line, length) = (mem::take(&mut self.line), mem::take(&mut self.length));
        if length > LINE_LIMIT {
            return ProcessEvent::Err(format!(
                "skipped a line of {length} bytes: the limit is 64 MiB"
            ));
        }
        let replaced = |error: std::string::FromUtf8Error| {
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        };
        (self.wrap)(String::from_utf8(line).unwrap_or_else(replaced))
    }
}
