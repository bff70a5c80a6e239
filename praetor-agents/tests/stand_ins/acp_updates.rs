//! Updates that carry only what has changed, and the cost that a program reports.

use praetor_agents::{AcpAgent, Recipe};
use praetor_turn::layers::Layered;
use praetor_turn::{Budget, ErrorKind, ToolRules, Usage, Usd};
use serde_json::{Value, json};

use crate::fixture::{Fixture, print};

/// A program that can load its session, sends these messages after the prompt, and ends its turn.
fn script(messages: &[Value]) -> String {
    let answer = |id, result| json!({ "jsonrpc": "2.0", "id": id, "result": result });
    let start = [
        answer(0, json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}})),
        answer(1, json!({"sessionId": "s"})),
    ];
    let end = [answer(2, json!({"stopReason": "end_turn"}))];
    let lines: Vec<_> = start.iter().chain(messages).chain(&end).map(Value::to_string).collect();
    print(&lines.iter().map(String::as_str).collect::<Vec<_>>()) + "cat > $LOG/stdin"
}

fn agent() -> AcpAgent {
    AcpAgent::new(Recipe::new("claude"))
}

fn update(kind: &str, mut fields: Value) -> Value {
    (fields["sessionUpdate"], fields["toolCallId"]) = (kind.into(), "c".into());
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "update": fields } })
}

fn costs(amount: f64, currency: &str) -> Value {
    update(
        "usage_update",
        json!({"used": 9, "size": 99, "cost": {"amount": amount, "currency": currency}}),
    )
}

#[tokio::test]
async fn an_update_of_the_status_alone_keeps_the_output() {
    let content = json!([{"type": "content", "content": {"type": "text", "text": "the output"}}]);
    let mut fixture = Fixture::new(&script(&[
        update("tool_call", json!({"title": "Look", "kind": "read", "status": "in_progress"})),
        update("tool_call_update", json!({ "content": content })),
        update("tool_call_update", json!({"status": "completed"})),
    ]));
    fixture.ask(&agent(), "go").await.unwrap();
    assert!(fixture.log.lines.lock().unwrap().contains(&"result the output".into()));
}

#[tokio::test]
async fn a_call_is_vetted_under_its_corrected_kind() {
    let options = json!([{"optionId": "yes", "kind": "allow_once"}, {"optionId": "no", "kind": "reject_once"}]);
    let correction = json!({"kind": "execute", "rawInput": {"command": "ls"}});
    for (later, mut asked, choice) in [
        (json!({}), json!({}), "yes"),
        (correction.clone(), json!({}), "no"),
        (json!({}), correction, "no"),
    ] {
        asked["toolCallId"] = "c".into();
        let params = json!({ "toolCall": asked, "options": options });
        let mut fixture = Fixture::new(&script(&[
            update(
                "tool_call",
                json!({"title": "Look", "kind": "read", "rawInput": {"command": ""}}),
            ),
            update("tool_call_update", later),
            json!({"jsonrpc": "2.0", "id": 7, "method": "session/request_permission", "params": params}),
            update("agent_message_chunk", json!({"content": {"text": "So."}})),
        ]));
        fixture.rules = ToolRules::default().deny("shell");
        fixture.ask(&agent(), "go").await.unwrap();
        assert!(fixture.read("stdin").contains(&format!(r#""optionId":"{choice}""#)), "{params}");
        let calls = fixture.log.lines.lock().unwrap().join("\n");
        assert_eq!(calls.contains(r#"call shell {"command":"ls"}"#), choice == "no", "{calls}");
    }
}

#[tokio::test]
async fn a_sessions_total_cost_is_counted_once_and_only_in_dollars() {
    let says = update("agent_message_chunk", json!({"content": {"text": "So."}}));
    let mut conversation = Default::default();
    for (totals, currency, expected) in [
        ([0.25, 0.5], "USD", Some(0.5)),
        ([0.5, 0.75], "USD", Some(0.25)),
        ([0.125, 0.25], "USD", Some(0.25)),
        ([1.0, 2.0], "EUR", None),
    ] {
        let [first, second] = totals.map(|total| costs(total, currency));
        let mut fixture = Fixture::new(&script(&[first, says.clone(), second]));
        fixture.conversation = conversation;
        fixture.ask(&agent(), "go").await.unwrap();
        let spent: Usage = fixture.log.usage.lock().unwrap().iter().copied().sum();
        assert_eq!(spent.cost, expected.map(Usd::from_dollars), "{totals:?}");
        conversation = fixture.conversation;
    }
}

#[tokio::test]
async fn a_reported_cost_lets_a_budget_stop_the_program() {
    let call = update("tool_call", json!({"title": "Look", "kind": "read"}));
    let mut fixture = Fixture::new(&script(&[costs(2.0, "USD"), call]));
    let budget = Budget::new("task").dollars(Some(Usd::from_dollars(1.0)));
    let error = fixture.ask(&Layered::new(agent()).within(budget), "go").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Budget);
}
