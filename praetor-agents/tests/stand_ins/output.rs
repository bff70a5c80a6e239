//! Programs that behave badly on their pipes. Both adapters share the code that meets them.

use praetor_turn::ErrorKind;

use crate::fixture::{Fixture, claude, codex, print};

const RESULT: &str = r#"printf '%s' '{"type":"result","result":"done"}'"#;

#[tokio::test]
async fn plain_text_and_a_clean_exit_is_a_reply() {
    let mut fixture = Fixture::new("echo one; echo warning >&2; echo '{\"two\": 2}'");
    assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "one\n{\"two\": 2}");
    assert_eq!(fixture.ask(&codex(), "go").await.unwrap(), "one\n{\"two\": 2}");
    assert!(fixture.lines().contains(&"note warning".into()));
}

#[tokio::test]
async fn an_exit_without_a_result_fails_with_the_last_words() {
    for script in [r#"echo '{"type":"new"}'; echo why >&2"#, "echo why; exit 4"] {
        let error = Fixture::new(script).ask(&claude(), "go").await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Failed);
        assert!(error.message.contains("without a result") && error.message.ends_with("why"));
    }
}

#[tokio::test]
async fn the_result_counts_and_not_the_exit_code_or_the_noise() {
    let noise = r#"printf '\377\0\033[2J\346\274\n{"type":"new"}\n{"type":"assistant","message":7}\n{"ty\n'"#;
    let mut fixture = Fixture::new(&format!("{noise}; {RESULT}; exit 1"));
    assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "done");
    assert_eq!(fixture.lines(), ["note \u{fffd}\0\x1b[2J\u{fffd}", "note {\"ty", "text done"]);
}

#[tokio::test]
async fn an_overlong_line_is_skipped() {
    let mut fixture = Fixture::new(&format!("head -c 67108865 /dev/zero; echo; {RESULT}"));
    assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "done");
    assert!(fixture.lines()[0].contains("skipped a line of 67108865 bytes"));
}

#[tokio::test]
async fn an_event_of_too_many_values_is_skipped() {
    let dense =
        r#"printf '{"type":"result","n":['; yes 0, | head -n 1000000 | tr -d '\n'; echo '0]}'"#;
    let mut fixture = Fixture::new(&format!("{dense}; {RESULT}"));
    assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "done");
    assert!(fixture.lines()[0].contains("over the limit of 1000000 JSON values"));
}

#[tokio::test]
async fn a_child_that_keeps_the_pipes_does_not_keep_the_turn() {
    // The children end when the scratch folder or their pipe does.
    for child in ["while [ -d $LOG ]; do sleep 1; done", "yes 'still here, and talking' >&2"] {
        let mut fixture = Fixture::new(&format!("{child} & {RESULT}"));
        assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "done");
    }
}

#[tokio::test]
async fn a_program_that_lingers_after_its_result_is_ended() {
    let mut fixture = Fixture::new(&format!("{RESULT}; echo; exec sleep 100000"));
    assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "done");
}

#[tokio::test]
async fn a_long_prompt_arrives_whole_or_is_refused_before_starting() {
    // It fills both of its output pipes before it reads.
    let flood = "head -c 300000 /dev/zero; head -c 300000 /dev/zero >&2; cat > $LOG/stdin";
    let prompt = "/漢 \"@x\"\n".repeat(200_000);
    assert!(prompt.len() >= 2_000_000);

    let mut fixture = Fixture::new(flood);
    fixture.ask(&claude(), &prompt).await.unwrap();
    let sent: serde_json::Value = serde_json::from_str(&fixture.read("stdin")).unwrap();
    assert!(sent["message"]["content"] == *prompt);
    assert_eq!(sent["client_composed"], true);

    let mut fixture = Fixture::new(flood);
    let error = fixture.ask(&codex(), &prompt).await.unwrap_err();
    assert!(error.kind == ErrorKind::Overflow && error.message.contains("1048576"), "{error}");
    assert!(!fixture.root.path().join("args").exists());

    // Codex counts characters, not bytes.
    let (mut fixture, prompt) = (Fixture::new(flood), "漢".repeat(700_000));
    fixture.ask(&codex(), &prompt).await.unwrap();
    assert!(fixture.read("stdin").trim_end() == prompt);
}

#[tokio::test]
async fn a_usage_limit_is_no_answer_whatever_the_exit_code() {
    let notice = "Claude AI usage limit reached|77";
    let result = |text| format!(r#"{{"type":"result","subtype":"success","result":"{text}"}}"#);
    let event =
        r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":77}}"#;
    let error = format!(r#"{{"type":"error","message":"{notice}"}}"#);
    let cases: [(&dyn praetor_turn::Agent, _); 5] = [
        (&claude(), print(&[notice])),
        (&claude(), print(&[&result(notice)])),
        (&claude(), print(&[event, &result("You've hit your limit")])),
        (&codex(), print(&[&error, r#"{"type":"turn.completed"}"#])),
        (&codex(), format!("echo '{notice}' >&2; exit 1")),
    ];
    for (agent, script) in cases {
        let error = Fixture::new(&script).ask(agent, "go").await.unwrap_err();
        let seconds = error.resets_at.map(|at| at.duration_since(std::time::UNIX_EPOCH).unwrap());
        assert_eq!((error.kind, seconds.map(|it| it.as_secs())), (ErrorKind::RateLimit, Some(77)));
    }
    // Past its limit, an account with extra usage goes on working.
    let mut fixture = Fixture::new(&print(&[event, &result("Done.")]));
    assert_eq!(fixture.ask(&claude(), "go").await.unwrap(), "Done.");
}
