//! The provider, the key and the models that the user's Claude Code is set up for.

use std::fs;
use std::path::{Path, PathBuf};

use praetor_turn::{AgentError, Command};
use serde_json::{Map, Value};

use super::clouds::{self, Cloud};
use crate::Wire;
use crate::account::{
    Account, Choice, Files, Key, Launch, Provider, Sources, Variables, is_local, parse_headers,
    refusal,
};

pub(super) const API_KEY: &str = "ANTHROPIC_API_KEY";
pub(super) const TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const URL: &str = "ANTHROPIC_BASE_URL";
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
const DEFAULT_URL: &str = "https://api.anthropic.com";

const MANAGED_FOLDER: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode",
    false => "/etc/claude-code",
};
/// The policy that device management installs on a Mac.
const DEVICE_PROFILE: &str = "/Library/Managed Preferences/com.anthropic.claudecode.plist";

/// Variables that choose a model, or shape requests to suit a gateway. None is a secret.
const MODEL_VARS: &[&str] = &[
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL_SUPPORTED_CAPABILITIES",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL_SUPPORTED_CAPABILITIES",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL_SUPPORTED_CAPABILITIES",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL_SUPPORTED_CAPABILITIES",
    "ANTHROPIC_BEDROCK_REGION_PREFIX",
    "ANTHROPIC_BEDROCK_SERVICE_TIER",
    "ANTHROPIC_BETAS",
    "API_TIMEOUT_MS",
    "CLAUDE_CODE_ATTRIBUTION_HEADER",
    "CLAUDE_CODE_AUTO_COMPACT_WINDOW",
    "CLAUDE_CODE_DISABLE_1M_CONTEXT",
    "CLAUDE_CODE_DISABLE_ADAPTIVE_THINKING",
    "CLAUDE_CODE_DISABLE_BEDROCK_CONTENT_TYPE_GUARD",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "CLAUDE_CODE_DISABLE_THINKING",
    "CLAUDE_CODE_EFFORT_LEVEL",
    "CLAUDE_CODE_EXTRA_BODY",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
    "CLAUDE_CODE_MODEL_CAPABILITIES",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "DISABLE_INTERLEAVED_THINKING",
    "DISABLE_PROMPT_CACHING",
    "DISABLE_PROMPT_CACHING_FABLE",
    "DISABLE_PROMPT_CACHING_HAIKU",
    "DISABLE_PROMPT_CACHING_OPUS",
    "DISABLE_PROMPT_CACHING_SONNET",
    "ENABLE_PROMPT_CACHING_1H",
    "MAX_THINKING_TOKENS",
];
/// Settings that choose a model. The project may give these too.
const MODEL_SETTINGS: &[&str] =
    &["model", "fallbackModel", "modelOverrides", "effortLevel", "alwaysThinkingEnabled"];
/// Commands with which the program gets a cloud's credentials, when it runs on the host.
const CLOUD_SETTINGS: &[&str] = &["awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];
/// Variables about the network, which the broker takes only from praetor's own environment.
const NETWORK_VARS: &[&str] = &["HTTPS_PROXY", "HTTP_PROXY", "NODE_EXTRA_CA_CERTS"];

/// What the user's and the managed settings say.
pub(super) struct Setup<'a> {
    pub(super) vars: Variables<'a>,
    /// The `apiKeyHelper`.
    pub(super) helper: Option<Key>,
}

pub(super) fn read(sources: Sources<'_>) -> Result<Account, AgentError> {
    read_with_policy(sources, Path::new(MANAGED_FOLDER))
}

