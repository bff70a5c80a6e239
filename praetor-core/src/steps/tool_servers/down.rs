//! Why a server does not serve.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind};
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::base::printable;
use crate::config::ToolServer;

/// The longest answer of a remote server that is shown, and how much of it a waiting task's reason has.
const ANSWER_BYTES: usize = 8 << 10;
const BRIEF_BYTES: usize = 200;

#[derive(Clone, Default)]
pub(super) struct Down {
    /// Completes the words "the MCP server NAME …".
    pub(super) how: String,
    /// The end of what a local server printed, or a remote one's answer.
    pub(super) log: String,
    pub(super) hint: Option<String>,
    /// Whether it is a remote server's fault of a kind that passes by itself.
    pub(super) may_pass: bool,
    /// The HTTP status with which a remote server refused, and when it asked to be tried again.
    pub(super) status: Option<u16>,
    pub(super) retry_at: Option<SystemTime>,
}

impl Down {
    pub(super) fn new(how: impl Display) -> Self {
        Self { how: how.to_string(), ..Self::default() }
    }

    pub(super) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(super) fn refusal(status: u16, body: &[u8]) -> Self {
        let log =
            if body.len() <= ANSWER_BYTES { String::from_utf8_lossy(body) } else { "".into() };
        let how = format!("failed with HTTP status {status}");
        let down = Self { log: log.into(), status: Some(status), ..Self::new(how) };
        match status {
            401 | 403 => down.with_hint(
                "declare it in your own config.toml, with its `url` and a `token-env` that holds a \
                 valid token; praetor cannot sign in through a browser",
            ),
            408 | 429 | 500.. => Self { may_pass: true, ..down },
            300..=399 => {
                down.with_hint("praetor follows no redirect; give the final address as `url`")
            }
            _ => down.with_hint("`url` must be the server's address for Streamable HTTP"),
        }
    }

    /// The refusal that an error of the client tells of, if it does.
    pub(super) fn refusal_in(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        Some(match error.downcast_ref::<StreamableHttpError<reqwest::Error>>()? {
            StreamableHttpError::AuthRequired(_) => Self::refusal(401, b""),
            StreamableHttpError::InsufficientScope(_) => Self::refusal(403, b""),
            StreamableHttpError::HttpStatus(error) => {
                let seconds = error.retry_after.as_ref().and_then(|it| it.trim().parse().ok());
                let retry_at =
                    seconds.and_then(|it| SystemTime::now().checked_add(Duration::from_secs(it)));
                Self { retry_at, ..Self::refusal(error.status, b"") }
            }
            // The client has any other status only in its words.
            StreamableHttpError::UnexpectedServerResponse(words) => {
                let (status, body) = words.strip_prefix("HTTP ")?.split_once(": ")?;
                Self::refusal(status.get(..3)?.parse().ok()?, body.as_bytes())
            }
            _ => return None,
        })
    }

    /// The fault and the log, without the server's secrets.
    pub(super) fn describe(&self, server: &ToolServer) -> String {
        let text = format!("the MCP server {} {}\n{}", server.name, self.how, self.log);
        printable(without_secrets(server, text).trim_end())
    }

    /// The same in one line, with the class that says who can end it.
    pub(super) fn cause(&self, server: &ToolServer) -> AgentError {
        let text = without_secrets(server, format!("it {}: {}", self.how, self.log));
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = printable(text[..text.floor_char_boundary(BRIEF_BYTES)].trim_end_matches(':'));
        let mut cause = match self.status {
            Some(401 | 403) => AgentError::new(ErrorKind::Auth, text),
            _ if self.may_pass => AgentError::new(ErrorKind::Transient, text),
            _ => AgentError::new(ErrorKind::Unavailable, text),
        };
        (cause.hint, cause.resets_at) = (self.hint.clone(), self.retry_at);
        cause
    }
}

pub(super) fn without_secrets(server: &ToolServer, text: String) -> String {
    server.secrets.iter().fold(text, |text, secret| text.replace(secret, "(hidden)"))
}
