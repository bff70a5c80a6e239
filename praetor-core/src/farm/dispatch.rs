//! Sends a step to the workers, again and again if need be, until one has done it.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::{AgentError, Usage};

use super::budgets::Shares;
use super::follow::{End, Follower};
use super::history::Publisher;
use super::protocol::{AgentFault, Outcome, Report, Spec, job_folder, queue_name};
use super::record::{Begun, JobRecord, beyond, owner_lock};
use super::roster::{Doubt, Placement, Roster};
use super::waiting::Waiting;
use super::{Exchange, Job, Worker};
use crate::agents::{AgentPool, Service};
use crate::base::{Error, ErrorKind, Lock, Result, locked};
use crate::config::keys;
use crate::model::{AgentSpec, EventKind, Id, WorkerStatus};
use crate::steps::Port;
use crate::store::{Durability, Store};
use crate::workspace::Machine;

/// A step that has been lost this often is what ends its workers.
const MOST_LOSSES: u32 = 5;
/// The same for one that no worker has begun. An overloaded queue loses some as it hands them out.
const MOST_UNBEGUN: u32 = 25;
/// How long a worker gets no job of a kind that it could not do.
const AVOIDED_FOR: Duration = Duration::from_secs(60);
/// The pause after a worker has handed a job back. It doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// A worker announces itself more often than this.
const LEAST_TIMEOUT: Duration = Duration::from_secs(5);

const PACKING_TRIES: u32 = 3;

/// Makes the embedder's [`Worker`].
pub(crate) type Connect = Arc<dyn Fn() -> Result<Box<dyn Worker>> + Send + Sync>;

pub(super) struct Connection {
    pub(super) worker: Box<dyn Worker>,
    pub(super) exchange: Exchange,
}

/// The workers, as one command uses them.
pub(crate) struct Farm {
    pub(super) machine: Arc<Machine>,
    pub(super) agents: Arc<AgentPool>,
    pub(super) store: Arc<Store>,
    connect: Connect,
    pub(super) connection: OnceLock<Result<Connection>>,
    pub(super) roster: Roster,
    pub(super) shares: Shares,
    pub(super) timeout: Duration,
    /// Its name in the records of its jobs, and the lock that shows that it lives.
    pub(super) owner: String,
    alive: OnceLock<Result<Lock>>,
    /// The ids of the jobs that its threads follow.
    pub(super) followed: Mutex<HashSet<String>>,
    /// The jobs whose objects are still to be removed, each with the time of its end.
    pub(super) over: Mutex<Vec<(JobRecord, Instant)>>,
    /// When the store was last compared with what this project has sent there.
    pub(super) reconciled: Mutex<Option<Instant>>,
    /// By pool, what a person was last told to be in the way.
    pub(super) obstacles: Mutex<BTreeMap<String, String>>,
    /// The last commit that workers were found able to start from.
    pub(super) supported: Mutex<Option<Id>>,
}

/// What a step needs besides its spec.
pub(crate) struct Request {
    pub(crate) pool: String,
    /// The same for every step that asks for the same work. Without one, no later run collects it.
    pub(crate) key: Option<String>,
    pub(crate) begun: Option<Begun>,
    pub(crate) port: Arc<dyn Port>,
}

pub(super) enum Ended {
    Done(Box<Outcome>),
    Cancelled,
    /// No worker can run its agent now.
    AgentDown(AgentError),
}

impl Farm {
    pub(crate) fn new(
        machine: Arc<Machine>,
        agents: Arc<AgentPool>,
        store: Arc<Store>,
        connect: Connect,
    ) -> Self {
        let timeout = machine.settings.limit(&keys::WORKER_TIMEOUT).unwrap_or_default();
        let timeout = timeout.clamp(LEAST_TIMEOUT, super::sweep::DAY);
        Self {
            roster: Roster::new(timeout, machine.settings.text(&keys::SANDBOX) != Some("off")),
            machine,
            agents,
            store,
            connect,
            connection: OnceLock::new(),
            shares: Shares::default(),
            timeout,
            owner: uuid::Uuid::new_v4().simple().to_string(),
            alive: OnceLock::new(),
            followed: Mutex::default(),
            over: Mutex::default(),
            reconciled: Mutex::default(),
            obstacles: Mutex::default(),
            supported: Mutex::default(),
        }
    }

