//! Gateways and clouds, as the user's own settings for each program choose them.

use praetor_core::turn::ErrorKind;
use serde_json::{Value, json};

use crate::api_key::RANSACK;
use crate::library::Bench;
use crate::rig::{DAY, KEY, Mode, Rig, TOKEN};
use crate::server::Step::{Finish, GoDown, Send, Write};
use crate::server::{exception, shell};

in_modes!([
    claude_gateway, claude_bedrock, claude_mantle, claude_vertex, claude_foundry,
    codex_azure, codex_bedrock, gemini_vertex
]: a_task_goes_to_the_users_provider_and_sees_no_secret);
in_modes!([copilot_key, kimi_key, opencode_key]: another_format_is_reached);
in_modes!([claude_login, codex_login]: a_login_goes_through_the_gateway_that_is_set_up_for_it);
in_modes!([claude_key]:
    a_key_that_expires_is_fetched_again,
    on_request_the_program_signs_for_a_cloud_itself,
);
in_modes!([codex_key]: a_key_that_the_program_has_stored_comes_before_one_in_the_shell);
in_modes!([claude_bedrock]: an_exception_in_the_stream_gets_its_class);
in_modes!([opencode_key]: zen_is_asked_in_the_format_of_each_model);

/// The key of the account that the settings choose. The usual keys are set beside it.
const OWN_KEY: &str = "canary-key-own";
const HEADER: &str = "canary-key-header";

/// Writes the settings of the account that the mode names, and leaves an old login beside them.
pub(crate) fn set_up(rig: &mut Rig) {
    let url = format!("{}/own", rig.server.url());
    let claude = |mut env: Value| {
        env["ANTHROPIC_CUSTOM_HEADERS"] = format!("X-Team: blue\nX-Secret: {HEADER}").into();
        let model = if rig.mode.account == "gateway" { "haiku" } else { "own-model" };
        env["ANTHROPIC_DEFAULT_HAIKU_MODEL"] = "own-model".into();
        (".claude/settings.json", json!({ "env": env, "model": model }).to_string())
    };
    let (file, text) = match (rig.mode.program, rig.mode.account) {
        (_, "key" | "login") => return,
        ("claude", "gateway") => {
            claude(json!({ "ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": OWN_KEY }))
        }
        ("claude", "bedrock") => claude(json!({
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": url,
            "AWS_BEARER_TOKEN_BEDROCK": OWN_KEY,
            "ANTHROPIC_MODEL": "arn:aws:bedrock:eu-west-1:1:application-inference-profile/own-model",
        })),
        ("claude", "mantle") => claude(json!({
            "CLAUDE_CODE_USE_MANTLE": true,
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": url,
            "AWS_BEARER_TOKEN_BEDROCK": OWN_KEY,
        })),
        ("claude", "vertex") => claude(json!({
            "CLAUDE_CODE_USE_VERTEX": 1,
            "ANTHROPIC_VERTEX_BASE_URL": url,
            "ANTHROPIC_VERTEX_PROJECT_ID": "p",
            "CLOUD_ML_REGION": "global",
            "CLOUDSDK_AUTH_ACCESS_TOKEN": OWN_KEY,
            "ANTHROPIC_MODEL": "own-model@20260101",
        })),
        ("claude", _) => claude(json!({
            "CLAUDE_CODE_USE_FOUNDRY": "true",
            "ANTHROPIC_FOUNDRY_BASE_URL": url,
            "ANTHROPIC_FOUNDRY_API_KEY": OWN_KEY,
        })),
        ("codex", account) => {
            let (id, fields) = match account {
                "azure" => ("azure", "env_key = 'AZURE_KEY'\nquery_params.api-version = '7'"),
                _ => ("amazon-bedrock", "aws.region = 'eu-west-1'"),
            };
            rig.set("AZURE_KEY", OWN_KEY);
            rig.set("AWS_BEARER_TOKEN_BEDROCK", OWN_KEY);
            let text = format!(
                "model = 'own-model'\nmodel_provider = '{id}'\n[model_providers.{id}]\n\
                 base_url = '{url}'\nhttp_headers.X-Secret = '{HEADER}'\n{fields}\n"
            );
            (".codex/config.toml", text)
        }
        _ => {
            let variables = format!(
                "GOOGLE_VERTEX_BASE_URL={url}\nCLOUDSDK_AUTH_ACCESS_TOKEN={OWN_KEY}\n\
                 GOOGLE_CLOUD_PROJECT=p\nGOOGLE_CLOUD_LOCATION=global\n\
                 GEMINI_CLI_CUSTOM_HEADERS='X-Secret: {HEADER}'\n"
            );
            rig.write("../home/.gemini/.env", variables);
            rig.set("GEMINI_MODEL", "");
            let auth = json!({ "auth": { "selectedType": "vertex-ai" } });
            let settings = json!({ "security": auth, "model": { "name": "own-model" } });
            (".gemini/settings.json", settings.to_string())
        }
    };
    rig.write(&format!("../home/{file}"), text);
    rig.write(&rig.login_file(), rig.login(DAY));
}

