//! Kimi Code takes its provider from variables, or else from the model in its `config.toml`.

use praetor_turn::AgentError;
use serde_json::Value;

use super::{account, headers, no_key};
use crate::Wire;
use crate::account::{
    Account, Files, Key, Launch, Provider, Sources, Variables, parse_headers, refusal,
};
use crate::json::text;

const NAME: &str = "KIMI_MODEL_NAME";
const URL: &str = "KIMI_MODEL_BASE_URL";
const API_KEY: &str = "KIMI_MODEL_API_KEY";
const TYPE: &str = "KIMI_MODEL_PROVIDER_TYPE";
const CONTEXT: &str = "KIMI_MODEL_MAX_CONTEXT_SIZE";
const HEADERS: &str = "KIMI_CODE_CUSTOM_HEADERS";

const MODEL_VARS: &[&str] = &[
    CONTEXT,
    "KIMI_MODEL_ADAPTIVE_THINKING",
    "KIMI_MODEL_CAPABILITIES",
    "KIMI_MODEL_MAX_COMPLETION_TOKENS",
    "KIMI_MODEL_MAX_OUTPUT_SIZE",
    "KIMI_MODEL_REASONING_KEY",
    "KIMI_MODEL_TEMPERATURE",
    "KIMI_MODEL_THINKING_EFFORT",
    "KIMI_MODEL_THINKING_KEEP",
    "KIMI_MODEL_TOP_P",
];

pub(crate) fn read(sources: Sources<'_>, model: Option<&str>) -> Result<Account, AgentError> {
    let vars = Variables::of_host(sources.host);
    let folder = sources.folder("KIMI_CODE_HOME", ".kimi-code");
    let path = folder.map(|it| it.join("config.toml"));
    let own = Files::read(path.filter(|_| vars.get(NAME).or(vars.get(URL)).is_none()))?;
    let listed = model.filter(|name| own.find(&["models", name]).is_some());
    let alias = listed.or(own.text(&["default_model"]).map(|(_, alias)| alias)).unwrap_or_default();
    let entry = own.merged(&["models", alias]);
    let id = text(&entry["provider"]);
    // A provider with `oauth` is the user's Kimi login, for which a key stands in.
    let Some((file, table)) = own.find(&["providers", id]).filter(|(_, it)| it["oauth"].is_null())
    else {
        let key = vars.key(API_KEY).ok_or_else(|| no_key("kimi", API_KEY));
        let with_key = key.and_then(|key| reach(&vars, TYPE, vars.get(TYPE), vars.get(URL), key));
        return Ok(account(with_key, vars.get(NAME)));
    };

    let source = format!("`providers.{id}` of {}", file.display());
    let field = |name: &str| {
        [&entry, table].into_iter().find_map(|it| it[name].as_str().filter(|it| !it.is_empty()))
    };
    let key = match (field("api_key"), field("api_key_env")) {
        (Some(value), _) => Key::Given { source: source.clone(), value: value.into() },
        (None, name) => Key::Variable(name.unwrap_or(API_KEY).into()),
    };
    let name = model.filter(|_| listed.is_none()).or(entry["model"].as_str());
    let mut with_key = reach(&vars, &source, field("type"), field("base_url"), key);
    if let Ok((provider, launch)) = &mut with_key {
        provider.headers.extend(headers(&table["custom_headers"]));
        launch.env.extend(name.map(|name| (NAME.into(), name.into())));
        if let Value::Number(tokens) = &entry["max_context_size"] {
            launch.set(CONTEXT, &tokens.to_string());
        }
    }
    Ok(account(with_key, name))
}

fn reach(
    vars: &Variables<'_>,
    source: &str,
    kind: Option<&str>,
    url: Option<&str>,
    key: Key,
) -> Result<(Provider, Launch), AgentError> {
    let kind = kind.unwrap_or("kimi").to_lowercase();
    let (wire, usual) = match &*kind {
        "kimi" => (Wire::Chat, "https://api.moonshot.ai/v1"),
        "openai" => (Wire::Chat, "https://api.openai.com/v1"),
        "anthropic" => (Wire::Anthropic, "https://api.anthropic.com"),
        _ => {
            return Err(refusal(
                format!("{source} sets `kimi` up for a provider of the type {kind:?}"),
                "the broker reaches only the types `kimi`, `openai` and `anthropic`",
            ));
        }
    };
    let mut provider = Provider::new(wire, url.unwrap_or(usual), key);
    provider.headers = parse_headers(vars.get(HEADERS).unwrap_or_default().lines());
    let mut launch = vars.select(MODEL_VARS);
    launch.set(TYPE, &kind);
    launch.remove(HEADERS);
    Ok((provider, launch))
}
