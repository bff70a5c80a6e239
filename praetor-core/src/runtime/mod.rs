//! The runtime, and what its commands share.

mod context;

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use praetor_sandbox::Upstream;
use praetor_turn::layers::{Layer, Layered};
use praetor_turn::{Agent, Cancel, Prices, Urgency};
use tokio::sync::mpsc;

pub(crate) use self::context::Context;
use crate::confine::Toolchains;
use crate::hooking::{HookFactory, Hooking};
use crate::lock::Lock;
use crate::settings::Field;
use crate::store::{Durability, Record, Store};
use crate::{Error, Event, EventKind, Events, Project, Result, Settings, Source, files, text};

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
            store: Store::new(self.project.clone()),
            project: self.project,
            settings,
            hooks: Hooking::new(self.hooks),
            layers: self.layers,
            prices: self.prices,
            cancel: self.cancel,
            agents: Mutex::default(),
            subscribers: Mutex::default(),
            toolchains: OnceLock::new(),
            upstream: OnceLock::new(),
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
        let mut agents = locked(&self.shared.agents);
        if agents.contains_key(&name.to_lowercase()) {
            return Err(Error::usage(format!("an agent named `{name}` is registered already")));
        }
        agents.insert(name.to_lowercase(), Layered::new(agent));
        Ok(())
    }

    /// Every event from now on. They queue up until they are read, or the [`Events`] is dropped.
    pub fn subscribe(&self) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        locked(&self.shared.subscribers).push(sender);
        Events(receiver)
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
        let of_plan = source.plan().map(|plan| plan.settings(self.project(), self.settings()));
        of_plan.unwrap_or_else(|| self.settings().clone())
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

/// What lasts as long as the runtime.
pub(crate) struct Shared {
    pub(crate) project: Project,
    pub(crate) settings: Settings,
    pub(crate) store: Store,
    pub(crate) hooks: Hooking,
    pub(crate) layers: Vec<Arc<dyn Layer>>,
    pub(crate) prices: Prices,
    cancel: Cancel,
    agents: Mutex<BTreeMap<String, Layered>>,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<Event>>>,
    toolchains: OnceLock<Toolchains>,
    upstream: OnceLock<Upstream>,
}

impl Shared {
    pub(crate) fn agents(&self) -> BTreeMap<String, Layered> {
        locked(&self.agents).clone()
    }

    /// An agent that a setting names.
    pub(crate) fn agent_in(&self, name: &str, field: &Field) -> Result<Layered> {
        self.agent(name).map_err(|unknown| {
            field.fault(unknown.message()).with_hint(unknown.hint().unwrap_or_default())
        })
    }

    pub(crate) fn agent(&self, name: &str) -> Result<Layered> {
        let agents = locked(&self.agents);
        agents.get(&name.trim().to_lowercase()).cloned().ok_or_else(|| {
            let names: Vec<_> = agents.keys().map(String::as_str).collect();
            Error::usage(format!("unknown agent `{name}`")).with_hint(text::suggest(name, &names))
        })
    }

    /// Commits events, with the task's new record if there is one, and only then tells subscribers.
    pub(crate) fn commit(
        &self,
        source: &str,
        task: Option<&str>,
        record: Option<&Record>,
        kinds: Vec<EventKind>,
        durability: Durability,
    ) -> Result<()> {
        let time = SystemTime::now();
        let events: Vec<_> = kinds
            .into_iter()
            .map(|kind| Event { time, task: task.map(Into::into), kind })
            .collect();
        // Held throughout, so that subscribers see the store's order.
        let mut subscribers = locked(&self.subscribers);
        self.store.commit(source, task.zip(record), &events, durability)?;
        events.iter().for_each(|event| tracing::info!(source, task, event = ?event.kind));
        subscribers
            .retain(|subscriber| events.iter().all(|event| subscriber.send(event.clone()).is_ok()));
        Ok(())
    }

    /// Records an event that changes no state. If the store fails, the next change will say so.
    pub(crate) fn emit(&self, source: &str, task: Option<&str>, kind: EventKind) {
        if let Err(error) = self.commit(source, task, None, vec![kind], Durability::Deferred) {
            tracing::warn!(%error, "an event was not stored");
        }
    }

    pub(crate) fn notice(&self, source: &str, task: Option<&str>, message: String) {
        self.emit(source, task, EventKind::Notice { message });
    }

    pub(crate) fn restore_store(&self) -> Result<()> {
        self.store.restore().map(|what_happened| self.notice("", None, what_happened))
    }

    /// The lock that a dispatcher holds for as long as it lives.
    pub(crate) fn owner_lock(&self, owner: &str) -> PathBuf {
        self.project.state(format!("locks/owner-{owner}"))
    }

    /// Removes the locks of dispatchers that were killed.
    pub(crate) fn remove_dead_owners(&self) {
        let prefix = self.owner_lock("");
        for path in files::list(&self.project.state("locks")) {
            if path.as_os_str().as_bytes().starts_with(prefix.as_os_str().as_bytes()) {
                Lock::remove_if_free(&path);
            }
        }
    }
}

/// A panic elsewhere leaves these plain collections usable.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
