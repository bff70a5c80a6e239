//! How the servers differ, and what they say about their models.

use std::time::Duration;

use praetor_turn::countdown::timeout;
use praetor_turn::{AgentError, ErrorKind, Launcher};
use serde_json::{Value, json};

use super::client::Client;
use super::{PROBE_TIMEOUT, RestAgent};
use crate::json::items;

/// Ollama's own default can be as low as 4,096, which a few tool results fill.
const OLLAMA_CONTEXT: u64 = 32_768;
/// OpenRouter refuses a request whose longest possible reply the balance does not cover.
const OPENROUTER_OUTPUT: u64 = 16_384;
/// How far that limit is raised for a model whose own is unknown.
const OPENROUTER_CEILING: u64 = 131_072;
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(30);
const OLLAMA_VERSION: &str = "/api/version";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    OpenRouter,
    LmStudio,
    /// Uses Ollama's own API, because the compatible one cannot be told not to truncate.
    Ollama,
    Compatible,
}

impl Service {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::OpenRouter => "OpenRouter",
            Self::LmStudio => "LM Studio",
            Self::Ollama => "Ollama",
            Self::Compatible => "OpenAI-compatible endpoint",
        }
    }

    /// Whether users run it themselves.
    pub(super) fn is_local(self) -> bool {
        matches!(self, Self::LmStudio | Self::Ollama)
    }

    /// Other tools want the address of a local server with `/v1`, so users often give it that way.
    pub(super) fn base(self, url: &str) -> String {
        let url = url.trim().trim_end_matches('/');
        url.strip_suffix("/v1").filter(|_| self.is_local()).unwrap_or(url).into()
    }

    pub(super) fn chat(self) -> &'static str {
        match self {
            Self::OpenRouter | Self::Compatible => "/chat/completions",
            Self::LmStudio => "/v1/chat/completions",
            Self::Ollama => "/api/chat",
        }
    }

    /// The path that shows whether the server is up and takes the key.
    pub(super) fn probe(self) -> &'static str {
        match self {
            // Its list of models is public, so any key would pass there.
            Self::OpenRouter => "/key",
            Self::Compatible => "/models",
            Self::LmStudio => "/v1/models",
            Self::Ollama => "/api/tags",
        }
    }

    /// The method and path of the request that gives a model's context size.
    fn details(self) -> (&'static str, &'static str) {
        match self {
            Self::OpenRouter | Self::Compatible => ("GET", "/models"),
            Self::LmStudio => ("GET", "/api/v1/models"),
            Self::Ollama => ("POST", "/api/show"),
        }
    }

    /// The method and path of every request that the agent makes.
    pub(super) fn requests(self) -> [(&'static str, &'static str); 4] {
        [("POST", self.chat()), ("GET", self.probe()), self.details(), ("GET", OLLAMA_VERSION)]
    }

    /// The hint for a server that does not answer.
    pub(super) fn connection_hint(self) -> &'static str {
        match self {
            Self::OpenRouter | Self::Compatible => "check the URL, your network and your proxy",
            Self::LmStudio => "start its server with `lms server start`, or correct the URL",
            Self::Ollama => "start it with `ollama serve`, or correct the URL",
        }
    }

    pub(super) fn overflow(self, message: String) -> AgentError {
        AgentError::new(ErrorKind::Overflow, message).with_hint(match self {
            Self::OpenRouter | Self::Compatible => "split the task, or choose a larger context",
            Self::LmStudio => "split the task, or load the model with a longer context",
            Self::Ollama => "split the task, or raise `ollama-context` if the model allows",
        })
    }
}

/// The server's version. Only Ollama reports one.
pub(super) async fn version(agent: &RestAgent, host: &dyn Launcher) -> Option<String> {
    if agent.service != Service::Ollama {
        return None;
    }
    let client = Client::open(agent, host).await.ok()?;
    let answer = timeout(PROBE_TIMEOUT, client.fetch(host, OLLAMA_VERSION, None)).await??;
    answer["version"].as_str().map(Into::into)
}

/// The model of one turn.
#[derive(Clone, Debug, Default)]
pub(super) struct Model {
    pub(super) name: Option<String>,
    /// The size of the model's context, in tokens.
    pub(super) context_window: Option<u64>,
    pub(super) max_output: Option<u64>,
    /// How far `max_output` may be raised, if the user did not choose it.
    pub(super) output_ceiling: Option<u64>,
    /// Whether the server says that the model takes no images.
    pub(super) is_text_only: bool,
    /// Whether a local server forwards requests to a hosted model, so that they may cost money.
    pub(super) is_hosted: bool,
    /// Whether the model is not loaded yet, and may get a smaller context when it is.
    pub(super) may_change: bool,
    bytes_per_token: u64,
}

