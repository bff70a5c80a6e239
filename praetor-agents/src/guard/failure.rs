//! The class of a provider's refusal, from its status and its words.

use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind};
use serde_json::Value;

/// How much of the provider's explanation is passed on.
const EXPLANATION_LIMIT: usize = 500;

/// Causes that providers give under a status which means something else.
const DISGUISED: &[(ErrorKind, &[&str])] = &[
    (
        ErrorKind::Auth,
        &["insufficient_quota", "exceeded_current_quota", "credit balance", "api_key_invalid"],
    ),
    (
        ErrorKind::Overflow,
        &[
            "context length",
            "context_length",
            "context size",
            "context window",
            "prompt is too long",
            "exceeds the maximum number of tokens",
            "exceeded model token limit",
        ],
    ),
];

/// The class of a failure for which the provider answered with this HTTP status.
pub(crate) fn kind_of_status(status: u64) -> ErrorKind {
    match status {
        401..=403 => ErrorKind::Auth,
        408 | 409 | 500..=599 => ErrorKind::Transient,
        413 => ErrorKind::Overflow,
        429 => ErrorKind::RateLimit,
        _ => ErrorKind::Failed,
    }
}

/// `error` is the body's error object, or its text. It may come under any status.
pub(crate) fn classify(status: u16, error: &Value, retry_after: Option<&str>) -> AgentError {
    let words = error.to_string().to_lowercase();
    let midway = (200..300).contains(&status);
    let disguised = DISGUISED.iter().find(|(_, list)| list.iter().any(|it| words.contains(it)));
    let kind = match (disguised, error["code"].as_u64().filter(|_| midway)) {
        (Some((kind, _)), _) => *kind,
        (None, Some(code @ 400..=599)) => kind_of_status(code),
        _ if midway && words.contains("rate_limit") => ErrorKind::RateLimit,
        _ if midway && words.contains("invalid_") => ErrorKind::Failed,
        _ if midway => ErrorKind::Transient,
        _ => kind_of_status(status.into()),
    };
    let mut message = match midway {
        true => "the provider failed while answering".to_owned(),
        false => format!("the provider answered with status {status}"),
    };
    let said = error["message"].as_str().or(error.as_str()).unwrap_or_default().trim();
    if !said.is_empty() {
        message.extend([": ", &said[..said.floor_char_boundary(EXPLANATION_LIMIT)]]);
    }
    // Gemini names the pause in the body.
    let mut details = error["details"].as_array().into_iter().flatten();
    let in_body = details.find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'));
    let error = AgentError::new(kind, message);
    match retry_after.or(in_body).and_then(end_of_pause) {
        Some(time) if matches!(kind, ErrorKind::RateLimit | ErrorKind::Transient) => {
            error.with_reset(time)
        }
        _ => error,
    }
}

/// From seconds, or from an HTTP date.
fn end_of_pause(text: &str) -> Option<SystemTime> {
    match text.trim().parse() {
        Ok(seconds) => SystemTime::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?),
        Err(_) => jiff::fmt::rfc2822::parse(text.trim()).ok()?.timestamp().try_into().ok(),
    }
}
