//! The runtime, and how it is set up.

use std::sync::Arc;

use praetor_turn::layers::Layer;
use praetor_turn::{Agent, Cancel, Prices, Urgency};

use crate::agents::{HookFactory, Registry};
use crate::base::{Error, Result};
use crate::board::Shared;
use crate::config::{Project, Settings};
use crate::delivery::Context;
use crate::sources::Source;
use crate::store::{Events, Store};

/// Hosts agents, sessions and runs for one project. Clones share everything.
///
/// Its async methods need a tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
}

/// Sets a [`Runtime`] up.
#[must_use]
pub struct RuntimeBuilder {
    project: Project,
    settings: Option<Settings>,
    hooks: Option<Box<dyn HookFactory>>,
    layers: Vec<Arc<dyn Layer>>,
    prices: Prices,
    cancel: Cancel,
}

impl RuntimeBuilder {
    /// Uses these settings in place of those in the project's files.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Gives each session hooks from here.
    pub fn hooks(self, factory: impl HookFactory + 'static) -> Self {
        Self { hooks: Some(Box::new(factory)), ..self }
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

    /// Reads the settings. Nothing is written or started until a command needs it.
    pub fn build(self) -> Result<Runtime> {
        let settings = self.settings.map_or_else(|| Settings::load(&self.project), Ok)?;
        let shared = Shared {
            store: Arc::new(Store::new(self.project.clone())),
            project: self.project,
            settings,
            registry: Arc::new(Registry::new(self.hooks, self.layers, self.prices)),
            cancel: self.cancel,
            host_cache: Arc::default(),
        };
        Ok(Runtime { shared: Arc::new(shared) })
    }
}

impl Runtime {
    /// A runtime with the project's own settings and no agents.
    pub fn new(project: Project) -> Result<Self> {
        Self::builder(project).build()
    }

    /// For a runtime with other settings, hooks or a way to cancel.
    pub fn builder(project: Project) -> RuntimeBuilder {
        let (layers, prices, cancel) = Default::default();
        RuntimeBuilder { project, settings: None, hooks: None, layers, prices, cancel }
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

    /// What is odd about the repositories around and in the project. It fails if a run would refuse.
    #[doc(hidden)]
    pub async fn layout_warnings(&self) -> Result<Vec<Error>> {
        self.command(self.settings(), |cx| cx.layout_warnings()).await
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
                self.0.iter().for_each(|cancel| cancel.request(Urgency::Kill));
            }
        }
        let cx = Context::new(Arc::clone(&self.shared), settings.clone());
        let mut guard = KillOnDrop(Some(cx.cancel.clone()));
        let outcome = tokio::task::spawn_blocking(move || body(cx)).await;
        guard.0 = None;
        outcome.map_err(|error| Error::host(error.to_string()))?
    }
}
