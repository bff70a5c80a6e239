//! Claude Code with an API key.

use std::time::{Duration, SystemTime};

use praetor_turn::{ErrorKind, Usage, Usd};

use crate::fixture::{Fixture, ID, claude, print};

const INIT: &str = r#"{"type":"system","subtype":"init","session_id":"$ID"}"#;

#[tokio::test]
async fn events_become_the_turn() {
    let mut fixture = Fixture::new(&print(&[
        INIT,
        r#"{"type":"assistant","message":{"content":[{"type":"text","text":"looking"}]}}"#,
        r#"{"type":"assistant","message":{"content":[{"type":"tool_use","id":"a","name":"Bash","input":{"command":"ls"}}]}}"#,
        r#"{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a","content":"no","is_error":true}]}}"#,
        r#"{"type":"result","result":"done","total_cost_usd":9,"model_usage_since_last_result":{"m":{"inputTokens":10,"cacheReadInputTokens":5,"outputTokens":2,"costUSD":0.5}}}"#,
    ]));
    assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "done");
    let expected = ["text looking", r#"call Bash {"command":"ls"}"#, "failed no", "text done"];
    assert_eq!(fixture.lines(), expected);
    let spent = Usage::tokens(15, 2).with_cached(5).with_cost(Usd::from_dollars(0.5));
    assert_eq!(*fixture.log.usage.lock().unwrap(), [spent]);
    assert!(fixture.read("args").contains("--model some-model"));
}

#[tokio::test]
async fn the_key_goes_to_the_route_and_the_program_gets_a_placeholder() {
    for (name, header) in
        [("ANTHROPIC_API_KEY", "x-api-key"), ("ANTHROPIC_AUTH_TOKEN", "authorization")]
    {
        let mut fixture = Fixture::new("");
        fixture.host.set("ANTHROPIC_API_KEY", "");
        fixture.host.set(name, "canary");
        fixture.host.set("ANTHROPIC_BASE_URL", "https://gateway.invalid/prefix/");
        fixture.ask(&claude(), "go").await.unwrap();

        let route = fixture.sandbox.routes.lock().unwrap().remove(0);
        assert_eq!((&*route.secret, &*route.header), ("canary", header));
        assert_eq!(route.upstream, "https://gateway.invalid/prefix");
        let search = br#"{"tools":[{"type":"web_search_20250305"}]}"#;
        assert!(route.inspector.unwrap().request("/v1/messages", search).is_err());
        let env = fixture.read("env");
        assert!(env.contains(&format!("{name}=placeholder")) && !env.contains("canary"));
    }
}

#[tokio::test]
async fn its_own_instructions_file_comes_first() {
    let mut fixture = Fixture::new("cat > $LOG/stdin");
    fixture.instructions.push(("AGENTS.md".into(), "for-any".repeat(50_000)));
    fixture.ask(&claude(), "go").await.unwrap();
    assert!(fixture.read("stdin").contains(&fixture.instructions[0].1));
    fixture.instructions.push(("CLAUDE.md".into(), "for-claude".into()));
    fixture.ask(&claude(), "go").await.unwrap();
    assert!(
        fixture.read("stdin").contains("for-claude") && !fixture.read("stdin").contains("for-any")
    );
}

#[tokio::test]
async fn a_failed_turn_is_resumed_and_a_lost_one_is_told_again() {
    let lost = r#"{"type":"result","subtype":"error_during_execution","is_error":true}"#;
    let mut fixture = Fixture::new(&format!(
        "cat > $LOG/stdin\ncase $* in *--resume*) if [ -e lost ]; then {} exit; fi; esac\n{}\
         grep -q feedback $LOG/stdin && {}",
        print(&[lost]),
        print(&[INIT]),
        print(&[r#"{"type":"result","result":"ok"}"#]),
    ));
    fixture.ask(&claude(), "the task").await.unwrap_err();
    fixture.ask(&claude(), "feedback 1").await.unwrap();
    assert!(fixture.read("args").ends_with(&format!("--resume {ID}\n")));
    assert!(!fixture.read("stdin").contains("the task"));

    std::fs::write(fixture.sandbox.folder.join("lost"), "").unwrap();
    fixture.ask(&claude(), "feedback 2").await.unwrap();
    let told = fixture.read("stdin");
    assert!(["the task", "feedback 1", "feedback 2"].iter().all(|part| told.contains(part)));
}

#[tokio::test]
async fn failures_are_classified() {
    let limit =
        r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":77}}"#;
    let billing = r#"{"type":"assistant","error":"billing_error"}"#;
    for (before, fields, kind) in [
        (INIT, r#""api_error_status":401"#, ErrorKind::Auth),
        (billing, r#""api_error_status":400"#, ErrorKind::Auth),
        (limit, r#""api_error_status":429"#, ErrorKind::RateLimit),
        (INIT, r#""api_error_status":529"#, ErrorKind::Transient),
        (
            INIT,
            r#""api_error_status":400,"terminal_reason":"prompt_too_long""#,
            ErrorKind::Overflow,
        ),
        (INIT, r#""api_error_status":400"#, ErrorKind::Failed),
    ] {
        let result = format!(
            r#"{{"type":"result","subtype":"success","is_error":true,"result":"why",{fields}}}"#
        );
        let error =
            Fixture::new(&print(&[before, &result])).ask(&claude(), "go").await.unwrap_err();
        assert!(error.kind == kind && error.message.ends_with("`claude` failed: why"), "{error:?}");
        let reset = SystemTime::UNIX_EPOCH + Duration::from_secs(77);
        assert_eq!(error.resets_at, (kind == ErrorKind::RateLimit).then_some(reset));
        assert_eq!(error.hint.is_some(), matches!(kind, ErrorKind::Auth | ErrorKind::Overflow));
    }
}

#[tokio::test]
async fn a_structured_answer_is_the_reply_and_words_stand_in_for_a_missing_one() {
    for (structured, reply) in [(r#"{"a": [1]}"#, r#"{"a":[1]}"#), ("null", "words")] {
        let result =
            format!(r#"{{"type":"result","result":"words","structured_output":{structured}}}"#);
        let mut fixture = Fixture::new(&print(&[&result]));
        fixture.schema = Some(serde_json::json!({ "type": "object" }));
        assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), reply);
        assert!(fixture.read("args").contains(r#"--json-schema {"type":"object"}"#));
    }
}

#[tokio::test]
async fn a_failure_without_a_status_is_classed_by_its_name_or_its_words() {
    for (name, words, kind) in [
        ("overloaded", "no", ErrorKind::Transient),
        ("oauth_org_not_allowed", "no", ErrorKind::Auth),
        ("model_not_found", "no", ErrorKind::Unavailable),
        ("unknown", "You have reached your specified API usage limits.", ErrorKind::Auth),
    ] {
        let mut fixture = Fixture::new(&print(&[
            INIT,
            &format!(r#"{{"type":"assistant","error":"{name}"}}"#),
            &format!(r#"{{"type":"result","is_error":true,"result":"{words}"}}"#),
        ]));
        assert_eq!(fixture.ask(&claude(), "go").await.unwrap_err().kind, kind, "{name}");
    }
}
