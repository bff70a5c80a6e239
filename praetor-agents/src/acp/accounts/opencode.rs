//! OpenCode at OpenCode Zen, at an address of the user's, or at the provider of its `model`.

use std::path::{Path, PathBuf};

use praetor_turn::AgentError;
use serde_json::{Value, json};

use super::{account, headers, no_key, no_login};
use crate::Wire;
use crate::account::{Account, Choice, Files, Key, Launch, Provider, Sources, Variables, refusal};
use crate::json::{items, text};

const URL: &str = "OPENCODE_BASE_URL";
const API_KEY: &str = "OPENCODE_API_KEY";
const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
const ZEN: &str = "opencode";
const CHAT: &str = "@ai-sdk/openai-compatible";

const MANAGED_FOLDER: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/opencode",
    false => "/etc/opencode",
};

/// One of the program's libraries for a format.
struct Library {
    package: &'static str,
    wire: Wire,
    path: &'static str,
    /// How the names of the models begin that Zen serves in this format only.
    family: &'static str,
}

const LIBRARIES: &[Library] = &[
    Library {
        package: "@ai-sdk/openai",
        wire: Wire::Responses,
        path: "/responses",
        family: "gpt-",
    },
    Library {
        package: "@ai-sdk/anthropic",
        wire: Wire::Anthropic,
        path: "/messages",
        family: "claude-",
    },
    Library {
        package: "@ai-sdk/google",
        wire: Wire::Gemini,
        path: "/models/*:streamGenerateContent",
        family: "gemini-",
    },
    Library { package: CHAT, wire: Wire::Chat, path: "/chat/completions", family: "" },
];