fn read_with_policy(sources: Sources<'_>, managed: &Path) -> Result<Account, AgentError> {
    let mut notices = Vec::new();
    let (state, managed) = (state_file(sources), Files::read(managed_files(managed))?);
    let user = sources.folder("CLAUDE_CONFIG_DIR", ".claude").map(|it| it.join("settings.json"));
    let user = state.then(&Files::read(user)?);
    let project = [".claude/settings.json", ".claude/settings.local.json"];
    let project = sources.project_files(&project)?;
    let (own, all) = (user.then(&managed), user.then(&project).then(&managed));

    let vars = Variables::new(Some(sources.host), &own, &["env"]);
    let helper = own.text(&["apiKeyHelper"]).map(|(file, script)| Key::Printed {
        source: format!("the apiKeyHelper of {}", file.display()),
        command: vars.all_from_files().apply(Command::shell(script)),
    });
    let setup = Setup { vars, helper };
    let cloud = clouds::ALL.iter().find(|cloud| setup.vars.is_on(cloud.switch));
    compare_with_project(sources, &setup, cloud, &project, &mut notices)?;
    let mut account = cloud.map_or_else(|| anthropic(&setup), |cloud| cloud.account(&setup));
    account.with_key = account.with_key.and_then(|it| require_device_policy(&setup).map(|()| it));

    let models = Variables::new(Some(sources.host), &all, &["env"]);
    // What the project gives must not add to a request, which could name a server.
    let is_own = |name: &&&str| **name == "CLAUDE_CODE_EXTRA_BODY";
    let (own_only, shared): (Vec<&str>, Vec<&str>) = MODEL_VARS.iter().partition(is_own);
    let models = [models.select(&shared).env, setup.vars.select(&own_only).env].concat();
    if let Ok(launch) = &mut account.with_login {
        launch.env.extend(models.clone());
        launch.settings.extend(settings(&[(&all, MODEL_SETTINGS), (&own, CLOUD_SETTINGS)]));
    }
    if let Ok((provider, launch)) = &mut account.with_key {
        launch.env.extend(models);
        launch.settings.extend(settings(&[(&all, MODEL_SETTINGS)]));
        launch.removed.extend(clouds::variables().chain([HEADERS]));
        add_headers(&setup.vars, provider, launch);
        // No flag turns these files off. Where the program can see them, they would lead it past
        // the broker.
        if state.then(&managed).find(&["env"]).or(managed.find(&["apiKeyHelper"])).is_some() {
            launch.set("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
        }
        if account.prefers_key {
            notices.extend(not_at_the_broker(sources, &setup.vars, &own));
        }
    }
    account.notices.extend(notices);
    Ok(account)
}

/// Anthropic itself, or a gateway that speaks its format.
fn anthropic(Setup { vars, helper }: &Setup<'_>) -> Account {
    let gateway =
        vars.get(URL).map(|url| url.trim_end_matches('/')).filter(|it| *it != DEFAULT_URL);
    let reach = |key: Key, key_headers: &'static [&'static str]| {
        let provider = Provider::new(Wire::Anthropic, gateway.unwrap_or(DEFAULT_URL), key);
        let mut launch = Launch::default();
        launch.set(URL, "{url}");
        launch.set(if key_headers[0] == "authorization" { TOKEN } else { API_KEY }, "{key}");
        (Provider { key_headers, ..provider }, launch)
    };
    let with_key = match (vars.key(TOKEN), helper.clone(), vars.key(API_KEY)) {
        (Some(token), ..) => Ok(reach(token, &["authorization"])),
        (None, Some(helper), Some(_)) => {
            let (mut provider, launch) = reach(helper, &["authorization"]);
            provider.headers.extend(vars.get(API_KEY).map(|key| ("x-api-key".into(), key.into())));
            Ok((provider, launch))
        }
        (None, Some(helper), None) => Ok(reach(helper, &["x-api-key", "authorization"])),
        (None, None, Some(key)) => Ok(reach(key, &["x-api-key"])),
        (None, None, None) => {
            Err(refusal("`claude` has no API key", format!("set {API_KEY} or {TOKEN}")))
        }
    };
    let is_in_settings = |name: &str| vars.file(name).is_some();
    // A key in the shell is often meant for other tools. One in the program's settings is not.
    let is_meant = helper.is_some() || is_in_settings(API_KEY) || is_in_settings(TOKEN);
    let gateway_has_key = with_key.is_ok()
        && gateway.is_some_and(|url| {
            is_meant || is_in_settings(URL) || !is_local(url) || vars.get(TOKEN).is_some()
        });
    let mut launch = vars.all_from_files();
    [API_KEY, TOKEN].into_iter().for_each(|name| launch.remove(name));
    let with_login = match vars.file(URL) {
        Some(file) if gateway_has_key => Err(refusal(
            format!("{} sets `claude` up for a gateway with a key of its own", file.display()),
            "a login would go past that gateway: leave `claude-auth` at `auto`",
        )),
        _ => {
            if gateway_has_key && !gateway.is_some_and(is_local) {
                [URL, HEADERS].into_iter().for_each(|name| launch.remove(name));
            }
            Ok(launch)
        }
    };
    let prefers_key = is_meant || gateway_has_key;
    Account { with_key, with_login, prefers_key, model: None, notices: Vec::new() }
}

fn add_headers(vars: &Variables<'_>, provider: &mut Provider, launch: &mut Launch) {
    for (name, value) in parse_headers(vars.get(HEADERS).unwrap_or_default().lines()) {
        // The broker would replace the betas that the program asks for itself.
        if name.eq_ignore_ascii_case("anthropic-beta") {
            launch.set(HEADERS, &format!("{name}: {value}"));
        } else {
            provider.headers.push((name, value));
        }
    }
}

/// The value of `--settings` that holds these keys of these files, if any of them is set.
fn settings(parts: &[(&Files, &[&str])]) -> Option<String> {
    let mut chosen = Map::new();
    for (files, keys) in parts {
        chosen.extend(keys.iter().map(|key| (key.to_string(), files.merged(&[*key]))));
    }
    chosen.retain(|_, value| !value.is_null());
    (!chosen.is_empty()).then(|| Value::Object(chosen).to_string())
}

