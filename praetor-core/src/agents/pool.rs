//! Which agent serves in place of which, and the layers that go around it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use praetor_turn::guidance::Conventions;
use praetor_turn::layers::{Fallback, Layered, Logging, Retry};
use praetor_turn::{Agent, AgentError, Budget, ErrorKind, Needs};

use super::blame::Blame;
use super::outages::{Outages, Probed};
use super::server_health::ServerHealth;
use super::{Parked, Registry, Service, limits};
use crate::base::{Result, locked};
use crate::config::{Settings, keys};
use crate::model::{AgentSpec, EventKind, Picked, Review};
use crate::store::Store;
use crate::workspace::Machine;

/// How long an agent that failed its probe is taken to be down.
const DOWN_FOR: Duration = Duration::from_secs(60);

type Health = Result<Needs, AgentError>;

type LastProbe = Arc<Mutex<Option<Probe>>>;

struct Probe {
    at: Instant,
    health: Health,
}

/// One command's use of the registered agents, and what it has learnt about them.
pub(crate) struct AgentPool {
    pub(super) machine: Arc<Machine>,
    pub(crate) registry: Arc<Registry>,
    pub(super) store: Arc<Store>,
    /// Each agent's last probe. Its own mutex is held during a probe, so that only those who need
    /// that agent wait.
    probed: Arc<Mutex<BTreeMap<String, LastProbe>>>,
    /// Whether the agents run on workers, so that only a job can tell how they are.
    pub(crate) is_remote: bool,
    probing: Mutex<BTreeSet<String>>,
    /// How often each was parked since it last answered.
    pub(super) strikes: Mutex<BTreeMap<String, u32>>,
    /// Those whose account's fault the person has been told of since then.
    pub(super) reported: Mutex<BTreeSet<String>>,
    pub(super) outages: Outages,
    pub(crate) blame: Blame,
    pub(crate) servers: ServerHealth,
    pub(super) caps: OnceLock<Result<limits::Caps>>,
    pub(super) budget: OnceLock<Option<Budget>>,
    pub(super) plan_budget: OnceLock<Budget>,
    pub(super) task_budgets: super::money::TaskBudgets,
}

/// Who can do a piece of work now.
pub(crate) enum Pick {
    Agent(Picked),
    /// Nobody. Of those who could, this agent is expected back first.
    Parked(Box<Parked>),
}

/// An agent in its layers, ready for a turn.
pub(crate) struct AgentStack {
    pub(crate) agent: Layered,
    /// What its sandbox must show, for it and its fallbacks.
    pub(crate) programs: Vec<PathBuf>,
    /// Where it and its fallbacks look for the project's guidance.
    pub(crate) conventions: Vec<&'static Conventions>,
}

/// An agent's fallbacks in the order of preference, each for one class of failure or for any.
pub(crate) fn fallbacks(settings: &Settings, agent: &str) -> Vec<(Option<ErrorKind>, String)> {
    let own = settings.table(&keys::FALLBACKS).iter();
    let own = own.filter(|field| field.name().eq_ignore_ascii_case(agent));
    let general = [
        (None, keys::FALLBACK),
        (Some(ErrorKind::Transient), keys::FALLBACK_ON_TRANSIENT),
        (Some(ErrorKind::Auth), keys::FALLBACK_ON_AUTH),
    ];
    let general = general.into_iter().filter_map(|(kind, key)| Some((kind, settings.text(&key)?)));
    let all = own.flat_map(|field| field.values()).map(|name| (None, name.as_str())).chain(general);
    all.map(|(kind, name)| (kind, name.trim().to_lowercase()))
        .filter(|(_, name)| name != agent)
        .collect()
}

/// An agent with the model that it would use as a task's executor.
pub(crate) fn as_executor(settings: &Settings, name: &str) -> AgentSpec {
    let name = name.trim().to_lowercase();
    let model = settings.model().filter(|_| name.eq_ignore_ascii_case(settings.agent().trim()));
    AgentSpec { name, model: model.map(Into::into) }
}

/// The same for the reviewer, if the settings ask for a review.
pub(crate) fn as_reviewer(settings: &Settings) -> Option<AgentSpec> {
    let model = settings.text(&keys::REVIEWER_MODEL).map(Into::into);
    reviewer(settings).map(|name| AgentSpec { name: name.trim().to_lowercase(), model })
}

