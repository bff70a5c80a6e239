//! A server's tools, as tools of the turn.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use praetor_turn::{Image, Launcher, Tool, ToolOutput, ToolSpec, async_trait};
use rmcp::model::{self, CallToolRequestParams, CallToolResult};
use serde_json::{Value, json};

use super::connection::{Connection, Failure};
use super::down::{Down, without_secrets};
use crate::base::{digest, locked};
use crate::config::{ToolServer, Transport};
use crate::model::EventKind;
use crate::steps::Port;
use crate::workspace::confine::Confined;

/// The longest result, in bytes. Agent programs replace a longer one with the path of a file, which
/// with a login is on the host.
const OUTPUT_LIMIT: usize = 29_000;

const END_YOUR_TURN: &str = "If you need this server and it stays down, end your turn. Your files are \
                             kept, and you go on once it is back.";
const NEXT_TURN: &str = "It starts again at your next turn. If you need it, end this turn without \
                         `RESULT: PASS`: your files are kept, and you go on at once.";

/// One server, for one turn.
pub(super) struct Server {
    pub(super) declared: ToolServer,
    /// `None` from when the connection broke until a remote server answers again.
    pub(super) connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// Why the server is down, if that is what the model was last told.
    pub(super) failure: Mutex<Option<Down>>,
    /// Whether it has given any result.
    pub(super) has_served: AtomicBool,
    pub(super) host: Arc<Confined>,
    pub(super) port: Arc<dyn Port>,
}

impl Server {
    async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, String> {
        let connection = self.connected().await?;
        let answer = connection.call(request, self.declared.timeout).await;
        *locked(&self.failure) = None;
        self.has_served.fetch_or(answer.is_ok(), Ordering::Relaxed);
        let down = match answer {
            Ok(result) => return Ok(result),
            Err(Failure::Rejected(words)) => return Err(words),
            Err(Failure::Down(down)) => down,
        };
        let mut current = self.connection.lock().await;
        // Of several calls that broke together, the first reports it.
        if current.take_if(|it| Arc::ptr_eq(it, &connection)).is_some() {
            self.report(&down);
        }
        drop((current, connection));
        if !self.is_local() {
            self.connected().await?;
        }
        let (name, how) = (&self.declared.name, down.how.clone());
        *locked(&self.failure) = Some(down);
        let next = if self.is_local() { NEXT_TURN } else { END_YOUR_TURN };
        Err(format!(
            "the MCP server {name} {how} during this call, which may or may not have taken effect. \
             {next}"
        ))
    }

    fn is_local(&self) -> bool {
        matches!(self.declared.transport, Transport::Local { .. })
    }

    /// The connection, which is opened again if it was a remote server's and has ended. A local one
    /// starts only before a turn. While an agent works it would load the task's code, and its writes
    /// could not be told from the agent's.
    async fn connected(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.connection.lock().await;
        if let Some(ended) = current.take_if(|it| it.client.is_transport_closed()) {
            let down = ended.diagnose("it closed the connection").await;
            self.report(&down);
            *locked(&self.failure) = Some(down);
        }
        if let Some(connection) = &*current {
            return Ok(Arc::clone(connection));
        }
        if self.is_local() {
            let down = locked(&self.failure).get_or_insert_with(|| Down::new("has ended")).clone();
            return Err(format!("{}\n{NEXT_TURN}", down.describe(&self.declared)));
        }
        let opened = Connection::open(&self.declared, &*self.host, &*self.host).await;
        *locked(&self.failure) = opened.as_ref().err().cloned();
        match opened {
            Ok(connection) => Ok(Arc::clone(current.insert(Arc::new(connection)))),
            Err(down) => Err(format!("{}\n{END_YOUR_TURN}", down.describe(&self.declared))),
        }
    }

    fn report(&self, down: &Down) {
        let message = down.describe(&self.declared);
        self.port.log().line(&format!("praetor: {message}"));
        self.port.emit(EventKind::Notice { message });
    }
}

pub(super) struct ServerTool {
    pub(super) server: Arc<Server>,
    /// What the server calls it.
    pub(super) own_name: String,
    pub(super) spec: ToolSpec,
}

