//! Models behind an HTTP API. praetor holds the conversation and runs the tools.

mod adjustments;
mod client;
mod failure;
mod reasoning;
mod reply;
mod request;
mod service;

use std::sync::Arc;
use std::time::Duration;

use praetor_turn::countdown::timeout;
use praetor_turn::{
    Agent, AgentError, Description, ErrorKind, Launcher, Needs, Reply, Turn, Usd, async_trait,
};
use url::Url;

use self::adjustments::Adjustments;
use self::client::Client;
use self::reply::PartialReply;
use self::request::Request;
use self::service::{Model, Service};
use crate::program::var;
use crate::tools;

/// How long a server may take to show that it is up.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A coding agent made of a model at OpenRouter, in LM Studio, in Ollama or at any
/// OpenAI-compatible URL, and the tools `read`, `write`, `edit`, `search` and `shell`.
///
/// Requests go through [`Launcher::route`] of the turn's host, and so follow the user's proxy and
/// certificate settings. The tools run in the turn's sandbox, which sees neither the key nor the
/// server. The model is given the project's instructions and skills.
///
/// ```
/// use praetor_agents::RestAgent;
///
/// let local = RestAgent::ollama().model("qwen3-coder").context(65_536);
/// let hosted = RestAgent::compatible("https://llm.example/v1").model("big").key_var("LLM_KEY");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct RestAgent {
    service: Service,
    url: String,
    model: Option<String>,
    key_var: Option<String>,
    context: Option<u64>,
    max_output: Option<u64>,
    free: bool,
}

impl RestAgent {
    /// OpenRouter, with the key in `OPENROUTER_API_KEY`.
    pub fn openrouter() -> Self {
        let agent = Self::of(Service::OpenRouter, "https://openrouter.ai/api/v1");
        agent.model("openai/gpt-4o-mini").key_var("OPENROUTER_API_KEY")
    }

    /// LM Studio on this machine, with the model that it has loaded, and the key in
    /// `LMSTUDIO_API_KEY` if there is one.
    pub fn lmstudio() -> Self {
        Self::of(Service::LmStudio, "http://localhost:1234").key_var("LMSTUDIO_API_KEY").free()
    }

    /// Ollama on this machine.
    pub fn ollama() -> Self {
        Self::of(Service::Ollama, "http://127.0.0.1:11434").model("llama3").free()
    }

    /// A server that streams chat completions at `<url>/chat/completions`.
    pub fn compatible(url: &str) -> Self {
        Self::of(Service::Compatible, url)
    }

    fn of(service: Service, url: &str) -> Self {
        let (url, free) = (service.base(url), false);
        Self { service, url, model: None, key_var: None, context: None, max_output: None, free }
    }

    /// Sets the server's base URL.
    pub fn url(self, url: &str) -> Self {
        Self { url: self.service.base(url), ..self }
    }

    /// Sets the model of turns that name none.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Names the host's variable that holds the key.
    pub fn key_var(self, name: impl Into<String>) -> Self {
        Self { key_var: Some(name.into()), ..self }
    }

    /// Uses at most so many tokens of the model's context; 0 leaves it to the server. Ollama is
    /// told to load the model with this many, or else with 32,768.
    pub fn context(self, tokens: u64) -> Self {
        Self { context: Some(tokens).filter(|tokens| *tokens > 0), ..self }
    }

    /// Limits one reply to so many tokens; 0 leaves it to the server. OpenRouter is always given a
    /// limit: this one, or else 16,384, which is raised if a reply needs more.
    pub fn max_output(self, tokens: u64) -> Self {
        Self { max_output: Some(tokens).filter(|tokens| *tokens > 0), ..self }
    }

    /// Says that requests cost nothing, where their cost would otherwise be unknown.
    pub fn free(self) -> Self {
        Self { free: true, ..self }
    }

    /// The URL without the parts that may hold a secret.
    fn shown_url(&self) -> String {
        let Ok(url) = Url::parse(&self.url) else { return "an invalid URL".into() };
        url.origin().ascii_serialization() + url.path().trim_end_matches('/')
    }

