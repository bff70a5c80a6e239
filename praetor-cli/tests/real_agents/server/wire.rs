//! A step as the events that each provider would stream. `tag` goes into the reply, as its text or
//! as the id of its call, and so comes back in every later request.

use serde_json::{Value, json};

use super::Step;

pub(super) fn anthropic(request: &Value, step: &Step, tag: &str) -> Vec<Value> {
    let offered = request["tools"].as_array().unwrap();
    let own_tools = offered.iter().any(|tool| tool["name"] == "Bash" || tool["name"] == "Write");
    let ours = if let Step::Call(name, _) = step {
        // A plugin's server has a longer name.
        let mut names = offered.iter().filter_map(|tool| tool["name"].as_str());
        let found = names.find(|offer| offer.ends_with(&format!("_praetor__{name}")));
        found.map_or_else(|| format!("mcp__praetor__{name}"), Into::into)
    } else {
        String::new()
    };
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
        Step::Call(own @ ("Agent" | "Skill"), input) => Some((*own, input.clone())),
        Step::Call(_, input) => Some((&*ours, input.clone())),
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
            json!({ "type": "text_delta", "text": words(request, step, tag) }),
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
    // For some providers the tools are in a namespace at the start of the input.
    let lists = [&request["tools"], &request["input"][0]["tools"][0]["tools"]];
    let mut offered = lists.into_iter().filter_map(Value::as_array).flatten();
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
        Step::Call(name, input) => {
            custom("exec", format!("text(await tools.mcp__praetor__{name}({input}))"))
        }
        Step::ReadInProcess(path) => function("view_image", json!({ "path": path })),
        Step::Answer(answer) => message(&format!("{answer:#}")),
        _ => message(&words(request, step, tag)),
    };
    let usage = json!({ "input_tokens": 50, "output_tokens": 5, "total_tokens": 55 });
    vec![
        json!({ "type": "response.created", "response": { "id": "resp" } }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": { "id": "resp", "usage": usage } }),
    ]
}

/// The call that a step makes. A tool that is not offered is called all the same.
fn call<'a>(step: &Step, offered: impl Iterator<Item = &'a Value>) -> Option<(String, Value)> {
    let offered: Vec<_> = offered.collect();
    let find = |fits: &dyn Fn(&str) -> bool| {
        offered.iter().copied().find(|tool| fits(tool["name"].as_str().unwrap()))
    };
    let (tool, usual, mut input) = match step {
        Step::Shell(command) => {
            let tool = find(&|name| ["run_shell_command", "bash", "Bash"].contains(&name));
            (tool, "bash", json!({ "command": command }))
        }
        Step::Call(end, input) => {
            // Kimi writes one underscore for two.
            let ends = [end.to_string(), end.replace("__", "_")];
            let is_ours =
                |name: &str| name.contains("praetor") && ends.iter().any(|end| name.ends_with(end));
            (find(&|name| name == *end || is_ours(name)), *end, input.clone())
        }
        _ => return None,
    };
    let tool = tool.unwrap_or(&Value::Null);
    if tool["parameters"]["properties"].get("description").is_some() {
        input["description"] = "a step".into();
    }
    Some((tool["name"].as_str().unwrap_or(usual).into(), input))
}

fn words(request: &Value, step: &Step, tag: &str) -> String {
    match step {
        Step::Answer(answer) => answer.to_string(),
        Step::Finish if request.to_string().contains("`RESULT: PASS`") => {
            format!("{tag}\nRESULT: PASS")
        }
        _ => tag.into(),
    }
}

pub(super) fn chat(request: &Value, step: &Step, tag: &str) -> Vec<Value> {
    let offered = request["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]);
    let (delta, stop) = match call(step, offered) {
        Some((name, input)) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": tag, "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
        None => (json!({ "role": "assistant", "content": words(request, step, tag) }), "stop"),
    };
    let chunk = |choices: Value, usage: Value| {
        let model = &request["model"];
        json!({ "id": "c", "model": model, "choices": choices, "usage": usage })
    };
    let usage = json!({ "prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 55 });
    vec![
        chunk(json!([{ "index": 0, "delta": delta }]), Value::Null),
        chunk(json!([{ "index": 0, "delta": {}, "finish_reason": stop }]), Value::Null),
        chunk(json!([]), usage),
        "[DONE]".into(),
    ]
}

/// Calls have no ids here, so `tag` is said before them.
pub(super) fn gemini(request: &Value, step: &Step, tag: &str) -> Vec<Value> {
    let offered = request["tools"][0]["functionDeclarations"].as_array().into_iter().flatten();
    let last = match call(step, offered) {
        Some((name, args)) => json!({ "functionCall": { "name": name, "args": args } }),
        None => json!({ "text": "" }),
    };
    let first =
        json!({ "content": { "role": "model", "parts": [{ "text": words(request, step, tag) }] } });
    vec![json!({ "candidates": [first] }), gemini_end(last)]
}

/// With no model chosen, Gemini CLI first asks a small one how hard the task is.
pub(super) fn gemini_routing() -> Value {
    gemini_end(json!({ "text": r#"{"complexity_reasoning":"easy","complexity_score":1}"# }))
}

fn gemini_end(part: Value) -> Value {
    json!({
        "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }],
        "usageMetadata": { "promptTokenCount": 50, "candidatesTokenCount": 5 },
    })
}
