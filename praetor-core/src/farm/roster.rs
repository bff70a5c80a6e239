//! Which workers there are, and which of them can take a run's jobs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::dispatch::Connection;
use super::exchange::{SECRET, of_the_seam};
use super::protocol::{Announcement, VERSION};
use crate::base::{Error, ErrorKind, Result, locked, parallel, text};
use crate::model::WorkerStatus;
use crate::workspace::platform;

/// How long a survey serves at least. With many workers it serves ten times as long as it took.
const FRESH_FOR: Duration = Duration::from_secs(1);
pub(super) const NO_SANDBOX: &str = "it has no sandbox, and this run asks for one";

/// The workers at one moment.
pub(super) struct Survey {
    pub(super) began: Instant,
    took: Duration,
    pub(super) workers: Vec<Announcement>,
    /// Why the queue or the store cannot be used. The workers are then those last seen.
    pub(super) fault: Option<Error>,
}

/// A worker and an agent, or no agent for any job.
type Unfit = (String, Option<String>);

/// Why a worker is avoided, from the lesser reason to the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// With a provider, which may be back by now.
    HasFailed,
    Lacks,
}

/// A doubt, and the words for it.
type Grounds = (Doubt, String);

pub(super) struct Roster {
    /// A worker that has been silent for longer is gone.
    timeout: Duration,
    needs_sandbox: bool,
    last: Mutex<Option<Arc<Survey>>>,
    /// Held during a survey.
    surveying: Mutex<()>,
    /// When a survey last met a fault.
    last_fault: Mutex<Option<Instant>>,
    /// The platform of each pool. It stays for the whole command, so that all verdicts are alike.
    platforms: Mutex<BTreeMap<String, String>>,
    /// Until when each is avoided, and why.
    unfit: Mutex<BTreeMap<Unfit, (Instant, Grounds)>>,
}

/// Where a job can go now.
pub(super) struct Placement {
    pub(super) platform: String,
    pub(super) avoid: Vec<String>,
}

impl Roster {
    pub(super) fn new(timeout: Duration, needs_sandbox: bool) -> Self {
        let (last, surveying, last_fault, platforms, unfit) = Default::default();
        Self { timeout, needs_sandbox, last, surveying, last_fault, platforms, unfit }
    }

    /// The latest survey, unless there is none yet.
    pub(super) fn last(&self) -> Option<Arc<Survey>> {
        locked(&self.last).clone()
    }

    /// A recent survey. While another thread makes one, that is the one before.
    pub(super) fn survey(&self, connection: &Connection) -> Arc<Survey> {
        let _turn = match (self.surveying.try_lock(), self.last()) {
            (Ok(turn), _) => turn,
            (Err(_), Some(last)) => return last,
            (Err(_), None) => locked(&self.surveying),
        };
        let last = self.last();
        let is_fresh = |it: &&Arc<Survey>| {
            let cost = if it.fault.is_none() { it.took * 10 } else { Duration::ZERO };
            it.began.elapsed() < it.took + FRESH_FOR.max(cost.min(self.timeout))
        };
        if let Some(fresh) = last.as_ref().filter(is_fresh) {
            return Arc::clone(fresh);
        }
        let began = Instant::now();
        let (workers, fault) =
            match of_the_seam(connection.worker.check()).and_then(|()| self.read(connection)) {
                Ok(workers) => (workers, None),
                Err(fault) => {
                    *locked(&self.last_fault) = Some(Instant::now());
                    (last.map(|last| last.workers.clone()).unwrap_or_default(), Some(fault))
                }
            };
        let survey = Arc::new(Survey { began, took: began.elapsed(), workers, fault });
        *locked(&self.last) = Some(Arc::clone(&survey));
        survey
    }

    pub(super) fn last_fault(&self) -> Option<Instant> {
        *locked(&self.last_fault)
    }

