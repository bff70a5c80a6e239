//! Programs that the user declares, and logins that cannot be kept from tasks.

use serde_json::json;

use crate::fixture::http::{Listener, Response};
use crate::fixture::{AUTO, Project, confining_levels, has_program};

#[test]
fn a_declared_command_gets_the_whole_prompt_and_its_feedback() {
    let project = Project::new();
    project.write("AGENTS.md", "rules-of-the-project");
    project.commit();
    let script = "[ -e first ] && cat > second || cat > first; echo \"said with $0 $MOOD\"";
    project.settings(&format!(
        "[programs.mine]\ncommand = ['sh', '-c', {script:?}, '{{model}}']\nenv = ['MOOD=a=b']\n"
    ));
    let body: String = (0..200_000).map(|number| format!("w{number:08}.")).collect();
    project
        .task("a", json!({"agent": "mine", "body": body, "verify": "test -e second", "retry": 1}));
    project.ok(&[AUTO, &["--model", "chosen"]].concat());

    for (name, has_feedback) in [("first", false), ("second", true)] {
        let told = project.landed(name);
        assert!(told.contains(&body) && told.contains("rules-of-the-project"));
        assert_eq!(told.contains("# Current request"), has_feedback);
    }
    project.ok(&["logs", "a"]).says("said with chosen a=b");
}

#[test]
fn a_declared_command_that_fails_fails_its_task_with_its_last_words() {
    let project = Project::new();
    project.settings("[programs.mine]\ncommand = ['sh', '-c', 'echo out of ideas >&2; exit 7']\n");
    project.task("a", json!({"agent": "mine"}));
    project.praetor(AUTO).exits(3);
    assert_eq!(project.statuses(), "a=failed");
    project.ok(&["show", "a"]).says("exit status: 7").says("out of ideas");
}

#[test]
fn a_declared_commands_key_stays_outside_and_its_requests_are_counted() {
    if has_program("curl").is_none() || confining_levels().is_empty() {
        return;
    }
    let server = Listener::start(|request| match request.credential() {
        "canary-key" => {
            Response::json(200, json!({"usage": {"prompt_tokens": 900, "completion_tokens": 1}}))
        }
        _ => Response::json(401, json!({})),
    });
    let mut project = Project::new();
    let ask = r#"curl -s -H "authorization: Bearer $KEY" -d '{}' "$URL/chat/completions""#;
    project.settings(&format!(
        "[programs.mine]\ncommand = ['sh', '-c', {:?}]\nenv = ['URL={{url}}', 'KEY={{key}}']\n\
         url = 'http://{}'\napi-key-env = 'MY_KEY'\n",
        format!("env > seen; {ask}; {ask}; true"),
        server.address
    ));
    project.task("a", json!({"agent": "mine"}));
    project.praetor(AUTO).exits(1).says("set MY_KEY");

    project.set("MY_KEY", "canary-wrong");
    project.praetor(&["exec", "--agent", "mine", "go"]).says("401").says("check the key in MY_KEY");
    project.set("MY_KEY", "canary-key");
    project
        .praetor(&["exec", "--agent", "mine", "--task-token-budget", "500", "go"])
        .says("901 of 500");
    project.ok(AUTO);
    let seen = project.landed("seen");
    assert!(seen.contains("KEY=praetor-") && !seen.contains("canary"), "{seen}");
}

#[test]
fn a_faulty_declaration_is_named_with_its_place() {
    let project = Project::new();
    for (text, said) in [
        ("mine]\nmodel = 'm'", "has no `command`"),
        ("mine]\ncomand = 'x'", "did you mean `command`"),
        ("mine]\ncommand = 'x'\nprotocol = 'mcp'", "must be `acp` or `stdin`"),
        ("mine]\ncommand = 'x'\nenv = ['A']", "NAME=VALUE"),
        ("mine]\ncommand = ['x', '{url}']", "needs `mine.url`"),
        ("mine]\ncommand = 'x'\nurl = 'http://a.invalid'", "put `{url}` and `{key}`"),
        ("mine]\ncommand = ['x', '{url}{key}']\nurl = 'http://a.invalid'\nwire = 'w'", "`chat`"),
        ("ollama]\ncommand = 'x'", "ollama"),
    ] {
        project.settings(&format!("[programs.{text}\n"));
        project.praetor(&["run"]).exits(1).says(said).says("config.toml:");
    }
}

#[test]
fn a_repository_can_neither_declare_a_program_nor_expose_a_login() {
    let project = Project::new();
    project.write("../home/.gemini/oauth_creds.json", "canary-token");
    project.settings("gemini-bin = 'true'");
    let text = "expose-login = ['gemini']\n[programs.mine]\ncommand = 'true'\n";
    project.write(".praetor/config.toml", text);
    for (agent, said) in [("mine", "unknown agent"), ("gemini", "has no API key")] {
        project.task("a", json!({"agent": agent}));
        project.praetor(&["run"]).says(said).omits("exposed-login");
    }
    project.settings(&format!("gemini-bin = 'true'\n{text}"));
    project.praetor(&["run"]).says("exposed-login").says("Agent Client Protocol");
}
