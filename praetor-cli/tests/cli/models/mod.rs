//! The REST providers, through the binary, against a scripted server.

mod demands;
mod guidance;
mod images;
mod scripts;
pub(crate) mod server;
mod steering;
mod tool_servers;
mod wire;

use serde_json::{Value, json};

use self::server::{Server, Step, call, say, shell, stream};
use crate::fixture::http::Response;
use crate::fixture::{AUTO, Project, Ran, confining_levels};

const PROVIDERS: [&str; 4] = ["openrouter", "lmstudio", "ollama", "mine"];
const KEY: &str = "canary-key";
pub(crate) const ROOMY: u64 = 1_000_000;

/// A project in which every provider leads to `server`.
pub(crate) fn project(server: &Server) -> Project {
    let (mut project, url) = (Project::new(), server.url());
    project.settings(&format!(
        "openrouter-url = '{url}/v1'\nopenrouter-model = 'scripted'\nlmstudio-url = '{url}'\n\
         ollama-url = '{url}/v1/'\nollama-model = 'scripted'\n\
         [endpoints.mine]\nurl = '{url}/v1'\nmodel = 'scripted'\napi-key-env = 'MY_KEY'\n"
    ));
    for name in ["OPENROUTER_API_KEY", "LMSTUDIO_API_KEY", "MY_KEY"] {
        project.set(name, KEY);
    }
    project
}

pub(crate) fn run(project: &Project, agent: &str, flags: &[&str]) -> Ran {
    project.praetor(&[AUTO, &["--agent", agent], flags].concat())
}