    fn read(&self, Connection { exchange, .. }: &Connection) -> Result<Vec<Announcement>> {
        let (now, mut listed) = exchange.now_and_workers()?;
        listed.retain(|stored| stored.age(now) <= self.timeout);
        listed.sort_by(|one, other| one.name.cmp(&other.name));
        let read =
            parallel::map(&listed, |stored| match exchange.read::<Announcement>(&stored.name) {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    let name = stored.name.rsplit('/').next().unwrap_or_default().into();
                    let misfit = Some(format!("its {SECRET} is not this one"));
                    let status = WorkerStatus { name, misfit, ..WorkerStatus::default() };
                    Ok(Some(Announcement { status, ..Announcement::default() }))
                }
                read => read,
            });
        let mut workers: Vec<_> =
            read.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        self.judge(&mut workers);
        Ok(workers)
    }

    /// Says of each worker why it does not fit, if it does not.
    fn judge(&self, workers: &mut [Announcement]) {
        for Announcement { status, is_draining, .. } in &mut *workers {
            let misfit = if status.version != VERSION {
                format!("its version is {}, and this one's is {VERSION}", status.version)
            } else if self.needs_sandbox && status.sandbox == "off" {
                NO_SANDBOX.into()
            } else if *is_draining {
                "it is finishing its jobs, and takes no more".into()
            } else {
                continue;
            };
            status.misfit.get_or_insert(misfit);
        }
        let (mut platforms, own) = (locked(&self.platforms), platform());
        let mut slots = BTreeMap::<_, u64>::new();
        for Announcement { status, .. } in workers.iter().filter(|it| it.status.misfit.is_none()) {
            let sum = slots.entry((&status.pool, &status.platform)).or_default();
            *sum = sum.saturating_add(status.slots);
        }
        // This machine's own platform comes first, and then the one with the most slots.
        let mut ranked = Vec::from_iter(slots);
        ranked.sort_by_key(|((_, platform), slots)| std::cmp::Reverse((**platform == own, *slots)));
        for ((pool, platform), _) in ranked {
            platforms.entry(pool.clone()).or_insert_with(|| platform.clone());
        }
        for Announcement { status, .. } in workers {
            if let Some(chosen) = platforms.get(&status.pool).filter(|it| **it != status.platform) {
                status.misfit.get_or_insert(format!(
                    "its platform is {}, and the pool {} works on {chosen}; give it a pool of its own",
                    status.platform, status.pool
                ));
            }
        }
    }

    /// Keeps jobs from a worker for a while: those for `agent`, or else all.
    pub(super) fn avoid(&self, worker: &str, agent: Option<&str>, time: Duration, why: Grounds) {
        let until = Instant::now().checked_add(time).unwrap_or_else(Instant::now);
        locked(&self.unfit).insert((worker.into(), agent.map(Into::into)), (until, why));
    }

    pub(super) fn forgive(&self, worker: &str, agent: &str) {
        locked(&self.unfit).remove(&(worker.into(), Some(agent.into())));
    }

    fn why_avoided(&self, worker: &str, agent: Option<&str>) -> Option<Grounds> {
        let unfit = locked(&self.unfit);
        let (until, why) = unfit.get(&(worker.into(), agent.map(Into::into)))?;
        (Instant::now() < *until).then(|| why.clone())
    }

    fn doubt(&self, worker: &str, agent: Option<&str>) -> Option<Doubt> {
        self.why_avoided(worker, agent).map(|(doubt, _)| doubt)
    }

    /// How many of a pool's workers stand like this with an agent.
    pub(super) fn count_for(
        &self,
        survey: &Survey,
        (pool, agent): (&str, &str),
        doubt: Option<Doubt>,
    ) -> usize {
        survey.serving(pool).filter(|it| self.doubt(&it.name, Some(agent)) == doubt).count()
    }

    /// Where a job for `agent` goes, or else why it has nowhere to go. The workers in `shunned`, and
    /// those that have failed with the agent, are avoided as long as that leaves any.
    pub(super) fn place(
        &self,
        survey: &Survey,
        pool: &str,
        agent: Option<&str>,
        shunned: &[String],
    ) -> Result<Placement, String> {
        if let Some(fault) = &survey.fault {
            return Err(fault.brief());
        }
        let (unfit, able): (Vec<_>, Vec<_>) =
            survey.serving(pool).partition(|it| self.why_avoided(&it.name, None).is_some());
        let Some(first) = able.first() else {
            let others = survey.workers.iter().map(|it| &it.status).map(|it| {
                let other_pool = || format!("it serves the pool {}", it.pool);
                let why = it.misfit.clone().or_else(|| Some(self.why_avoided(&it.name, None)?.1));
                format!(
                    "{} does not fit: {}",
                    it.name,
                    why.filter(|_| it.pool == pool || it.pool.is_empty())
                        .unwrap_or_else(other_pool)
                )
            });
            let others = Some(text::enumerate(others)).filter(|all| !all.is_empty());
            let flag = if pool == crate::model::DEFAULT_POOL {
                String::new()
            } else {
                format!(" --pool {pool}")
            };
            return Err(format!(
                "no worker serves the pool {pool}{}; start one with `praetor worker{flag}`, for the same server and store",
                others.map(|others| format!(" ({others})")).unwrap_or_default()
            ));
        };
        let doubt = |it: &WorkerStatus| {
            self.doubt(&it.name, agent).max(shunned.contains(&it.name).then_some(Doubt::HasFailed))
        };
        let least = able.iter().map(|it| doubt(it)).min().flatten();
        let doubtful = able.iter().filter(|it| doubt(it) > least);
        let avoid = unfit.iter().chain(doubtful).map(|it| it.name.clone()).collect();
        Ok(Placement { platform: first.platform.clone(), avoid })
    }
}

