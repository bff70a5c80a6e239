//! The end of the workers' seam that is on a worker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use praetor_turn::{Cancel, Urgency};

use super::Runtime;
use crate::agents::AgentPool;
use crate::base::{Error, Result, locked};
use crate::config::{Environment, Project, Settings, keys};
use crate::farm::{
    self, Announcement, Description, Exchange, KEPT_FOR, Replica, Site, Storage, VERSION,
    queue_name, sweep_store, worker_file,
};
use crate::model::{DEFAULT_POOL, WorkerStatus, plain_name};
use crate::workspace::{Machine, confine, platform};

/// How long what was set up for a run is kept without a job.
const SITE_KEPT: Duration = Duration::from_secs(600);
/// A worker that is up announces itself again within this time.
const RENEWED_WITHIN: Duration = Duration::from_secs(5);

struct Kept {
    site: Arc<Site>,
    /// That of the project for which it was set up.
    edition: String,
    used: Instant,
}

type MakeRuntime = Box<dyn Fn(Project, Settings) -> Result<Runtime> + Send + Sync>;

/// Runs the jobs that a [`Worker`](crate::workers::Worker)'s queue gives to this machine.
///
/// It needs no checkout: it keeps a copy of each project in the praetor home. Its sandbox, agents
/// and keys come from its own settings and environment, and no job can add to them.
///
/// Call [`Host::join`] first. Then call [`Host::run`] for each job of the [queue](Host::queue),
/// [`Host::announce`] every two seconds while the queue can be reached, and [`Host::tidy`] now and then.
/// They block, and need a thread of a tokio runtime that may, such as one of `spawn_blocking`.
pub struct Host {
    project: Project,
    settings: Settings,
    exchange: Exchange,
    make_runtime: MakeRuntime,
    status: WorkerStatus,
    agents: Vec<String>,
    cancel: Cancel,
    say: Arc<dyn Fn(&str) + Send + Sync>,
    /// By the project's id.
    sites: Mutex<BTreeMap<String, Kept>>,
    jobs: Mutex<BTreeSet<String>>,
}

impl Host {
    /// A worker for the `pool` of the settings. Of `project`, only the environment and the praetor
    /// home count. `runtime` makes the runtime of a project that a job is for, with this machine's
    /// agents and with hooks for that project's [script](Project::script).
    ///
    /// Fails without `PRAETOR_REMOTE_SECRET`, or if no sandbox can be made here.
    pub async fn new(
        project: Project,
        mut settings: Settings,
        storage: Arc<dyn Storage>,
        runtime: impl Fn(Project, Settings) -> Result<Runtime> + Send + Sync + 'static,
    ) -> Result<Self> {
        let exchange = Exchange::new(storage, project.environment())?;
        if settings.list(&keys::PASS_ENV).iter().any(|name| name == farm::SECRET) {
            return Err(Error::usage(format!("`pass-env` would give {} to tasks", farm::SECRET))
                .with_hint("take it out; with it, a task could sign jobs and results"));
        }
        settings.anchor_paths(&project);
        let level = settings.sandbox()?;
        praetor_sandbox::probe(level).await?;
        // No checkout is in use here, whatever folder the worker was started in.
        let nowhere = project.home().join("worker/none");
        let nowhere = project.replica((&nowhere, "".as_ref()), nowhere.clone(), "".as_ref(), None);
        let own = settings.for_run_elsewhere(&Default::default(), &[])?;
        let sample = runtime(nowhere.clone(), own.clone())?;
        confine::check_settings(&Machine::new(nowhere, own, Cancel::new(), Arc::default()))?;
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let machine = plain_name("worker", machine.split('.').next().unwrap_or_default());
        let status = WorkerStatus {
            name: format!("{:.40}-{}", machine.unwrap_or("worker".into()), std::process::id()),
            pool: settings.text(&keys::POOL).unwrap_or(DEFAULT_POOL).into(),
            slots: 1,
            version: VERSION.into(),
            platform: platform(),
            sandbox: level.to_string(),
            misfit: None,
        };
        Ok(Self {
            project,
            settings,
            exchange,
            make_runtime: Box::new(runtime),
            status,
            agents: sample.shared.registry.agents().into_keys().collect(),
            cancel: Cancel::new(),
            say: Arc::new(|_| ()),
            sites: Mutex::default(),
            jobs: Mutex::default(),
        })
    }

    /// Fails as [`Host::new`] would without `PRAETOR_REMOTE_SECRET`, before anything is connected.
    pub fn require_secret(environment: &Environment) -> Result<()> {
        farm::secret(environment).map(drop)
    }

    /// Gives it a name that no other worker has, in place of the machine's name and the process's id.
    pub fn named(mut self, name: &str) -> Result<Self> {
        self.status.name = plain_name("worker", name)?;
        Ok(self)
    }

    /// Says how many jobs its queue is to give it at once; 1 unless set.
    #[must_use]
    pub fn slots(mut self, slots: u64) -> Self {
        self.status.slots = slots.max(1);
        self
    }

