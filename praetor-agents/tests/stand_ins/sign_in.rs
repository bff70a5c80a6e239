//! Finding the program, and choosing between its login and a key.

use praetor_agents::{Auth, ClaudeCodeAgent, CodexAgent};
use praetor_turn::{Agent, ErrorKind};

use crate::fixture::{Fixture, print};

/// Answers either program's question about its login with yes.
pub(crate) const LOGGED_IN: &str = r#"case $* in
    *"auth status") echo '{"loggedIn": true}'; exit ;;
    "login status") echo 'Logged in using ChatGPT' >&2; exit ;;
    --version) exit ;;
    exec-server*) exec cat ;;
esac
"#;

fn both(auth: Auth) -> [Box<dyn Agent>; 2] {
    [Box::new(ClaudeCodeAgent::new().auth(auth)), Box::new(CodexAgent::new().auth(auth))]
}

#[tokio::test]
async fn the_way_to_sign_in_follows_from_what_there_is() {
    let (local, remote) = ("http://127.0.0.1:1", "https://gateway.invalid");
    for (auth, script, key, url, expected) in [
        ("auto", LOGGED_IN, "key", "", Some("login")),
        ("auto", LOGGED_IN, "key", local, Some("login")),
        ("auto", LOGGED_IN, "key", remote, Some("api-key")),
        ("auto", "cat; echo done", "key", "", Some("api-key")),
        ("auto", "exit 1", " ", "", None),
        ("login", "exit 1", "key", "", None),
        ("api-key", LOGGED_IN, "key", "", Some("api-key")),
        ("api-key", LOGGED_IN, "", "", None),
    ] {
        let mut fixture = Fixture::new(script);
        for vendor in ["ANTHROPIC", "OPENAI"] {
            fixture.host.set(&format!("{vendor}_API_KEY"), key);
            fixture.host.set(&format!("{vendor}_BASE_URL"), url);
        }
        for agent in both(auth.parse().unwrap()) {
            match agent.probe(&fixture.host).await {
                Ok(needs) => assert_eq!(needs.auth.as_deref(), expected, "{auth} {script} {url}"),
                Err(error) => {
                    assert_eq!((error.kind, expected), (ErrorKind::Auth, None));
                    assert!(error.hint.is_some());
                }
            }
        }
    }
    assert!("key".parse::<Auth>().unwrap_err().contains("api-key"));
}

#[tokio::test]
async fn with_a_login_the_program_is_asked_once_and_never_gets_the_key() {
    for (agent, key) in both(Auth::Auto).iter().zip(["canary-a", "canary-o"]) {
        let mut fixture = Fixture::new(&format!("{LOGGED_IN}env > $LOG/turn-env; echo $PWD"));
        agent.probe(&fixture.host).await.unwrap();
        assert!(!fixture.read("env").contains(key));
        assert!(fixture.ask(&**agent, "go").await.unwrap().ends_with("/host"));
        assert!(!fixture.read("turn-env").contains(key));
        assert_eq!(fixture.read("args").matches("status").count(), 1);
        assert!(fixture.sandbox.routes.lock().unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_login_is_not_sent_to_the_gateway_of_a_key() {
    for (agent, name) in both(Auth::Login).iter().zip(["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"]) {
        let mut fixture = Fixture::new(&format!("{LOGGED_IN}echo \"$*\"; env"));
        for (url, used) in [("https://gateway.invalid", false), ("http://localhost:1", true)] {
            fixture.host.set(name, url);
            assert_eq!(fixture.ask(&**agent, "go").await.unwrap().contains(url), used, "{url}");
        }
    }
}

#[tokio::test]
async fn a_program_is_found_with_its_companions_or_missed_with_a_hint() {
    let fixture = Fixture::new("");
    let bin = fixture.root.path().join("bin");
    std::fs::write(bin.join("codex-code-mode-host"), "").unwrap();
    let needs = CodexAgent::new().probe(&fixture.host).await.unwrap();
    assert_eq!(needs.programs[0], bin.join("codex"));
    assert!(needs.programs[1].ends_with("codex-code-mode-host"));

    for name in ["no-such-program".into(), bin.join("codex-code-mode-host"), bin] {
        let error = CodexAgent::new().program(name).probe(&fixture.host).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable);
        assert!(error.hint.unwrap().contains("@openai/codex"));
    }
}

#[tokio::test]
async fn a_tool_outside_the_sandbox_stops_the_turn() {
    let [claude, codex] = both(Auth::Login);
    let call = r#"{"type":"assistant","message":{"content":[{"type":"tool_use","id":"a","name":"Read"}]}}"#;
    let result =
        r#"{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a"}]}}"#;
    let offered = r#"{"type":"system","subtype":"init","tools":["mcp__praetor__read","Bash"]}"#;
    let server = r#"{"type":"item.started","item":{"type":"mcp_tool_call","tool":"theirs"}}"#;
    // The stand-in never connects to the server in the sandbox, so this ran somewhere else.
    let command = r#"{"type":"item.started","item":{"type":"command_execution"}}"#;
    for (agent, lines, tool) in [
        (&claude, &[offered][..], "Bash"),
        (&claude, &[call, result], "Read"),
        (&codex, &[server], "theirs"),
        (&codex, &[command], "command_execution"),
    ] {
        let mut fixture = Fixture::new(&format!("{LOGGED_IN}{}exec sleep 100000", print(lines)));
        agent.probe(&fixture.host).await.unwrap();
        let error = fixture.ask(&**agent, "go").await.unwrap_err();
        assert!(
            error.message.contains(&format!("`{tool}` does not run in the sandbox")),
            "{error}"
        );
    }
}
