//! Sets an agent or an MCP server aside while it is down or refuses the account, and probes it.
//!
//! An outage lasts only as long as the process: the next run finds out for itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::{AgentError, ErrorKind};

use super::{AgentPool, Parked};
use crate::base::{Error, Result, locked};
use crate::config::keys;
use crate::model::{AgentSpec, EventKind};

/// A pause is half as long as the outage has lasted, within these bounds.
pub(super) const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The longest pause that a provider may ask for.
pub(super) const LONGEST_ASKED: Duration = Duration::from_secs(15 * 60);
/// The first pause, in multiples of `provider-pause`. An account takes a person to mend.
const FIRST_FOR_PROVIDER: u32 = 2;
const FIRST_FOR_ACCOUNT: u32 = 10;

/// What came of one small request that belongs to no task. An error is the provider's refusal.
pub(crate) type Probed = Result<(), AgentError>;

/// What can have an outage.
#[derive(Clone, Copy)]
pub(crate) enum Service<'a> {
    /// An agent with one model, since a provider's models fail one by one.
    Agent(&'a AgentSpec),
    /// A remote MCP server, by its name.
    ToolServer(&'a str),
}

type Key = (String, Option<String>);

impl Service<'_> {
    /// What people and the store call it.
    pub(super) fn name(self) -> String {
        match self {
            Self::Agent(agent) => agent.name.clone(),
            Self::ToolServer(name) => format!("the MCP server {name}"),
        }
    }

    fn key(self) -> Key {
        match self {
            Self::Agent(agent) => (self.name(), agent.model.clone()),
            Self::ToolServer(_) => (self.name(), None),
        }
    }

    pub(super) fn parked(self, cause: AgentError, until: SystemTime) -> Parked {
        let is_tool_server = matches!(self, Self::ToolServer(_));
        Parked { is_tool_server, ..Parked::new(&self.name(), cause, until) }
    }
}

#[derive(Default)]
pub(super) struct Outages {
    open: Mutex<BTreeMap<Key, Outage>>,
    /// When the last probe began that was answered. The inner mutex is held during a probe.
    answered: Mutex<BTreeMap<Key, Arc<Mutex<Option<Instant>>>>>,
}

struct Outage {
    began: Instant,
    parked: Parked,
}

/// Whether a failure of this class may be the provider's or the account's, and not the task's.
pub(crate) fn may_be_outage(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Transient | ErrorKind::Auth | ErrorKind::Unavailable)
}

impl AgentPool {
    pub(crate) fn outage(&self, service: Service<'_>) -> Option<Parked> {
        locked(&self.outages.open).get(&service.key()).map(|outage| outage.parked.clone())
    }

    /// Parks the service until a probe is answered, unless it is parked so already.
    pub(crate) fn begin_outage(
        &self,
        source: &str,
        service: Service<'_>,
        cause: AgentError,
    ) -> Result<Parked> {
        let (began, parked) =
            (Instant::now(), self.until_next_probe(service, cause, Duration::ZERO));
        {
            let mut open = locked(&self.outages.open);
            if let Some(known) = open.get(&service.key()) {
                return Ok(known.parked.clone());
            }
            open.insert(service.key(), Outage { began, parked: parked.clone() });
        }
        self.store.park_for_outage(&service.name(), parked.until)?;
        if parked.ends_by_itself() {
            let reason = Error::from(parked.cause.clone()).brief();
            let event = match service {
                Service::Agent(_) => {
                    EventKind::Parked { agent: service.name(), until: parked.until, reason }
                }
                Service::ToolServer(_) => {
                    EventKind::Obstructed { reason: parked.reason().to_string() }
                }
            };
            self.store.emit(source, None, event);
        }
        Ok(parked)
    }