fn a_task_goes_to_the_users_provider_and_sees_no_secret(mode: Mode) {
    let path = match (mode.program, mode.account) {
        ("claude", "bedrock") => {
            "/model/arn:aws:bedrock:eu-west-1:1:application-inference-profile%2Fown-model\
             /invoke-with-response-stream"
        }
        ("claude", "vertex") => {
            "/projects/p/locations/global/publishers/anthropic/models\
             /own-model@20260101:streamRawPredict"
        }
        ("claude", _) => "/v1/messages",
        ("codex", _) => "/responses",
        _ => {
            "/v1beta1/projects/p/locations/global/publishers/google/models\
             /own-model:streamGenerateContent"
        }
    };
    lands_through(&Rig::new(mode), path);
}

fn lands_through(rig: &Rig, path: &str) {
    rig.write("ransack", RANSACK);
    rig.commit();
    rig.scripted("a", json!({}), vec![shell("sh ransack > found"), Finish]);
    rig.run(&[]).exits(0).says("signs in by api-key").omits(KEY);

    assert_eq!(rig.landed("found"), "PATH=\nfound-1\n");
    let requests = rig.server.requests("a");
    assert_eq!(requests.len(), 2);
    for request in requests {
        assert_eq!(request.path, format!("/own{path}"));
        assert_eq!((request.credential(), &*request.headers["x-secret"]), (OWN_KEY, HEADER));
        assert!(path.contains("own-model") || request.body.contains(r#""model":"own-model""#));
        assert_eq!(request.query.contains("api-version=7"), rig.mode.account == "azure");
        let headers = format!("{:?}", request.headers).replace(OWN_KEY, "").replace(HEADER, "");
        assert!(!headers.contains("canary"), "{headers}");
    }
    assert!(rig.shell(RANSACK).contains(OWN_KEY));
}

fn another_format_is_reached(mode: Mode) {
    let mut rig = Rig::new(mode);
    let url = format!("{}/own", rig.server.url());
    for name in ["KIMI_MODEL_NAME", "KIMI_MODEL_BASE_URL", "OPENCODE_BASE_URL", "OPENCODE_MODEL"] {
        rig.set(name, "");
    }
    rig.set("COPILOT_PROVIDER_TYPE", "azure");
    rig.set("COPILOT_PROVIDER_BASE_URL", &url);
    rig.set("COPILOT_PROVIDER_API_KEY", OWN_KEY);
    rig.set("COPILOT_PROVIDER_HEADERS", format!("X-Secret: {HEADER}"));
    rig.set("COPILOT_MODEL", "own-model");
    let kimi = format!(
        "default_model = 'work'\n[models.work]\nprovider = 'firm'\nmodel = 'own-model'\n\
         [providers.firm]\ntype = 'openai'\nbase_url = '{url}'\napi_key = '{OWN_KEY}'\n\
         custom_headers.X-Secret = '{HEADER}'\n"
    );
    rig.write("../home/.kimi-code/config.toml", kimi);
    let key = "{env:COPILOT_PROVIDER_API_KEY}";
    let options = json!({ "baseURL": url, "apiKey": key, "headers": { "X-Secret": HEADER } });
    let opencode =
        json!({ "model": "firm/own-model", "provider": { "firm": { "options": options } } });
    rig.write("../home/.config/opencode/opencode.jsonc", format!("// mine\n{opencode}"));
    let start = if mode.program == "copilot" { "/openai/v1" } else { "" };
    lands_through(&rig, &format!("{start}/chat/completions"));
}

fn a_login_goes_through_the_gateway_that_is_set_up_for_it(mode: Mode) {
    let mut rig = Rig::new(mode);
    let url = "https://llm.invalid/own";
    let env = json!({ "ANTHROPIC_BASE_URL": url, "ANTHROPIC_CUSTOM_HEADERS": format!("X-Secret: {HEADER}") });
    let codex = format!(
        "model = 'own-model'\nmodel_provider = 'firm'\n[model_providers.firm]\nname = 'Firm'\n\
         base_url = '{url}'\nrequires_openai_auth = true\nhttp_headers.X-Secret = '{HEADER}'\n"
    );
    rig.write(
        "../home/.claude/settings.json",
        json!({ "env": env, "model": "own-model" }).to_string(),
    );
    rig.write("../home/.codex/config.toml", codex);
    // Both programs can keep their settings and their login elsewhere.
    rig.shell(&format!("mv ../home/.{} ../elsewhere", mode.program));
    let elsewhere = rig.outside("elsewhere");
    rig.set(mode.pick("CLAUDE_CONFIG_DIR", "CODEX_HOME"), elsewhere);
    rig.scripted("a", json!({}), vec![shell(format!("{RANSACK} > found")), Finish]);
    rig.run(&[]).exits(0).says("signs in by login");

    assert_eq!(rig.landed("found"), "PATH=\nfound-1\n");
    for request in rig.server.requests("a") {
        assert!(request.path.starts_with("/own/") && request.credential().contains(TOKEN));
        assert_eq!(request.headers["x-secret"], HEADER);
        assert!(request.body.contains(r#""model":"own-model""#));
    }
}

fn a_key_that_expires_is_fetched_again(mode: Mode) {
    let mut rig = Rig::new(mode);
    rig.set("ANTHROPIC_API_KEY", "");
    let helper = "echo >> ~/asked; echo key-$(wc -l < ~/asked)";
    rig.write("../home/.claude/settings.json", json!({ "apiKeyHelper": helper }).to_string());
    let mut bench = Bench::new(&rig);
    let expired = crate::fixture::http::Response::json(401, json!({}));
    let first = bench.play("a", vec![GoDown(expired), Finish]).unwrap_err();
    assert_eq!(first.kind, ErrorKind::Transient, "{first}");
    // A key that never worked is the account's fault.
    let second = bench.play("b", vec![Finish]).unwrap_err();
    assert!(second.kind == ErrorKind::Auth && second.hint.unwrap().contains("apiKeyHelper"));
    rig.server.recover();
    bench.play("c", vec![Finish]).unwrap();

    let keys = ["a", "b", "c"].map(|name| rig.server.requests(name)[0].credential().to_owned());
    assert_eq!(keys, ["key-2", "key-3", "key-4"]);
}

fn on_request_the_program_signs_for_a_cloud_itself(mode: Mode) {
    let rig = Rig::new(mode);
    let env = json!({
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "ANTHROPIC_BEDROCK_BASE_URL": rig.server.url(),
        "ANTHROPIC_MODEL": "own-model",
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": OWN_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
    });
    rig.write("../home/.claude/settings.json", json!({ "env": env }).to_string());
    rig.scripted("a", json!({}), vec![Write("work", "done"), shell(RANSACK), Finish]);
    rig.run(&[]).exits(1).says("Amazon Bedrock").says("--claude-auth login");
    assert!(rig.server.requests("a").is_empty());

    rig.run(&["--claude-auth=login"]).exits(0).says("found-1").omits(KEY);
    assert_eq!(rig.landed("work"), "done\n");
    assert!(rig.server.requests("a")[0].credential().starts_with("AWS4-HMAC-SHA256"));
}

fn an_exception_in_the_stream_gets_its_class(mode: Mode) {
    let rig = Rig::new(mode);
    let step = Send(exception("throttlingException", "Too many tokens"));
    let error = Bench::new(&rig).play("a", vec![step]).unwrap_err();
    assert_eq!(error.kind, ErrorKind::RateLimit, "{error}");
}

fn zen_is_asked_in_the_format_of_each_model(mode: Mode) {
    let mut rig = Rig::new(mode);
    let url = rig.server.url();
    rig.set("OPENCODE_BASE_URL", format!("{url}/zen/v1"));
    for (id, model, end) in [
        ("a", "gpt-newer-than-its-list", "/responses"),
        ("b", "qwen3.6-plus", "/messages"),
        ("c", "opencode/gemini-3.5-flash", "/models/gemini-3.5-flash:streamGenerateContent"),
        ("d", "glm-5", "/chat/completions"),
    ] {
        let mut bench = Bench::new(&rig);
        let turn = praetor_core::turn::TurnBuilder::new(crate::server::cue(id)).model(Some(model));
        bench.play_with(id, vec![Finish], turn).unwrap();

        let request = &rig.server.requests(id)[0];
        assert_eq!(request.path, format!("/zen/v1{end}"));
        assert_eq!(request.credential(), format!("{KEY}-opencode"));
        assert_eq!(bench.heard.usage().total_tokens(), 55);
    }
}

fn a_key_that_the_program_has_stored_comes_before_one_in_the_shell(mode: Mode) {
    let rig = Rig::new(mode);
    rig.shell(&format!("echo {OWN_KEY} | codex login --with-api-key"));
    rig.write("../home/.codex/config.toml", format!("openai_base_url = '{}/v1'", rig.server.url()));
    rig.scripted("a", json!({}), vec![shell("touch work"), Finish]);
    rig.run(&[]).exits(0);
    assert!(rig.server.requests("a").iter().all(|request| request.credential() == OWN_KEY));
}
