//! Puts a runtime together: settings, the agents and the project's script.

use std::sync::Arc;

use praetor_core::settings::{Key, Kind, UserFile};
use praetor_core::turn::layers::{Layer, Layered};
use praetor_core::{Cancel, Project, Result, Runtime, Settings};
use praetor_integrations::{PullRequests, imports};

use crate::script::ProjectScript;
use crate::{flags, providers, terminal, workers};

/// The `--no-color` flag is declared in `args`, since every command has it.
pub(crate) const NO_COLOR: Key =
    Key::new("Output", "no-color", Kind::Switch, "false", "Print no colours");

/// The project's settings, with flags on top. It applies `no-color` to the terminal.
pub(crate) fn settings(project: &Project, flags: &[(&str, String)]) -> Result<Settings> {
    let settings = load_settings(project, flags)?;
    if settings.is_on(&NO_COLOR) {
        anstream::ColorChoice::Never.write_global();
    }
    Ok(settings)
}

fn load_settings(project: &Project, flags: &[(&str, impl AsRef<str>)]) -> Result<Settings> {
    let mut settings = Settings::load_with(project, &own_keys())?;
    flags.iter().try_for_each(|(name, value)| settings.set(name, value.as_ref()))?;
    workers::check_flags(&settings, flags.iter().map(|(name, _)| name)).map(|()| settings)
}

/// The user's own settings file.
pub(crate) fn user_file(project: &Project) -> UserFile {
    UserFile::new(project, &own_keys())
}

/// The settings that this program adds to the runtime's.
fn own_keys() -> Vec<Key> {
    flags::own_keys().copied().chain([NO_COLOR]).collect()
}

/// Makes every runtime of this program, each with what an embedder has added.
#[derive(Clone, Default)]
pub(crate) struct Wiring {
    pub(crate) agents: Vec<(String, Layered)>,
    pub(crate) layers: Vec<Arc<dyn Layer>>,
}

impl Wiring {
    /// A runtime for commands that start no agent.
    pub(crate) fn runtime(&self, project: Project, flags: &[(&str, String)]) -> Result<Runtime> {
        let settings = settings(&project, flags)?;
        let script = ProjectScript::new(&project, &settings, terminal::warn);
        self.build(project, settings, script, Cancel::new())
    }

    /// A runtime for commands that may start agents. Fails if the project's script is broken.
    pub(crate) fn runtime_for_work(
        &self,
        project: Project,
        flags: &[(&str, String)],
        cancel: Cancel,
    ) -> Result<Runtime> {
        let settings = settings(&project, flags)?;
        settings.warnings().iter().for_each(terminal::warn);
        let script = ProjectScript::new(&project, &settings, terminal::warn);
        script.refresh()?;
        self.build(project, settings, script, cancel)
    }

    /// Like [`Wiring::runtime_for_work`], but it leaves the terminal alone.
    pub(crate) fn runtime_for_embedder(
        &self,
        project: Project,
        flags: &[(&str, &str)],
        cancel: Cancel,
    ) -> Result<Runtime> {
        let settings = load_settings(&project, flags)?;
        let warn = |error: &praetor_core::Error| tracing::warn!(%error, hint = error.hint());
        let script = ProjectScript::new(&project, &settings, warn);
        script.refresh()?;
        self.build(project, settings, script, cancel)
    }

    /// The runtime of a project that a worker has a job for.
    #[cfg(feature = "temporal")]
    pub(crate) fn runtime_for_job(&self, project: Project, settings: Settings) -> Result<Runtime> {
        let script = ProjectScript::new(&project, &settings, terminal::warn);
        script.refresh()?;
        self.build(project, settings, script, Cancel::new())
    }

    fn build(
        &self,
        project: Project,
        settings: Settings,
        script: ProjectScript,
        cancel: Cancel,
    ) -> Result<Runtime> {
        let builder =
            workers::add_to(Runtime::builder(project.clone()), &settings, project.environment());
        let builder = builder.settings(settings).hooks(script).cancel(cancel);
        let builder = builder.delivery(PullRequests::connect).task_sources(imports::open);
        let builder = self.layers.iter().cloned().fold(builder, |all, layer| all.layer(layer));
        let runtime = builder.prices(praetor_agents::prices()).build()?;
        providers::register_built_in(&runtime)?;
        self.agents.iter().try_for_each(|(name, agent)| runtime.register(name, agent.clone()))?;
        // These come last, so that a clash of names is blamed on the entry in the user's file.
        providers::register_declared(&runtime)?;
        Ok(runtime)
    }

    /// The name by which other programs are told to start this one. Plain `praetor` would lack
    /// what an embedder has added.
    pub(crate) fn program_name(&self) -> String {
        let is_extended = !self.agents.is_empty() || !self.layers.is_empty();
        let own_name = || Some(std::env::current_exe().ok()?.file_name()?.to_str()?.to_owned());
        is_extended.then(own_name).flatten().unwrap_or_else(|| "praetor".into())
    }
}