    /// From [`Urgency::Drain`] on it says that it takes no more jobs. Beyond that its jobs stop, and
    /// go on elsewhere from what they have done.
    #[must_use]
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Gives `say` a line for each job that begins, and for whatever else a person should know.
    #[must_use]
    pub fn on_notice(self, say: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { say: Arc::new(say), ..self }
    }

    /// Passes a line to what [`Host::on_notice`] was given.
    pub fn say(&self, line: &str) {
        (self.say)(line);
    }

    /// What it tells runs of itself.
    pub fn status(&self) -> &WorkerStatus {
        &self.status
    }

    /// The name of the queue whose jobs it can run.
    pub fn queue(&self) -> String {
        queue_name(&self.exchange, &self.status.pool, &self.status.platform)
    }

    /// What [`Host::cancel`] was given.
    pub fn cancellation(&self) -> &Cancel {
        &self.cancel
    }

    /// Runs the job with this id, and writes its result to the store. `cancel` stops it, and should
    /// be a child of [`Host::cancellation`].
    ///
    /// Fails, having run nothing, unless the job is signed with this machine's secret and is new.
    pub fn run(&self, id: &str, cancel: &Cancel) -> Result<()> {
        if !locked(&self.jobs).insert(id.into()) {
            return Err(Error::invalid("this worker has that job already"));
        }
        let names = [id, &self.status.name, &self.queue()];
        let ran = farm::serve(&self.exchange, names, (cancel, &self.cancel), |job| self.site(job));
        locked(&self.jobs).remove(id);
        ran.inspect_err(|error| self.say(&format!("the job {id:.40} has no result: {error}")))
    }

    /// Brings this machine's copy of a job's project up to date.
    fn site(&self, Description { project: snapshot, .. }: &Description) -> Result<Arc<Site>> {
        let replica = Replica::open(&self.project, &snapshot.id)?;
        let (_lock, edition) = (replica.lock()?, snapshot.edition()?);
        let known = locked(&self.sites)
            .get(&snapshot.id)
            .filter(|it| it.edition == edition)
            .map(|it| Arc::clone(&it.site));
        let site = match known.filter(|_| replica.is_set_up()) {
            Some(site) => site,
            None => {
                let project = replica.set_up(&self.exchange, &self.project, snapshot)?;
                let settings = snapshot.settings(&self.settings)?;
                let shared = (self.make_runtime)(project.clone(), settings.clone())?.shared;
                let machine = Machine::new(
                    project,
                    settings,
                    self.cancel.child(),
                    Arc::clone(&shared.host_cache),
                );
                let (machine, store) = (Arc::new(machine), Arc::clone(&shared.store));
                let agents = AgentPool::new(
                    Arc::clone(&machine),
                    Arc::clone(&shared.registry),
                    Arc::clone(&store),
                );
                Arc::new(Site {
                    machine,
                    agents: Arc::new(agents),
                    store,
                    say: Arc::clone(&self.say),
                })
            }
        };
        replica.catch_up(&self.exchange, site.machine.repo()?, snapshot)?;
        let kept = Kept { site: Arc::clone(&site), edition, used: Instant::now() };
        locked(&self.sites).insert(snapshot.id.clone(), kept);
        Ok(site)
    }

    /// Announces it for the first time. Fails if a worker that is up has its name, which takes some
    /// seconds to tell from one that was just killed.
    pub fn join(&self) -> Result<()> {
        let WorkerStatus { name, pool, platform, slots, sandbox, .. } = &self.status;
        let announced = || {
            let (now, workers) = self.exchange.now_and_workers()?;
            let namesake = workers.into_iter().find(|it| it.name == worker_file(name));
            Result::<_>::Ok(
                namesake.filter(|it| it.age(now) < RENEWED_WITHIN).map(|it| it.modified),
            )
        };
        if let Some(before) = announced()? {
            std::thread::sleep(RENEWED_WITHIN);
            if announced()?.is_some_and(|now| now > before) {
                return Err(Error::usage(format!("a worker named {name} is up already"))
                    .with_hint("stop that one, or give this one another name with --name"));
            }
        }
        self.announce()?;
        self.say(&format!(
            "the worker {name} serves the pool {pool} on {platform}, with {slots} at once, at the \
             sandbox level {sandbox}"
        ));
        Ok(())
    }

    /// Tells runs that this worker is up, and which jobs it has.
    pub fn announce(&self) -> Result<()> {
        let announcement = Announcement {
            status: self.status.clone(),
            agents: self.agents.clone(),
            jobs: locked(&self.jobs).iter().cloned().collect(),
            is_draining: self.cancel.is(Urgency::Drain),
        };
        self.exchange.write(&worker_file(&self.status.name), &announcement)
    }

    /// Tells runs that it has gone.
    pub fn leave(&self) -> Result<()> {
        self.exchange.remove(&[worker_file(&self.status.name)])
    }

    /// Packs the projects' objects. Removes from here and from the store what has not been used for
    /// two weeks.
    pub fn tidy(&self) -> Result<()> {
        locked(&self.sites).retain(|_, kept| kept.used.elapsed() < SITE_KEPT);
        let tidied = Replica::all(&self.project).map(|it| it.tidy(&self.project, KEPT_FOR));
        Error::gather(tidied.chain([sweep_store(&self.exchange)]).filter_map(Result::err))
    }
}