impl Model {
    /// Asks the server about the model. Without an answer the context size stays unknown; if the
    /// server is down or lacks the model, the chat request reports that.
    pub(super) async fn look_up(client: &Client, name: Option<&str>, host: &dyn Launcher) -> Self {
        let RestAgent { service, context, max_output, .. } = client.agent;
        let (method, path) = service.details();
        let body = (method == "POST").then(|| json!({ "model": name }).to_string());
        let details = timeout(LOOK_UP_TIMEOUT, client.fetch(host, path, body)).await;
        let details = details.flatten().unwrap_or_default();
        // A hosted service refuses what is too long. A local one may garble it, so its estimate is
        // more cautious.
        let bytes_per_token = if service.is_local() { 3 } else { 4 };
        let name = name.map(str::to_owned);
        let mut model = Self { name, max_output, bytes_per_token, ..Self::default() };
        match service {
            Service::OpenRouter | Service::Compatible => model.read_listing(&details),
            Service::LmStudio => model.read_lmstudio(&details),
            Service::Ollama => model.read_ollama(&details),
        }
        let wanted = context.or((service == Service::Ollama).then_some(OLLAMA_CONTEXT));
        model.context_window =
            model.context_window.filter(|tokens| *tokens > 0).into_iter().chain(wanted).min();
        if service == Service::OpenRouter && max_output.is_none() {
            let most = model.entry(&details)["top_provider"]["max_completion_tokens"].as_u64();
            model.output_ceiling = most.filter(|tokens| *tokens > 0).or(Some(OPENROUTER_CEILING));
            let limits =
                [Some(OPENROUTER_OUTPUT), most, model.context_window.map(|tokens| tokens / 4)];
            model.max_output = limits.into_iter().flatten().filter(|tokens| *tokens > 0).min();
        }
        model
    }

    /// About how many bytes a request may have, and still leave room for the reply.
    pub(super) fn capacity(&self) -> Option<usize> {
        let context_window = self.context_window?;
        let reply = self.max_output.unwrap_or(4096).min(context_window / 4);
        usize::try_from((context_window - reply).saturating_mul(self.bytes_per_token)).ok()
    }

    /// Whether the model is one of OpenAI's that think, which refuse `max_tokens`.
    pub(super) fn wants_max_completion_tokens(&self) -> bool {
        let name = self.name.as_deref().unwrap_or_default();
        let version = |family| name.strip_prefix(family)?.chars().next()?.to_digit(10);
        version("gpt-") >= Some(5) || version("o").is_some()
    }

    /// Whether the model caches a prompt only if the request asks for that.
    pub(super) fn caches_on_request(&self) -> bool {
        self.name.as_deref().is_some_and(|name| name.contains("anthropic/"))
    }

    fn entry<'a>(&self, listing: &'a Value) -> &'a Value {
        let name = self.name.as_deref().unwrap_or_default();
        let named = |name: &str| items(&listing["data"]).find(|entry| entry["id"] == name);
        // A suffix such as `:nitro` chooses among providers of the same model.
        named(name).or_else(|| named(name.rsplit_once(':')?.0)).unwrap_or(&Value::Null)
    }

    fn read_listing(&mut self, listing: &Value) {
        let entry = self.entry(listing);
        self.context_window =
            ["context_length", "max_model_len"].iter().find_map(|it| entry[it].as_u64());
        self.is_text_only = lacks(&entry["architecture"]["input_modalities"], "image");
    }

    fn read_lmstudio(&mut self, listing: &Value) {
        let name = self.name.clone();
        let wanted = |key: &Value| name.as_deref().is_none_or(|name| key == name);
        let models = || items(&listing["models"]).filter(|model| model["type"] != "embedding");
        let loaded = models().find_map(|model| {
            let mut instances = items(&model["loaded_instances"]);
            Some((model, instances.find(|it| wanted(&it["id"]) || wanted(&model["key"]))?))
        });
        if let Some((model, instance)) = loaded {
            self.is_text_only = model["capabilities"]["vision"] == false;
            self.context_window = instance["config"]["context_length"].as_u64();
            self.name = name.or(instance["id"].as_str().map(Into::into));
        } else if let Some(model) = models().find(|model| wanted(&model["key"])) {
            self.context_window = model["max_context_length"].as_u64().filter(|_| name.is_some());
            self.may_change = true;
        }
    }

    fn read_ollama(&mut self, shown: &Value) {
        let info = &shown["model_info"];
        let family = info["general.architecture"].as_str().unwrap_or_default();
        self.context_window = info[format!("{family}.context_length")].as_u64();
        let name = self.name.as_deref().unwrap_or_default();
        self.is_hosted = name.ends_with(":cloud") || name.ends_with("-cloud");
        self.is_text_only = lacks(&shown["capabilities"], "vision");
    }
}

/// Whether there is a list, and it does not hold `item`.
fn lacks(list: &Value, item: &str) -> bool {
    list.is_array() && !items(list).any(|listed| listed == item)
}