    fn key<'a>(&self, host: &'a dyn Launcher) -> Result<Option<&'a str>, AgentError> {
        let Some(name) = &self.key_var else { return Ok(None) };
        match var(host, name) {
            None if !self.service.is_local() => {
                let message = format!("there is no API key for {}", self.shown_url());
                Err(AgentError::new(ErrorKind::Auth, message).with_hint(format!("set {name}")))
            }
            key => Ok(key),
        }
    }

    /// The turn's route and model, which are looked up for its first request.
    async fn connect(&self, turn: &mut Turn<'_>) -> Result<Arc<Connection>, AgentError> {
        let client = match turn.kept::<Connection>().filter(|known| known.client.agent == *self) {
            Some(known) if !known.model.may_change => return Ok(known),
            Some(known) => known.client.clone(),
            None => Client::open(self, turn.host()).await?,
        };
        let model =
            Model::look_up(&client, turn.model().or(self.model.as_deref()), turn.host()).await;
        Ok(turn.keep(Connection { client, model, adjustments: Adjustments::default() }))
    }

    /// Sends one request, reads its reply, and counts it.
    async fn exchange(
        &self,
        Connection { client, model, .. }: &Connection,
        body: String,
        size: usize,
        turn: &Turn<'_>,
    ) -> Result<PartialReply, AgentError> {
        let mut partial = PartialReply::default();
        let read = async {
            let mut response = client.send(turn.host(), self.service.chat(), Some(body)).await?;
            while !partial.is_closed()
                && let Some(event) = response.event().await?
            {
                turn.meter().touch();
                let new_text = partial.add(event);
                if !new_text.is_empty() {
                    turn.fragment(new_text);
                }
            }
            Ok::<_, AgentError>(())
        };
        let read = read.await;
        // A reply that fails is paid for too.
        if let Some(mut usage) = partial.usage(size) {
            let free = self.free && !model.is_hosted;
            usage.cost = usage.cost.or(free.then_some(Usd::default()));
            turn.meter().spend(model.name.as_deref(), usage);
        }
        read.map(|()| partial)
    }
}

struct Connection {
    client: Client,
    model: Model,
    /// The adjustments with which the server last answered.
    adjustments: Adjustments,
}

#[async_trait]
impl Agent for RestAgent {
    async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        let client = Client::open(self, host).await?;
        let needs = Needs::new().auth(if self.key(host)?.is_some() { "api-key" } else { "none" });
        let needs = needs.reports_result(true).conventions(&crate::guidance::conventions::ANY);
        let down = |message| AgentError::new(ErrorKind::Transient, message);
        let answer = timeout(PROBE_TIMEOUT, client.send(host, self.service.probe(), None)).await;
        let error = match answer {
            Some(Ok(_)) => return Ok(needs),
            Some(Err(error)) => match error.kind {
                ErrorKind::Auth => return Err(error),
                ErrorKind::RateLimit => return Ok(needs),
                // A gateway may serve nothing but completions.
                ErrorKind::Failed | ErrorKind::Unavailable if !self.service.is_local() => {
                    return Ok(needs);
                }
                // Waiting does not make a certificate trusted.
                ErrorKind::Transient if !error.message.contains("certificate") => error,
                _ => AgentError::new(ErrorKind::Unavailable, error.message),
            },
            None => down(format!("no answer from {} in {PROBE_TIMEOUT:?}", self.shown_url())),
        };
        Err(error.with_hint(self.service.connection_hint()))
    }

    async fn describe(&self, host: &dyn Launcher) -> Description {
        let mut description = Description::default();
        description.title = self.service.title().into();
        description.url = Some(self.shown_url());
        description.version = service::version(self, host).await;
        description
    }

    async fn preflight(&self, turn: &mut Turn<'_>) -> Result<(), AgentError> {
        turn.offer(tools::built_in());
        let model = &self.connect(turn).await?.model;
        request::briefing(model).offer_tool(turn);
        let (Some(context_window), Some(capacity)) = (model.context_window, model.capacity())
        else {
            return Ok(());
        };
        let request = Request::new(self, model, turn);
        let (fixed, size) = (request.fixed_bytes(), request.size(turn));
        if size <= capacity {
            return Ok(());
        }
        let message = format!(
            "the request has {size} bytes, and a context of {context_window} tokens takes about {capacity}"
        );
        Err(self.service.overflow(message).with_room(capacity.saturating_sub(fixed)))
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let connection = self.connect(turn).await?;
        let Connection { client, model, adjustments } = &*connection;
        let (request, mut adjustments) = (Request::new(self, model, turn), adjustments.clone());
        loop {
            let body = request.body(turn, &adjustments);
            let sent = self.exchange(&connection, body.to_string(), request.size(turn), turn).await;
            let (remedies, error) = match sent {
                Err(error) => {
                    (adjustments.after_refusal(&error, self.service, turn.messages()), error)
                }
                Ok(partial) => match partial.check(self.service, model) {
                    Ok(()) => {
                        // Only adjustments that worked are kept for the next request.
                        turn.keep(Connection {
                            client: client.clone(),
                            model: model.clone(),
                            adjustments,
                        });
                        return Ok(partial.into_reply(&request, turn));
                    }
                    Err(error) if partial.is_cut() && error.kind == ErrorKind::Failed => {
                        (Vec::from_iter(adjustments.after_cut(model)), error)
                    }
                    Err(error) => return Err(error),
                },
            };
            let remedy = remedies.into_iter().find(|(it, _)| request.body(turn, it) != body);
            let Some((changed, how)) = remedy else { return Err(error) };
            turn.meter().permit()?;
            turn.note(&format!("asking again {how}: {error}"));
            adjustments = changed;
        }
    }
}
