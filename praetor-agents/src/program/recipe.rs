//! How to start a program that runs wholly in the sandbox.

use std::path::{Path, PathBuf};

use praetor_turn::{AgentError, Command, Description, ErrorKind, Launcher, Needs, Turn};

use super::{locate, private_home, var};
use crate::Wire;
use crate::account::{Key, Launch, Provider};
use crate::guard::Guard;
use crate::pipes::Pipes;

const MODEL: &str = "{model}";

/// A program for an [`AcpAgent`](crate::AcpAgent) or a [`CommandAgent`](crate::CommandAgent).
///
/// In its arguments and variables, `{url}` and `{key}` stand for the address and the placeholder
/// key of its [provider](Self::provider), and `{model}` for the model. One that mentions `{model}`
/// is left out when no model is chosen.
///
/// ```
/// use praetor_agents::{AcpAgent, Recipe, Wire};
///
/// let recipe = Recipe::new("some-agent")
///     .args(["--acp", "--model={model}"])
///     .provider(Wire::Chat, "https://models.example/v1", Some("MY_KEY"))
///     .env("OPENAI_BASE_URL", "{url}")
///     .env("OPENAI_API_KEY", "{key}");
/// let agent = AcpAgent::new(recipe);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Recipe {
    pub(crate) program: PathBuf,
    args: Vec<String>,
    env: Vec<(String, String)>,
    model: Option<String>,
    pub(crate) provider: Option<Provider>,
    /// Variables of the sandbox that the program must not get.
    removed: Vec<&'static str>,
    /// Settings files, as path and text. They are written below `{home}` before every run, since a
    /// task may change them.
    pub(crate) files: Vec<(&'static str, &'static str)>,
    /// The program's tools that must be turned off. `{barred}` expands to them quoted and separated
    /// by commas, and `{barred-plain}` to the same without quotes.
    pub(crate) denied_tools: Vec<&'static str>,
    pub(crate) login: Option<&'static Login>,
}

/// Where a program keeps a login that has to be copied into the sandbox.
#[derive(Debug)]
pub(crate) struct Login {
    /// Paths relative to the home folder.
    pub(crate) files: &'static [&'static str],
    pub(crate) vars: &'static [&'static str],
}

impl Recipe {
    /// Runs a program, named by its path or by its name on the host's `PATH`.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            model: None,
            provider: None,
            removed: Vec::new(),
            files: Vec::new(),
            denied_tools: Vec::new(),
            login: None,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Names the model for turns that name none.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Gives the program a route to the provider at `url`, on which usage is counted and budgets
    /// hold. The key is read from the host's variable `key_var`, and stays outside the sandbox.
    pub fn provider(self, wire: Wire, url: impl Into<String>, key_var: Option<&str>) -> Self {
        let key = key_var.map_or(Key::None, |name| Key::Variable(name.into()));
        Self { provider: Some(Provider::new(wire, &url.into(), key)), ..self }
    }

    /// Adds the variables that an account asks for.
    pub(crate) fn launch(mut self, launch: Launch) -> Self {
        self.env.extend(launch.env);
        self.removed.extend(launch.removed);
        self
    }

    /// The program's name in messages.
    pub(crate) fn name(&self) -> String {
        self.program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn is_metered(&self) -> bool {
        self.provider.is_some()
    }

    pub(crate) fn has_model(&self, turn: &Turn<'_>) -> bool {
        turn.model().is_some() || self.model.is_some()
    }

    /// Checks that the program and its key exist, without starting the program.
    pub(crate) async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        let mut needs = Needs::new().program(locate(&self.program, host)?);
        needs.exposes_login = self.login.is_some();
        if let Some(provider) = &self.provider {
            provider.route(&self.name(), host).await?;
        }
        Ok(match (self.provider.as_ref().and_then(Provider::key_source), self.login) {
            (Some(_), _) => needs.auth("api-key"),
            (None, Some(_)) => needs.auth("exposed-login"),
            (None, None) => needs,
        })
    }

    pub(crate) async fn check_key(
        &self,
        host: &dyn Launcher,
    ) -> Result<Option<String>, AgentError> {
        let Some(provider) = &self.provider else { return Ok(None) };
        provider.check_key(&self.name(), self.model.as_deref(), host).await
    }

