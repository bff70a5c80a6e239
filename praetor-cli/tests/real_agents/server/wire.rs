//! A step as the events that each provider would stream. `tag` goes into the reply, as its text or
//! as the id of its call, and so comes back in every later request.

use serde_json::{Value, json};

use super::Step;

pub(super) fn anthropic(request: &Value, step: &Step, tag: &str) -> Vec<Value> {
    let offered = request["tools"].as_array().unwrap();
    let own_tools = offered.iter().any(|tool| tool["name"] == "Bash");
    let call = match step {
        Step::Shell(command) if own_tools => Some(("Bash", json!({ "command": command }))),
        Step::Shell(command) => Some(("mcp__praetor__shell", json!({ "command": command }))),
        Step::Write(path, line) if own_tools => {
            Some(("Write", json!({ "file_path": path, "content": format!("{line}\n") })))
        }
        Step::Write(path, line) => {
            Some(("mcp__praetor__write", json!({ "path": path, "content": format!("{line}\n") })))
        }
        Step::ReadInProcess(path) => Some(("Read", json!({ "file_path": path }))),
        _ => None,
    };
    let (block, delta, stop) = match call {
        Some((name, input)) => (
            json!({ "type": "tool_use", "id": tag, "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": tag }),
            "end_turn",
        ),
    };
    let message = json!({
        "id": format!("msg_{tag}"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": { "input_tokens": 50, "output_tokens": 0 },
    });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({
            "type": "message_delta",
            "delta": { "stop_reason": stop },
            "usage": { "output_tokens": 5 },
        }),
        json!({ "type": "message_stop" }),
    ]
}

pub(super) fn openai(_: &Value, step: &Step, tag: &str) -> Vec<Value> {
    let custom = |name: &str, input: String| json!({ "type": "custom_tool_call", "call_id": tag, "name": name, "input": input });
    let item = match step {
        // Current models reach their tools through JavaScript, which a second program runs.
        Step::Shell(command) => {
            let input = json!({ "cmd": command, "yield_time_ms": 30_000 });
            let pragma = r#"// @exec: {"yield_time_ms": 60000}"#;
            custom("exec", format!("{pragma}\ntext((await tools.exec_command({input})).output)"))
        }
        Step::Write(path, line) => custom(
            "apply_patch",
            format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"),
        ),
        Step::ReadInProcess(path) => json!({
            "type": "function_call",
            "call_id": tag,
            "name": "view_image",
            "arguments": json!({ "path": path }).to_string(),
        }),
        _ => json!({
            "type": "message",
            "role": "assistant",
            "content": [{ "type": "output_text", "text": tag }],
        }),
    };
    let usage = json!({ "input_tokens": 50, "output_tokens": 5, "total_tokens": 55 });
    vec![
        json!({ "type": "response.created", "response": { "id": "resp" } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": "resp", "usage": usage } }),
    ]
}
