//! Puts a runtime together: settings, the built-in agents and the project's script.

use praetor_core::{
    Cancel, Key, Kind, Project, Result, Runtime, RuntimeBuilder, Settings, UserFile,
};

use crate::script::Scripted;
use crate::{providers, terminal};

/// Its flag is declared apart, since every command has it.
pub(crate) const NO_COLOR: Key =
    Key::new("Output", "no-color", Kind::Switch, "false", "Print no colours");

/// The project's settings, with flags on top.
pub(crate) fn settings(project: &Project, flags: &[(&str, String)]) -> Result<Settings> {
    let mut settings = Settings::load_with(project, &own_keys())?;
    flags.iter().try_for_each(|(name, value)| settings.set(name, value))?;
    if settings.is_on(&NO_COLOR) {
        anstream::ColorChoice::Never.write_global();
    }
    Ok(settings)
}

/// The user's own settings file.
pub(crate) fn user_file(project: &Project) -> UserFile {
    UserFile::new(project, &own_keys())
}

/// The settings that this program adds to the runtime's.
fn own_keys() -> Vec<Key> {
    providers::keys().copied().chain([NO_COLOR]).collect()
}

/// A runtime for commands that start no agent.
pub(crate) fn runtime(project: Project, flags: &[(&str, String)]) -> Result<Runtime> {
    let settings = settings(&project, flags)?;
    let script = Scripted::new(&project, &settings);
    with_agents(Runtime::builder(project).settings(settings).hooks(script))
}

/// A runtime for commands that may start agents. A broken script stops it here.
pub(crate) async fn worker(
    project: Project,
    flags: &[(&str, String)],
    cancel: Cancel,
) -> Result<Runtime> {
    let settings = settings(&project, flags)?;
    settings.warnings().iter().for_each(terminal::warn);
    let script = Scripted::new(&project, &settings);
    script.refresh()?;
    with_agents(Runtime::builder(project).settings(settings).hooks(script).cancel(cancel))
}

fn with_agents(builder: RuntimeBuilder) -> Result<Runtime> {
    let runtime = builder.prices(praetor_agents::prices()).build()?;
    providers::register(&runtime).map(|()| runtime)
}
