//! Sets an agent aside until its provider's usage limit ends. That outlasts the process.

use std::time::{Duration, SystemTime};

use praetor_turn::{AgentError, ErrorKind};

use super::AgentPool;
use crate::base::{Result, locked};
use crate::model::{EventKind, Picked, Reason};

/// The first pause if the provider names no end, and the least if it does. Both double with each
/// refusal in a row, up to the longest.
const FIRST_GUESS: Duration = Duration::from_secs(60);
const LEAST: Duration = Duration::from_secs(1);
const LONGEST_GUESS: Duration = Duration::from_secs(15 * 60);
/// No plan has a longer period. Whatever says so is wrong, and must not disable an agent for good.
const LONGEST: Duration = Duration::from_secs(8 * 86_400);

fn reason(agent: &str, until: SystemTime) -> Reason {
    Reason::RateLimited { agent: agent.into(), until }
}

pub(super) fn cause(agent: &str, until: SystemTime) -> AgentError {
    AgentError::new(ErrorKind::RateLimit, reason(agent, until).to_string()).with_reset(until)
}

impl super::Pick {
    /// The agent, or else why the work waits.
    pub(crate) fn or_reason(self) -> Result<Picked, Reason> {
        match self {
            Self::Agent(picked) => Ok(picked),
            Self::Parked(agent, until) => Err(reason(&agent, until)),
        }
    }
}

impl AgentPool {
    pub(super) fn parked_until(&self, agent: &str) -> Result<Option<SystemTime>> {
        let parked = self.store.parked()?.into_iter().find(|(name, _)| name == agent);
        Ok(parked.map(|(_, until)| until))
    }

    /// Returns why work for the agent waits now.
    pub(crate) fn park(&self, source: &str, agent: &str, limit: &AgentError) -> Result<Reason> {
        if let Some(until) =
            self.parked_until(agent)?.filter(|until| Some(*until) >= limit.resets_at)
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
    }
}