impl ServerTool {
    pub(super) fn new(server: &Arc<Server>, tool: &model::Tool, name: String) -> Self {
        // Providers refuse a schema without these two.
        let mut schema = (*tool.input_schema).clone();
        schema.entry("type").or_insert(json!("object"));
        schema.entry("properties").or_insert(json!({}));
        let description = tool.description.as_deref().or(tool.title.as_deref());
        let description = description.filter(|it| !it.is_empty()).unwrap_or(&tool.name).to_owned();
        let spec =
            ToolSpec::new(name, without_secrets(&server.declared, description), schema.into());
        Self { server: Arc::clone(server), own_name: tool.name.to_string(), spec }
    }
}

#[async_trait]
impl Tool for ServerTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        self.call_with_images(input, sandbox).await.map(ToolOutput::into_text)
    }

    async fn call_with_images(
        &self,
        input: &Value,
        sandbox: &dyn Launcher,
    ) -> Result<ToolOutput, String> {
        let arguments = match input {
            Value::Object(arguments) => arguments.clone(),
            Value::Null => serde_json::Map::new(),
            _ => return Err("the arguments must be a JSON object".into()),
        };
        let request = CallToolRequestParams::new(self.own_name.clone()).with_arguments(arguments);
        let (mut output, has_failed) = match self.server.call(request).await {
            Ok(result) => (output_of(&result), result.is_error == Some(true)),
            Err(why) => (why.into(), true),
        };
        let text = without_secrets(&self.server.declared, std::mem::take(&mut output.text));
        output.text = shortened(text, sandbox).await;
        if has_failed { Err(output.into_text()) } else { Ok(output) }
    }
}

fn output_of(result: &CallToolResult) -> ToolOutput {
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    for block in result.content.iter().filter_map(|block| serde_json::to_value(block).ok()) {
        let inner = block.get("resource").unwrap_or(&block);
        let [kind, format, uri] =
            [&block["type"], &inner["mimeType"], &inner["uri"]].map(Value::as_str);
        match (inner["text"].as_str(), inner["data"].as_str().or(inner["blob"].as_str())) {
            (Some(text), _) => parts.push(text.to_owned()),
            (_, Some(data)) if format.is_some_and(|format| format.starts_with("image/")) => {
                images.push(Image::from_base64(uri.unwrap_or("the result"), data));
            }
            _ => {
                let facts: Vec<_> = [kind, format, uri].into_iter().flatten().collect();
                parts.push(format!("[not shown: {}]", facts.join(", ")));
            }
        }
    }
    // A server that has text as well repeats its structured result there.
    if result.content.iter().all(|block| block.as_text().is_none()) {
        parts.extend(result.structured_content.as_ref().map(Value::to_string));
    }
    let mut output = ToolOutput::from(parts.join("\n"));
    for image in images {
        output.push_image(image);
    }
    if output.text.is_empty() { "[no output]".to_owned().into() } else { output }
}

/// The start of a long result, and the name of a file in the sandbox that has all of it.
async fn shortened(text: String, sandbox: &dyn Launcher) -> String {
    if text.len() <= OUTPUT_LIMIT {
        return text;
    }
    let home = Path::new(sandbox.var("HOME").unwrap_or("/tmp".as_ref()));
    let file = home.join(format!("tool-results/{:.12}.txt", digest(text.as_bytes())));
    let rest = match sandbox.write_file(&file, text.as_bytes()).await {
        Ok(()) => format!("all of it is in {}", file.display()),
        Err(_) => "ask for less".into(),
    };
    let start = &text[..text.floor_char_boundary(OUTPUT_LIMIT)];
    format!("{start}\n[cut: the result has {} bytes; {rest}]", text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_content_is_shown_or_named() {
        let output = |result| output_of(&serde_json::from_value(result).unwrap());
        let pixel = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw==";
        let mixed = output(json!({"structuredContent": {"a": 1}, "content": [
            {"type": "text", "text": "one"},
            {"type": "resource", "resource": {"uri": "x:a", "text": "two"}},
            {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
            {"type": "image", "mimeType": "image/gif", "data": pixel},
        ]}));
        let lines =
            "one\ntwo\n[not shown: audio, audio/wav]\n[the result is an image of 1 by 1 pixels]";
        assert_eq!((&*mixed.text, mixed.images[0].base64()), (lines, pixel));
        assert_eq!(
            output(json!({"content": [], "structuredContent": {"a": 1}})).text,
            r#"{"a":1}"#
        );
        assert_eq!(output(json!({"content": []})).text, "[no output]");
    }
}
