//! The providers that the user's own ACP programs are set up for.

pub(super) mod copilot;
pub(super) mod gemini;
pub(super) mod kimi;
pub(super) mod opencode;

use praetor_turn::AgentError;
use serde_json::Value;

use crate::account::{Account, Launch, Provider, Sources, refusal};

/// Reads a program's account. It is given the turn's model, which may choose the provider.
pub(super) type Read = fn(Sources<'_>, Option<&str>) -> Result<Account, AgentError>;

fn account(with_key: Result<(Provider, Launch), AgentError>, model: Option<&str>) -> Account {
    let (with_login, model) = (Ok(Launch::default()), model.map(Into::into));
    Account { with_key, with_login, prefers_key: true, model, notices: Vec::new() }
}

fn no_key(program: &str, variable: &str) -> AgentError {
    refusal(
        format!("`{program}` has no API key, and a login of its own cannot be kept from tasks"),
        format!(
            "set {variable}; or, to let every task read the login, list `{program}` in the \
             setting `expose-login`"
        ),
    )
}

/// The error for an exposed login, which would go past the provider that `source` chooses.
fn no_login(program: &str, source: &str) -> AgentError {
    refusal(
        format!("{source} sets `{program}` up for a provider that its login would go past"),
        format!("take `{program}` out of `expose-login`"),
    )
}

/// The headers in a table of a settings file.
fn headers(table: &Value) -> impl Iterator<Item = (String, String)> {
    let pairs = table.as_object().into_iter().flatten();
    pairs.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
}
