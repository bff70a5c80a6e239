//! What one command works with on the user's own machine.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Route;
use super::apply::ToCheckout;
use super::branch::ToBranch;
use super::port::RefKeeper;
use super::pull_request::{Connect, Connections, ToPullRequest};
use super::push::Pushes;
use super::red_base::BaseVerdicts;
use crate::agents::AgentPool;
use crate::base::Result;
use crate::board::Shared;
use crate::config::{Settings, keys};
use crate::farm::{self, Farm};
use crate::model::Target;
use crate::sources::Trackers;
use crate::store::Store;
use crate::workspace::Machine;

/// What an embedder has given for workers, pull requests and trackers.
#[derive(Clone, Default)]
pub(crate) struct Seams {
    pub(crate) worker: Option<farm::Connect>,
    pub(crate) delivery: Option<Connect>,
    pub(crate) trackers: Trackers,
}

/// The store and the agents, on top of the [`Machine`] that it dereferences to.
pub(crate) struct Context {
    pub(crate) shared: Arc<Shared>,
    pub(crate) machine: Arc<Machine>,
    pub(crate) agents: Arc<AgentPool>,
    /// The workers, unless steps run on this machine.
    pub(crate) farm: Option<Farm>,
    pub(crate) seams: Seams,
    pub(crate) connections: Connections,
    /// Set for a dry run, whose tasks leave no events.
    pub(crate) is_dry_run: bool,
    /// Whether a result has landed since the last push.
    pub(super) has_landed: AtomicBool,
    pub(super) pushes: Pushes,
    pub(super) base_verdicts: BaseVerdicts,
}

impl Context {
    pub(crate) fn new(shared: Arc<Shared>, settings: Settings, seams: Seams) -> Self {
        let Shared { project, store, registry, cancel, host_cache, .. } = &*shared;
        let machine =
            Machine::new(project.clone(), settings, cancel.child(), Arc::clone(host_cache));
        let machine = Arc::new(machine);
        // A person watches the answer to a single prompt as it comes.
        let connect = seams.worker.clone().filter(|_| !machine.settings.is_single_prompt);
        let mut agents =
            AgentPool::new(Arc::clone(&machine), Arc::clone(registry), Arc::clone(store));
        agents.is_remote = connect.is_some();
        let agents = Arc::new(agents);
        let farm = connect.map(|connect| {
            Farm::new(Arc::clone(&machine), Arc::clone(&agents), Arc::clone(store), connect)
        });
        Self {
            shared,
            machine,
            agents,
            farm,
            seams,
            connections: Connections::default(),
            is_dry_run: false,
            has_landed: AtomicBool::new(false),
            pushes: Pushes::default(),
            base_verdicts: BaseVerdicts::default(),
        }
    }

    /// How results get to `target`.
    pub(crate) fn delivery(&self, target: &Target) -> Arc<dyn Route> {
        match target {
            Target::Checkout => Arc::new(ToCheckout),
            Target::Branch(base) => Arc::new(ToBranch { base: base.clone() }),
            Target::PullRequest(base) => Arc::new(ToPullRequest { base: base.clone() }),
        }
    }

    /// Whether a task lands as one commit, in place of a merge.
    pub(crate) fn squashes(&self) -> Result<bool> {
        Ok(match self.settings.text(&keys::MERGE_METHOD) {
            Some("squash") => true,
            Some("merge") => false,
            _ => self.repo()?.require_git()?.config("merge.ff") == Some("only"),
        })
    }

    pub(crate) fn keeper(&self) -> RefKeeper {
        RefKeeper { machine: Arc::clone(&self.machine), store: Arc::clone(&self.shared.store) }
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
