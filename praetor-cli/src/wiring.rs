//! Puts a runtime together: settings, the built-in agents and the project's script.

use praetor_core::turn::{self, AgentError, Hooks};
use praetor_core::{
    Cancel, Error, ErrorKind, HookFactory, Key, Project, Result, Runtime, RuntimeBuilder, Settings,
    UserFile, async_trait,
};
use praetor_script::{Script, ScriptError};

use crate::{providers, terminal};

/// The project's settings, with flags on top.
pub(crate) fn settings(project: &Project, flags: &[(&str, String)]) -> Result<Settings> {
    let mut settings = Settings::load(project, &own_keys())?;
    flags.iter().try_for_each(|(name, value)| settings.set(name, value))?;
    Ok(settings)
}

/// The user's own settings file.
pub(crate) fn user_file(project: &Project) -> UserFile {
    UserFile::new(project, &own_keys())
}

fn own_keys() -> Vec<Key> {
    providers::keys().copied().collect()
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
    let runtime = builder.prices(praetor_agents::prices()).build()?;
    providers::register(&runtime).map(|()| runtime)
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