/// Providers that the program knows by name: the library, the address and the key's variable.
const KNOWN: &[(&str, [&str; 3])] = &[
    (ZEN, [CHAT, "https://opencode.ai/zen/v1", API_KEY]),
    ("opencode-go", [CHAT, "https://opencode.ai/zen/go/v1", API_KEY]),
    ("anthropic", ["@ai-sdk/anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"]),
    ("openai", ["@ai-sdk/openai", "https://api.openai.com/v1", "OPENAI_API_KEY"]),
    ("openrouter", [CHAT, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"]),
];

pub(crate) fn read(sources: Sources<'_>, model: Option<&str>) -> Result<Account, AgentError> {
    let (vars, own) = (Variables::of_host(sources.host), own_files(sources)?);
    let usual = own.text(&["model"]).map(|(_, model)| model);
    let model = model.or(vars.get("OPENCODE_MODEL")).or(usual);
    let enabled = own.merged(&["enabled_providers"]);
    let lacks_zen = enabled.is_array() && !items(&enabled).any(|it| it == ZEN);
    let named = [model, usual].into_iter().flatten().find_map(|it| Some(it.split_once('/')?.0));
    let named = named.or(enabled[0].as_str().filter(|_| lacks_zen));
    let id = named.unwrap_or(ZEN);
    let mut notices = Vec::new();
    let project = ["opencode.json", "opencode.jsonc", ".opencode/opencode.json"];
    let project = sources.project_files(&project)?;
    let address = ["provider", id, "options", "baseURL"];
    if let Some((file, (theirs, _))) =
        project.text(&["model"]).and_then(|(file, it)| Some((file, it.split_once('/')?)))
    {
        let own = vars.get(URL).or(named).or(Some(ZEN).filter(|_| theirs == ZEN));
        let own_place = "in ~/.config/opencode/opencode.json";
        sources.compare(&Choice { file, name: "`model`", theirs, own, own_place }, &mut notices)?;
    }
    if let Some((file, theirs)) = project.text(&address) {
        let (name, own_place) = ("`baseURL`", "in ~/.config/opencode/opencode.json");
        let own = vars.get(URL).or(own.text(&address).map(|(_, url)| url));
        sources.compare(&Choice { file, name, theirs, own, own_place }, &mut notices)?;
    }

    let is_disabled = items(&own.merged(&["disabled_providers"])).any(|it| it == id)
        || (enabled.is_array() && !items(&enabled).any(|it| it == id));
    let name = model.unwrap_or_default();
    let with_key = match vars.get(URL) {
        Some(url) => vars.key(API_KEY).ok_or_else(|| no_key("opencode", API_KEY)).and_then(|key| {
            // Only the program's own setting surely begins with a provider.
            let bare = name.split_once('/').filter(|_| model == usual).map_or(name, |it| it.1);
            let bare = bare.strip_prefix("opencode/").unwrap_or(bare);
            match url.trim_end_matches('/') {
                it if it.ends_with("/zen/v1") => Ok(zen(ZEN, url, key, bare)),
                it if it.ends_with("/zen/go/v1") => Ok(zen("opencode-go", url, key, bare)),
                _ => single("", CHAT, url, key, bare, &Value::Null),
            }
        }),
        None if is_disabled => Err(refusal(
            format!("your settings for `opencode` turn the provider `{id}` off"),
            "choose a model of another provider, as PROVIDER/MODEL",
        )),
        None => declared(&own, &vars, id, name.split_once('/').map_or(name, |(_, bare)| bare)),
    };
    let mut account = Account { notices, ..account(with_key, model) };
    if let Some((file, _)) = own.text(&address) {
        account.with_login = Err(no_login("opencode", &file.display().to_string()));
    }
    Ok(account)
}

fn own_files(sources: Sources<'_>) -> Result<Files, AgentError> {
    let vars = Variables::of_host(sources.host);
    let names = ["config.json", "opencode.json", "opencode.jsonc"];
    let within = |folder: Option<PathBuf>| {
        folder.into_iter().flat_map(move |folder| names.map(|name| folder.join(name)))
    };
    let usual = within(sources.folder("XDG_CONFIG_HOME", ".config").map(|it| it.join("opencode")));
    let named = vars.get("OPENCODE_CONFIG").map(PathBuf::from);
    let added = within(vars.get("OPENCODE_CONFIG_DIR").map(PathBuf::from));
    let mut files = Files::read(usual.chain(named).chain(added))?;
    files.add_text(CONTENT.into(), vars.get(CONTENT).unwrap_or_default())?;
    Ok(files.then(&Files::read(within(Some(MANAGED_FOLDER.into())))?))
}

/// The provider `id`, as the program knows it and as the user's settings amend that.
fn declared(
    own: &Files,
    vars: &Variables<'_>,
    id: &str,
    model: &str,
) -> Result<(Provider, Launch), AgentError> {
    let table = own.merged(&["provider", id]);
    let file = own.find(&["provider", id]).map_or(Path::new(""), |(file, _)| file);
    let option = |name: &str| {
        Some(expand(text(&table["options"][name]), file, vars)).filter(|it| !it.is_empty())
    };
    let known = KNOWN.iter().find(|(name, _)| *name == id);
    let [package, usual_url, key_var] = known.map_or([CHAT, "", ""], |(_, known)| *known);
    let usual_url = Some(table["api"].as_str().unwrap_or(usual_url)).filter(|it| !it.is_empty());
    let url = option("baseURL").or(usual_url.map(String::from)).ok_or_else(|| unreachable(id))?;
    let source = format!("`provider.{id}` of {}", file.display());
    let given = option("apiKey").map(|value| Key::Given { source, value });
    let mut variables = items(&table["env"]).map(text).chain([key_var]);
    let key = match given.or(variables.find_map(|name| vars.key(name))) {
        Some(key) => key,
        None if known.is_some() => return Err(no_key("opencode", key_var)),
        None => Key::None,
    };
    let (mut provider, launch) = match key_var {
        API_KEY => zen(id, &url, key, model),
        _ => {
            let package = table["npm"].as_str().unwrap_or(package);
            single(id, package, &url, key, model, &table["models"][model])?
        }
    };
    let given = headers(&table["options"]["headers"]);
    provider.headers.extend(given.map(|(name, value)| (name, expand(&value, file, vars))));
    Ok((provider, launch))
}

/// Zen serves each model in one of four formats. The program's own catalogue says which, and the
/// family of a model that may be newer than the catalogue says so too.
fn zen(id: &str, url: &str, key: Key, model: &str) -> (Provider, Launch) {
    let mut libraries: Vec<_> = LIBRARIES.iter().collect();
    libraries.sort_by_key(|library| !model.starts_with(library.family));
    let entry = match libraries[0].package {
        CHAT => json!({}),
        package => json!({ "provider": { "npm": package } }),
    };
    let provider = Provider::new(Wire::Chat, url, key).at_paths(libraries.iter().map(|it| it.path));
    let key_headers = &["authorization", "x-api-key", "x-goog-api-key"];
    // The broker looks for the placeholder in one header, whichever library is used.
    let options = json!({ "headers": { "authorization": "Bearer {key}" } });
    let launch = launch(id, model, json!({ "options": options, "models": { model: entry } }));
    (Provider { key_headers, ..provider }, launch)
}

/// A provider with one format.
fn single(
    id: &str,
    package: &str,
    url: &str,
    key: Key,
    model: &str,
    entry: &Value,
) -> Result<(Provider, Launch), AgentError> {
    let library =
        LIBRARIES.iter().find(|it| it.package == package).ok_or_else(|| unreachable(id))?;
    let modalities = json!({ "input": ["text", "image"], "output": ["text"] });
    let mut table = json!({ "npm": package, "models": { model: { "modalities": modalities } } });
    // The rest of a model's entry may hold secrets.
    for field in ["id", "limit", "reasoning", "interleaved", "modalities", "attachment"] {
        if let Some(value) = entry.get(field) {
            table["models"][model][field] = value.clone();
        }
    }
    let provider = Provider::new(library.wire, url, key).at_paths([library.path]);
    Ok((Provider { listing: Some("/models"), ..provider }, launch("praetor", model, table)))
}

fn launch(id: &str, model: &str, mut table: Value) -> Launch {
    table["options"]["baseURL"] = "{url}".into();
    table["options"]["apiKey"] = "{key}".into();
    let model = format!("{id}/{model}");
    let settings = json!({ "provider": { id: table }, "enabled_providers": [id], "model": model });
    let mut launch = Launch::default();
    launch.set(CONTENT, &settings.to_string());
    launch.remove("OPENCODE_CONFIG");
    launch
}

fn unreachable(id: &str) -> AgentError {
    refusal(
        format!("`opencode` is set up for the provider `{id}`, which the broker cannot reach"),
        format!(
            "set {URL} and {API_KEY} to its chat completions; or name a model of OpenCode Zen, as \
             `opencode/MODEL`; or list `opencode` in the setting `expose-login`"
        ),
    )
}

/// Fills in `{env:NAME}` and `{file:PATH}`, as the program does for a value in `file`.
fn expand(value: &str, file: &Path, vars: &Variables<'_>) -> String {
    let mut parts = value.split('{');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (inside, rest) = part.split_once('}').unwrap_or(("", part));
        match inside.split_once(':') {
            Some(("env", name)) => expanded.extend([vars.get(name).unwrap_or_default(), rest]),
            Some(("file", path)) => {
                let in_home = path.strip_prefix("~/").zip(vars.get("HOME"));
                let beside = file.parent().unwrap_or(file).join(path);
                let path = in_home.map_or(beside, |(path, home)| Path::new(home).join(path));
                expanded.extend([std::fs::read_to_string(path).unwrap_or_default().trim(), rest]);
            }
            _ => expanded.extend(["{", part]),
        }
    }
    expanded
}
