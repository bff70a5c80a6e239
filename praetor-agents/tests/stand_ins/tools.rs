//! The tools that a program on the host calls in the sandbox, over its own pipes.

use std::fs;

use praetor_agents::ClaudeCodeAgent;
use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::sign_in::LOGGED_IN;

/// Sends each line of `$LOG/calls` and keeps the answer to it.
fn fixture() -> Fixture {
    Fixture::new(&format!(
        r#"{LOGGED_IN}read -r initialize; read -r prompt
        while IFS= read -r call <&3; do
            printf '%s\n' "$call"; IFS= read -r answer; printf '%s\n' "$answer"  >&4
        done 3< $LOG/calls 4> $LOG/answer
        echo '{{"type":"result"}}'"#
    ))
}

async fn call(fixture: &mut Fixture, name: &str, arguments: Value) -> Result<String, String> {
    let params = json!({ "name": name, "arguments": arguments });
    let message = json!({ "id": 1, "method": "tools/call", "params": params });
    let request = json!({ "subtype": "mcp_message", "message": message });
    let line = json!({ "type": "control_request", "request_id": "r", "request": request });
    fs::write(fixture.root.path().join("calls"), format!("{line}\n")).unwrap();
    fixture.ask(&ClaudeCodeAgent::new(), "go").await.unwrap();

    let answer: Value = serde_json::from_str(&fixture.read("answer")).unwrap();
    let result = &answer["response"]["response"]["mcp_response"]["result"];
    let text = result["content"][0]["text"].as_str().unwrap().to_owned();
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

#[tokio::test]
async fn files_are_written_edited_read_and_searched_in_the_sandbox() {
    let (fixture, path) = (&mut fixture(), "-a dir/$(x).txt");
    call(fixture, "write", json!({ "path": path, "content": "a\r\nb\r\nb\r\n" })).await.unwrap();

    let edit = |old| json!({ "path": path, "old": old, "new": "漢\nc" });
    assert!(call(fixture, "edit", edit("b")).await.unwrap_err().contains("2 times"));
    assert!(call(fixture, "edit", edit("z")).await.unwrap_err().contains("does not occur"));
    call(fixture, "edit", edit("a\nb")).await.unwrap();
    assert_eq!(fs::read_to_string(fixture.sandbox.folder.join(path)).unwrap(), "漢\r\nc\r\nb\r\n");

    let window = json!({ "path": path, "offset": 2, "limit": 1 });
    assert_eq!(call(fixture, "read", window).await.unwrap(), "2\tc\n");
    let found = call(fixture, "search", json!({ "pattern": "^(c|z)", "glob": "*.txt" })).await;
    assert_eq!(found.unwrap(), format!("./{path}:2:c\r\n"));
    assert_eq!(fs::read_dir(&fixture.host.folder).unwrap().count(), 0);
}

#[tokio::test]
async fn what_goes_wrong_is_told_to_the_model() {
    let fixture = &mut fixture();
    for (name, arguments, cause) in [
        (
            "shell",
            json!({ "command": "mkfifo f; echo a; echo b >&2; exit 3" }),
            "a\nb\n[exit status: 3]",
        ),
        ("shell", json!({ "command": "exec sleep 100000", "timeout": 1 }), "stopped after 1 s"),
        ("read", json!({ "path": "f" }), "no such regular file"),
        ("read", json!({ "file_path": "f" }), "invalid arguments"),
        ("search", json!({ "pattern": "(" }), "grep"),
        ("fetch", json!({}), "no tool named"),
    ] {
        let error = call(fixture, name, arguments).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn long_output_keeps_its_ends() {
    let fixture = &mut fixture();
    let command = "(echo first; yes 漢字 | head -n 50000; echo last) | tee long";
    let output = call(fixture, "shell", json!({ "command": command })).await.unwrap();
    assert!(output.starts_with("first\n") && output.ends_with("last\n"));
    assert!(output.contains("bytes left out") && output.len() < 30_000);
    let start = call(fixture, "read", json!({ "path": "long" })).await.unwrap();
    assert!(start.contains("read on with offset") && start.len() < 30_000);
}
