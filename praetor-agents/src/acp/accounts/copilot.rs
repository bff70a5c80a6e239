//! Copilot CLI takes a provider of the user's own from variables only.

use praetor_turn::{AgentError, Command};

use super::{account, no_key};
use crate::Wire;
use crate::account::{
    Account, Key, Launch, Provider, Sources, Variables, is_local, parse_headers, refusal,
};

const URL: &str = "COPILOT_PROVIDER_BASE_URL";
const API_KEY: &str = "COPILOT_PROVIDER_API_KEY";
const TOKEN: &str = "COPILOT_PROVIDER_BEARER_TOKEN";
const KEY_COMMAND: &str = "COPILOT_PROVIDER_API_KEY_COMMAND";
const HEADERS: &str = "COPILOT_PROVIDER_HEADERS";
const MODEL_ID: &str = "COPILOT_PROVIDER_MODEL_ID";

const FORMAT_VARS: &[&str] = &[
    "COPILOT_PROVIDER_TYPE",
    "COPILOT_PROVIDER_WIRE_API",
    "COPILOT_PROVIDER_AZURE_API_VERSION",
    "COPILOT_PROVIDER_MAX_PROMPT_TOKENS",
    "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS",
];

pub(crate) fn read(sources: Sources<'_>, model: Option<&str>) -> Result<Account, AgentError> {
    let vars = Variables::of_host(sources.host);
    let mut with_key = with_key(&vars);
    // These two would override the turn's model.
    if let (Ok((_, launch)), None) = (&mut with_key, model) {
        launch.env.extend(vars.select(&[MODEL_ID, "COPILOT_PROVIDER_WIRE_MODEL"]).env);
    }
    Ok(account(with_key, vars.get("COPILOT_MODEL").or(vars.get(MODEL_ID))))
}

fn with_key(vars: &Variables<'_>) -> Result<(Provider, Launch), AgentError> {
    let lines = vars.get(HEADERS).unwrap_or_default().replace("\\n", "\n");
    let headers = parse_headers(lines.lines());
    let printed = vars.get(KEY_COMMAND).map(Command::shell);
    let printed = printed.map(|command| Key::Printed { source: KEY_COMMAND.into(), command });
    let needs_none = !headers.is_empty() || vars.get(URL).is_some_and(is_local);
    let key = vars.key(TOKEN).or(printed).or(vars.key(API_KEY)).or(needs_none.then_some(Key::None));
    let key = key.ok_or_else(|| no_key("copilot", API_KEY))?;
    let url = vars.get(URL);
    let url =
        url.ok_or_else(|| refusal("`copilot` has a key but no provider", format!("set {URL}")))?;

    let is_bearer = vars.get(TOKEN).is_some() || matches!(key, Key::None);
    let is_responses = vars.get("COPILOT_PROVIDER_WIRE_API") == Some("responses");
    let wire = if is_responses { Wire::Responses } else { Wire::Chat };
    let mut provider = match &*vars.get("COPILOT_PROVIDER_TYPE").unwrap_or("openai").to_lowercase()
    {
        "openai" => Provider::new(wire, url, key),
        "anthropic" => Provider::new(Wire::Anthropic, url, key),
        "azure" => {
            // The program adds the rest of the path itself.
            let url = url.trim_end_matches('/').trim_end_matches("/v1").trim_end_matches("/openai");
            let starts = ["/openai/v1", "/openai", "/openai/deployments/*"];
            let paths = starts.map(|start| format!("{start}{}", wire.paths()[0]));
            Provider { key_headers: &["api-key"], ..Provider::new(wire, url, key).at_paths(paths) }
        }
        _ => {
            let hint = "set it to `openai`, `azure` or `anthropic`";
            return Err(refusal("COPILOT_PROVIDER_TYPE names no provider of `copilot`", hint));
        }
    };
    let mut launch = vars.select(FORMAT_VARS);
    launch.removed.extend([TOKEN, KEY_COMMAND, HEADERS, "COPILOT_PROVIDER_TRANSPORT"]);
    if is_bearer {
        provider.key_headers = &["authorization"];
        launch.set(TOKEN, "{key}");
    }
    Ok((Provider { headers, ..provider }, launch))
}
