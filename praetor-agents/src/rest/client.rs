//! Requests to a server, through a route of the host's, and the events that come back.

use std::fmt::Display;

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::header::RETRY_AFTER;
use praetor_turn::{AgentError, Endpoint, ErrorKind, Launcher, Route};
use serde_json::{Value, json};

use super::RestAgent;
use crate::broker_client::{self, Connection};
use crate::failure::{Failure, reset_time};

const LINE_LIMIT: usize = 16 << 20;
const BODY_LIMIT: usize = 64 << 20;
/// How much of an error response is read.
const ERROR_BODY_LIMIT: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Client {
    pub(super) agent: RestAgent,
    endpoint: Endpoint,
    /// The API key, kept only to redact it from errors, in which some servers repeat it.
    key: String,
}

impl Client {
    pub(super) async fn open(agent: &RestAgent, host: &dyn Launcher) -> Result<Self, AgentError> {
        let key = agent.key(host)?.unwrap_or_default().to_owned();
        let requests = agent.service.requests().into_iter();
        let route = requests
            .fold(Route::new(&agent.url, &key), |route, (method, path)| route.allow(method, path));
        let endpoint = host.route(route).await.map_err(|error| {
            let message = format!("cannot use {}: {error}", agent.service.title());
            AgentError::new(ErrorKind::Unavailable, message)
        })?;
        Ok(Self { agent: agent.clone(), endpoint, key })
    }

    /// Sends a POST if there is a body, else a GET. Any status but a success is an error.
    pub(super) async fn send(
        &self,
        host: &dyn Launcher,
        path: &str,
        body: Option<String>,
    ) -> Result<Response<'_>, AgentError> {
        let request_bytes = body.as_ref().map_or(0, String::len);
        let sent = broker_client::send(host, &self.endpoint, path, body).await;
        let (response, connection) = sent.map_err(|error| self.connection_error(error))?;
        let (head, body) = response.into_parts();
        let mut response = Response {
            client: self,
            _connection: connection,
            body: Some(body),
            request_bytes,
            received: 0,
            unread: Bytes::new(),
            non_event_lines: Vec::new(),
        };
        if head.status.is_success() {
            return Ok(response);
        }
        let error_body = response.head(ERROR_BODY_LIMIT).await;
        let error_body = serde_json::from_slice(&error_body)
            .unwrap_or_else(|_| String::from_utf8_lossy(&error_body).trim().into());
        let mut error = response.failure(Some(head.status.as_u16()), &error_body);
        error.resets_at =
            head.headers.get(RETRY_AFTER).and_then(|it| reset_time(it.to_str().ok()?));
        Err(error)
    }

    /// Sends an optional request, and returns `None` on any failure.
    pub(super) async fn fetch(
        &self,
        host: &dyn Launcher,
        path: &str,
        body: Option<String>,
    ) -> Option<Value> {
        serde_json::from_slice(&self.send(host, path, body).await.ok()?.head(BODY_LIMIT).await).ok()
    }

    fn connection_error(&self, error: impl Display) -> AgentError {
        let message = format!("the connection to {} broke: {error}", self.agent.shown_url());
        AgentError::new(ErrorKind::Transient, message)
    }
}

/// One item of a streamed reply.
pub(super) enum Event {
    Chunk(Value),
    /// `data: [DONE]`.
    End,
}

/// Dropping this hangs up, which tells the server to stop generating.
pub(super) struct Response<'a> {
    client: &'a Client,
    _connection: Connection,
    body: Option<Incoming>,
    request_bytes: usize,
    received: usize,
    unread: Bytes,
    /// Lines that are not events. Together they may be a reply that was not streamed.
    non_event_lines: Vec<u8>,
}

impl Response<'_> {
    /// The next event, from server-sent events, lines of JSON or one JSON document.
    pub(super) async fn event(&mut self) -> Result<Option<Event>, AgentError> {
        let chunk = loop {
            let Some(line) = self.line().await? else {
                let non_event_lines = std::mem::take(&mut self.non_event_lines);
                if non_event_lines.is_empty() {
                    return Ok(None);
                }
                break parse(&non_event_lines).unwrap_or_else(|| unreadable(&non_event_lines));
            };
            let line = line.trim_ascii();
            let is_metadata =
                [":", "event:", "id:", "retry:"].map(|it| line.starts_with(it.as_bytes()));
            match line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
                Some(b"[DONE]") => return Ok(Some(Event::End)),
                Some(b"") => {}
                // Skipping a broken event would leave a hole in the text, or in a file that the
                // model writes.
                Some(data) => {
                    break parse(data)
                        .ok_or_else(|| self.client.connection_error("an event is not whole"))?;
                }
                None if line.is_empty() || is_metadata.contains(&true) => {}
                None => match self.non_event_lines.is_empty().then(|| parse(line)).flatten() {
                    Some(chunk) => break chunk,
                    None => self.non_event_lines.extend(line),
                },
            }
        };
        if !chunk["error"].is_null() {
            return Err(self.failure(None, &chunk));
        }
        if !chunk["choices"][0]["error"].is_null() {
            return Err(self.failure(None, &chunk["choices"][0]));
        }
        Ok(Some(Event::Chunk(chunk)))
    }

    async fn line(&mut self) -> Result<Option<Vec<u8>>, AgentError> {
        let mut line = Vec::new();
        while self.fill().await? {
            let end = memchr::memchr(b'\n', &self.unread);
            line.extend_from_slice(
                &self.unread.split_to(end.map_or(self.unread.len(), |at| at + 1)),
            );
            if line.len() > LINE_LIMIT {
                return Err(self.too_long("a line", LINE_LIMIT));
            }
            if end.is_some() {
                break;
            }
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    /// As much of the body as arrives, up to about `limit` bytes.
    async fn head(&mut self, limit: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < limit && self.fill().await.unwrap_or(false) {
            bytes.extend_from_slice(&std::mem::take(&mut self.unread));
        }
        bytes
    }

    /// Returns whether there is more to read.
    async fn fill(&mut self) -> Result<bool, AgentError> {
        while self.unread.is_empty() {
            let Some(body) = &mut self.body else { return Ok(false) };
            match body
                .frame()
                .await
                .transpose()
                .map_err(|error| self.client.connection_error(error))?
            {
                Some(frame) => self.unread = frame.into_data().unwrap_or_default(),
                None => self.body = None,
            }
            self.received += self.unread.len();
        }
        if self.received > BODY_LIMIT {
            return Err(self.too_long("a reply", BODY_LIMIT));
        }
        Ok(true)
    }

    fn too_long(&self, what: &str, limit: usize) -> AgentError {
        let message =
            format!("{} sent {what} of over {} MiB", self.client.agent.shown_url(), limit >> 20);
        AgentError::new(ErrorKind::Failed, message)
    }

    fn failure(&self, status: Option<u16>, error_body: &Value) -> AgentError {
        Failure { status, body: error_body, request_bytes: self.request_bytes }
            .into_error(&self.client.agent, &self.client.key)
    }
}

fn parse(bytes: &[u8]) -> Option<Value> {
    serde_json::from_str(&String::from_utf8_lossy(bytes)).ok().filter(Value::is_object)
}

fn unreadable(bytes: &[u8]) -> Value {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(ERROR_BODY_LIMIT)]);
    json!({ "error": format!("the reply is not JSON: {start}") })
}
