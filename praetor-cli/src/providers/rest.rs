//! Agents that are a model behind an HTTP API.

use std::collections::BTreeMap;

use praetor_agents::RestAgent;
use praetor_core::settings::Kind::{Count, Table, Text};
use praetor_core::settings::{Field, Key};
use praetor_core::{Result, Runtime};

const MODELS: &str = "Models";

const OPENROUTER_URL: Key = Key::new(
    MODELS,
    "openrouter-url",
    Text,
    "https://openrouter.ai/api/v1",
    "OpenRouter's address",
)
.user_only();
const OPENROUTER_MODEL: Key =
    Key::new(MODELS, "openrouter-model", Text, "openai/gpt-4o-mini", "The model at OpenRouter");
const OPENROUTER_KEY: Key =
    Key::new(MODELS, "openrouter-api-key-env", Text, "OPENROUTER_API_KEY", KEY_HELP).user_only();
const OPENROUTER_OUTPUT: Key = Key::new(
    MODELS,
    "openrouter-max-output",
    Count(0),
    "0",
    "The most tokens in one reply; 0 starts at 16384, and rises if a reply is cut",
);
const LMSTUDIO_URL: Key =
    Key::new(MODELS, "lmstudio-url", Text, "http://localhost:1234", "LM Studio's address")
        .user_only();
const LMSTUDIO_MODEL: Key =
    Key::new(MODELS, "lmstudio-model", Text, "", "The model in LM Studio; else the one loaded");
const LMSTUDIO_KEY: Key =
    Key::new(MODELS, "lmstudio-api-key-env", Text, "LMSTUDIO_API_KEY", KEY_HELP).user_only();
const OLLAMA_URL: Key =
    Key::new(MODELS, "ollama-url", Text, "http://127.0.0.1:11434", "Ollama's address").user_only();
const OLLAMA_MODEL: Key =
    Key::new(MODELS, "ollama-model", Text, "llama3", "The model in Ollama; it must support tools");
const OLLAMA_CONTEXT: Key =
    Key::new(MODELS, "ollama-context", Count(1), "32768", "The context to load it with, in tokens");
const ENDPOINTS: Key =
    Key::new(MODELS, "endpoints", Table, "", "An OpenAI-compatible server, as NAME.url=URL")
        .user_only();

const KEY_HELP: &str = "The variable that holds its key";
const ENDPOINT_KEYS: &[&str] = &["url", "model", "api-key-env", "context", "max-output", "free"];

pub(super) const KEYS: &[Key] = &[
    OPENROUTER_URL,
    OPENROUTER_MODEL,
    OPENROUTER_KEY,
    OPENROUTER_OUTPUT,
    LMSTUDIO_URL,
    LMSTUDIO_MODEL,
    LMSTUDIO_KEY,
    OLLAMA_URL,
    OLLAMA_MODEL,
    OLLAMA_CONTEXT,
    ENDPOINTS,
];

pub(super) fn register(runtime: &Runtime) -> Result<()> {
    let settings = runtime.settings();
    let text = |key: &'static Key| settings.text(key).unwrap_or(key.default);
    let openrouter = RestAgent::openrouter()
        .url(text(&OPENROUTER_URL))
        .model(text(&OPENROUTER_MODEL))
        .key_var(text(&OPENROUTER_KEY))
        .max_output(settings.count(&OPENROUTER_OUTPUT));
    let lmstudio = RestAgent::lmstudio().url(text(&LMSTUDIO_URL)).key_var(text(&LMSTUDIO_KEY));
    let lmstudio = settings.text(&LMSTUDIO_MODEL).into_iter().fold(lmstudio, RestAgent::model);
    let ollama = RestAgent::ollama()
        .url(text(&OLLAMA_URL))
        .model(text(&OLLAMA_MODEL))
        .context(settings.count(&OLLAMA_CONTEXT));
    runtime.register("openrouter", openrouter)?;
    runtime.register("lmstudio", lmstudio)?;
    runtime.register("ollama", ollama)
}

/// Registers the endpoints that the user declares.
pub(super) fn register_declared(runtime: &Runtime) -> Result<()> {
    let mut declared = BTreeMap::<_, Vec<_>>::new();
    for field in runtime.settings().table(&ENDPOINTS) {
        let (name, key) = field.split(ENDPOINT_KEYS)?;
        declared.entry(name).or_default().push((key, field));
    }
    for (name, fields) in declared {
        let agent = endpoint(name, &fields)?;
        runtime.register(name, agent).map_err(|error| fields[0].1.fault(error.message()))?;
    }
    Ok(())
}

fn endpoint(name: &str, fields: &[(&str, &Field)]) -> Result<RestAgent> {
    let Some((_, field)) = fields.iter().find(|(key, _)| *key == "url") else {
        let error = fields[0].1.fault(format!("the endpoint `{name}` has no `url`"));
        return Err(error.with_hint("give the address that precedes /chat/completions"));
    };
    let url: String = field.parse("a URL")?;
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(field.fault(format!("`{name}.url` must start with http:// or https://")));
    }
    fields.iter().try_fold(RestAgent::compatible(&url), |agent, (key, field)| {
        Ok(match *key {
            "model" => agent.model(field.parse::<String>("a name")?),
            "api-key-env" => agent.key_var(field.parse::<String>("the name of a variable")?),
            "context" => agent.context(field.parse("a number of tokens")?),
            "max-output" => agent.max_output(field.parse("a number of tokens")?),
            "free" if field.parse("true or false")? => agent.free(),
            _ => agent,
        })
    })
}
