//! Puts a runtime together: settings, the built-in agents and the project's script.

use praetor_agents::{Auth, ClaudeCodeAgent, CodexAgent, MockAgent};
use praetor_core::turn::{self, AgentError, Hooks};
use praetor_core::{
    Cancel, Error, ErrorKind, HookFactory, Key, Kind, Project, Result, Runtime, RuntimeBuilder,
    Settings, async_trait,
};
use praetor_script::{Script, ScriptError};

use crate::terminal;

pub(crate) const AGENTS: &str = "Agents";

const AUTH: Kind = Kind::Choice(&["auto", "login", "api-key"]);

const CLAUDE_BIN: Key =
    Key::new(AGENTS, "claude-bin", Kind::Text, "claude", "The Claude Code program").user_only();
const CLAUDE_AUTH: Key =
    Key::new(AGENTS, "claude-auth", AUTH, "auto", "How Claude Code signs in").user_only();
const CODEX_BIN: Key =
    Key::new(AGENTS, "codex-bin", Kind::Text, "codex", "The Codex program").user_only();
const CODEX_AUTH: Key =
    Key::new(AGENTS, "codex-auth", AUTH, "auto", "How Codex signs in").user_only();

/// The settings of the built-in agents.
pub(crate) const KEYS: &[Key] = &[CLAUDE_BIN, CLAUDE_AUTH, CODEX_BIN, CODEX_AUTH];

/// The project's settings, with flags on top.
pub(crate) fn settings(project: &Project, flags: &[(&str, String)]) -> Result<Settings> {
    let mut settings = Settings::load(project, KEYS)?;
    flags.iter().try_for_each(|(name, value)| settings.set(name, value))?;
    Ok(settings)
}

/// A runtime for commands that start no agent.
pub(crate) fn runtime(project: Project, flags: &[(&str, String)]) -> Result<Runtime> {
    let settings = settings(&project, flags)?;
    with_agents(Runtime::builder(project).settings(settings))
}

/// A runtime for commands that may start agents. A broken script stops it here.
pub(crate) async fn worker(
    project: Project,
    flags: &[(&str, String)],
    cancel: Cancel,
) -> Result<Runtime> {
    let settings = settings(&project, flags)?;
    settings.warnings().iter().for_each(terminal::warn);
    let path = ["hooks.ts", "hooks.js"].map(|name| project.file(name));
    let mut builder = Runtime::builder(project).settings(settings).cancel(cancel);
    if let Some(path) = path.iter().find(|path| path.exists()) {
        let script = Script::load(path).map_err(invalid_script)?;
        script.instantiate().await.map_err(invalid_script)?;
        builder = builder.hooks(Scripted(script));
    }
    with_agents(builder)
}

fn with_agents(builder: RuntimeBuilder) -> Result<Runtime> {
    let runtime = builder.build()?;
    let text = |key: &'static Key| runtime.settings().text(key).unwrap_or(key.default);
    let auth = |key| text(key).parse::<Auth>().map_err(|why| Error::new(ErrorKind::Usage, why));
    // Agents start elsewhere, so a relative path must be made whole here.
    let program = |key| match text(key) {
        path if path.contains('/') => runtime.project().environment().resolve(path),
        name => name.into(),
    };
    let claude = ClaudeCodeAgent::new().program(program(&CLAUDE_BIN)).auth(auth(&CLAUDE_AUTH)?);
    let codex = CodexAgent::new().program(program(&CODEX_BIN)).auth(auth(&CODEX_AUTH)?);
    runtime.register("claude", claude)?;
    runtime.register("codex", codex)?;
    runtime.register("mock", MockAgent::new())?;
    Ok(runtime)
}

fn invalid_script(error: ScriptError) -> Error {
    Error::new(ErrorKind::Invalid, error.message())
        .at(error.path(), error.position().unwrap_or((1, 1)))
}

struct Scripted(Script);

#[async_trait]
impl HookFactory for Scripted {
    async fn create(&self) -> Result<Box<dyn Hooks>, AgentError> {
        match self.0.instantiate().await {
            Ok(environment) => Ok(Box::new(environment)),
            Err(error) => Err(AgentError::new(turn::ErrorKind::Hook, error.to_string())),
        }
    }
}
