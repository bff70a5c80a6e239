//! Which agent serves in place of which, and the layers that go around it.

mod limits;
mod money;
mod parking;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

pub(crate) use money::budget;
use praetor_turn::layers::{Fallback, Layered, Logging, Retry};
use praetor_turn::{Agent, AgentError, Budget, ErrorKind, Needs};

use crate::runtime::{Context, locked};
use crate::settings::keys;
use crate::{EventKind, Result, Settings};

/// How long an agent that failed its probe is taken to be down.
const DOWN_FOR: Duration = Duration::from_secs(60);

type Health = Result<Needs, AgentError>;

/// What one command has learnt about its agents.
#[derive(Default)]
pub(crate) struct AgentPool {
    probed: Mutex<BTreeMap<String, (Instant, Health)>>,
    /// How often each was parked since it last answered.
    strikes: Mutex<BTreeMap<String, u32>>,
    caps: OnceLock<Result<limits::Caps>>,
    budget: OnceLock<Option<Budget>>,
    plan_budget: OnceLock<Budget>,
    said: Mutex<BTreeSet<String>>,
}

/// Who can do a piece of work now.
pub(crate) enum Pick {
    Agent(Picked),
    /// Nobody, until the rate limit of this agent ends.
    Parked(String, SystemTime),
}

#[derive(Clone, Debug)]
pub(crate) struct Picked {
    pub(crate) name: String,
    /// The announcement, if it stands in for the one that was asked for.
    pub(crate) switch: Option<EventKind>,
}

/// An agent in its layers, ready for a turn.
pub(crate) struct AgentStack {
    pub(crate) agent: Layered,
    /// What its sandbox must show, for it and its fallbacks.
    pub(crate) programs: Vec<PathBuf>,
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

impl Context {
    /// Refuses settings that name an agent which does not exist, or that cannot be read.
    pub(crate) fn check_agents(&self) -> Result<()> {
        for field in self.settings.table(&keys::FALLBACKS) {
            for name in field.values().iter().map(String::as_str).chain([field.name()]) {
                self.shared.agent_in(name, field)?;
            }
        }
        for (_, name) in fallbacks(&self.settings, "") {
            self.shared.agent(&name)?;
        }
        self.caps().and(self.prices()).map(drop)
    }

    /// True the first time that it is asked about a subject, so that a remark is made once.
    pub(crate) fn is_news(&self, subject: &str) -> bool {
        locked(&self.agent_pool.said).insert(subject.into())
    }

    /// Whether a registered agent can run here. Each is asked once, or again after it was down.
    pub(crate) fn health(&self, name: &str) -> Result<Health> {
        let (agent, mut probed) = (self.shared.agent(name)?, locked(&self.agent_pool.probed));
        match probed.get(name) {
            Some((at, health)) if health.is_ok() || at.elapsed() < DOWN_FOR => Ok(health.clone()),
            _ => {
                let health = self.ask_host(async |host| agent.probe(host).await)?;
                probed.insert(name.into(), (Instant::now(), health.clone()));
                Ok(health)
            }
        }
    }

    /// The preferred agent, or else its first fallback that is neither down nor parked.
    pub(crate) fn pick(&self, settings: &Settings, preferred: &str) -> Result<Pick> {
        let preferred = preferred.trim().to_lowercase();
        let cause = match (self.health(&preferred)?, self.parked_until(&preferred)?) {
            (Ok(_), None) => return Ok(Pick::Agent(Picked { name: preferred, switch: None })),
            (Ok(_), Some(until)) => parking::cause(&preferred, until),
            (Err(down), _) => down,
        };
        let mut soonest = cause.resets_at.map(|until| (until, preferred.clone()));
        let fits = |kind: &Option<ErrorKind>| kind.is_none_or(|kind| kind == cause.kind);
        for (_, name) in fallbacks(settings, &preferred).into_iter().filter(|(kind, _)| fits(kind))
        {
            match (self.health(&name)?, self.parked_until(&name)?) {
                (Ok(_), None) => {
                    let switch = Some(EventKind::switched(&preferred, &name, &cause));
                    return Ok(Pick::Agent(Picked { name, switch }));
                }
                (Ok(_), Some(until)) => soonest = soonest.into_iter().chain([(until, name)]).min(),
                (Err(_), _) => {}
            }
        }
        soonest.map(|(until, name)| Pick::Parked(name, until)).ok_or_else(|| cause.into())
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
        let single = |name: &str| -> Result<Layered> {
            let capped = self
                .caps()?
                .layer(name)
                .into_iter()
                .fold(self.shared.agent(name)?, Layered::within);
            Ok(capped.within(Logging::default()).within(retry))
        };
        let (mut programs, mut fallback) = (self.health(name)??.programs, Fallback::default());
        for (kind, other) in fallbacks(settings, name) {
            if let (Ok(needs), None) = (self.health(&other)?, self.parked_until(&other)?) {
                programs.extend(needs.programs);
                fallback = fallback.on(kind, &other, single(&other)?);
            }
        }
        let budgets = own.into_iter().chain(self.budgets().cloned());
        let agent = budgets.fold(single(name)?.within(fallback), Layered::within);
        Ok(AgentStack {
            agent: self.shared.layers.iter().cloned().fold(agent, Layered::within),
            programs,
        })
    }
}

impl EventKind {
    pub(crate) fn switched(from: &str, to: &str, cause: &AgentError) -> Self {
        Self::Switched {
            from: from.into(),
            to: to.into(),
            class: cause.kind,
            reason: cause.to_string(),
        }
    }
}
