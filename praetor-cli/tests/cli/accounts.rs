//! What stops a program before any work: a provider that praetor cannot reach, or a version that is
//! too old. The programs are stand-ins; `real_agents` has the real ones reach their providers.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fixture::http::{Listener, Request, Response};
use crate::fixture::*;

const PROGRAMS: [&str; 6] = ["claude", "codex", "copilot", "gemini", "kimi", "opencode"];

/// Is logged in, and has the version in `$VERSION`.
const STAND_IN: &str = r#"#!/bin/sh
case $* in
--version) echo "${0##*/} ${VERSION:-99.0.0} (Claude Code)" ;;
*status) echo '{"loggedIn": true}'; echo 'Logged in' >&2 ;;
*) SIGNAL; echo '{"type":"result","result":"RESULT: PASS"}' ;;
esac
"#;

/// Every program has a key, and a task is waiting.
fn project() -> Project {
    let mut project = Project::new();
    let mut settings = String::new();
    for name in PROGRAMS {
        let script = STAND_IN.replace("SIGNAL", &project.signal("started"));
        project.write(&format!("../bin/{name}"), script);
        settings += &format!("{name}-bin = {:?}\n", project.outside("bin").join(name));
    }
    // `doctor` asks these too, and they must not be a server of this machine's.
    let nowhere = Listener::start(|_| Response::json(404, json!({}))).address;
    for name in ["openrouter", "ollama", "lmstudio"] {
        settings += &format!("{name}-url = 'http://{nowhere}'\n");
    }
    project.shell("chmod +x ../bin/*");
    project.settings(&settings);
    for start in ["ANTHROPIC", "OPENAI", "COPILOT_PROVIDER", "GEMINI", "KIMI_MODEL", "OPENCODE"] {
        project.set(&format!("{start}_API_KEY"), "canary-key");
    }
    project.set("COPILOT_PROVIDER_BASE_URL", format!("http://{nowhere}"));
    project.task("a", json!({}));
    project
}

#[track_caller]
fn is_stopped(project: &Project, program: &str, words: &[&str]) {
    let ran = project.praetor(&["run", "--agent", program]).exits(1).omits("canary");
    words.iter().fold(ran, |ran, words| ran.says(words));
    assert_eq!((project.statuses(), project.signal_count("started")), ("a=pending".into(), 0));
}

