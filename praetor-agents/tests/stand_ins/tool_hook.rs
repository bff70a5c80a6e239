//! The `PreToolUse` hook, by which both programs let the turn vet a tool call.

use praetor_turn::ToolRules;
use serde_json::{Value, json};

use crate::fixture::{Fixture, claude, codex, print};

fn hook_input(tool: &str) -> Value {
    json!({ "tool_name": tool, "tool_use_id": "a", "tool_input": { "command": "ls" } })
}

fn denial(tool: &str) -> Value {
    json!({ "hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": format!("this task does not allow the tool `{tool}`"),
    } })
}

fn without_shell(script: &str) -> Fixture {
    let mut fixture = Fixture::new(script);
    fixture.rules = ToolRules::default().deny("shell");
    fixture
}

#[tokio::test]
async fn claude_is_told_which_calls_are_denied() {
    for (tool, expected) in
        [("Bash", denial("Bash")), ("mcp__praetor__shell", denial("shell")), ("Read", json!({}))]
    {
        let request = json!({ "subtype": "hook_callback", "input": hook_input(tool) });
        let line = json!({ "type": "control_request", "request_id": "r", "request": request });
        let mut fixture = without_shell(&format!(
            "read -r initialize; read -r prompt\n{}head -n 1 > $LOG/answer\n{}",
            print(&[&line.to_string()]),
            print(&[r#"{"type":"result"}"#]),
        ));
        fixture.ask(&claude(), "go").await.unwrap();
        let answer: Value = serde_json::from_str(&fixture.read("answer")).unwrap();
        assert_eq!(answer["response"]["response"], expected, "{tool}");
    }
}

#[tokio::test]
async fn codex_is_told_which_calls_are_denied() {
    for (tool, expected) in [("Bash", denial("shell")), ("apply_patch", json!({}))] {
        let mut fixture = without_shell(&format!(
            "echo '{}' | sh -c \"$PRAETOR_HOOK\" > $LOG/answer\n{}",
            hook_input(tool),
            print(&[r#"{"type":"turn.completed"}"#]),
        ));
        fixture.ask(&codex(), "go").await.unwrap();
        let answer: Value = serde_json::from_str(&fixture.read("answer")).unwrap();
        assert_eq!(answer, expected, "{tool}");
        let is_reported = fixture.lines().contains(&r#"call shell {"command":"ls"}"#.into());
        assert_eq!(is_reported, tool == "Bash");
    }
}

#[tokio::test]
async fn a_program_that_skips_the_hook_is_stopped() {
    let mut fixture = without_shell(&print(&[
        r#"{"type":"assistant","message":{"content":[{"type":"tool_use","id":"a","name":"Read"}]}}"#,
        r#"{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a"}]}}"#,
        r#"{"type":"item.started","item":{"id":"1","type":"file_change"}}"#,
    ]));
    for error in [fixture.ask(&claude(), "go").await, fixture.ask(&codex(), "go").await] {
        assert!(error.unwrap_err().message.contains("does not show its tool calls"));
    }
}
