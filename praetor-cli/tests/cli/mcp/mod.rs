//! `praetor mcp`. `real_agents` has the official SDK and Claude Code as its clients.

mod client;
mod plans;
mod queue;
mod reading;

use serde_json::{Value, json};

use self::client::Client;
use crate::fixture::*;

/// An object's keys, sorted.
fn keys(value: &Value) -> String {
    let mut keys: Vec<_> = value.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort_unstable();
    keys.join(" ")
}

#[test]
fn every_version_of_the_protocol_gets_the_same_tools() {
    let project = Project::empty();
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/mcp.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut client = Client::with(&project, &["mcp", "-vvv"], version);
        assert_eq!(client.greeting["protocolVersion"], version);
        assert_eq!(client.greeting["serverInfo"]["name"], "praetor");
        let listed = client.ask("tools/list", json!({}));
        let lines = listed["result"]["tools"].as_array().unwrap().iter().map(|tool| {
            let schema = &tool["inputSchema"];
            format!("{} {} of: {}\n", tool["name"], schema["required"], keys(&schema["properties"]))
        });
        let tools = lines.collect::<String>().replace('"', "");
        assert_eq!(tools.lines().count(), 31);
        for name in tools.lines().filter_map(|line| line.split(' ').next()) {
            assert!(manual.contains(&format!("`{name}`")), "docs/mcp.md lacks `{name}`");
        }
        insta::allow_duplicates!(insta::assert_snapshot!("tools", tools));
        assert_eq!(client.leave(), Some(0));
    }
}

#[test]
fn a_client_steers_a_loop_in_another_process() {
    let project = Project::new();
    project.task("a", json!({"run": project.pause("a")}));
    project.task("b", json!({"run": "true"}));
    let (running, mut client) = (crate::live::serve(&project, &[]), Client::of(&project));
    project.reached("a");
    client.ok("pause_dispatch", json!({}));
    let live = client.ok("runtime_status", json!({}))["runtime"].take();
    assert_eq!((&live["paused"], &live["sessions"][0]["task"]), (&json!(true), &json!("a")));
    project.task("c", json!({"depends_on": ["a"]}));
    assert_eq!(client.ok("tell_task", json!({"task_id": "c", "text": "Hello."})), "Told c");
    client.fails("answer_task", json!({"task_id": "c", "text": "Yes."}), "waits for no answer");
    assert_eq!(client.ok("cancel_task", json!({"task_id": "a"}))["was"], "running");
    running.reached("[waiting]");
    assert_eq!(project.statuses(), "a=cancelled b=pending c=pending");
    client.ok("resume_dispatch", json!({}));
    crate::live::settles(&project, "a=cancelled b=done c=pending");
    crate::live::stop(running);
}

#[test]
fn a_wrong_request_gets_an_error_and_the_server_goes_on() {
    let project = Project::empty();
    let mut client = Client::of(&project);
    client.write("this is not JSON");
    assert_eq!(client.ask("tools/call", json!({"name": "nothing"}))["error"]["code"], -32602);
    assert_eq!(
        client.ask("resources/read", json!({"uri": "praetor://x"}))["error"]["code"],
        -32002
    );
    client.fails("list_tasks", json!({}), "no task queue");
    client.fails("list_tasks", json!({"repo_root": 7}), "wrong arguments");
    client.fails("list_tasks", json!({"repo_root": "missing"}), "missing");
    client.fails("add_task", json!({}), "missing field `title`");
    client.fails("add_task", json!({"title": " "}), "title");
    client.fails("add_task", json!({"title": "a", "verfy": "x"}), "unknown field `verfy`");
    client.fails("add_task", json!({"title": "a", "merge_strategy": "atuo"}), "`auto`");
    client.fails("add_task", json!({"title": "a", "depends_on": ["ghost"]}), "ghost");
    assert_eq!(client.ok("list_tasks", json!({})), json!([]));
    assert_eq!(client.ask("ping", json!({}))["result"], json!({}));
}

#[test]
fn config_set_refuses_what_only_the_user_may_set() {
    let project = Project::new();
    let (mut client, file) = (Client::of(&project), "../home/.praetor/config.toml");
    let before = project.read(file);
    let barred = [
        ("sandbox", "off"),
        ("allow_read", "/opt"),
        ("allow-host", "a.invalid"),
        ("pass-env", "CANARY"),
        ("claude-bin", "other"),
        ("ollama-url", "http://a.invalid"),
        ("endpoints.mine.url", "http://a.invalid"),
        ("hook", "/bin/true"),
        ("push", "true"),
    ];
    for (key, value) in barred {
        for scope in [json!(null), json!(".")] {
            let change = json!({"key": key, "value": value, "project": scope});
            client.fails("config_set", change, "only the user can set");
        }
    }
    assert_eq!(project.read(file), before);
    client.ok("config_set", json!({"key": "retry", "value": 2, "project": "."}));
    let shown = client.ok("config_show", json!({}));
    let row = shown.as_array().unwrap().iter().find(|row| row["Key"] == "retry").unwrap();
    assert_eq!([&row["Value"], &row["Source"]], ["2", "project"]);
    assert_eq!(keys(&row["Meta"]), "Category DefaultValue Description Key Type");
    let read = client.ask("resources/read", json!({"uri": "praetor://config"}));
    assert_eq!(read["result"]["contents"][0]["text"], shown.to_string());
    barred.iter().for_each(|(key, value)| drop(project.ok(&["config", "set", key, value])));
}

#[test]
fn exec_and_doctor_answer_as_the_commands_do() {
    let project = Project::new();
    // Nothing listens on a port that this test holds without listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = format!("http://{}", socket.local_addr().unwrap());
    let urls =
        ["openrouter", "ollama", "lmstudio"].map(|name| format!("{name}-url = '{closed}'\n"));
    project.settings(&urls.concat());
    let mut client = Client::of(&project);
    let answer = client.ok("exec", json!({"prompt": "hello", "provider": "mock"}));
    assert_eq!(keys(&answer), "cost_usd duration_s model output provider");
    assert_eq!(
        [&answer["output"], &answer["provider"]],
        ["The mock agent changed nothing.", "mock"]
    );
    client.fails("exec", json!({"prompt": "hello"}), "no-codex");
    client.fails("exec", json!({"prompt": "hello", "role": "reviewer"}), "unknown field `role`");
    let printed: Value = serde_json::from_str(&project.ok(&["doctor", "--json"]).stdout).unwrap();
    assert_eq!(client.ok("doctor", json!({})), printed);
}
