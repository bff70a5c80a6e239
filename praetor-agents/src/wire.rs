//! The formats in which programs talk to providers.

use std::str::FromStr;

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
    /// The paths of this format's model requests, and of no others. One that only counts tokens
    /// comes first, as a key is checked at the first.
    pub(crate) fn paths(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["/v1/messages/count_tokens", "/v1/messages"],
            Self::Responses => &["/responses"],
            Self::Chat => &["/chat/completions"],
            Self::Gemini => &[
                "/v1beta/models/*:countTokens",
                "/v1beta/models/*:streamGenerateContent",
                "/v1beta/models/*:generateContent",
            ],
        }
    }

    /// The path that lists the models.
    pub(crate) fn listing(self) -> &'static str {
        match self {
            Self::Anthropic => "/v1/models",
            Self::Responses | Self::Chat => "/models",
            Self::Gemini => "/v1beta/models",
        }
    }

    pub(crate) fn key_headers(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["x-api-key"],
            Self::Responses | Self::Chat => &["authorization"],
            Self::Gemini => &["x-goog-api-key"],
        }
    }

    /// The format that the end of a path shows, for a provider that serves several.
    pub(crate) fn of_path(path: &str) -> Option<Self> {
        let ends = [
            ("/messages", Self::Anthropic),
            ("/responses", Self::Responses),
            ("/chat/completions", Self::Chat),
            (":streamGenerateContent", Self::Gemini),
        ];
        ends.into_iter().find(|(end, _)| path.ends_with(end)).map(|(_, wire)| wire)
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
