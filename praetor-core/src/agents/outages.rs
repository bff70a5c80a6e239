//! Sets an agent aside while its provider is down or refuses the account, and probes it.
//!
//! An outage is of one agent with one model, since a provider's models fail one by one. It lasts
//! only as long as the process: the next run finds out for itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::{AgentError, ErrorKind};

use super::{AgentPool, Parked};
use crate::base::{Error, Result, locked};
use crate::config::keys;
use crate::model::{AgentSpec, EventKind};

/// A pause is half as long as the outage has lasted, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The longest pause that a provider may ask for.
const LONGEST_ASKED: Duration = Duration::from_secs(15 * 60);
/// The first pause, in multiples of `provider-pause`. An account takes a person to mend.
const FIRST_FOR_PROVIDER: u32 = 2;
const FIRST_FOR_ACCOUNT: u32 = 10;

/// What came of one small request that belongs to no task. An error is the provider's refusal.
pub(crate) type Probed = Result<(), AgentError>;

type Key = (String, Option<String>);

fn key(agent: &AgentSpec) -> Key {
    (agent.name.clone(), agent.model.clone())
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
    pub(super) fn outage(&self, agent: &AgentSpec) -> Option<Parked> {
        locked(&self.outages.open).get(&key(agent)).map(|outage| outage.parked.clone())
    }

    /// Parks the agent until a probe is answered, unless it is parked so already.
    pub(crate) fn begin_outage(
        &self,
        source: &str,
        agent: &AgentSpec,
        cause: AgentError,
    ) -> Result<Parked> {
        let (began, parked) = (Instant::now(), self.until_next_probe(agent, cause, Duration::ZERO));
        {
            let mut open = locked(&self.outages.open);
            if let Some(known) = open.get(&key(agent)) {
                return Ok(known.parked.clone());
            }
            open.insert(key(agent), Outage { began, parked: parked.clone() });
        }
        self.store.park_for_outage(&agent.name, parked.until)?;
        if parked.ends_by_itself() {
            let reason = Error::from(parked.cause.clone()).brief();
            let event =
                EventKind::Parked { agent: agent.name.clone(), until: parked.until, reason };
            self.store.emit(source, None, event);
        }
        Ok(parked)
    }

    /// After a turn has failed, finds out whether the agent fails for everyone. Turns that fail
    /// together share one probe. Returns `None` if the agent answers.
    pub(crate) fn confirm_outage(
        &self,
        source: &str,
        agent: &AgentSpec,
        failure: &AgentError,
        probe: impl FnOnce() -> Probed,
    ) -> Result<Option<Parked>> {
        let failed = Instant::now();
        let slot = Arc::clone(locked(&self.outages.answered).entry(key(agent)).or_default());
        let mut answered = locked(&slot);
        let parked = self.parked(agent)?;
        if parked.is_some() || *answered >= Some(failed) {
            return Ok(parked);
        }
        let began = Instant::now();
        match probe() {
            Ok(()) => *answered = Some(began),
            Err(limit) if limit.kind == ErrorKind::RateLimit => {
                self.park(source, &agent.name, &limit)?;
            }
            Err(error) => {
                let cause = if may_be_outage(error.kind) { error } else { failure.clone() };
                self.begin_outage(source, agent, cause)?;
            }
        }
        self.parked(agent)
    }

    /// Whether the agent has an outage whose pause ends by then, or a person has unparked it.
    pub(crate) fn is_probe_due(&self, agent: &AgentSpec, by: SystemTime) -> bool {
        self.outage(agent).is_some_and(|parked| {
            !parked.is_being_probed
                && (parked.until <= by || self.store.has_outage(&agent.name).is_ok_and(|has| !has))
        })
    }

    /// Ends the agent's outage or lengthens it, if its pause is over. One caller probes at a time.
    pub(crate) fn probe_if_due(
        &self,
        source: &str,
        agent: &AgentSpec,
        probe: impl FnOnce() -> Probed,
    ) -> Result<()> {
        if !self.is_probe_due(agent, SystemTime::now()) {
            return Ok(());
        }
        let (began, cause) = match locked(&self.outages.open).get_mut(&key(agent)) {
            Some(Outage { began, parked }) if !parked.is_being_probed => {
                parked.is_being_probed = true;
                (*began, parked.cause.clone())
            }
            _ => return Ok(()),
        };
        let pause_after = |cause| self.until_next_probe(agent, cause, began.elapsed());
        // `status` goes on showing the agent as parked while the probe is under way.
        let shown = self.store.park_for_outage(&agent.name, pause_after(cause.clone()).until);
        let probed = match self.probe_again_if_down(&agent.name) {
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
                locked(&self.outages.open).insert(key(agent), Outage { began, parked });
                shown.and(self.store.park_for_outage(&agent.name, until))
            }
            answer => {
                let limit = answer.err().map(|limit| self.park(source, &agent.name, &limit));
                locked(&self.outages.open).remove(&key(agent));
                if limit.is_none() {
                    self.note_answer(&agent.name);
                    self.store.notice(source, None, format!("{} answers again", agent.name));
                }
                shown.and(limit.transpose()).and(self.store.end_outage(&agent.name))
            }
        }
    }

    fn until_next_probe(&self, agent: &AgentSpec, cause: AgentError, lasted: Duration) -> Parked {
        let is_providers = cause.kind == ErrorKind::Transient;
        let first = self.machine.settings.limit(&keys::PROVIDER_PAUSE).unwrap_or_default();
        let first =
            first.saturating_mul(if is_providers { FIRST_FOR_PROVIDER } else { FIRST_FOR_ACCOUNT });
        let (now, pause) =
            (SystemTime::now(), first.max(lasted / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        let asked = cause.resets_at.filter(|_| is_providers).unwrap_or(now);
        Parked::new(&agent.name, cause, asked.clamp(now + pause, now + LONGEST_ASKED))
    }
}
