//! The runtime, and how it is set up.

use std::sync::Arc;

use praetor_turn::layers::Layer;
use praetor_turn::{Agent, Cancel, Prices, Urgency};

use super::script_guard::ScriptGuard;
use crate::agents::{HookFactory, Registry};
use crate::base::{Error, Result};
use crate::board::Shared;
use crate::config::{Project, Settings};
use crate::delivery::{Context, Delivery, Remote, Seams};
use crate::farm::Worker;
use crate::model::WorkerStatus;
use crate::sources::{Source, TaskSource};
use crate::store::{Events, Store};

/// Hosts agents, sessions and runs for one project. Clones share everything.
///
/// Its async methods need a tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    /// `None` if the runtime has hooks, or was told to ignore the script.
    script_guard: Option<Arc<ScriptGuard>>,
    seams: Seams,
}

/// Sets a [`Runtime`] up.
#[must_use]
pub struct RuntimeBuilder {
    project: Project,
    settings: Option<Settings>,
    hooks: Option<Box<dyn HookFactory>>,
    ignores_script: bool,
    layers: Vec<Arc<dyn Layer>>,
    prices: Prices,
    cancel: Cancel,
    seams: Seams,
}

impl RuntimeBuilder {
    /// Uses these settings in place of those in the project's files.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Gives each session hooks from here. The factory answers for the project's
    /// [script](Project::script): the runtime itself never runs one.
    pub fn hooks(self, factory: impl HookFactory + 'static) -> Self {
        Self { hooks: Some(Box::new(factory)), ..self }
    }

    /// Lets a runtime without [hooks](RuntimeBuilder::hooks) work in a project that has a
    /// [script](Project::script). **The script's holds and merge vetoes are then skipped.**
    ///
    /// Otherwise such a runtime fails to run, serve, merge, submit or exec in a sandbox there.
    pub fn ignore_script(self) -> Self {
        Self { ignores_script: true, ..self }
    }

    /// Puts a layer around every agent, outside the runtime's own and any added before.
    pub fn layer(mut self, layer: impl Layer + 'static) -> Self {
        self.layers.push(Arc::new(layer));
        self
    }

    /// Prices usage for which a provider names no cost. The `prices` setting adds to these.
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// Stops all work when `cancel` asks.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Has attempts, checks and reviews run on other machines. A command calls `connect` when it
    /// first needs them, on a thread that may block. A single prompt and the planner stay here.
    pub fn worker(
        mut self,
        connect: impl Fn() -> Result<Box<dyn Worker>> + Send + Sync + 'static,
    ) -> Self {
        self.seams.worker = Some(Arc::new(connect));
        self
    }

    /// Lets results become pull requests, under `merge-strategy = "pr"`. A command calls `connect`
    /// when it first needs the remote, on a thread that may block.
    pub fn delivery<D: Delivery + 'static>(
        mut self,
        connect: impl Fn(&Remote<'_>) -> Result<D> + Send + Sync + 'static,
    ) -> Self {
        self.seams.delivery = Some(Arc::new(move |remote| Ok(Arc::new(connect(remote)?))));
        self
    }

    /// Lets commands [write back](super::Import::write_back) to the sources that other processes have
    /// imported. `open` is given an import's name, on a thread that may block, and returns `None`
    /// for a name that it does not know.
    pub fn task_sources(
        mut self,
        open: impl Fn(&str, &Project, &Settings) -> Result<Option<Box<dyn TaskSource>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.seams.trackers.open = Some(Arc::new(open));
        self
    }

