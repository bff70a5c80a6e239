//! Reads a response as it passes, holding no more than one event of it.

use std::mem;

use praetor_turn::{AgentError, ErrorKind, Observer, Usage};
use serde_json::Value;

use super::Guard;
use super::request::Asked;
use super::tally::{Progress, Tally};
use crate::Wire;
use crate::failure::{Failure, reset_time};

/// The longest event, or response that is not streamed, that is read.
const EVENT_LIMIT: usize = 8 << 20;
/// How much of the provider's explanation is passed on.
const QUOTE_BYTES: usize = 600;
/// For a request that the provider does not count.
const BYTES_PER_TOKEN: usize = 4;

pub(super) struct Reader {
    guard: Guard,
    wire: Wire,
    /// The request's place among all of the turn's.
    number: u64,
    asked: Asked,
    request_bytes: usize,
    /// `None` until the provider answers.
    status: Option<u16>,
    retry_after: Option<String>,
    /// Whether the body is a stream of events. `None` until its first byte tells.
    streamed: Option<bool>,
    held: Vec<u8>,
    /// Whether what is held has lost its end to the limit.
    overlong: bool,
    /// Whether any event has.
    skipped: bool,
    events: usize,
    tally: Tally,
    concluded: bool,
}

impl Reader {
    pub(super) fn new(guard: Guard, wire: Wire, number: u64, asked: Asked, bytes: usize) -> Self {
        Self {
            guard,
            wire,
            number,
            asked,
            request_bytes: bytes,
            status: None,
            retry_after: None,
            streamed: None,
            held: Vec::new(),
            overlong: false,
            skipped: false,
            events: 0,
            tally: Tally::default(),
            concluded: false,
        }
    }

    fn hold(&mut self, bytes: &[u8]) {
        let room = EVENT_LIMIT - self.held.len();
        self.held.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.overlong |= bytes.len() > room;
    }

    /// All four formats put each event on one line.
    fn end_line(&mut self) {
        let line = mem::take(&mut self.held);
        self.skipped |= mem::take(&mut self.overlong);
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { return };
        self.events += 1;
        if let Ok(event) = serde_json::from_slice(data) {
            self.tally.add(self.wire, &event);
        } else if data == b"[DONE]" && self.tally.progress == Progress::Answered {
            self.tally.progress = Progress::Closed;
        }
    }

    fn end_body(&mut self) {
        self.skipped |= self.overlong;
        self.events = self.held.len() / BYTES_PER_TOKEN;
        let Ok(body) = serde_json::from_slice::<Value>(&self.held) else { return };
        for part in body.as_array().map_or(std::slice::from_ref(&body), Vec::as_slice) {
            self.tally.add(self.wire, part);
        }
        self.tally.progress = Progress::Closed;
    }

    fn is_accepted(&self) -> bool {
        self.status.is_some_and(|status| (200..300).contains(&status))
    }

    fn failure(&self) -> Option<AgentError> {
        let transient = |message| Some(AgentError::new(ErrorKind::Transient, message));
        match (self.status, &self.tally.error) {
            (None, _) => transient("the provider could not be reached"),
            (Some(status), Some(error)) => Some(self.refusal(status, error)),
            (Some(status), None) if !self.is_accepted() => {
                Some(self.refusal(status, &String::from_utf8_lossy(&self.held).into()))
            }
            // What could not be read may have been the end.
            _ if self.tally.progress == Progress::Open && !self.skipped => {
                transient("the provider's response broke off")
            }
            _ => None,
        }
    }

    fn refusal(&self, status: u16, said: &Value) -> AgentError {
        let status = (!self.is_accepted()).then_some(status);
        let failure = Failure { status, said, sent: self.request_bytes };
        let words = self.guard.without_key(&failure.words());
        let lead = status.map_or("failed".into(), |status| format!("answered {status}"));
        let quote = &words[..words.floor_char_boundary(QUOTE_BYTES)];
        let mut error =
            AgentError::new(failure.kind(&words), format!("the provider {lead}: {quote}"));
        if matches!(error.kind, ErrorKind::RateLimit | ErrorKind::Transient) {
            // Gemini names the pause in the body.
            let mut details = failure.error()["details"].as_array().into_iter().flatten();
            let in_body = details.find_map(|it| it["retryDelay"].as_str()?.strip_suffix('s'));
            error.resets_at = self.retry_after.as_deref().or(in_body).and_then(reset_time);
        }
        error
    }

    /// Without a guess, hanging up early or asking for no count would get around every budget.
    fn usage(&self) -> Option<Usage> {
        let guess =
            Usage::tokens((self.request_bytes / BYTES_PER_TOKEN) as u64, self.events as u64);
        let was_served = self.is_accepted() && self.tally.error.is_none();
        self.tally.usage(self.wire).or(was_served.then_some(guess))
    }

    fn conclude(&mut self) {
        if mem::replace(&mut self.concluded, true) {
            return;
        }
        if let Some(usage) = self.usage() {
            self.guard.count(self.tally.model.as_deref().or(self.asked.model.as_deref()), usage);
        }
        self.guard.record(self.number, self.asked.has_tools, self.failure(), true);
    }
}

impl Observer for Reader {
    fn status(&mut self, status: u16, headers: &[(String, String)]) {
        self.guard.meter.touch();
        let header = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("retry-after"));
        (self.status, self.retry_after) = (Some(status), header.map(|(_, value)| value.clone()));
        if !self.is_accepted() {
            self.streamed = Some(false);
            // A program may give up without waiting for the body.
            self.guard.record(self.number, self.asked.has_tools, self.failure(), false);
        }
    }

    fn chunk(&mut self, mut bytes: &[u8]) {
        self.guard.meter.touch();
        let first = bytes.trim_ascii_start().first();
        self.streamed = self.streamed.or(first.map(|first| !b"{[".contains(first)));
        while self.streamed == Some(true)
            && let Some(end) = memchr::memchr(b'\n', bytes)
        {
            self.hold(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        if self.streamed.is_some() {
            self.hold(bytes);
        }
        // A program may act on the last event, and its turn end, before the connection closes.
        if self.tally.progress == Progress::Closed {
            self.conclude();
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.streamed == Some(true) {
            self.end_line();
        } else {
            self.end_body();
        }
        self.conclude();
    }
}