/// An agent, and then all that may stand in for it.
pub(crate) fn with_fallbacks(settings: &Settings, agent: &AgentSpec) -> Vec<AgentSpec> {
    let spares = fallbacks(settings, &agent.name).into_iter().map(|(_, name)| stand_in(&name));
    [agent.clone()].into_iter().chain(spares).collect()
}

/// A fallback uses its own default model.
fn stand_in(name: &str) -> AgentSpec {
    AgentSpec { name: name.into(), model: None }
}

impl AgentPool {
    pub(crate) fn new(machine: Arc<Machine>, registry: Arc<Registry>, store: Arc<Store>) -> Self {
        Self {
            machine,
            registry,
            store,
            probed: Arc::default(),
            is_remote: false,
            probing: Mutex::default(),
            strikes: Mutex::default(),
            reported: Mutex::default(),
            outages: Outages::default(),
            blame: Blame::default(),
            servers: ServerHealth::default(),
            caps: OnceLock::new(),
            budget: OnceLock::new(),
            plan_budget: OnceLock::new(),
            task_budgets: Default::default(),
        }
    }

    /// For one job on a worker. It keeps only this pool's probes, and `share` is all that it has of
    /// the run's budgets.
    pub(crate) fn for_job(&self, share: Budget) -> Self {
        let (machine, store) = (Arc::clone(&self.machine), Arc::clone(&self.store));
        let fresh = Self::new(machine, Arc::clone(&self.registry), store);
        Self { probed: Arc::clone(&self.probed), budget: Some(share).into(), ..fresh }
    }

    /// Refuses settings that name an agent which does not exist, or that cannot be read.
    pub(crate) fn check_agents(&self) -> Result<()> {
        for field in self.machine.settings.table(&keys::FALLBACKS) {
            for name in field.values().iter().map(String::as_str).chain([field.name()]) {
                self.registry.agent_in(name, field)?;
            }
        }
        for (_, name) in fallbacks(&self.machine.settings, "") {
            self.registry.agent(&name)?;
        }
        self.caps().and(self.prices()).map(drop)
    }

    /// Whether a registered agent can run here. Each is asked once, or again after it was down.
    pub(crate) fn health(&self, name: &str) -> Result<Health> {
        let (agent, slot) = (self.registry.agent(name)?, self.last_probe(name));
        let mut last = locked(&slot);
        match &*last {
            Some(Probe { at, health }) if health.is_ok() || at.elapsed() < DOWN_FOR => {
                Ok(health.clone())
            }
            _ => {
                locked(&self.probing).insert(name.into());
                let health = match self.is_remote {
                    true => Ok(Ok(Needs::new())),
                    false => self.machine.ask_host(async |host| agent.probe(host).await),
                };
                locked(&self.probing).remove(name);
                let health = health?;
                *last = Some(Probe { at: Instant::now(), health: health.clone() });
                Ok(health)
            }
        }
    }

    /// Repeats the agent's own probe, if it failed the last one.
    pub(super) fn probe_again_if_down(&self, name: &str) -> Option<Probed> {
        let slot = self.last_probe(name);
        locked(&slot).as_ref().filter(|last| last.health.is_err())?;
        let agent = self.registry.agent(name).ok()?;
        // No lock is held meanwhile, so that a fallback can be picked at once.
        let health = self.machine.ask_host(async |host| agent.probe(host).await);
        let health =
            health.unwrap_or_else(|why| Err(AgentError::new(ErrorKind::Transient, why.brief())));
        *locked(&slot) = Some(Probe { at: Instant::now(), health: health.clone() });
        Some(health.map(drop))
    }

    /// Whether [`AgentPool::pick`] can answer for this agent now without waiting for any probe.
    pub(crate) fn can_pick_at_once(&self, settings: &Settings, preferred: &str) -> bool {
        let preferred = preferred.trim().to_lowercase();
        let spares = fallbacks(settings, &preferred).into_iter().map(|(_, name)| name);
        spares.chain([preferred]).all(|name| {
            // A failed probe must not lapse between this answer and the pick.
            let lasts = |probe: &Probe| probe.health.is_ok() || probe.at.elapsed() < DOWN_FOR / 2;
            self.last_probe(&name).try_lock().is_ok_and(|last| last.as_ref().is_some_and(lasts))
        })
    }