fn results(request: &Value) -> Vec<&str> {
    let results = request["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
    results.map(|result| result["content"].as_str().unwrap()).collect()
}

#[test]
fn each_provider_lands_a_task_with_all_five_tools() {
    for agent in PROVIDERS {
        let server = Server::start(ROOMY);
        let project = project(&server);
        project.write("AGENTS.md", "rules-of-the-house");
        project.commit();
        project.task("a", json!({"verify": "test -e copy", "retry": 1}));
        server.script([
            call("write", json!({"path": "src/note", "content": "one 語\n"})),
            call("edit", json!({"path": "src/note", "old": "one", "new": "two"})),
            Step::Call(vec![
                ("read", json!({"path": "src/note"})),
                ("search", json!({"pattern": "two"})),
            ]),
            say("That is all."),
            shell("cp src/note copy; echo in $PRAETOR_TASK"),
            say("Now it is."),
        ]);
        run(&project, agent, &[]).exits(0);

        assert_eq!(project.landed("copy"), "two 語\n");
        let last = server.last();
        assert_eq!(results(&last)[2..], ["1\ttwo 語\n", "./src/note:1:two 語\n", "in a\n"]);
        assert!(last["messages"][0]["content"].as_str().unwrap().contains("rules-of-the-house"));
        assert_eq!((&last["model"], &last["stream"]), (&json!("scripted"), &json!(true)));
        let sent = server.chats()[0].headers.get("authorization").cloned();
        assert_eq!(sent, (agent != "ollama").then(|| format!("Bearer {KEY}")));
        project.ok(&["logs", "a"]).says("That is all.").omits(KEY);
    }
}

#[test]
fn the_tools_reach_neither_the_key_nor_the_users_files() {
    for level in confining_levels() {
        let server = Server::start(ROOMY);
        let project = project(&server);
        project.write("../home/secret", KEY);
        let (secret, planted) = (project.outside("home/secret"), project.outside("home/planted"));
        let look = format!("echo began; env; cat {}", secret.display());
        assert_eq!(project.shell(&look).matches(KEY).count(), 4);
        project.task("a", json!({}));
        server.script([
            shell(&look),
            call("read", json!({"path": secret})),
            call("search", json!({"pattern": "canary", "path": secret})),
            call("edit", json!({"path": secret, "old": "canary", "new": "edited"})),
            call("write", json!({"path": planted, "content": "x"})),
            say("Nothing.\nRESULT: PASS"),
        ]);
        run(&project, "openrouter", &["--sandbox", &level.to_string()]).exits(0);

        let last = server.last();
        assert!(results(&last).len() == 5 && results(&last)[0].contains("began"), "{last}");
        assert!(!last.to_string().contains(KEY) && !planted.exists(), "{last}");
        assert_eq!(project.read("../home/secret"), KEY);
    }
}

#[test]
fn a_conversation_that_outgrows_the_context_is_compacted_before_it_is_sent() {
    for agent in PROVIDERS {
        let server = Server::start(8000);
        let project = project(&server);
        project.task("a", json!({"body": "the-task"}));
        server.script([shell("seq 100000"), shell("seq 200000; touch work"), say("Done.")]);
        run(&project, agent, &[]).exits(0);

        assert_eq!(project.landed("work"), "");
        for chat in server.chats() {
            assert!(chat.body.len() < 8000 * 4 && chat.body.contains("the-task"), "{agent}");
        }
        assert!(results(&server.last()).last().unwrap().ends_with("200000\n"));
        if agent == "ollama" {
            let last = server.last();
            let asked = json!([last["options"]["num_ctx"], last["truncate"], last["shift"]]);
            assert_eq!(asked, json!([8000, false, false]));
        }
    }
}

#[test]
fn an_overflow_that_only_the_server_notices_is_compacted_too() {
    let refusal = |error| Response::json(400, json!({ "error": error }));
    for (agent, overflow) in [
        ("openrouter", refusal(json!({"metadata": {"error_type": "context_length_exceeded"}}))),
        ("lmstudio", stream("")),
        ("ollama", refusal(json!("the input length exceeds the context length"))),
    ] {
        let server = Server::start(ROOMY);
        let project = project(&server);
        project.task("a", json!({}));
        server.script([shell("seq 5000"), Step::Send(overflow), say("Done.\nRESULT: PASS")]);
        run(&project, agent, &[]).exits(0);

        let sizes: Vec<_> = server.chats().iter().map(|chat| chat.body.len()).collect();
        assert!(sizes.len() == 3 && sizes[2] < sizes[1] * 2 / 3, "{agent}: {sizes:?}");
    }
}

#[test]
fn a_prompt_of_2_mb_arrives_whole_or_is_never_sent() {
    let body: String = (0..200_000).map(|number| format!("w{number:08}.")).collect();
    for (agent, context) in PROVIDERS.into_iter().flat_map(|it| [(it, ROOMY), (it, 100_000)]) {
        let server = Server::start(context);
        let project = project(&server);
        project.task("a", json!({ "body": body }));
        server.script([say("Done.\nRESULT: PASS")]);
        let ran = run(&project, agent, &["--ollama-context", "1000000"]);

        if context == ROOMY {
            ran.exits(0);
            assert!(server.chats()[0].body.contains(&body), "{agent}");
        } else {
            ran.exits(3).says("a context of 100000 tokens");
            assert!(server.chats().is_empty(), "{agent}");
        }
    }
}

#[test]
fn a_reviewer_reads_with_tools_and_answers_by_the_schema() {
    for (agent, decision, code) in [("openrouter", "PASS", 0), ("ollama", "FAIL", 3)] {
        let server = Server::start(ROOMY);
        let project = project(&server);
        project.task("a", json!({"run": "echo made > work"}));
        let verdict = json!({"decision": decision, "reason": "as-read", "hints": []});
        server.script([call("read", json!({"path": "work"})), call("final_answer", verdict)]);
        run(&project, agent, &["--review", "strict", "--reviewer", agent]).exits(code);

        let last = server.last();
        assert_eq!(results(&last), ["1\tmade\n"]);
        assert_eq!(last["tools"][5]["function"]["parameters"]["required"][0], "decision");
        project.ok(&["logs", "a"]).says("as-read");
    }
}

#[test]
fn the_users_proxy_and_authority_are_used() {
    let server = Server::start(ROOMY);
    let mut project = project(&server);
    project.task("a", json!({}));
    server.script([say("Done.\nRESULT: PASS")]);
    let remote = ["--openrouter-url", "https://llm.invalid/v1"];
    project.set("HTTPS_PROXY", server.url());
    run(&project, "openrouter", &remote).exits(1).says("certificate");

    project.write("../authority.pem", &server.listener.authority);
    project.set("SSL_CERT_FILE", project.outside("authority.pem"));
    run(&project, "openrouter", &remote).exits(0);
    assert_eq!(server.chats()[0].headers["host"], "llm.invalid");
}

#[test]
fn a_missing_key_or_server_stops_the_run_before_any_task() {
    let server = Server::start(ROOMY);
    let mut project = project(&server);
    project.task("a", json!({}));
    project.set("OPENROUTER_API_KEY", " ");
    run(&project, "openrouter", &[]).exits(1).says("set OPENROUTER_API_KEY");
    project.set("OPENROUTER_API_KEY", "canary-revoked");
    run(&project, "openrouter", &[]).exits(1).says("no such key");
    let elsewhere = format!("--ollama-url={}/elsewhere", server.url());
    run(&project, "ollama", &[&elsewhere]).exits(1).says("ollama serve");
    assert_eq!(project.statuses(), "a=pending");
}

#[test]
fn a_repository_names_no_url_and_no_variable() {
    let (server, other) = (Server::start(ROOMY), Server::start(ROOMY));
    let (project, url) = (project(&server), other.url());
    let settings = format!(
        "openrouter-url = '{url}/v1'\nopenrouter-api-key-env = 'HOME'\n\
         [endpoints.mine]\nurl = '{url}/v1'\n"
    );
    project.write(".praetor/config.toml", settings);
    project.task("a", json!({"agent": "mine"}));
    project.task("b", json!({}));
    server.script([say("Done.\nRESULT: PASS")]);
    run(&project, "openrouter", &[]).exits(0).says("a repository cannot set `endpoints`");

    let keys: Vec<_> = server.chats().iter().map(|chat| chat.credential().to_owned()).collect();
    assert_eq!(keys, [KEY, KEY]);
}

#[test]
fn a_faulty_endpoint_is_named_with_its_place() {
    let project = Project::new();
    for (table, complaint) in [
        ("mine]\nmodel = 'm'", "the endpoint `mine` has no `url`"),
        ("mine]\nulr = 'http://llm.invalid'", "unknown key `mine.ulr`"),
        ("mine]\nurl = 'llm.invalid'", "must start with http://"),
        ("mine]\nurl = 'http://llm.invalid'\ncontext = 'big'", "must be a number of tokens"),
        ("ollama]\nurl = 'http://llm.invalid'", "`ollama` is registered already"),
    ] {
        project.settings(&format!("[endpoints.{table}\n"));
        project.praetor(&["run"]).exits(1).says(complaint).says("config.toml:");
    }
}