#[test]
fn a_provider_that_the_broker_cannot_reach_stops_the_run() {
    let project = project();
    let (claude, codex) = ("../home/.claude/settings.json", "../home/.codex/config.toml");
    let switch =
        |name: &str| json!({ "env": { format!("CLAUDE_CODE_USE_{name}"): "1" } }).to_string();
    let azure = "profile = 'work'\n[profiles.work]\nmodel_provider = 'azure'\n\
                 [model_providers.azure]\nenv_key = 'AZURE_KEY'";
    let vertex = r#"{"security": {"auth": {"selectedType": "vertex-ai"}}}"#;
    let kimi = "default_model = 'm'\nmodels.m.provider = 'p'\nproviders.p.type = 'vertexai'";
    let opencode = "../home/.config/opencode/opencode.json";
    for (program, file, text, words) in [
        ("claude", claude, &*switch("BEDROCK"), ["settings.json", "AWS_BEARER_TOKEN_BEDROCK"]),
        ("claude", "../home/.claude.json", &switch("VERTEX"), ["Vertex AI", "access token"]),
        ("claude", claude, &switch("FOUNDRY"), ["Foundry", "ANTHROPIC_FOUNDRY_API_KEY"]),
        ("claude", claude, &switch("ANTHROPIC_AWS"), ["on AWS", "--claude-auth login"]),
        ("claude", claude, "{\n\"env\": {\"canary", ["settings.json", "line 2"]),
        (
            "claude",
            claude,
            r#"{"apiKeyHelper": "echo canary; exit 3"}"#,
            ["apiKeyHelper", "failed"],
        ),
        ("codex", codex, azure, ["`azure`", "set AZURE_KEY"]),
        ("codex", codex, "model_provider = 'amazon-bedrock'", ["cannot sign", "Bedrock API key"]),
        ("codex", codex, "model_provider = 'typo'", ["`typo`", "not declared"]),
        ("gemini", "../home/.gemini/settings.json", vertex, ["Vertex AI", "GOOGLE_API_KEY"]),
        ("kimi", "../home/.kimi-code/config.toml", kimi, ["providers.p", "vertexai"]),
        ("opencode", opencode, r#"{"model": "azure/m"}"#, ["`azure`", "OPENCODE_BASE_URL"]),
    ] {
        project.write(file, text);
        is_stopped(&project, program, &words);
        project.write(file, "");
    }
    project.praetor(&["run", "--agent", "claude"]).says("signs in by login");
    assert!(project.signal_count("started") > 0);
}

#[test]
fn a_projects_provider_is_neither_used_nor_passed_over_in_silence() {
    let mut project = project();
    let bedrock = r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#;
    let gateway = r#"{"env": {"ANTHROPIC_BASE_URL": "https://canary.invalid"}}"#;
    for (program, file, text, name) in [
        ("claude", ".claude/settings.local.json", gateway, "ANTHROPIC_BASE_URL"),
        ("codex", ".codex/config.toml", "model_provider = 'azure'", "model_provider"),
        ("gemini", ".gemini/.env", "GOOGLE_GENAI_USE_VERTEXAI=true", "GOOGLE_GENAI_USE_VERTEXAI"),
        ("opencode", "opencode.json", r#"{"model": "azure/m"}"#, "`model`"),
        ("claude", ".claude/settings.json", bedrock, "CLAUDE_CODE_USE_BEDROCK"),
    ] {
        project.write(file, text);
        is_stopped(&project, program, &[file, name, "only from your own set-up"]);
        project.write(file, "");
    }
    project.write(".claude/settings.json", bedrock);
    project.set("CLAUDE_CODE_USE_BEDROCK", "0");
    project.praetor(&["run", "--agent", "claude"]).says("your own choice is used");
    assert!(project.signal_count("started") > 0);
}

#[test]
fn settings_that_may_hide_a_provider_or_show_a_secret_stop_the_run() {
    let mut project = project();
    project.write(".claude/settings.json", "<<<<<<< ours\n{}");
    is_stopped(&project, "claude", &["cannot tell whether", ".claude/settings.json"]);
    project.shell("rm .claude/settings.json; mkdir ~/.claude; ln -s gone ~/.claude/settings.json");
    is_stopped(&project, "claude", &["cannot tell whether", "home/.claude/settings.json"]);

    let gateway = "model_provider = 'g'\n[model_providers.g]\nrequires_openai_auth = true\n\
                   query_params = { subscription-key = 'canary' }";
    project.write("../home/.codex/config.toml", gateway);
    project.set("OPENAI_API_KEY", "");
    is_stopped(&project, "codex", &["`subscription-key`", "http_headers"]);
}

#[test]
fn a_program_that_is_too_old_fails_no_task() {
    let mut project = project();
    project.set("VERSION", "0.9.0");
    for program in PROGRAMS {
        is_stopped(&project, program, &["0.9.0 is too old", "npm install -g"]);
    }
    let reports = doctor(&project);
    for program in PROGRAMS {
        let report = reports.iter().find(|report| report["ID"] == program).unwrap();
        assert_eq!((&report["Status"], &report["Version"]), (&"fail".into(), &"0.9.0".into()));
    }
}

fn doctor(project: &Project) -> Vec<Value> {
    serde_json::from_str(&project.ok(&["doctor", "--json"]).omits("canary").stdout).unwrap()
}

#[test]
fn doctor_asks_each_provider_about_its_key_without_a_prompt() {
    let mut project = project();
    let seen = Arc::new(Mutex::new(Vec::<Request>::new()));
    let log = seen.clone();
    let server = Listener::start(move |request| {
        log.lock().unwrap().push(request.clone());
        let error = |status, text: &str| Response::json(status, json!({ "error": text }));
        match (request.path.split('/').nth(1).unwrap(), &*request.method) {
            ("down", _) => error(503, "down"),
            ("public", "GET") => Response::json(200, json!({})),
            ("bare", "GET") => error(404, "no list"),
            _ if request.credential() != "canary-good" => error(401, request.credential()),
            (_, "GET") => Response::json(200, json!({})),
            _ => error(400, "no prompt"),
        }
    });
    project
        .write("../home/.claude/settings.json", r#"{"apiKeyHelper": "echo $ANTHROPIC_API_KEY"}"#);
    for (place, key, status) in [
        ("usual", "canary-good", "pass"),
        ("usual", "canary-bad", "fail"),
        ("public", "canary-good", "pass"),
        ("public", "canary-bad", "fail"),
        ("bare", "canary-bad", "fail"),
        ("down", "canary-good", "warn"),
    ] {
        let url = format!("http://{}/{place}", server.address);
        for start in ["ANTHROPIC", "COPILOT_PROVIDER", "GEMINI", "KIMI_MODEL", "OPENCODE"] {
            project.set(&format!("{start}_API_KEY"), key);
            project.set(&format!("{}_BASE_URL", start.replace("GEM", "GOOGLE_GEM")), &url);
        }
        project.set("CODEX_API_KEY", key);
        project.write("../home/.codex/config.toml", format!("openai_base_url = '{url}'"));
        let reports = doctor(&project);
        for program in PROGRAMS {
            let report = reports.iter().find(|report| report["ID"] == program).unwrap();
            assert_eq!(report["Status"], status, "{place} {key}: {report}");
        }
    }
    assert!(seen.lock().unwrap().iter().all(|request| matches!(&*request.body, "" | "{}")));
    project.ok(&["doctor"]).says("cannot tell whether");
}

#[test]
fn a_clouds_name_for_a_model_has_that_models_price() {
    let usage = praetor_core::turn::Usage::tokens(1000, 1000);
    let cost = |model| praetor_agents::prices().cost(model, usage);
    for (at_cloud, model) in [
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        ("claude-haiku-4-5@20251001", "claude-haiku-4-5"),
        ("global.openai.gpt-5.5", "gpt-5.5"),
    ] {
        assert_eq!(cost(at_cloud).unwrap(), cost(model).unwrap());
    }
    assert_eq!(cost("openai.gpt-5.5-pro"), None);
}