    /// Describes the program without its version: an unknown program might take `--version` for a
    /// prompt, and would run unconfined.
    pub(crate) fn describe(&self, host: &dyn Launcher) -> Description {
        let mut description = Description::default();
        description.title = self.name();
        description.program = locate(&self.program, host).ok().or(Some(self.program.clone()));
        description
    }

    /// Says which key to look at, if the provider refused it.
    pub(crate) fn add_auth_hint(&self, error: AgentError) -> AgentError {
        self.provider.iter().fold(error, |error, provider| provider.add_auth_hint(error))
    }

    pub(crate) async fn start(&self, guard: &Guard, turn: &Turn<'_>) -> Result<Pipes, AgentError> {
        let (host, sandbox) = (turn.host(), turn.sandbox());
        let mut command = Command::new(locate(&self.program, host)?);
        let model = turn.model().or(self.model.as_deref());
        // The model's name goes unescaped into JSON settings and arguments, so it must be plain.
        let is_plain = |c: char| c.is_alphanumeric() || "-_.:/@+[] ".contains(c);
        if let Some(model) = model.filter(|it| it.starts_with('-') || !it.chars().all(is_plain)) {
            let message = format!("{model:?} is not the name of a model");
            return Err(AgentError::new(ErrorKind::Unavailable, message));
        }
        let quoted: Vec<_> = self.denied_tools.iter().map(|name| format!("{name:?}")).collect();
        let mut values = vec![
            (MODEL, model.unwrap_or_default().to_owned()),
            ("{home}", private_home(turn)?.to_string_lossy().into_owned()),
            ("{barred}", quoted.join(",")),
            ("{barred-plain}", self.denied_tools.join(",")),
        ];
        if let Some(provider) = &self.provider {
            let endpoint = provider.open(&self.name(), guard, turn).await?;
            values.extend([("{url}", endpoint.url), ("{key}", endpoint.placeholder)]);
        }
        let fill = |text: &str| {
            let filled = values
                .iter()
                .fold(text.to_owned(), |text, (name, value)| text.replace(name, value));
            (model.is_some() || !text.contains(MODEL)).then_some(filled)
        };
        command = command.args(self.args.iter().filter_map(|arg| fill(arg)));
        for (name, value) in self.env.iter().filter_map(|(name, it)| Some((name, fill(it)?))) {
            command = command.env(name, value);
        }
        let removed = self.removed.iter().copied().chain(self.key_var());
        let removed = removed.filter(|name| !self.env.iter().any(|it| it.0 == *name));
        command = removed.fold(command, Command::env_remove);
        for (path, text) in &self.files {
            write_at_home(turn, path, fill(text).unwrap_or_default().as_bytes()).await?;
        }
        if let Some(login) = self.login {
            command = login.expose(command, turn).await?;
        }
        Pipes::spawn(sandbox, command).await
    }

    fn key_var(&self) -> Option<&str> {
        match &self.provider.as_ref()?.key {
            Key::Variable(name) => Some(name),
            _ => None,
        }
    }
}

impl Login {
    /// Whether the user has such a login. Nothing of it is read.
    pub(crate) fn exists(&self, host: &dyn Launcher) -> bool {
        self.vars.iter().any(|name| var(host, name).is_some()) || self.found(host).next().is_some()
    }

    fn found(&self, host: &dyn Launcher) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let paths =
            self.files.iter().filter_map(|it| Some((*it, Path::new(host.var("HOME")?).join(it))));
        paths.filter(|(_, path)| path.is_file())
    }

    async fn expose(&self, command: Command, turn: &Turn<'_>) -> Result<Command, AgentError> {
        for (name, path) in self.found(turn.host()).collect::<Vec<_>>() {
            write_at_home(turn, name, &tokio::fs::read(path).await?).await?;
        }
        let vars = self.vars.iter().filter_map(|name| Some((name, var(turn.host(), name)?)));
        Ok(vars.fold(command, |command, (name, value)| command.env(name, value)))
    }
}

async fn write_at_home(turn: &Turn<'_>, path: &str, bytes: &[u8]) -> Result<(), AgentError> {
    Ok(turn.sandbox().write_file(&private_home(turn)?.join(path), bytes).await?)
}
