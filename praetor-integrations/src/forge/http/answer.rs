//! What an answer says: its value, where the next page is, or which error it is.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::forge::text::cut;
use crate::forge::{Error, Result, Token};

/// The wait after a limit that names no time. It doubles while limits follow one another.
const FIRST_WAIT: Duration = Duration::from_secs(60);
/// Limits are counted by the hour, so a longer wait is a mistake.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(super) struct Answer {
    pub(super) url: Url,
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Answer {
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|_| unreadable::<T>())
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn number(&self, name: &str) -> Option<u64> {
        self.header(name)?.trim().parse().ok()
    }

    pub(super) fn location(&self) -> Option<Url> {
        self.url.join(self.header("location")?).ok()
    }

    pub(super) fn next_page(&self) -> Option<Url> {
        let values = self.headers.get_all("link").iter().filter_map(|value| value.to_str().ok());
        let mut links =
            values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
        let is_next = |parameter: &str| parameter.trim().replace('"', "") == "rel=next";
        let (address, _) =
            links.find(|(_, parameters)| parameters.split([';', ',']).any(is_next))?;
        self.url.join(address).ok()
    }

    /// The failure that this answer reports, after `limits_met` rate limits in a row.
    pub(super) fn error(&self, token: &Token, limits_met: u32) -> Option<Error> {
        let is_success = (200..300).contains(&self.status);
        if is_success && !self.url.path().ends_with("/graphql") {
            return None;
        }
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let words = self.words(&body, token);
        let names_limit = ["rate limit", "abuse detection", "submitted too quickly"]
            .iter()
            .any(|phrase| words.to_lowercase().contains(phrase));
        // A locked conversation says nothing about the token.
        let is_locked = words.contains(" locked");
        let limited = || Error::Limited { until: SystemTime::now() + self.wait(limits_met) };
        if is_success {
            // GraphQL fails with status 200.
            let first = body["errors"].get(0)?;
            return Some(match first["type"].as_str() {
                Some("RATE_LIMITED" | "RATE_LIMIT") => limited(),
                _ if names_limit => limited(),
                Some("NOT_FOUND") => Error::NotFound(format!("such thing ({words})")),
                Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") if !is_locked => Error::Forbidden(words),
                Some("INTERNAL" | "SERVICE_UNAVAILABLE") => Error::Down(words),
                None if words.starts_with("Something went wrong") => Error::Down(words),
                _ => Error::Refused(words),
            });
        }
        let is_spent = self.number("x-ratelimit-remaining") == Some(0);
        Some(match self.status {
            429 => limited(),
            403 if is_spent || self.headers.contains_key("retry-after") => limited(),
            403 | 422 if names_limit => limited(),
            401 => Error::Unauthorized(words),
            403 if !is_locked => Error::Forbidden(words),
            404 | 410 => Error::NotFound(token.redact(self.url.path())),
            302 | 303 | 408 | 500.. => Error::Down(words),
            _ => Error::Refused(words),
        })
    }

    /// The forge's own account of a failure, on one line.
    fn words(&self, body: &Value, token: &Token) -> String {
        let details = body["errors"].as_array().into_iter().flatten().filter_map(|error| {
            let said = error.as_str().or(error["message"].as_str()).map(str::to_owned);
            said.or_else(|| {
                Some(format!("{} is {}", error["field"].as_str()?, error["code"].as_str()?))
            })
        });
        let parts = body["message"].as_str().map(str::to_owned).into_iter().chain(details);
        let words = token.redact(&parts.collect::<Vec<_>>().join(": "));
        match words.replace(char::is_control, " ").trim() {
            "" => format!("HTTP status {}", self.status),
            words => cut(words, 1_000),
        }
    }

    /// How long a limit lasts. Times are compared with the forge's clock, which may not be ours.
    fn wait(&self, limits_met: u32) -> Duration {
        let date = |name| httpdate::parse_http_date(self.header(name)?).ok();
        let now = date("date").unwrap_or_else(SystemTime::now);
        let reset = self.number("x-ratelimit-reset").map(Duration::from_secs);
        let reset = reset.filter(|_| self.number("x-ratelimit-remaining") == Some(0));
        let end = date("retry-after").or_else(|| SystemTime::UNIX_EPOCH.checked_add(reset?));
        let named = self.number("retry-after").map(Duration::from_secs);
        let named = named.or(end.map(|end| end.duration_since(now).unwrap_or_default()));
        let wait = named.unwrap_or(FIRST_WAIT * 2u32.pow(limits_met.min(6)));
        wait.clamp(Duration::from_secs(1), LONGEST_WAIT)
    }
}

/// A proxy's page of apology, say, in place of a `T`.
pub(super) fn unreadable<T>() -> Error {
    tracing::debug!(wanted = std::any::type_name::<T>(), "cannot read the forge's answer");
    Error::Down(
        "what came is not an answer of its API; if this lasts, check `forge-url`".to_owned(),
    )
}
