//! The formats in which programs talk to providers.

use std::str::FromStr;

use praetor_turn::Route;

/// The format of a provider's API. It decides which requests a program in the sandbox may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wire {
    /// Anthropic's Messages, at `/v1/messages` below the base URL, with the key in `x-api-key`.
    Anthropic,
    /// OpenAI's Responses, at `/responses`, with a bearer key.
    Responses,
    /// Chat completions, at `/chat/completions`, with a bearer key.
    Chat,
    /// Gemini's, below `/v1beta/models`, with the key in `x-goog-api-key`.
    Gemini,
}

impl Wire {
    /// A route for this format's model requests, and for no others.
    pub(crate) fn route(self, upstream: &str, key: &str) -> Route {
        let route = Route::new(upstream, key);
        let (route, paths): (_, &[_]) = match self {
            Self::Anthropic => {
                (route.in_header("x-api-key"), &["/v1/messages", "/v1/messages/count_tokens"])
            }
            Self::Responses => (route, &["/responses"]),
            Self::Chat => (route, &["/chat/completions"]),
            Self::Gemini => (
                route.in_header("x-goog-api-key"),
                &[
                    "/v1beta/models/*:streamGenerateContent",
                    "/v1beta/models/*:generateContent",
                    "/v1beta/models/*:countTokens",
                ],
            ),
        };
        paths.iter().fold(route, |route, path| route.allow("POST", path))
    }
}

/// From `anthropic`, `responses`, `chat` or `gemini`.
impl FromStr for Wire {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "anthropic" => Ok(Self::Anthropic),
            "responses" => Ok(Self::Responses),
            "chat" => Ok(Self::Chat),
            "gemini" => Ok(Self::Gemini),
            _ => {
                Err(format!("`{text}` is not one of `anthropic`, `responses`, `chat` and `gemini`"))
            }
        }
    }
}