    /// Reads the settings. Nothing is written or started until a command needs it.
    pub fn build(self) -> Result<Runtime> {
        let settings = self.settings.map_or_else(|| Settings::load(&self.project), Ok)?;
        let needs_guard = self.hooks.is_none() && !self.ignores_script;
        let guard = needs_guard.then(|| ScriptGuard(self.project.clone()));
        let hooks = self.hooks.or_else(|| Some(Box::new(guard.clone()?)));
        let shared = Shared {
            store: Arc::new(Store::new(self.project.clone())),
            project: self.project,
            settings,
            registry: Arc::new(Registry::new(
                hooks,
                self.layers,
                self.prices,
                self.seams.worker.is_some(),
            )),
            cancel: self.cancel,
            host_cache: Arc::default(),
        };
        Ok(Runtime {
            shared: Arc::new(shared),
            script_guard: guard.map(Arc::new),
            seams: self.seams,
        })
    }
}

impl Runtime {
    /// A runtime with the project's own settings and no agents.
    pub fn new(project: Project) -> Result<Self> {
        Self::builder(project).build()
    }

    /// For a runtime with other settings, hooks or a way to cancel.
    pub fn builder(project: Project) -> RuntimeBuilder {
        let (settings, hooks, ignores_script, layers, prices, cancel, seams) = Default::default();
        RuntimeBuilder { project, settings, hooks, ignores_script, layers, prices, cancel, seams }
    }

    /// Makes an agent available under a name. Fails if the name is taken.
    pub fn register(&self, name: &str, agent: impl Agent + 'static) -> Result<()> {
        self.shared.registry.register(name, agent)
    }

    /// Every event from now on. They queue up until they are read, or the [`Events`] is dropped.
    pub fn subscribe(&self) -> Events {
        self.shared.store.subscribe()
    }

    /// The project.
    pub fn project(&self) -> &Project {
        &self.shared.project
    }

    /// The settings that runs and new sessions start from.
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Warnings about git repositories that are nested in the project or around it. Fails if a run
    /// would refuse the repository.
    pub async fn repository_warnings(&self) -> Result<Vec<Error>> {
        self.command(self.settings(), |cx| cx.layout_warnings()).await
    }

    /// Warnings about dependencies and links that lead to what the sandbox hides.
    #[doc(hidden)]
    pub async fn outside_warnings(&self) -> Result<Vec<Error>> {
        self.command(self.settings(), |cx| Ok(crate::workspace::confine::outside_warnings(&cx)))
            .await
    }

    /// The [workers](RuntimeBuilder::worker) that are up, or `None` if this runtime uses none. Fails
    /// if their queue or their store cannot be used.
    pub async fn workers(&self) -> Result<Option<Vec<WorkerStatus>>> {
        self.command(self.settings(), |cx| cx.farm.as_ref().map(|it| it.workers()).transpose())
            .await
    }

    /// The same runtime, with every step on this machine.
    pub(super) fn without_workers(&self) -> Self {
        Self { seams: Seams { worker: None, ..self.seams.clone() }, ..self.clone() }
    }

    /// Every command that can land work calls this before it changes anything.
    pub(super) fn require_script_support(&self) -> Result<()> {
        self.script_guard.as_deref().map_or(Ok(()), ScriptGuard::check)
    }

    /// The settings under which a source's tasks run.
    pub(crate) fn settings_for(&self, source: &Source) -> Settings {
        source.settings(self.project(), self.settings())
    }

    /// Runs a command's blocking body off the async threads. Dropping the future kills its work.
    pub(crate) async fn command<T: Send + 'static>(
        &self,
        settings: &Settings,
        body: impl FnOnce(Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        struct KillOnDrop(Option<Cancel>);
        impl Drop for KillOnDrop {
            fn drop(&mut self) {
                if let Some(cancel) = &self.0 {
                    cancel.request(Urgency::Kill);
                }
            }
        }
        let cx = Context::new(Arc::clone(&self.shared), settings.clone(), self.seams.clone());
        let mut guard = KillOnDrop(Some(cx.cancel.clone()));
        let outcome = tokio::task::spawn_blocking(move || body(cx)).await;
        guard.0 = None;
        outcome.map_err(|error| Error::host(error.to_string()).with_source(error))?
    }
}
