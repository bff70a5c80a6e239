//! How a tool is declared: its schema comes from the type of its arguments.

use std::pin::Pin;

use praetor_core::{Error, ErrorKind, Result, Task};
use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::Call;

/// Every tool takes the project's folder under either name.
const FOLDER_ARGUMENTS: [&str; 2] = ["project_dir", "repo_root"];

type Work = Pin<Box<dyn Future<Output = Result<Answer>> + Send>>;

pub(super) struct Tool {
    pub(super) name: &'static str,
    description: &'static str,
    schema: JsonObject,
    read_only: bool,
    handler: Box<dyn Fn(Call, Value) -> Result<Work> + Send + Sync>,
}

/// The arguments of a tool that has none of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoArguments {}

/// A tool's result: one block of text.
pub(super) struct Answer {
    pub(super) text: String,
    pub(super) failed: bool,
}

impl Answer {
    pub(super) fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), failed: false }
    }

    pub(super) fn json(value: impl Serialize) -> Result<Self> {
        Ok(Self::text(serde_json::to_string(&value).map_err(std::io::Error::from)?))
    }

    pub(super) fn failed(self, failed: bool) -> Self {
        Self { failed, ..self }
    }
}

impl Tool {
    pub(super) fn new<A, F>(
        name: &'static str,
        handler: fn(Call, A) -> F,
        description: &'static str,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        let mut schema = schemars::schema_for!(A).to_value();
        let description_of_folder =
            "The project's folder, if not the one that the server was started for";
        schema["properties"][FOLDER_ARGUMENTS[0]] =
            json!({"type": "string", "description": description_of_folder});
        schema["properties"][FOLDER_ARGUMENTS[1]] =
            json!({"type": "string", "description": "Another name for project_dir"});
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.retain(|key, _| !matches!(key.as_str(), "$schema" | "title" | "description"));
        let handler = move |call, arguments| -> Result<Work> {
            Ok(Box::pin(handler(call, serde_json::from_value(arguments).map_err(wrong_arguments)?)))
        };
        Self { name, description, schema, read_only: false, handler: Box::new(handler) }
    }

    pub(super) fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    pub(super) fn listing(&self) -> model::Tool {
        model::Tool::new(self.name, self.description, self.schema.clone())
            .with_annotations(ToolAnnotations::new().read_only(self.read_only))
    }

    pub(super) fn call(&self, mut call: Call, mut arguments: JsonObject) -> Work {
        // Clients send null for what they leave out.
        arguments.retain(|_, value| !value.is_null());
        let folders = FOLDER_ARGUMENTS.map(|name| arguments.remove(name));
        let start = || {
            if arguments.contains_key("may_change") {
                return Err(Task::may_change_refusal());
            }
            if let Some(folder) = folders.into_iter().flatten().next() {
                call.set_folder(
                    &serde_json::from_value::<String>(folder).map_err(wrong_arguments)?,
                );
            }
            (self.handler)(call, arguments.into())
        };
        start().unwrap_or_else(|error| Box::pin(async { Err(error) }))
    }
}

fn wrong_arguments(why: serde_json::Error) -> Error {
    Error::new(ErrorKind::Usage, format!("wrong arguments: {why}"))
}

/// Each fault with its place and its remedy.
pub(super) fn explain(error: &Error) -> String {
    let lines = error.all().take(100).map(|error| match error.hint().filter(|h| !h.is_empty()) {
        Some(hint) => format!("{error}; {}", hint.trim_end()),
        None => error.to_string(),
    });
    praetor_core::printable(&lines.collect::<Vec<_>>().join("\n"))
}
