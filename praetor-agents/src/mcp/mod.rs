//! The server side of the Model Context Protocol, as far as offering tools goes.
//!
//! It answers single messages, which arrive over HTTP or wrapped in an agent program's own stream.

mod http;

use std::sync::Arc;

use praetor_turn::{Image, Launcher, Tool, ToolOutput};
use serde_json::{Value, json};

pub(crate) use self::http::{HeldCall, ToolServer};

/// The server's name, which programs put in front of its tools' names.
pub(crate) const SERVER: &str = "praetor";

/// The name of one of our tools, without the prefix that a program gives it.
pub(crate) fn our_name(name: &str) -> Option<&str> {
    name.strip_prefix("mcp__")?.strip_prefix(SERVER)?.strip_prefix("__")
}

/// The name that the turn knows a tool by: ours lose their prefix, and others stay as they are.
pub(crate) fn without_prefix(name: &str) -> &str {
    our_name(name).unwrap_or(name)
}

/// Answers one JSON-RPC message, running a tool in `sandbox` if it asks for that.
pub(crate) async fn answer(
    message: &Value,
    tools: &[Arc<dyn Tool>],
    sandbox: &dyn Launcher,
) -> Value {
    let params = &message["params"];
    let result = match message["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
        }),
        "tools/list" => json!({ "tools": tools.iter().map(describe).collect::<Vec<_>>() }),
        "tools/call" => {
            let outcome = match tools.iter().find(|tool| params["name"] == tool.spec().name) {
                Some(tool) => tool.call_with_images(&params["arguments"], sandbox).await,
                None => Err(format!("there is no tool named {}", params["name"])),
            };
            let failed = outcome.is_err();
            json!({ "content": content(&outcome.unwrap_or_else(ToolOutput::from)), "isError": failed })
        }
        method if method == "ping" || method.starts_with("notifications/") => json!({}),
        method => {
            let error = json!({ "code": -32601, "message": format!("unknown method `{method}`") });
            return json!({ "jsonrpc": "2.0", "id": message["id"], "error": error });
        }
    };
    // Claude Code's control protocol needs an answer with an id even for a notification.
    json!({ "jsonrpc": "2.0", "id": message.get("id").unwrap_or(&json!(0)), "result": result })
}

fn content(output: &ToolOutput) -> Vec<Value> {
    let text = json!({ "type": "text", "text": output.text });
    [text].into_iter().chain(output.images.iter().map(image_block)).collect()
}

/// An image as content, in the form that the Agent Client Protocol shares.
pub(crate) fn image_block(image: &Image) -> Value {
    json!({ "type": "image", "mimeType": image.media_type(), "data": image.base64() })
}

fn describe(tool: &Arc<dyn Tool>) -> Value {
    let spec = tool.spec();
    json!({ "name": spec.name, "description": spec.description, "inputSchema": spec.schema })
}
