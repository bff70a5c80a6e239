//! Sets an agent aside until its provider's usage limit ends. That outlasts the process.

use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind};

use super::{AgentPool, Service};
use crate::base::{Error, Result, locked};
use crate::model::{EventKind, Picked, Reason};

/// The first pause if the provider names no end, and the least if it does. Both double with each
/// refusal in a row, up to the longest.
const FIRST_GUESS: Duration = Duration::from_secs(60);
const LEAST: Duration = Duration::from_secs(1);
const LONGEST_GUESS: Duration = Duration::from_secs(15 * 60);
/// No plan has a longer period. Whatever says so is wrong, and must not disable an agent for good.
const LONGEST: Duration = Duration::from_secs(8 * 86_400);

/// Why an agent gets no work now.
#[derive(Clone)]
pub(crate) struct Parked {
    pub(crate) agent: String,
    /// Whether `agent` names an MCP server instead.
    pub(crate) is_tool_server: bool,
    pub(crate) cause: AgentError,
    /// When its rate limit ends, or it is next probed.
    pub(crate) until: SystemTime,
    pub(crate) is_being_probed: bool,
}

impl Parked {
    pub(crate) fn new(agent: &str, cause: AgentError, until: SystemTime) -> Self {
        Self { agent: agent.into(), is_tool_server: false, cause, until, is_being_probed: false }
    }

    pub(super) fn rate_limited(agent: &str, until: SystemTime) -> Self {
        let cause = AgentError::new(ErrorKind::RateLimit, reason(agent, until).to_string());
        Self::new(agent, cause.with_reset(until), until)
    }

    /// Whether the cause passes without a person's help.
    pub(crate) fn ends_by_itself(&self) -> bool {
        matches!(self.cause.kind, ErrorKind::RateLimit | ErrorKind::Transient)
    }

    pub(crate) fn reason(&self) -> Reason {
        let Self { agent, cause, until, .. } = self.clone();
        match cause.kind {
            ErrorKind::RateLimit => reason(&agent, until),
            ErrorKind::Transient if self.is_tool_server => {
                Reason::ToolServerDown { server: agent, cause: cause.message, until }
            }
            ErrorKind::Transient => Reason::ProviderDown { agent, cause: cause.message, until },
            _ => Reason::AgentDown {
                error: format!("{agent} cannot work: {}", Error::from(cause).brief()),
            },
        }
    }
}

fn reason(agent: &str, until: SystemTime) -> Reason {
    Reason::RateLimited { agent: agent.into(), until }
}

impl super::Pick {
    /// The agent, or else why the work waits.
    pub(crate) fn or_reason(self) -> Result<Picked, Reason> {
        match self {
            Self::Agent(picked) => Ok(picked),
            Self::Parked(parked) => Err(parked.reason()),
        }
    }
}

impl AgentPool {
    /// Why the service gets no work now, if it is rate limited or has an outage.
    pub(crate) fn parked(&self, service: Service<'_>) -> Result<Option<Parked>> {
        let name = service.name();
        let limit = self.store.rate_limit(&name)?;
        Ok(limit.map(|until| Parked::rate_limited(&name, until)).or(self.outage(service)))
    }

    /// Returns why work for the agent waits now.
    pub(crate) fn park(&self, source: &str, agent: &str, limit: &AgentError) -> Result<Reason> {
        if let Some(until) =
            self.store.rate_limit(agent)?.filter(|until| Some(*until) >= limit.resets_at)
        {
            return Ok(reason(agent, until));
        }
        let strikes =
            *locked(&self.strikes).entry(agent.into()).and_modify(|n| *n += 1).or_default();
        let first = if limit.resets_at.is_some() { LEAST } else { FIRST_GUESS };
        let (now, pause) = (SystemTime::now(), (first * (1 << strikes.min(10))).min(LONGEST_GUESS));
        let until = limit.resets_at.unwrap_or(now).clamp(now + pause, now + LONGEST);
        self.store.park(agent, until)?;
        let parked = EventKind::Parked { agent: agent.into(), until, reason: limit.to_string() };
        self.store.emit(source, None, parked);
        Ok(reason(agent, until))
    }

    pub(crate) fn note_answer(&self, agent: &str) {
        locked(&self.strikes).remove(agent);
        locked(&self.reported).remove(agent);
    }

    /// Whether the person has yet to be told that this agent needs their help.
    pub(crate) fn is_unreported(&self, agent: &str) -> bool {
        locked(&self.reported).insert(agent.into())
    }
}
