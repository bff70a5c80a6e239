//! What one command has learnt about the MCP servers of its executors.
//!
//! A server that fails a probe has an outage. One that fails only a task's real calls can be tried
//! only by another turn of that task, which costs money, so the task rests ever longer before each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::{AgentError, ErrorKind};

use super::blame::MOST_ALONE;
use super::outages::{LONGEST_ASKED, SHORTEST_PAUSE};
use super::{AgentPool, Parked, Service};
use crate::base::{Result, locked};
use crate::config::keys;
use crate::model::{AttemptId, TaskId};

/// No rest is longer, however often it has doubled.
const LONGEST_REST: Duration = Duration::from_secs(7 * 86_400);

#[derive(Default)]
pub(crate) struct ServerHealth {
    /// The remote servers that have greeted, and so are set up correctly.
    greeted: Mutex<BTreeSet<String>>,
    /// When a turn last ended in which each gave a result.
    served: Mutex<BTreeMap<String, Instant>>,
    losses: Mutex<BTreeMap<(String, TaskId), Losses>>,
}

/// One turn that ended after a remote server had failed its last call.
pub(crate) struct Loss<'a> {
    pub(crate) server: &'a str,
    pub(crate) cause: AgentError,
    /// Whether the server failed a probe too.
    pub(crate) is_outage: bool,
    /// Whether a request can bring on a failure of this kind.
    pub(crate) may_be_own: bool,
}

/// The losses of one task.
#[derive(Default)]
struct Losses {
    last: Option<Instant>,
    /// How many of them looked like its own doing.
    alone: u32,
    /// How often its rest has doubled.
    doublings: u32,
    rest: Option<Parked>,
}

impl Losses {
    /// Counts a loss that looks like the task's doing. Returns whether the task is to answer for it.
    fn is_one_too_many(&mut self) -> bool {
        self.alone += 1;
        let is_own = self.alone >= MOST_ALONE;
        if is_own {
            *self = Self::default();
        }
        is_own
    }
}

fn key(attempt: &AttemptId) -> (String, TaskId) {
    (attempt.source.clone(), attempt.task.clone())
}

/// The name of a task's rest in the store, where `status` shows it and `unpark` ends it.
fn row(rest: &Parked, attempt: &AttemptId) -> String {
    format!("{}, for {}", rest.agent, attempt.task)
}

impl ServerHealth {
    pub(crate) fn note_greeting(&self, server: &str) {
        locked(&self.greeted).insert(server.into());
    }

    pub(crate) fn greeted(&self) -> BTreeSet<String> {
        locked(&self.greeted).clone()
    }

    pub(crate) fn note_result(&self, server: &str) {
        locked(&self.served).insert(server.into(), Instant::now());
    }

    /// Counts a turn that ended without a local server. Returns whether it costs no attempt.
    pub(crate) fn excuses_local_loss(&self, attempt: &AttemptId) -> bool {
        !locked(&self.losses).entry(key(attempt)).or_default().is_one_too_many()
    }
}

impl AgentPool {
    /// Records a loss. Returns how long the task rests, or `None` if it is to answer for the loss.
    pub(crate) fn rest_after(&self, attempt: &AttemptId, loss: Loss<'_>) -> Result<Option<Parked>> {
        let Loss { server, mut cause, is_outage, may_be_own } = loss;
        let served = locked(&self.servers.served).get(server).copied();
        let rest = {
            let mut all = locked(&self.servers.losses);
            let losses = all.entry(key(attempt)).or_default();
            let last = losses.last.replace(Instant::now());
            // Only a server that gives other results meanwhile is known to work.
            if may_be_own && !is_outage && served > last && losses.is_one_too_many() {
                return Ok(None);
            }
            // One refused call, with a token that a probe shows to be good, needs no person yet.
            if last.is_none() && !is_outage {
                cause.kind = ErrorKind::Transient;
            }
            losses.doublings = losses.doublings.saturating_add(if is_outage { 1 } else { 2 });
            let first = self.machine.settings.limit(&keys::PROVIDER_PAUSE).unwrap_or_default();
            let pause =
                first.max(SHORTEST_PAUSE).saturating_mul(2u32.saturating_pow(losses.doublings));
            let now = SystemTime::now();
            let asked = cause.resets_at.unwrap_or(now).min(now + LONGEST_ASKED);
            let until = asked.max(now + pause.min(LONGEST_REST));
            if is_outage {
                // The outage itself tells the person what is wrong, for as long as that is so.
                cause.kind = ErrorKind::Transient;
            }
            losses.rest.insert(Service::ToolServer(server).parked(cause, until)).clone()
        };
        self.store.park_for_outage(&row(&rest, attempt), rest.until)?;
        Ok(Some(rest))
    }

    /// Why the task's next turn waits for a server, if it does.
    pub(crate) fn awaited_server(&self, attempt: &AttemptId) -> Result<Option<Parked>> {
        let greeted = self.servers.greeted();
        let outages = greeted.iter().filter_map(|name| self.outage(Service::ToolServer(name)));
        if let Some(outage) = outages.min_by_key(|it| (it.ends_by_itself(), it.until)) {
            return Ok(Some(outage));
        }
        let rest = locked(&self.servers.losses).get(&key(attempt)).and_then(|it| it.rest.clone());
        let Some(rest) = rest.filter(|rest| rest.until > SystemTime::now()) else {
            return Ok(None);
        };
        Ok(self.store.has_outage(&row(&rest, attempt))?.then_some(rest))
    }
}