impl Survey {
    fn serving(&self, pool: &str) -> impl Iterator<Item = &WorkerStatus> {
        let all = self.workers.iter().map(|worker| &worker.status);
        all.filter(move |status| status.pool == pool && status.misfit.is_none())
    }

    pub(super) fn statuses(&self) -> Vec<WorkerStatus> {
        self.workers.iter().map(|worker| worker.status.clone()).collect()
    }

    /// Whether some worker that reaches the queue is running this job.
    pub(super) fn has_job(&self, id: &str) -> bool {
        self.workers.iter().any(|worker| worker.jobs.iter().any(|it| it == id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worker(name: &str, version: &str, platform: &str, slots: u64) -> Announcement {
        let (name, version, platform) = (name.into(), version.into(), platform.into());
        let status = WorkerStatus {
            name,
            pool: "default".into(),
            version,
            platform,
            slots,
            ..Default::default()
        };
        Announcement { status, ..Default::default() }
    }

    fn misfits(roster: &Roster, mut workers: Vec<Announcement>) -> Vec<Option<String>> {
        roster.judge(&mut workers);
        workers.into_iter().map(|it| it.status.misfit).collect()
    }

    #[test]
    fn a_pool_keeps_one_version_and_one_platform() {
        let roster = Roster::new(Duration::MAX, true);
        let (old, foreign) =
            (worker("old", "0.0.1", &platform(), 9), worker("far", VERSION, "plan9-mips", 8));
        let found =
            misfits(&roster, vec![old, foreign.clone(), worker("near", VERSION, &platform(), 1)]);
        assert!(found[0].as_ref().unwrap().contains("its version is 0.0.1"));
        assert!(found[1].as_ref().unwrap().contains("its platform is plan9-mips"));
        assert_eq!(found[2], None);
        // It does not take over when the others have gone, though it would serve a new run.
        assert!(misfits(&roster, vec![foreign.clone()])[0].is_some());
        assert_eq!(misfits(&Roster::new(Duration::MAX, true), vec![foreign]), [None]);
    }
}
