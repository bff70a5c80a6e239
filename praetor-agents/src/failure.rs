//! Classifying a provider's errors, which come in many shapes and under any status.

use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind, Route};
use serde_json::Value;

/// The names that servers give their errors.
const ERROR_NAMES: &[(ErrorKind, &[&str])] = &[
    (ErrorKind::Overflow, &["context_length_exceeded", "exceed_context_size_error"]),
    (ErrorKind::Auth, &["authentication", "invalid_api_key", "payment_required"]),
    (ErrorKind::Auth, &["authentication_error", "API_KEY_INVALID"]),
    // An exhausted quota comes with a 429, but waiting does not end it.
    (ErrorKind::Auth, &["insufficient_quota", "exceeded_current_quota_error"]),
    (ErrorKind::RateLimit, &["rate_limit_exceeded", "rate_limit_error"]),
    (ErrorKind::Transient, &["provider_unavailable", "provider_overloaded", "timeout"]),
    (ErrorKind::Transient, &["overloaded_error"]),
];

/// Words that say more about an account than the status and the name that come with them do.
const ACCOUNT_PHRASES: &[(ErrorKind, &[&str])] = &[
    // A 402 for the money that parallel requests have reserved, which is free again once they end.
    (ErrorKind::RateLimit, &["in_flight_budget_exhausted"]),
    // Anthropic sends these with a 400 or a 429.
    (ErrorKind::Auth, &["specified api usage limits", "specified workspace api usage limits"]),
    (ErrorKind::Auth, &["enforced_spend_limit_reached", "credit balance is too low"]),
    // Codex with a login.
    (ErrorKind::Auth, &["out of credits", "your spend cap", "to use codex with your chatgpt plan"]),
];

const OVERFLOW_PHRASES: &[&str] = &[
    "context length",
    "context size",
    "context window",
    "prompt is too long",
    "input is too long",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
];

pub(crate) struct Failure<'a> {
    /// The HTTP status. `None` for an error inside a successful response.
    pub(crate) status: Option<u16>,
    /// The body or the event; a string if it was not JSON.
    pub(crate) body: &'a Value,
    /// The size of the request, in bytes.
    pub(crate) request_bytes: usize,
}

impl Failure<'_> {
    pub(crate) fn error(&self) -> &Value {
        // Some gateways wrap the error in a list.
        let body = self.body.get(0).unwrap_or(self.body);
        body.get("error").unwrap_or(body)
    }

    pub(crate) fn message(&self) -> String {
        let error = self.error();
        let message = error.as_str().or(error["message"].as_str());
        let message = message.map_or_else(|| error.to_string(), Into::into);
        // OpenRouter puts the upstream provider's message in a field of its own.
        error["metadata"]["raw"].as_str().map_or(message.clone(), |raw| format!("{message}: {raw}"))
    }

    /// The HTTP status, or else the code in the error's body.
    pub(crate) fn code(&self) -> Option<u64> {
        let code = &self.error()["code"];
        let named = code.as_u64().or_else(|| code.as_str()?.parse().ok());
        self.status.map(u64::from).or(named)
    }

    pub(crate) fn kind(&self, message: &str) -> ErrorKind {
        let (error, message) = (self.error(), message.to_lowercase());
        if let Some(kind) = kind_of_account_fault(&error.to_string()) {
            return kind;
        }
        let names = [
            &error["metadata"]["error_type"],
            &error["details"][0]["reason"],
            &error["code"],
            &error["type"],
        ];
        let named = names.iter().filter_map(|name| name.as_str()).find_map(|name| {
            ERROR_NAMES.iter().find(|(_, names)| names.contains(&name)).map(|(kind, _)| *kind)
        });
        let moderated = !error["metadata"]["reasons"].is_null() || message.contains("moderation");
        named.unwrap_or(match self.code().map_or(ErrorKind::Transient, kind_of_status) {
            ErrorKind::Auth if moderated => ErrorKind::Failed,
            ErrorKind::Failed | ErrorKind::Transient
                if OVERFLOW_PHRASES.iter().any(|phrase| message.contains(phrase)) =>
            {
                ErrorKind::Overflow
            }
            kind => kind,
        })
    }
}

/// The class of an error whose words say that the account cannot pay.
pub(crate) fn kind_of_account_fault(words: &str) -> Option<ErrorKind> {
    let words = words.to_lowercase();
    let found = ACCOUNT_PHRASES.iter().find(|(_, list)| list.iter().any(|it| words.contains(it)));
    found.map(|(kind, _)| *kind)
}

/// Whether the error reads as a provider's refusal of an image, or of all images. Local servers
/// give that the status 500, and a proxy refuses a request that images have made large with 413.
pub(crate) fn is_about_images(error: &AgentError) -> bool {
    use ErrorKind::{Failed, Overflow, Transient, Unavailable};
    let said = error.message.to_lowercase();
    let has_word = |wanted: &[&str]| {
        said.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| wanted.contains(&word))
    };
    let names_images = has_word(&["image", "images", "vision", "multimodal"]);
    match error.kind {
        Failed | Unavailable => names_images || said.contains("content must be a string"),
        // The word may be only part of the name of a model that is overloaded.
        Transient => {
            let causes = ["support", "input", "process", "decod", "format", "invalid"];
            names_images && causes.iter().any(|cause| said.contains(cause))
        }
        Overflow => has_word(&["413"]),
        _ => false,
    }
}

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

/// What a route adds to requests, and a provider may repeat in an error, which goes into logs.
pub(crate) fn secrets(route: &Route) -> Vec<String> {
    // A short value, such as a team's name, is no secret and would match ordinary words.
    let values = route.headers.iter().filter_map(|(_, value)| value.rsplit(' ').next());
    let values = values.filter(|value| value.len() >= 8).chain([route.secret.as_str()]);
    values.filter(|value| !value.is_empty()).map(str::to_owned).collect()
}

pub(crate) fn redact(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[the key]"))
}

/// Reads `Retry-After`, which holds seconds or a date.
pub(crate) fn reset_time(header: &str) -> Option<SystemTime> {
    match header.trim().parse() {
        Ok(seconds) => SystemTime::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?),
        Err(_) => httpdate::parse_http_date(header).ok(),
    }
}
