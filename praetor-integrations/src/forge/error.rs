//! How a call to a forge fails.

use std::time::SystemTime;

/// The result of a call to a forge.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. No message holds the token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No usable answer came, or the forge is not ready to give one. Try again later.
    #[error("the forge is not answering: {0}")]
    Down(String),
    /// A rate limit was reached. Until it ends, calls fail without being sent.
    #[error("the forge's rate limit is reached until {}", httpdate::fmt_http_date(*until))]
    Limited {
        /// When to try again.
        until: SystemTime,
    },
    /// The forge does not accept the token.
    #[error("the forge refused the token: {0}")]
    Unauthorized(String),
    /// The token lacks a scope, or its owner a permission.
    #[error("the token lacks a scope or a permission: {0}")]
    Forbidden(String),
    /// The thing does not exist, or the token may not see it.
    #[error("the forge has no {0}, or the token may not see it")]
    NotFound(String),
    /// The forge understood and said no, in these words.
    #[error("the forge refused: {0}")]
    Refused(String),
    /// The user's settings must change.
    #[error("{problem}")]
    Setup {
        /// What is wrong.
        problem: String,
        /// What to do about it.
        help: String,
    },
}

impl Error {
    /// Whether waiting may mend it. Any other error is for a person.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Down(_) | Self::Limited { .. })
    }

    /// Makes a lack of permission a plain refusal, for a call that concerns one pull request alone.
    pub(super) fn into_refusal(self) -> Self {
        match self {
            Self::Forbidden(words) => Self::Refused(words),
            other => other,
        }
    }

    pub(super) fn setup(problem: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Setup { problem: problem.into(), help: help.into() }
    }
}
