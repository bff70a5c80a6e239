//! Sends a step to the workers, again and again if need be, until one has done it.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::{AgentError, Usage};

use super::budgets::Shares;
use super::follow::{End, Follower};
use super::history::Publisher;
use super::protocol::{Description, Outcome, Report, Spec, job_folder, queue_name};
use super::record::{Begun, JobRecord, owner_lock};
use super::roster::{Placement, Roster};
use super::waiting::Waiting;
use super::{Exchange, Job, Worker, conversation};
use crate::agents::{AgentPool, Service};
use crate::base::{Error, ErrorKind, Lock, Result, files, locked};
use crate::config::keys;
use crate::model::{AgentSpec, EventKind, Id, WorkerStatus};
use crate::steps::{ConversationDir, Port};
use crate::store::{Durability, Store};
use crate::workspace::Machine;

/// A step that has been lost this often is what ends its workers.
const MOST_LOSSES: u32 = 5;
/// How long a worker gets no job of a kind that it could not do.
const AVOIDED_FOR: Duration = Duration::from_secs(60);
/// The pause after a worker has handed a job back. It doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// A worker announces itself more often than this.
const LEAST_TIMEOUT: Duration = Duration::from_secs(5);

/// Hooks can load no more than this.
const TASK_FILE_BYTES: u64 = 8 << 20;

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
    reconciled: Mutex<Option<Instant>>,
    /// By pool, what a person was last told to be in the way.
    pub(super) obstacles: Mutex<BTreeMap<String, String>>,
    pub(super) supported: OnceLock<Result<()>>,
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
            supported: OnceLock::new(),
        }
    }

    /// Whoever starts a command is at hand to be told of a wrong address, so this does not wait.
    pub(super) fn connection(&self) -> Result<&Connection> {
        let open = || {
            let environment = self.machine.project().environment();
            super::exchange::secret(environment)?;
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
        let (mut adopted, port) = (self.adopt(&spec, request)?, &*request.port);
        let (mut losses, mut failed_on, mut pause) = (0, Vec::new(), FIRST_PAUSE);
        let mut waiting = Waiting::new(self, request, &spec);
        loop {
            let is_adopted = adopted.is_some();
            let mut record = match adopted.take() {
                Some(record) if record.collected.is_some() => {
                    return self.collect_again(record, port);
                }
                Some(record) => record,
                None => match self.send(&spec, request, &failed_on, &mut waiting)? {
                    Some(record) => record,
                    None => return Ok(Ended::Cancelled),
                },
            };
            let _followed = Followed(self, record.job.id.clone());
            let end = Follower::new(self, connection, (&spec, request), &mut record, is_adopted)?
                .follow(&mut waiting)?;
            let worker = record.worker.clone().unwrap_or_default();
            let report = match end {
                End::Reported(report) => report,
                End::Cancelled => return self.withdraw(record).map(|()| Ended::Cancelled),
                End::Lost(why) => {
                    self.withdraw(record)?;
                    let on = if worker.is_empty() { worker } else { format!(" on {worker}") };
                    self.count_loss(
                        &mut losses,
                        port,
                        format!("the {}{on} got lost: {why}", spec.name()),
                    )?;
                    continue;
                }
            };
            let report = match report {
                Report::Done(done) => {
                    match waiting.outlast(|| self.collect(&mut spec, request, &mut record, &done)) {
                        Ok(Some(Some(outcome))) => {
                            return self.close(record).map(|()| Ended::Done(outcome.into()));
                        }
                        Ok(Some(None)) => Report::HandedBack,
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
                (Report::Unfit(why), _) => self.roster.avoid(&worker, None, AVOIDED_FOR, why),
                (Report::Damaged(why), _) => {
                    waiting.outlast(|| self.publisher()?.reconcile(&why))?;
                    self.count_loss(
                        &mut losses,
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
                        &mut losses,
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

    fn count_loss(&self, losses: &mut u32, port: &dyn Port, what: String) -> Result<()> {
        *losses += 1;
        if *losses == MOST_LOSSES {
            return Err(Error::new(
                ErrorKind::Host,
                format!("{what}, for the {MOST_LOSSES}th time"),
            )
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
        self.roster.avoid(worker, Some(&agent.name), time, cause.message.clone());
        let survey = self.roster.survey(self.connection()?);
        let (failed, others) = self.roster.count_for(&survey, &request.pool, &agent.name);
        // A program or a key that one machine lacks says nothing about the next.
        let is_own = matches!(
            cause.kind,
            praetor_turn::ErrorKind::Unavailable | praetor_turn::ErrorKind::Auth
        );
        let is_everywhere = others == 0 || failed > 1 && !is_own;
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

    fn publisher(&self) -> Result<Publisher<'_>> {
        Publisher::open(&self.machine, &self.connection()?.exchange)
    }

    /// Waits until some worker could take the step, and writes the job down, in the store and here.
    /// `None` if the step is cancelled first.
    fn send(
        &self,
        spec: &Spec,
        request: &Request,
        shunned: &[String],
        waiting: &mut Waiting<'_>,
    ) -> Result<Option<JobRecord>> {
        let connection = self.connection()?;
        let agent =
            spec.agent().filter(|_| !matches!(spec, Spec::Probe { .. })).map(|it| &*it.name);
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
            let description = self.describe(spec, request, &job_folder(&id))?;
            connection.exchange.put_json(&job_folder(&id), &description)
        })?
        else {
            return Ok(None);
        };
        let queue = queue_name(&connection.exchange, &request.pool, &platform);
        let record = JobRecord {
            job: Job {
                id,
                queue,
                timeout: self.timeout,
                is_urgent: !matches!(spec, Spec::Attempt(_)),
            },
            attempt: spec.step().attempt.clone(),
            owner: self.owner.clone(),
            kind: spec.name().into(),
            key: request.key.clone(),
            description,
            avoid,
            worker: None,
            read: 0,
            recorded: Usage::default(),
            begun: request.begun.clone(),
            is_over: false,
            collected: None,
        };
        locked(&self.followed).insert(record.job.id.clone());
        self.save(&record, Durability::Synced).map(|()| Some(record))
    }

    /// Puts all that the step needs into the store. What is the job's own goes to `folder`.
    fn describe(&self, spec: &Spec, request: &Request, folder: &str) -> Result<Description> {
        let (repo, exchange) = (self.machine.repo()?, &self.connection()?.exchange);
        let script = self.script()?;
        let has_last_tree = matches!((spec, &request.begun), (Spec::Attempt(now), Some(first)) if now.work != first.work);
        let (project, tip) = {
            let (mut publisher, mut reconciled) = (self.publisher()?, locked(&self.reconciled));
            if reconciled.is_none_or(|at| at.elapsed() > super::sweep::HOUR) {
                publisher.reconcile("")?;
                *reconciled = Some(Instant::now());
            }
            publisher.publish(spec, &script)?
        };
        let objects = self.own_commit(spec)?.map(|commit| {
            Result::<_>::Ok((exchange.put_blob(folder, repo.pack_for(&[commit], &[tip])?)?, commit))
        });
        let conversation = match spec {
            Spec::Attempt(attempt) => {
                let saved = ConversationDir::of_spec(self.machine.project(), attempt);
                // An attempt on this machine may have left a login in the home folder.
                conversation::send(
                    (exchange, folder),
                    repo,
                    &saved,
                    !conversation::has_travelled(&saved),
                )?
            }
            _ => None,
        };
        let has_hooks = !script.is_empty() && matches!(spec, Spec::Attempt(_) | Spec::Review(_));
        let mut effects = if has_hooks { request.port.effects()? } else { Vec::new() };
        // What an effect of another attempt has written is written again, since its workspace is gone.
        effects.iter_mut().filter(|_| !has_last_tree).for_each(|(_, effect)| effect.attempt = 0);
        let task_file = spec.step().file.as_ref().filter(|_| has_hooks);
        let task_file = task_file.and_then(|file| {
            files::read_limited(&self.machine.project().root().join(file), TASK_FILE_BYTES).ok()
        });
        Ok(Description {
            spec: spec.clone(),
            project,
            objects: objects.transpose()?,
            conversation,
            effects,
            task_file: String::from_utf8_lossy(&task_file.unwrap_or_default()).into(),
            scratch: if has_hooks { request.port.journal().scratch() } else { Default::default() },
            faults: self.agents.blame.of(&spec.step().attempt),
            needs_sandbox: self.machine.settings.text(&keys::SANDBOX) != Some("off"),
        })
    }

    /// A commit that leads to all that the step needs beyond the shared history, if it needs anything.
    fn own_commit(&self, spec: &Spec) -> Result<Option<Id>> {
        let (objects, [start, _]) = (self.machine.repo()?.objects()?, spec.shared_commits());
        let Some((tree, commit)) = spec.own_objects() else { return Ok(None) };
        let commit = commit.unwrap_or(start);
        if objects.tree_of(commit)? == tree {
            return Ok(Some(commit).filter(|_| commit != start));
        }
        let parents = if commit == start { vec![start] } else { vec![start, commit] };
        objects.keep_tree(tree, &parents, "praetor: a job's tree\n").map(Some)
    }
}

/// Says, once it is dropped, that no thread follows the job any more.
struct Followed<'a>(&'a Farm, String);

impl Drop for Followed<'_> {
    fn drop(&mut self) {
        locked(&self.0.followed).remove(&self.1);
    }
}
