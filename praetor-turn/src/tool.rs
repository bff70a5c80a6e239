//! Tools that a model can call.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Launcher;

/// A function offered to the model.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name and arguments.
    fn spec(&self) -> ToolSpec;

    /// Runs it. The model chose `input`, so anything done with it belongs in `sandbox`.
    /// An `Err` goes back to the model and does not end the turn.
    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String>;
}

/// How a [`Tool`] is described to the model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that calls use.
    pub name: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema of its input.
    pub schema: Value,
}

impl ToolSpec {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), schema }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments.
    pub input: Value,
}

impl ToolCall {
    /// Describes a call.
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        Self { id: id.into(), name: name.into(), input }
    }

    /// `read`, `write`, `edit`, `search` or `shell`, if the tool is some agent's form of that.
    pub fn kind(&self) -> Option<&'static str> {
        crate::tool_rules::canonical_name(&self.name)
    }
}

/// What a [`ToolCall`] returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub id: String,
    /// The text that the model sees.
    pub output: String,
    /// Whether the tool failed.
    pub failed: bool,
}

impl ToolResult {
    /// Pairs an outcome with its call.
    pub fn new(id: impl Into<String>, outcome: Result<String, String>) -> Self {
        let failed = outcome.is_err();
        Self { id: id.into(), output: outcome.unwrap_or_else(|error| error), failed }
    }
}
