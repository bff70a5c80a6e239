//! The user's choice of credentials.

use std::fmt;
use std::str::FromStr;

/// How an agent program signs in to its provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    /// The program's own login if it has one, else a key from the environment.
    ///
    /// A key that comes with the URL of a remote gateway is used even so, because the login's
    /// token would otherwise be sent to that gateway.
    #[default]
    Auto,
    /// The program's own login. The program runs on the host and its tools in the sandbox.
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
