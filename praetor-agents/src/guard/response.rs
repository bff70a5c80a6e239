//! Reads a response as it passes, holding no more than one event of it.

use std::mem;

use praetor_turn::{AgentError, ErrorKind, Observer, Usage};
use serde_json::Value;

use super::Guard;
use super::frames::{self, Frames};
use super::request::RequestInfo;
use super::summary::{Progress, ResponseSummary};
use crate::Wire;
use crate::failure::{Failure, reset_time};

/// The longest event, or response that is not streamed, that is read.
const EVENT_LIMIT: usize = 8 << 20;
/// How much of the provider's explanation is passed on.
const MAX_MESSAGE_BYTES: usize = 600;
/// Used to estimate the tokens of a request for which the provider gives no count.
const BYTES_PER_TOKEN: usize = 4;

pub(super) struct ResponseReader {
    guard: Guard,
    wire: Wire,
    /// The request's sequence number in the turn.
    number: u64,
    info: RequestInfo,
    request_bytes: usize,
    /// `None` until the provider answers.
    status: Option<u16>,
    retry_after: Option<String>,
    /// Whether the body is a stream of events. `None` until its first byte tells.
    streamed: Option<bool>,
    /// Reads the body instead, if it is in binary frames.
    frames: Option<Frames>,
    buffer: Vec<u8>,
    /// Whether `buffer` was cut at `EVENT_LIMIT`.
    truncated: bool,
    /// Whether any event was cut, and so could not be read.
    skipped: bool,
    events: usize,
    summary: ResponseSummary,
    finished: bool,
}

impl ResponseReader {
    pub(super) fn new(
        guard: Guard,
        wire: Wire,
        number: u64,
        info: RequestInfo,
        bytes: usize,
    ) -> Self {
        Self {
            guard,
            wire,
            number,
            info,
            request_bytes: bytes,
            status: None,
            retry_after: None,
            streamed: None,
            frames: None,
            buffer: Vec::new(),
            truncated: false,
            skipped: false,
            events: 0,
            summary: ResponseSummary::default(),
            finished: false,
        }
    }

    fn append(&mut self, bytes: &[u8]) {
        let room = EVENT_LIMIT - self.buffer.len();
        self.buffer.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.truncated |= bytes.len() > room;
    }

    /// All four formats put each event on one line.
    fn end_line(&mut self) {
        let line = mem::take(&mut self.buffer);
        self.skipped |= mem::take(&mut self.truncated);
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else { return };
        self.events += 1;
        if let Ok(event) = serde_json::from_slice(data) {
            self.summary.add(self.wire, &event);
        } else if data == b"[DONE]" && self.summary.progress == Progress::Answered {
            self.summary.progress = Progress::Closed;
        }
    }

    fn end_body(&mut self) {
        self.skipped |= self.truncated;
        self.events = self.buffer.len() / BYTES_PER_TOKEN;
        let Ok(body) = serde_json::from_slice::<Value>(&self.buffer) else { return };
        for part in body.as_array().map_or(std::slice::from_ref(&body), Vec::as_slice) {
            self.summary.add(self.wire, part);
        }
        self.summary.progress = Progress::Closed;
    }

    fn is_accepted(&self) -> bool {
        self.status.is_some_and(|status| (200..300).contains(&status))
    }

    fn failure(&self) -> Option<AgentError> {
        let transient = |message| Some(AgentError::new(ErrorKind::Transient, message));
        match (self.status, &self.summary.error) {
            (None, _) => transient("the provider could not be reached"),
            (Some(status), Some(error)) => Some(self.refusal(status, error)),
            (Some(status), None) if !self.is_accepted() => {
                Some(self.refusal(status, &String::from_utf8_lossy(&self.buffer).into()))
            }
            // An event that was too long to read may have been the closing one.
            _ if self.summary.progress == Progress::Open && !self.skipped => {
                transient("the provider's response broke off")
            }
            _ => None,
        }
    }

    fn refusal(&self, status: u16, body: &Value) -> AgentError {
        let status = (!self.is_accepted()).then_some(status);
        let failure = Failure { status, body, request_bytes: self.request_bytes };
        let message = self.guard.redact_key(&failure.message());
        let lead = status.map_or("failed".into(), |status| format!("answered {status}"));
        let quote = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        let mut error =
            AgentError::new(failure.kind(&message), format!("the provider {lead}: {quote}"));
        if matches!(error.kind, ErrorKind::RateLimit | ErrorKind::Transient | ErrorKind::Auth) {
            // Gemini names the pause in the body.
            let mut details = failure.error()["details"].as_array().into_iter().flatten();
            let in_body = details.find_map(|it| it["retryDelay"].as_str()?.strip_suffix('s'));
            error.resets_at = self.retry_after.as_deref().or(in_body).and_then(reset_time);
        }
        error
    }

    /// The provider's count, or else an estimate. Without the estimate, hanging up early or asking
    /// for no count would get around every budget.
    fn usage(&self) -> Option<Usage> {
        let bytes = self.request_bytes.saturating_sub(self.info.image_excess);
        let guess = Usage::tokens((bytes / BYTES_PER_TOKEN) as u64, self.events as u64);
        let was_served = self.is_accepted() && self.summary.error.is_none();
        self.summary.usage(self.wire).or(was_served.then_some(guess))
    }

    fn finish(&mut self) {
        if mem::replace(&mut self.finished, true) {
            return;
        }
        if let Some(usage) = self.usage() {
            self.guard.count(self.summary.model.as_deref().or(self.info.model.as_deref()), usage);
        }
        self.record(true);
    }

    fn record(&self, last: bool) {
        if !self.info.is_trial {
            self.guard.record(self.number, self.info.has_tools, self.failure(), last);
        }
    }
}

impl Observer for ResponseReader {
    fn status(&mut self, status: u16, headers: &[(String, String)]) {
        self.guard.meter.touch();
        let header = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("retry-after"));
        self.status = Some(status);
        self.retry_after = header.map(|(_, value)| value.clone());
        if !self.is_accepted() {
            self.streamed = Some(false);
            // A program may give up without waiting for the body.
            self.record(false);
        } else if headers.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case("content-type") && value.starts_with(frames::CONTENT_TYPE)
        }) {
            (self.frames, self.streamed) = (Some(Frames::default()), Some(true));
        }
    }

    fn chunk(&mut self, mut bytes: &[u8]) {
        self.guard.meter.touch();
        if let Some(frames) = &mut self.frames {
            for event in frames.add(mem::take(&mut bytes)) {
                self.events += 1;
                self.summary.add(self.wire, &event);
            }
        }
        let first = bytes.trim_ascii_start().first();
        self.streamed = self.streamed.or(first.map(|first| !b"{[".contains(first)));
        while self.streamed == Some(true)
            && let Some(end) = memchr::memchr(b'\n', bytes)
        {
            self.append(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        if self.streamed.is_some() {
            self.append(bytes);
        }
        // A program may act on the last event, and its turn end, before the connection closes.
        if self.summary.progress == Progress::Closed {
            self.finish();
        }
    }
}

impl Drop for ResponseReader {
    fn drop(&mut self) {
        if self.streamed == Some(true) {
            self.end_line();
        } else {
            self.end_body();
        }
        self.finish();
    }
}