    /// After a turn has failed, finds out whether the service fails for everyone. Turns that fail
    /// together share one probe. Returns `None` if it answers.
    pub(crate) fn confirm_outage(
        &self,
        source: &str,
        service: Service<'_>,
        failure: &AgentError,
        probe: impl FnOnce() -> Probed,
    ) -> Result<Option<Parked>> {
        let failed = Instant::now();
        let slot = Arc::clone(locked(&self.outages.answered).entry(service.key()).or_default());
        let mut answered = locked(&slot);
        let parked = self.parked(service)?;
        if parked.is_some() || *answered >= Some(failed) {
            return Ok(parked);
        }
        let began = Instant::now();
        match probe() {
            Ok(()) => *answered = Some(began),
            Err(limit) if limit.kind == ErrorKind::RateLimit => {
                self.park(source, &service.name(), &limit)?;
            }
            Err(error) => {
                let cause = if may_be_outage(error.kind) { error } else { failure.clone() };
                self.begin_outage(source, service, cause)?;
            }
        }
        self.parked(service)
    }

    /// Whether the service has an outage whose pause ends by then, or a person has unparked it.
    pub(crate) fn is_probe_due(&self, service: Service<'_>, by: SystemTime) -> bool {
        self.outage(service).is_some_and(|parked| {
            !parked.is_being_probed
                && (parked.until <= by
                    || self.store.has_outage(&service.name()).is_ok_and(|has| !has))
        })
    }

    /// Ends the service's outage or lengthens it, if its pause is over. One caller probes at a time.
    pub(crate) fn probe_if_due(
        &self,
        source: &str,
        service: Service<'_>,
        probe: impl FnOnce() -> Probed,
    ) -> Result<()> {
        if !self.is_probe_due(service, SystemTime::now()) {
            return Ok(());
        }
        let (began, cause) = match locked(&self.outages.open).get_mut(&service.key()) {
            Some(Outage { began, parked }) if !parked.is_being_probed => {
                parked.is_being_probed = true;
                (*began, parked.cause.clone())
            }
            _ => return Ok(()),
        };
        let pause_after = |cause| self.until_next_probe(service, cause, began.elapsed());
        // `status` goes on showing it as parked while the probe is under way.
        let shown = self.store.park_for_outage(&service.name(), pause_after(cause.clone()).until);
        let probed = match self.probe_again_if_down(&service.name()) {
            Some(health) => health,
            None => probe(),
        };
        match probed {
            Err(error) if error.kind != ErrorKind::RateLimit => {
                // The first words stand, so that they do not change with each request's id.
                let is_new = error.kind != cause.kind && may_be_outage(error.kind);
                let mut cause = cause;
                cause.resets_at = error.resets_at;
                let parked = pause_after(if is_new { error } else { cause });
                let until = parked.until;
                locked(&self.outages.open).insert(service.key(), Outage { began, parked });
                shown.and(self.store.park_for_outage(&service.name(), until))
            }
            answer => {
                let limit = answer.err().map(|limit| self.park(source, &service.name(), &limit));
                locked(&self.outages.open).remove(&service.key());
                if limit.is_none() {
                    self.note_answer(&service.name());
                    self.store.notice(source, None, format!("{} answers again", service.name()));
                }
                shown.and(limit.transpose()).and(self.store.end_outage(&service.name()))
            }
        }
    }

    fn until_next_probe(
        &self,
        service: Service<'_>,
        cause: AgentError,
        lasted: Duration,
    ) -> Parked {
        let is_providers = cause.kind == ErrorKind::Transient;
        let first = self.machine.settings.limit(&keys::PROVIDER_PAUSE).unwrap_or_default();
        let first =
            first.saturating_mul(if is_providers { FIRST_FOR_PROVIDER } else { FIRST_FOR_ACCOUNT });
        let (now, pause) =
            (SystemTime::now(), first.max(lasted / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        let asked = cause.resets_at.filter(|_| is_providers).unwrap_or(now);
        service.parked(cause, asked.clamp(now + pause, now + LONGEST_ASKED))
    }
}
