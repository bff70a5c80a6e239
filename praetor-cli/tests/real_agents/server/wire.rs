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
        Step::Answer(answer) => Some(("StructuredOutput", answer.clone())),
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

pub(super) fn openai(request: &Value, step: &Step, tag: &str) -> Vec<Value> {
    let custom = |name: &str, input: String| {
        let kind = "custom_tool_call";
        json!({ "type": kind, "call_id": tag, "name": name, "input": input })
    };
    let message = |text: &str| {
        let content = json!([{ "type": "output_text", "text": text }]);
        json!({ "type": "message", "role": "assistant", "content": content })
    };
    let function = |name: &str, input: Value| {
        let arguments = input.to_string();
        json!({ "type": "function_call", "call_id": tag, "name": name, "arguments": arguments })
    };
    let mut offered = request["tools"].as_array().into_iter().flatten();
    let direct = offered.any(|tool| tool["name"] == "exec_command");
    let command_input = |command| json!({ "cmd": command, "yield_time_ms": 30_000 });
    let item = match step {
        Step::Shell(command) if direct => function("exec_command", command_input(command)),
        // Current models reach their tools through JavaScript, which a second program runs.
        Step::Shell(command) => {
            let input = command_input(command);
            let pragma = r#"// @exec: {"yield_time_ms": 60000}"#;
            custom("exec", format!("{pragma}\ntext((await tools.exec_command({input})).output)"))
        }
        Step::Write(path, line) => custom(
            "apply_patch",
            format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"),
        ),
        Step::ReadInProcess(path) => function("view_image", json!({ "path": path })),
        Step::Answer(answer) => message(&format!("{answer:#}")),
        _ => message(tag),
    };
    let usage = json!({ "input_tokens": 50, "output_tokens": 5, "total_tokens": 55 });
    vec![
        json!({ "type": "response.created", "response": { "id": "resp" } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": "resp", "usage": usage } }),
    ]
}
