//! What one command works with on the user's own machine.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::agents::AgentPool;
use crate::board::Shared;
use crate::config::Settings;
use crate::store::Store;
use crate::workflow::Journals;
use crate::workspace::Machine;

/// The store and the agents, on top of the [`Machine`] that it dereferences to.
pub(crate) struct Context {
    pub(crate) shared: Arc<Shared>,
    pub(crate) machine: Arc<Machine>,
    pub(crate) agents: Arc<AgentPool>,
    pub(crate) journals: Journals,
    /// Set for a dry run, whose tasks leave no events.
    pub(crate) is_dry_run: bool,
    /// Whether a result has landed since the last push.
    pub(super) has_landed: AtomicBool,
}

impl Context {
    pub(crate) fn new(shared: Arc<Shared>, settings: Settings) -> Self {
        let Shared { project, store, registry, cancel, host_cache, .. } = &*shared;
        let machine =
            Machine::new(project.clone(), settings, cancel.child(), Arc::clone(host_cache));
        let machine = Arc::new(machine);
        let agents = AgentPool::new(Arc::clone(&machine), Arc::clone(registry), Arc::clone(store));
        Self {
            shared,
            machine,
            agents: Arc::new(agents),
            journals: Journals::default(),
            is_dry_run: false,
            has_landed: AtomicBool::new(false),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.shared.store
    }
}

impl Deref for Context {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}
