//! The tools that a model needs to work on code, for agents that bring none of their own.
//!
//! They touch files only by starting commands in the sandbox, so no path is ever opened with the
//! host's rights, and nothing here has to judge a path.

mod files;
mod shell;

use std::sync::Arc;

use praetor_turn::Tool;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::shell::run;

/// The longest output of a tool, in bytes. Claude Code swaps longer results for the path of a host
/// file.
pub(crate) const OUTPUT_LIMIT: usize = 30_000;

/// `read`, `write`, `edit`, `search` and `shell`.
pub(crate) fn built_in() -> Vec<Arc<dyn Tool>> {
    vec![
        Arc::new(files::Read),
        Arc::new(files::Write),
        Arc::new(files::Edit),
        Arc::new(shell::Search),
        Arc::new(shell::Shell),
    ]
}

pub(crate) fn schema(required: &[&str], properties: Value) -> Value {
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

pub(crate) fn arguments<'a, T: Deserialize<'a>>(input: &'a Value) -> Result<T, String> {
    T::deserialize(input).map_err(|error| format!("invalid arguments: {error}"))
}
