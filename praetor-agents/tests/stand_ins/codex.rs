//! Codex with an API key.

use praetor_turn::{ErrorKind, Usage};
use serde_json::json;

use crate::fixture::{Fixture, ID, claude, codex, print};

const THREAD: &str = r#"{"type":"thread.started","thread_id":"$ID"}"#;
const STARTED: &str = r#"{"type":"turn.started"}"#;

#[tokio::test]
async fn events_become_the_turn() {
    let mut fixture = Fixture::new(&print(&[
        THREAD,
        STARTED,
        r#"{"type":"error","message":"Reconnecting"}"#,
        r#"{"type":"item.started","item":{"id":"1","type":"command_execution","command":"ls"}}"#,
        r#"{"type":"item.completed","item":{"id":"1","type":"command_execution","aggregated_output":"a","status":"completed"}}"#,
        r#"{"type":"item.completed","item":{"id":"2","type":"file_change","changes":[],"status":"failed"}}"#,
        r#"{"type":"item.completed","item":{"id":"3","type":"agent_message","text":"done"}}"#,
        r#"{"type":"turn.completed"}"#,
    ]));
    assert_eq!(fixture.ask(&codex(), "go").await.unwrap(), "done");
    let expected = [
        "note Reconnecting",
        r#"call shell {"command":"ls"}"#,
        "result a",
        r#"call apply_patch {"changes":[]}"#,
        "failed failed",
        "text done",
    ];
    assert_eq!(fixture.lines(), expected);
    assert_eq!(fixture.sandbox.routes.lock().unwrap()[0].secret, "canary-o");
    assert!(!fixture.read("env").contains("canary"));
}

#[tokio::test]
async fn a_resumed_turn_gets_fresh_settings_and_counts_only_its_own_tokens() {
    let mut fixture = Fixture::new(&format!(
        r#"cat > $LOG/stdin; cp $CODEX_HOME/config.toml $LOG; echo tampered > $CODEX_HOME/config.toml
        {}n=$(grep -c . $LOG/args)
        echo '{{"type":"turn.completed","usage":{{"input_tokens":'$n'00,"output_tokens":'$n'}}}}'"#,
        print(&[THREAD, STARTED])
    ));
    fixture.instructions =
        vec![("CLAUDE.md".into(), "other".into()), ("AGENTS.md".into(), "own".into())];
    fixture.ask(&codex(), "the task").await.unwrap();
    assert!(fixture.read("stdin").contains("\nown\n") && !fixture.read("stdin").contains("other"));
    fixture.ask(&codex(), "feedback").await.unwrap();
    assert_eq!(fixture.read("stdin"), "feedback\n");
    assert!(fixture.read("args").ends_with(&format!("--model some-model resume {ID} -\n")));
    assert!(fixture.read("config.toml").contains("http://broker.invalid"));
    assert_eq!(*fixture.log.usage.lock().unwrap(), [Usage::tokens(100, 1); 2]);
}

#[tokio::test]
async fn it_does_not_resume_what_is_not_its_thread() {
    let flag = r#"{"type":"thread.started","thread_id":"--last"}"#;
    let init = r#"{"type":"system","subtype":"init","session_id":"$ID"}"#;
    let mut fixture = Fixture::new(&format!("cat > $LOG/stdin\n{}", print(&[flag, init])));
    fixture.ask(&claude(), "the task").await.unwrap_err();
    for _ in 0..2 {
        fixture.ask(&codex(), "feedback").await.unwrap_err();
    }
    assert!(!fixture.read("args").contains("resume"));
    assert!(fixture.read("stdin").contains("the task"));
}

#[tokio::test]
async fn a_failed_turn_fails_even_with_a_clean_exit() {
    let failed = r#"{"type":"turn.failed","error":{"message":"unexpected status 401: no"}}"#;
    let mut fixture = Fixture::new(&print(&[THREAD, STARTED, failed]));
    let error = fixture.ask(&codex(), "go").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Auth);
    assert!(error.hint.unwrap().contains("OPENAI_API_KEY"));
}

#[tokio::test]
async fn a_structured_answer_loses_its_line_breaks_and_nothing_else() {
    for (said, reply) in [("{\n\"a\":1,\r\n\"a\":2}", r#"{"a":1,"a":2}"#), ("no\nJSON", "no\nJSON")]
    {
        let item = json!({ "type": "agent_message", "text": said });
        let message = json!({ "type": "item.completed", "item": item }).to_string();
        let mut fixture = Fixture::new(&print(&[&message, r#"{"type":"turn.completed"}"#]));
        assert_eq!(fixture.ask(&codex(), "go").await.unwrap(), said);
        fixture.schema = Some(json!({ "type": "object" }));
        assert_eq!(fixture.ask(&codex(), "go").await.unwrap(), reply);
    }
}