    /// Whoever starts a command is at hand to be told of a wrong address, so this does not wait.
    pub(super) fn connection(&self) -> Result<&Connection> {
        let open = || {
            let environment = self.machine.project().environment();
            let worker = (self.connect)()?;
            let connection =
                Connection { exchange: Exchange::new(worker.storage(), environment)?, worker };
            let survey = self.roster.survey(&connection);
            survey.fault.clone().map_or(Ok(()), Err)?;
            self.agents.registry.learn_of(survey.workers.iter().flat_map(|it| it.agents.clone()));
            Ok(connection)
        };
        self.connection.get_or_init(open).as_ref().map_err(Error::clone)
    }

    /// The workers that are up. Fails if the queue or the store cannot be used.
    pub(crate) fn workers(&self) -> Result<Vec<WorkerStatus>> {
        Ok(self.roster.survey(self.connection()?).statuses())
    }

    pub(super) fn run(&self, mut spec: Spec, request: &Request) -> Result<Ended> {
        let connection = self.connection()?;
        self.require_repository(spec.shared_commits()[0])?;
        let show_life = || Lock::take(&owner_lock(self.machine.project(), &self.owner));
        self.alive.get_or_init(show_life).as_ref().map_err(Error::clone)?;
        let ([mut adopted, handover], port) = (self.adopt(&spec, request)?, &*request.port);
        // It outlasts a step that ends without an outcome.
        let mut handover = handover.map(|it| (Followed(self, it.job.id.clone()), it));
        let (mut losses, mut unbegun, mut failed_on, mut pause) = (0, 0, Vec::new(), FIRST_PAUSE);
        let mut waiting = Waiting::new(self, request, &spec);
        loop {
            let is_adopted = adopted.is_some();
            let mut record = match adopted.take() {
                Some(record) if record.collected.is_some() => {
                    return self.collect_again(record, port);
                }
                Some(record) => record,
                None => {
                    let goes_on = handover.is_some();
                    match self.send((&spec, goes_on), request, &failed_on, &mut waiting)? {
                        Some(record) => record,
                        None => return Ok(Ended::Cancelled),
                    }
                }
            };
            let (_followed, recorded) = (Followed(self, record.job.id.clone()), record.recorded);
            let end = Follower::new(self, connection, (&spec, request), &mut record, is_adopted)?
                .follow(&mut waiting)?;
            if !matches!(end, End::Reported(_)) {
                record.settle().into_iter().for_each(|spent| port.emit(spent));
            }
            // A job that repeats this one has only what is left of the task's budget.
            if record.recorded != recorded {
                spec.step_mut().spent.push(beyond(record.recorded, recorded));
            }
            let worker = record.worker.clone().unwrap_or_default();
            let report = match end {
                End::Reported(report) => report,
                End::Cancelled => return self.withdraw(record).map(|()| Ended::Cancelled),
                End::Lost(why) => {
                    self.withdraw(record)?;
                    let (on, count) = match worker.is_empty() {
                        true => (worker, (&mut unbegun, MOST_UNBEGUN)),
                        false => (format!(" on {worker}"), (&mut losses, MOST_LOSSES)),
                    };
                    self.count_loss(
                        count,
                        port,
                        format!("the {}{on} got lost: {why}", spec.name()),
                    )?;
                    continue;
                }
            };
            let report = match report {
                Report::Done(done) => {
                    match waiting.outlast(|| self.collect(&mut spec, request, &mut record, &done)) {
                        Ok(Some(Some(Outcome::Probe(Some(fault))))) if fault.is_workers_own() => {
                            Report::AgentDown(fault)
                        }
                        Ok(Some(Some(outcome))) => {
                            self.close(record)?;
                            if let (Some((_, it)), true) = (handover, outcome.has_tree()) {
                                self.close(it)?;
                            }
                            return Ok(Ended::Done(outcome.into()));
                        }
                        Ok(Some(None)) => {
                            if let (Spec::Attempt(now), Some(_)) = (&spec, spec.agent())
                                && done.outcome.has_tree()
                            {
                                let followed = handover.take().map(|(followed, _)| followed);
                                let it = self.hand_over(&record, &now.work)?;
                                let follow = || Followed(self, it.job.id.clone());
                                handover = Some((followed.unwrap_or_else(follow), it));
                            }
                            Report::HandedBack
                        }
                        // The result stays for the next run.
                        Ok(None) => return Ok(Ended::Cancelled),
                        Err(error) if super::exchange::is_damage(&error) => {
                            Report::Damaged(error.message().into())
                        }
                        Err(error) => return Err(error),
                    }
                }
                other => other,
            };
            self.close(record)?;
            match (report, spec.agent()) {
                (Report::AgentDown(fault), Some(agent)) => {
                    let cause = fault.on(&worker);
                    if self.is_down_everywhere(request, &worker, agent, &cause)? {
                        return Ok(Ended::AgentDown(cause));
                    }
                }
                (Report::Unfit(why), _) => {
                    self.roster.avoid(&worker, None, AVOIDED_FOR, (Doubt::Lacks, why))
                }
                (Report::Damaged(why), _) => {
                    waiting.outlast(|| self.publisher()?.reconcile(&why))?;
                    self.count_loss(
                        (&mut losses, MOST_LOSSES),
                        port,
                        format!("the {} on {worker} got lost: {why}", spec.name()),
                    )?;
                }
                (Report::Refused { message, hint }, _) => {
                    let error =
                        Error::invalid(format!("{worker} refuses the {}: {message}", spec.name()));
                    return Err(hint.into_iter().fold(error, Error::with_hint));
                }
                // As on this machine, it fails the task. But the first may be that worker's own.
                (Report::Failed(why), _) if !failed_on.is_empty() => {
                    return Err(Error::new(ErrorKind::Host, format!("on {worker}: {why}")));
                }
                (Report::Failed(why), _) => {
                    self.count_loss(
                        (&mut losses, MOST_LOSSES),
                        port,
                        format!("the {} on {worker} broke off: {why}", spec.name()),
                    )?;
                    failed_on.push(worker);
                }
                _ => {
                    std::thread::sleep(pause);
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    fn count_loss(
        &self,
        (losses, most): (&mut u32, u32),
        port: &dyn Port,
        what: String,
    ) -> Result<()> {
        *losses += 1;
        if *losses == most {
            return Err(Error::new(ErrorKind::Host, format!("{what}, for the {most}th time"))
                .with_hint("look at what the workers printed; the task may be what ends them"));
        }
        let message = format!("{what}; it is repeated, and costs no attempt");
        port.log().line(&format!("praetor: {message}"));
        port.emit(EventKind::Notice { message });
        Ok(())
    }

    /// Notes that an agent is down or rate limited on one worker. Each has its own keys and network,
    /// so it is parked for the whole run only once a second worker finds the same, or no other is left.
    pub(super) fn is_down_everywhere(
        &self,
        request: &Request,
        worker: &str,
        agent: &AgentSpec,
        cause: &AgentError,
    ) -> Result<bool> {
        let until_reset = cause.resets_at.and_then(|at| at.duration_since(SystemTime::now()).ok());
        let time = until_reset.unwrap_or(AVOIDED_FOR).max(AVOIDED_FOR);
        let is_own = AgentFault::from(cause.clone()).is_workers_own();
        let doubt = if is_own { Doubt::Lacks } else { Doubt::HasFailed };
        self.roster.avoid(worker, Some(&agent.name), time, (doubt, cause.message.clone()));
        let survey = self.roster.survey(self.connection()?);
        let count = |doubt| self.roster.count_for(&survey, (&request.pool, &agent.name), doubt);
        // What one machine lacks is the reason only if no other has it.
        let is_everywhere = match (count(None), count(Some(Doubt::HasFailed))) {
            (others, failed) if is_own => others + failed == 0,
            (others, failed) => others == 0 || failed > 1,
        };
        let message = format!(
            "{} gets no work for {} for now: {}",
            worker,
            agent.name,
            Error::from(cause.clone()).brief()
        );
        if !is_everywhere
            && self.machine.is_first_mention(&format!("{worker} {} {:?}", agent.name, cause.kind))
        {
            request.port.emit(EventKind::Notice { message });
        }
        Ok(is_everywhere)
    }

    /// Parks an agent, as a turn on this machine would.
    pub(super) fn park(
        &self,
        source: &str,
        agent: &AgentSpec,
        cause: AgentError,
    ) -> Result<crate::model::Reason> {
        match cause.kind {
            praetor_turn::ErrorKind::RateLimit => self.agents.park(source, &agent.name, &cause),
            _ => Ok(self.agents.begin_outage(source, Service::Agent(agent), cause)?.reason()),
        }
    }

    pub(super) fn publisher(&self) -> Result<Publisher<'_>> {
        Publisher::open(&self.machine, &self.connection()?.exchange)
    }

    /// Waits until some worker could take the step, and writes the job down, in the store and here.
    /// `None` if the step is cancelled first.
    fn send(
        &self,
        (spec, goes_on): (&Spec, bool),
        request: &Request,
        shunned: &[String],
        waiting: &mut Waiting<'_>,
    ) -> Result<Option<JobRecord>> {
        let connection = self.connection()?;
        let agent = spec.agent().map(|it| &*it.name);
        let mut survey = self.roster.last().unwrap_or_else(|| self.roster.survey(connection));
        let Placement { platform, avoid } = loop {
            match self.roster.place(&survey, &request.pool, agent, shunned) {
                _ if waiting.is_cancelled_unbegun() => return Ok(None),
                Ok(placement) => break placement,
                // A worker may have come since.
                Err(why) if survey.began > waiting.began => waiting.pause(why)?,
                Err(_) => std::thread::sleep(FIRST_PAUSE),
            }
            survey = self.roster.survey(connection);
        };
        let id = uuid::Uuid::new_v4().simple().to_string();
        let Some(description) = waiting.outlast(|| {
            let describe = || self.describe((spec, goes_on), request, &job_folder(&id));
            // The user's `gc` may take away a commit that was made only to be packed.
            let description = (1..PACKING_TRIES).fold(describe(), |last, _| match last {
                Err(error) if error.kind() == ErrorKind::Host => describe(),
                last => last,
            })?;
            connection.exchange.put_json(&job_folder(&id), &description)
        })?
        else {
            return Ok(None);
        };
        let queue = queue_name(&connection.exchange, &request.pool, &platform);
        let stacked_on = request.begun.iter().flat_map(|it| it.stacked_on.iter().flatten());
        let parents = stacked_on.map(|(parent, _)| {
            Ok((parent.clone(), self.result_of(&spec.step().attempt.source, parent)?))
        });
        let record = JobRecord {
            job: Job { id, queue, timeout: self.timeout, rank: spec.rank() },
            attempt: spec.step().attempt.clone(),
            owner: self.owner.clone(),
            kind: spec.name().into(),
            key: request.key.clone(),
            description,
            avoid,
            worker: None,
            read: 0,
            payer: spec.agent().map(|agent| (agent.name.clone(), spec.role())),
            spent: Usage::default(),
            recorded: Usage::default(),
            begun: request.begun.clone(),
            parents: parents.collect::<Result<_>>()?,
            is_handover: false,
            is_over: false,
            collected: None,
        };
        locked(&self.followed).insert(record.job.id.clone());
        self.save(&record, Durability::Synced).map(|()| Some(record))
    }
}

/// Says, once it is dropped, that no thread follows the job any more.
struct Followed<'a>(&'a Farm, String);

impl Drop for Followed<'_> {
    fn drop(&mut self) {
        locked(&self.0.followed).remove(&self.1);
    }
}
