//! Classifying a server's errors, which come in many shapes and under any status.

use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind};
use serde_json::Value;

use super::RestAgent;
use super::service::Service;
use crate::program::kind_of_status;

/// How much of a server's words an error repeats.
const QUOTE_BYTES: usize = 600;

/// The names that servers give their errors.
const NAMES: &[(ErrorKind, &[&str])] = &[
    (ErrorKind::Overflow, &["context_length_exceeded", "exceed_context_size_error"]),
    (ErrorKind::Auth, &["authentication", "invalid_api_key", "payment_required"]),
    // This comes with a 429, but waiting does not end it.
    (ErrorKind::Auth, &["insufficient_quota"]),
    (ErrorKind::RateLimit, &["rate_limit_exceeded"]),
    (ErrorKind::Transient, &["provider_unavailable", "provider_overloaded", "timeout"]),
];

const OVERFLOW_PHRASES: &[&str] =
    &["context length", "context size", "context window", "prompt is too long"];

pub(super) struct Failure<'a> {
    /// Absent for an error inside a successful response.
    pub(super) status: Option<u16>,
    /// The body or the event; a string if it was not JSON.
    pub(super) said: &'a Value,
    /// The size of the request.
    pub(super) sent: usize,
}

impl Failure<'_> {
    pub(super) fn into_error(self, agent: &RestAgent, key: &str) -> AgentError {
        let mut words = self.words();
        if !key.is_empty() {
            words = words.replace(key, "[the key]");
        }
        let (kind, lower) = (self.kind(&words), words.to_lowercase());
        let quote = &words[..words.floor_char_boundary(QUOTE_BYTES)];
        // The route's own answers start like this.
        let message = match (quote.strip_prefix("praetor: "), self.status) {
            (Some(cause), _) => cause.to_owned(),
            (None, Some(status)) => format!("{} answered {status}: {quote}", agent.shown_url()),
            (None, None) => format!("{} failed: {quote}", agent.shown_url()),
        };
        let unavailable = |hint| AgentError::new(ErrorKind::Unavailable, &message).with_hint(hint);
        match (kind, &agent.key_var) {
            (ErrorKind::Overflow, _) => {
                let mut error = agent.service.overflow(message);
                error.room = self.room();
                error
            }
            (ErrorKind::Auth, Some(name)) => AgentError::new(kind, message)
                .with_hint(format!("check the key in {name}, and its account's credit")),
            (ErrorKind::Auth, None) => AgentError::new(kind, message)
                .with_hint("name the variable that holds the key, in `api-key-env`"),
            (ErrorKind::Failed, _) if lower.contains("support tool") => {
                unavailable("choose a model that can call tools")
            }
            (ErrorKind::Failed, _) if self.code() == Some(404) => {
                unavailable(match agent.service {
                    Service::Ollama => "check the URL, and get the model with `ollama pull`",
                    _ => "check the URL and the model's name",
                })
            }
            _ => AgentError::new(kind, message),
        }
    }

    fn error(&self) -> &Value {
        // Some gateways wrap it in a list.
        let said = self.said.get(0).unwrap_or(self.said);
        said.get("error").unwrap_or(said)
    }

    fn words(&self) -> String {
        let error = self.error();
        let words = error.as_str().or(error["message"].as_str());
        let words = words.map_or_else(|| error.to_string(), Into::into);
        // OpenRouter keeps what the model's own provider said apart.
        error["metadata"]["raw"].as_str().map_or(words.clone(), |raw| format!("{words}: {raw}"))
    }

    /// The status, or else the one that the error names.
    fn code(&self) -> Option<u64> {
        let code = &self.error()["code"];
        let named = code.as_u64().or_else(|| code.as_str()?.parse().ok());
        self.status.map(u64::from).or(named)
    }

    fn kind(&self, words: &str) -> ErrorKind {
        let (error, words) = (self.error(), words.to_lowercase());
        let names = [&error["metadata"]["error_type"], &error["code"], &error["type"]];
        let named = names.iter().filter_map(|name| name.as_str()).find_map(|name| {
            NAMES.iter().find(|(_, names)| names.contains(&name)).map(|(kind, _)| *kind)
        });
        let moderated = !error["metadata"]["reasons"].is_null() || words.contains("moderation");
        named.unwrap_or(match self.code().map_or(ErrorKind::Transient, kind_of_status) {
            ErrorKind::Auth if moderated => ErrorKind::Failed,
            ErrorKind::Failed | ErrorKind::Transient
                if OVERFLOW_PHRASES.iter().any(|phrase| words.contains(phrase)) =>
            {
                ErrorKind::Overflow
            }
            kind => kind,
        })
    }

    /// llama.cpp says by how much the request was too long.
    fn room(&self) -> Option<usize> {
        let [window, tokens] = ["n_ctx", "n_prompt_tokens"].map(|key| self.error()[key].as_u64());
        (self.sent as u64).checked_mul(window?)?.checked_div(tokens?)?.try_into().ok()
    }
}

/// Reads `Retry-After`, which holds seconds or a date.
pub(super) fn reset_time(header: &str) -> Option<SystemTime> {
    match header.trim().parse() {
        Ok(seconds) => SystemTime::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?),
        Err(_) => httpdate::parse_http_date(header).ok(),
    }
}
