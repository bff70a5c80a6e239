//! Classifying Codex's failures, which it reports only as prose.

use jiff::Timestamp;
use praetor_turn::{AgentError, ErrorKind};

use super::VENDOR;
use crate::failure::{kind_of_account_fault, kind_of_status};
use crate::program::try_again;

const PHRASES: &[(ErrorKind, &[&str])] = &[
    (ErrorKind::Overflow, &["context window", "context_length_exceeded"]),
    (ErrorKind::RateLimit, &["usage limit", "rate limit"]),
    (ErrorKind::Auth, &["quota exceeded", "refresh token", "sign in again"]),
    (
        ErrorKind::Transient,
        &[
            "high demand",
            "at capacity",
            "disconnected",
            "connection",
            "timed out",
            "sending request",
        ],
    ),
];

pub(super) fn classify(message: &str, now: Timestamp) -> AgentError {
    let lower = message.to_lowercase();
    let status = ["unexpected status ", "last status: "]
        .iter()
        .find_map(|lead| lower.split_once(lead)?.1.get(..3)?.parse().ok());
    let by_phrase = || {
        let found = PHRASES.iter().find(|(_, list)| list.iter().any(|part| lower.contains(part)));
        found.map_or(ErrorKind::Failed, |(kind, _)| *kind)
    };
    let kind =
        kind_of_account_fault(message).or(status.map(kind_of_status)).unwrap_or_else(by_phrase);
    let resets_at = try_again(&lower, now).and_then(|time| time.try_into().ok());
    VENDOR.failure(kind, message, resets_at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_becomes_a_kind() {
        for (message, kind) in [
            ("unexpected status 401 Unauthorized: lost connection", ErrorKind::Auth),
            ("exceeded retry limit, last status: 429 Too Many Requests", ErrorKind::RateLimit),
            ("unexpected status 503 Service Unavailable", ErrorKind::Transient),
            ("We’re currently experiencing high demand", ErrorKind::Transient),
            ("stream disconnected before completion", ErrorKind::Transient),
            ("Codex ran out of room in the model's context window.", ErrorKind::Overflow),
            ("Quota exceeded. Check your plan and billing details.", ErrorKind::Auth),
            ("Your workspace is out of credits. Add credits to continue.", ErrorKind::Auth),
            ("You hit your spend cap set in your workspace.", ErrorKind::Auth),
            ("To use Codex with your ChatGPT plan, upgrade to Plus.", ErrorKind::Auth),
            ("unexpected status 漢字", ErrorKind::Failed),
        ] {
            assert_eq!(classify(message, Timestamp::UNIX_EPOCH).kind, kind, "{message}");
        }
    }

    #[test]
    fn a_usage_limit_says_when_it_ends() {
        let now = "2030-05-06T07:00:00Z".parse().unwrap();
        for (when, expected) in [
            ("4:05 PM", Some("2030-05-06T16:06:00Z")),
            ("Aug 2nd, 2030 12:30 AM", Some("2030-08-02T00:31:00Z")),
            ("some point", None),
        ] {
            let error =
                classify(&format!("You’ve hit your usage limit. Try again at {when}."), now);
            assert_eq!(error.kind, ErrorKind::RateLimit);
            let resets_at = error.resets_at.map(|at| Timestamp::try_from(at).unwrap().to_string());
            assert_eq!(resets_at.as_deref(), expected);
        }
    }
}
