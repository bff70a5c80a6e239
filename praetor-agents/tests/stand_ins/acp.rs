//! ACP programs that misbehave in ways which the real ones cannot be made to.

use praetor_agents::{AcpAgent, Recipe};
use praetor_turn::{Agent, ErrorKind, Usage};
use serde_json::json;

use crate::fixture::{Fixture, print};

const GREETING: &str = r#"{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}"#;
const SESSION: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}"#;

/// The stand-in goes by this name too.
fn agent() -> AcpAgent {
    AcpAgent::new(Recipe::new("claude"))
}

fn says(text: &str) -> String {
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "text": text } });
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "update": update } })
        .to_string()
}

fn ends(fields: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":2,{fields}}}"#)
}

#[tokio::test]
async fn fragments_make_the_answer_and_the_programs_own_requests_are_declined() {
    let read = r#"{"jsonrpc":"2.0","id":2,"method":"fs/read_text_file","params":{"path":"/a"}}"#;
    let end =
        ends(r#""result":{"stopReason":"end_turn","usage":{"inputTokens":9,"outputTokens":1}}"#);
    let lines = [GREETING, &says("history"), SESSION, &says("all "), read, &says("done"), &end];
    let mut fixture = Fixture::new(&format!("{}cat > $LOG/stdin", print(&lines)));
    assert_eq!(fixture.ask(&agent(), "the task").await.unwrap(), "all done");
    assert_eq!(*fixture.log.usage.lock().unwrap(), [Usage::tokens(9, 1)]);
    assert!(fixture.read("stdin").contains("-32601"));

    // It did not say that it can load a session.
    fixture.ask(&agent(), "feedback").await.unwrap();
    assert!(fixture.read("stdin").contains("the task") && !fixture.read("stdin").contains("/load"));
}

#[tokio::test]
async fn only_the_end_of_a_turn_is_success_and_no_count_is_not_free() {
    for (fields, kind) in [
        (r#""result":{"stopReason":"refusal"}"#, ErrorKind::Failed),
        (r#""result":{"stopReason":"max_tokens"}"#, ErrorKind::Overflow),
        (r#""result":null"#, ErrorKind::Failed),
        (r#""error":{"code":-32000}"#, ErrorKind::Auth),
        (r#""error":{"code":429}"#, ErrorKind::RateLimit),
        (r#""method":"leaving""#, ErrorKind::Failed),
    ] {
        let mut fixture = Fixture::new(&print(&[GREETING, SESSION, &ends(fields)]));
        assert_eq!(fixture.ask(&agent(), "go").await.unwrap_err().kind, kind, "{fields}");
        assert_eq!(fixture.log.usage.lock().unwrap()[0].cost, None);
    }
    for script in ["echo usage: ...".into(), print(&[&GREETING.replace(":1}", ":2}")])] {
        let error = Fixture::new(&script).ask(&agent(), "go").await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable);
    }
}

#[tokio::test]
async fn a_program_that_never_asked_its_provider_did_not_succeed() {
    let end = ends(r#""result":{"stopReason":"end_turn"}"#);
    let mut fixture = Fixture::new(&print(&[GREETING, SESSION, &says("too long for me"), &end]));
    fixture.host.set("KIMI_MODEL_API_KEY", "canary");
    let error = fixture.ask(&AcpAgent::kimi().program("claude"), "go").await.unwrap_err();
    assert_eq!(error.message, "`kimi` never asked its provider. too long for me");
    assert!(!fixture.read("env").contains("canary"));
}

#[tokio::test]
async fn a_login_reaches_the_sandbox_only_if_it_is_exposed() {
    let mut fixture = Fixture::new("cat ~/.copilot/config.json > $LOG/login");
    let copilot = || AcpAgent::copilot().program("claude");
    let missing = copilot().expose_login(true).probe(&fixture.host).await.unwrap_err();
    assert!(missing.message.contains("no login"));
    let folder = fixture.root.path().join("host-home/.copilot");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("config.json"), "canary-file").unwrap();
    fixture.host.set("COPILOT_GITHUB_TOKEN", "canary-token");

    let refusal = fixture.ask(&copilot(), "go").await.unwrap_err();
    assert!(refusal.kind == ErrorKind::Auth && refusal.hint.unwrap().contains("expose-login"));
    assert!(!fixture.root.path().join("args").exists());

    let exposed = copilot().expose_login(true);
    assert_eq!(exposed.probe(&fixture.host).await.unwrap().auth.unwrap(), "exposed-login");
    fixture.ask(&exposed, "go").await.unwrap_err();
    assert!(fixture.read("login") == "canary-file" && fixture.read("env").contains("canary-token"));
}
