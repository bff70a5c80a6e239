//! Turns a server's error into a message and a hint.

use praetor_turn::{AgentError, ErrorKind};

use super::RestAgent;
use super::service::Service;
use crate::failure::Failure;

/// How much of a server's message an error repeats.
const MAX_MESSAGE_BYTES: usize = 600;

impl Failure<'_> {
    pub(super) fn into_error(self, agent: &RestAgent, key: &str) -> AgentError {
        let mut text = self.message();
        if !key.is_empty() {
            text = text.replace(key, "[the key]");
        }
        let (kind, lower) = (self.kind(&text), text.to_lowercase());
        let quote = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
        // Errors from praetor's own broker start with this prefix.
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

    /// How many bytes of request would fit. Only llama.cpp gives the figures for this.
    fn room(&self) -> Option<usize> {
        let [context_window, tokens] =
            ["n_ctx", "n_prompt_tokens"].map(|key| self.error()[key].as_u64());
        (self.request_bytes as u64)
            .checked_mul(context_window?)?
            .checked_div(tokens?)?
            .try_into()
            .ok()
    }
}
