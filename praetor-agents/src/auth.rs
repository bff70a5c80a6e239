//! The user's choice of credentials.

use std::fmt;
use std::str::FromStr;

/// How an agent program signs in to its provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    /// The program's own login if it has one, else a key from the environment.
    ///
    /// If the program is set up for a cloud, or for a gateway with a key, the login is not used:
    /// it may be left over from another account.
    #[default]
    Auto,
    /// The program's own login, or its own way of signing in to a cloud. The program runs on the
    /// host and its tools in the sandbox.
    Login,
    /// A key from the environment. The program runs in the sandbox and never sees the key.
    ApiKey,
}

impl FromStr for Auth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Auto, Self::Login, Self::ApiKey]
            .into_iter()
            .find(|auth| auth.to_string() == text)
            .ok_or_else(|| format!("`{text}` is not one of `auto`, `login` and `api-key`"))
    }
}

impl fmt::Display for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Login => "login",
            Self::ApiKey => "api-key",
        })
    }
}