fn compare_with_project(
    sources: Sources<'_>,
    Setup { vars, .. }: &Setup<'_>,
    cloud: Option<&Cloud>,
    project: &Files,
    notices: &mut Vec<String>,
) -> Result<(), AgentError> {
    let given = Variables::new(None, project, &["env"]);
    let switches = clouds::ALL.iter().map(|cloud| cloud.switch);
    let switches = switches.filter(|name| given.is_on(name) && !vars.is_on(name));
    let addresses = cloud.map_or(&[URL][..], |cloud| cloud.address_vars).iter().copied();
    for name in switches.chain(addresses) {
        let (Some(file), Some(theirs)) = (given.file(name), given.get(name)) else { continue };
        let own = vars.get(name).or(Some(DEFAULT_URL).filter(|it| theirs.starts_with(it)));
        let own_place = "in your environment or in the `env` of ~/.claude/settings.json";
        sources.compare(&Choice { file, name, theirs, own, own_place }, notices)?;
    }
    let secrets = [API_KEY, TOKEN, HEADERS].into_iter().filter(|it| given.get(it) != vars.get(it));
    let secrets = secrets.filter_map(|name| Some((given.file(name)?, name)));
    let helper = project.text(&["apiKeyHelper"]).map(|(file, _)| (file, "apiKeyHelper"));
    for (file, name) in secrets.chain(helper) {
        let file = file.display();
        notices.push(format!("{name} of {file} is not used: a project cannot choose an account"));
    }
    Ok(())
}

/// The program applies a Mac's device profile only on the host, and praetor cannot read its values.
fn require_device_policy(Setup { vars, .. }: &Setup<'_>) -> Result<(), AgentError> {
    let profile =
        String::from_utf8_lossy(&fs::read(DEVICE_PROFILE).unwrap_or_default()).into_owned();
    let mut names = clouds::ALL.iter().map(|cloud| cloud.switch).chain([URL]);
    match names.find(|name| profile.contains(name) && vars.get(name).is_none()) {
        None => Ok(()),
        Some(name) => Err(refusal(
            format!("{DEVICE_PROFILE} chooses a provider for `claude` with {name}"),
            format!("set {name} to the same in your environment, or use `--claude-auth login`"),
        )),
    }
}

fn not_at_the_broker(sources: Sources<'_>, vars: &Variables<'_>, own: &Files) -> Vec<String> {
    let is_lost = |name: &&&str| vars.file(name).is_some() && sources.host.var(name).is_none();
    let network = NETWORK_VARS.iter().filter(is_lost).map(|name| {
        format!("{} is not used: set it in praetor's own environment", vars.source(name))
    });
    let certificate = vars.get("CLAUDE_CODE_CLIENT_CERT").map(|_| "CLAUDE_CODE_CLIENT_CERT");
    let helper = own.find(&["customHeadersHelper"]).map(|_| "customHeadersHelper");
    let unsupported = certificate.into_iter().chain(helper);
    network.chain(unsupported.map(|name| format!("{name} is not used with a key"))).collect()
}

/// `.claude.json`, in which the program keeps its state, may have an `env` too. The program mends
/// that file itself, so one that cannot be read is passed over.
fn state_file(sources: Sources<'_>) -> Files {
    let mut files = Files::default();
    if let Some(path) = sources.folder("CLAUDE_CONFIG_DIR", "").map(|it| it.join(".claude.json")) {
        let state = fs::read(&path).ok().and_then(|it| serde_json::from_slice::<Value>(&it).ok());
        files.push(path, serde_json::json!({ "env": state.unwrap_or_default()["env"] }));
    }
    files
}

fn managed_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|it| it == "json"));
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    files
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use praetor_turn::{Launcher, Process, async_trait};
    use serde_json::json;

    use super::*;

    struct Home(PathBuf);

    #[async_trait]
    impl Launcher for Home {
        async fn spawn(&self, _: Command) -> std::io::Result<Process> {
            Err(std::io::ErrorKind::Unsupported.into())
        }

        fn workdir(&self) -> &Path {
            &self.0
        }

        fn var(&self, name: &str) -> Option<&OsStr> {
            (name == "HOME").then_some(self.0.as_os_str())
        }
    }

    #[test]
    fn managed_settings_override_the_users() {
        let folder = tempfile::tempdir().unwrap();
        for (name, env) in [
            (".claude/settings.json", json!({ URL: "https://mine.invalid", API_KEY: "mine" })),
            ("managed/managed-settings.json", json!({ URL: "https://old.invalid", TOKEN: "firm" })),
            ("managed/managed-settings.d/10-gateway.json", json!({ URL: "https://firm.invalid" })),
            ("managed/managed-settings.d/20.json.bak", json!({ URL: "https://bak.invalid" })),
        ] {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, json!({ "env": env }).to_string()).unwrap();
        }
        let host = Home(folder.path().into());
        let sources = Sources { program: "claude", host: &host, project: None };
        let account = read_with_policy(sources, &folder.path().join("managed")).unwrap();

        assert!(account.prefers_key && account.with_login.is_err());
        let (provider, launch) = account.with_key.unwrap();
        assert_eq!(provider.url, "https://firm.invalid");
        assert!(matches!(provider.key, Key::Given { value, .. } if value == "firm"));
        assert!(launch.env.iter().any(|(name, _)| name == "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"));
    }
}
