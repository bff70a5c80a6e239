//! A script's functions, as tools for a model.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;
use praetor_turn::{Journal, Launcher, Subject, Tool, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bridge::{self, Bridge};
use crate::worker::Worker;
use crate::{Registration, ScriptError};

/// The longest name of a tool. Providers allow 64 characters, and agent programs add a prefix for
/// the MCP server.
const NAME_LIMIT: usize = 48;
/// The longest output of a tool. Agent programs replace a longer one with the path of a file.
const OUTPUT_LIMIT: usize = 29_000;

#[derive(Debug, Deserialize)]
pub(crate) struct Definition {
    pub(crate) name: String,
    description: String,
    schema: Value,
}

impl Definition {
    /// The name, in the characters that every provider allows.
    pub(crate) fn wire_name(&self) -> String {
        self.name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    }

    pub(crate) fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.wire_name(), &self.description, self.schema.clone())
    }
}

pub(crate) fn check_names(path: &Path, all: &[Registration]) -> Result<(), ScriptError> {
    let mut taken = HashMap::new();
    for (registration, tool) in all.iter().filter_map(|known| Some((known, known.tool.as_ref()?))) {
        let (name, wire) = (&tool.name, tool.wire_name());
        let message = if wire.len() > NAME_LIMIT || !wire.starts_with(char::is_alphabetic) {
            format!("a tool's name starts with a letter and has {NAME_LIMIT} characters at most")
        } else if let Some(other) = taken.insert(wire.to_lowercase(), name) {
            format!("the tools `{other}` and `{name}` are both `{wire}` to a model; rename one")
        } else {
            continue;
        };
        return Err(registration.locate_error(ScriptError::new(path, message)));
    }
    Ok(())
}

/// One tool, for one turn.
pub(crate) struct ScriptTool {
    worker: Arc<Worker>,
    index: usize,
    spec: ToolSpec,
    subject: Subject,
    journal: Arc<dyn Journal>,
    calls: AtomicU32,
}

impl ScriptTool {
    pub(crate) fn new(
        worker: Arc<Worker>,
        index: usize,
        spec: ToolSpec,
        subject: Subject,
        journal: Arc<dyn Journal>,
    ) -> Self {
        Self { worker, index, spec, subject, journal, calls: AtomicU32::new(1) }
    }
}

#[async_trait]
impl Tool for ScriptTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        let number = self.calls.fetch_add(1, Ordering::Relaxed);
        let place = format!("tool {}, call {number}{}", self.spec.name, bridge::fingerprint(input));
        let bridge = Bridge::new(&self.worker.script, place, &self.subject, &*self.journal)
            .with_launchers(Some(sandbox), None);
        let outcome = self.worker.call(self.index, json!({ "input": input }), bridge).await;
        let outcome = outcome.map_err(|error| error.to_string())?;
        match (outcome.refusal, outcome.output.filter(|output| !output.is_empty())) {
            (Some(reason), _) => Err(reason),
            (None, Some(output)) => Ok(bridge::shortened(&output, OUTPUT_LIMIT)),
            (None, None) => Ok("[no output]".into()),
        }
    }
}