    /// Whether some thread is waiting for this agent's answer to a probe.
    pub(crate) fn is_being_probed(&self, name: &str) -> bool {
        locked(&self.probing).contains(&name.trim().to_lowercase())
    }

    fn last_probe(&self, name: &str) -> LastProbe {
        Arc::clone(locked(&self.probed).entry(name.into()).or_default())
    }

    /// The preferred executor, or else its first fallback that is neither down nor parked.
    pub(crate) fn pick(&self, settings: &Settings, preferred: &str) -> Result<Pick> {
        self.pick_for(settings, &as_executor(settings, preferred))
    }

    /// The same for any agent and model.
    pub(crate) fn pick_for(&self, settings: &Settings, preferred: &AgentSpec) -> Result<Pick> {
        let name = preferred.name.clone();
        let (cause, mut parked) =
            match (self.health(&name)?, self.parked(Service::Agent(preferred))?) {
                (Ok(_), None) => return Ok(Pick::Agent(Picked { name, switch: None })),
                (Err(down), None) => (down, Vec::new()),
                (_, Some(parked)) => (parked.cause.clone(), vec![parked]),
            };
        let fits = |kind: &Option<ErrorKind>| kind.is_none_or(|kind| kind == cause.kind);
        for (_, spare) in fallbacks(settings, &name).into_iter().filter(|(kind, _)| fits(kind)) {
            match (self.health(&spare)?, self.parked(Service::Agent(&stand_in(&spare)))?) {
                (Ok(_), None) => {
                    let switch = Some(EventKind::switched(&name, &spare, &cause));
                    return Ok(Pick::Agent(Picked { name: spare, switch }));
                }
                (_, also) => parked.extend(also),
            }
        }
        let soonest = parked.into_iter().min_by_key(|it| (!it.ends_by_itself(), it.until));
        soonest.map(|parked| Pick::Parked(Box::new(parked))).ok_or_else(|| cause.into())
    }

    /// The agent for a probe, in every layer but the retries and the fallbacks.
    pub(crate) fn agent_alone(&self, name: &str) -> Result<AgentStack> {
        let (programs, agent) = (self.health(name)??.programs, self.logged(name)?);
        Ok(AgentStack {
            agent: self.within_shared_layers(agent),
            programs,
            conventions: Vec::new(),
        })
    }

    fn logged(&self, name: &str) -> Result<Layered> {
        let cap = self.caps()?.layer(name);
        let capped = cap.into_iter().fold(self.registry.agent(name)?, Layered::within);
        Ok(capped.within(Logging::default()))
    }

    fn within_shared_layers(&self, agent: Layered) -> Layered {
        let agent = self.budgets().cloned().fold(agent, Layered::within);
        self.registry.layers.iter().cloned().fold(agent, Layered::within)
    }

    /// From the inside out: the cap, logging, retries, fallbacks, budgets, the embedder's layers.
    pub(crate) fn agent_stack(
        &self,
        settings: &Settings,
        name: &str,
        own: Option<Budget>,
    ) -> Result<AgentStack> {
        let times = settings.count(&keys::PROVIDER_RETRIES).try_into().unwrap_or(u32::MAX);
        let retry = Retry::new(times, settings.limit(&keys::PROVIDER_PAUSE).unwrap_or_default());
        let single = |name: &str| self.logged(name).map(|agent| agent.within(retry));
        let (needs, mut fallback) = (self.health(name)??, Fallback::default());
        let (mut programs, mut conventions) = (needs.programs, Vec::from_iter(needs.conventions));
        for (kind, other) in fallbacks(settings, name) {
            if let (Ok(needs), None) =
                (self.health(&other)?, self.parked(Service::Agent(&stand_in(&other)))?)
            {
                programs.extend(needs.programs);
                conventions.extend(needs.conventions);
                fallback = fallback.on(kind, &other, single(&other)?);
            }
        }
        let agent = own.into_iter().fold(single(name)?.within(fallback), Layered::within);
        Ok(AgentStack { agent: self.within_shared_layers(agent), programs, conventions })
    }
}

/// The agent that reviews, if the settings ask for a review.
pub(crate) fn reviewer(settings: &Settings) -> Option<&str> {
    let name = settings.text(&keys::REVIEWER).unwrap_or(settings.agent());
    Some(name).filter(|name| settings.review() != Review::Off && !name.eq_ignore_ascii_case("none"))
}
