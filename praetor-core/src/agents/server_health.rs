//! What one command has learnt about the MCP servers of its executors.
//!
//! A server that fails a probe has an outage. One that fails only a task's real calls can be tried
//! only by another turn of that task, which costs money, so the task rests ever longer before each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::{AgentError, ErrorKind};

use super::blame::MOST_ALONE;
use super::outages::{LONGEST_ASKED, SHORTEST_PAUSE};
use super::{AgentPool, Parked, Service};
use crate::base::{Result, locked};
use crate::config::keys;
use crate::model::{AttemptId, Id, Reason, TaskId};

/// No rest is longer, however often it has doubled.
const LONGEST_REST: Duration = Duration::from_secs(7 * 86_400);
/// A local server may fail for a cause outside the tree, so it is tried again after this long.
const START_PAUSE: Duration = Duration::from_secs(5 * 60);

/// A task's own variables, which its local servers have too.
type Env = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct ServerHealth {
    /// The remote servers that have greeted, and so are set up correctly.
    greeted: Mutex<BTreeSet<String>>,
    /// When a turn last ended in which each gave a result.
    served: Mutex<BTreeMap<String, Instant>>,
    losses: Mutex<BTreeMap<(String, TaskId), Losses>>,
    starts: Mutex<FailedStarts>,
}

/// The local servers that do not start on a base.
#[derive(Default)]
struct FailedStarts {
    /// By the server's name, the base's tree and the task's variables.
    reasons: HashMap<(String, Id, Env), Reason>,
    /// The pause counts from the last of all, so that slow failures cannot keep a run going.
    last: Option<Instant>,
    /// The base for which each waiting task was last let go.
    tried: BTreeMap<(String, TaskId), Id>,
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

    pub(crate) fn note_start(&self, server: &str, tree: Id, env: &Env, failure: Option<Reason>) {
        let (mut starts, key) = (locked(&self.starts), (server.into(), tree, env.clone()));
        match failure {
            Some(reason) => {
                starts.last = Some(Instant::now());
                starts.reasons.insert(key, reason)
            }
            None => starts.reasons.remove(&key),
        };
    }

    /// Why the server does not start on this tree, unless it is worth another try.
    pub(crate) fn failed_start(&self, server: &str, tree: Id, env: &Env) -> Option<Reason> {
        let starts = locked(&self.starts);
        starts.last.filter(|last| last.elapsed() < START_PAUSE)?;
        starts.reasons.get(&(server.into(), tree, env.clone())).cloned()
    }

    /// Whether the task has yet to try since the base became `tree`. One whose work cannot move
    /// there stays on its old base, and would else try for ever.
    pub(crate) fn is_first_try(&self, attempt: &AttemptId, tree: Id) -> bool {
        locked(&self.starts).tried.insert(key(attempt), tree) != Some(tree)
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

    /// Why the task's next turn waits for one of the remote servers that it `needs`, if it does.
    pub(crate) fn awaited_server(
        &self,
        attempt: &AttemptId,
        needs: &BTreeSet<String>,
    ) -> Result<Option<Parked>> {
        let outages = needs.iter().filter_map(|name| self.outage(Service::ToolServer(name)));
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
