//! Tools that a model can call.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, ImageError, Launcher};

/// A function offered to the model.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Its name and arguments.
    fn spec(&self) -> ToolSpec;

    /// Runs it. The model chose `input`, so anything done with it belongs in `sandbox`.
    /// An `Err` goes back to the model and does not end the turn.
    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String>;

    /// Runs it for a caller that can pass images on. A tool that returns images implements this,
    /// and [`Tool::call`] with [`ToolOutput::into_text`].
    async fn call_with_images(
        &self,
        input: &Value,
        sandbox: &dyn Launcher,
    ) -> Result<ToolOutput, String> {
        self.call(input, sandbox).await.map(ToolOutput::from)
    }
}

/// The text and the images that a [`Tool`] returns.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The text, which names each image.
    pub text: String,
    /// The images.
    pub images: Vec<Image>,
}

impl ToolOutput {
    /// Adds an image and a line that names it, or else a line that says why it is not shown.
    pub fn push_image(&mut self, image: Result<Image, ImageError>) {
        let line = match image {
            Ok(image) => {
                let line = format!("[{image}]");
                self.images.push(image);
                line
            }
            Err(error) => format!("[{error}]"),
        };
        push_line(&mut self.text, &line);
    }

    /// The text, for a model that does not get the images.
    pub fn into_text(mut self) -> String {
        withdraw(&mut self.images, &mut self.text);
        self.text
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}

/// Removes the images, and says so in the text that came with them.
pub(crate) fn withdraw(images: &mut Vec<Image>, text: &mut String) {
    for image in images.drain(..) {
        push_line(text, &image.absence());
    }
}

fn push_line(text: &mut String, line: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(line);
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
    /// The images that the model sees beside the text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl ToolResult {
    /// Pairs an outcome with its call.
    pub fn new(id: impl Into<String>, outcome: Result<String, String>) -> Self {
        Self::with_images(id, outcome.map(ToolOutput::from))
    }

    /// Pairs an outcome that may hold images with its call.
    pub fn with_images(id: impl Into<String>, outcome: Result<ToolOutput, String>) -> Self {
        let failed = outcome.is_err();
        let ToolOutput { text, images } = outcome.unwrap_or_else(ToolOutput::from);
        Self { id: id.into(), output: text, failed, images }
    }
}
