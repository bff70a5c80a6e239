//! What home and a worker write for each other, and where in the store.
//!
//! Only machines of one [`VERSION`] share a queue, so no format here has to last, apart from an
//! [`Announcement`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use praetor_turn::{self as turn, AgentError, Effect, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Exchange;
use super::budgets::Ceiling;
use super::exchange::Blob;
use crate::agents::Faults;
use crate::config::Field;
use crate::model::{
    AgentSpec, AttemptOutcome, AttemptSpec, ChecksOutcome, ChecksSpec, EventKind, Id, JobSettings,
    Performer, Proposal, ReviewOutcome, ReviewSpec, Role, StepSpec, WorkerStatus,
};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Machines that could not do one another's jobs never meet in a queue.
pub(crate) fn queue_name(exchange: &Exchange, pool: &str, platform: &str) -> String {
    format!("praetor-{VERSION}-{pool}-{platform}-{}", exchange.tag())
}

pub(crate) fn worker_file(name: &str) -> String {
    format!("workers/{name}")
}

pub(super) fn job_folder(id: &str) -> String {
    format!("jobs/{id}")
}

pub(super) fn order_file(id: &str) -> String {
    format!("jobs/{id}/order")
}

pub(super) fn progress_file(id: &str, number: u32) -> String {
    format!("jobs/{id}/progress-{number}")
}

/// What a worker says of itself, every few seconds while it reaches the queue.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Announcement {
    pub(crate) status: WorkerStatus,
    pub(crate) agents: Vec<String>,
    /// The ids of the jobs that it is running.
    pub(crate) jobs: Vec<String>,
    pub(crate) is_draining: bool,
}

/// Home's word on a job. It changes while the job runs, and the job is withdrawn once it is gone.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) queue: String,
    /// The [`Description`].
    pub(super) description: Blob,
    /// The workers that are to hand it back at once.
    pub(super) avoid: Vec<String>,
    /// All that people have said to the task's agent.
    pub(super) told: Vec<String>,
    pub(super) ceiling: Option<Ceiling>,
    pub(super) stop: Option<Stop>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Stop {
    NextPhase,
    Kill,
}

/// All of a job that does not change.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub(super) spec: Spec,
    pub(crate) project: Snapshot,
    /// The job's own objects, on top of the project's history, and the commit that holds them.
    pub(super) objects: Option<(Blob, Id)>,
    pub(super) conversation: Option<Blob>,
    /// What hooks have done in this step, and what they keep for the task.
    pub(super) effects: Vec<(String, Effect)>,
    pub(super) scratch: Value,
    /// The text of the file that defines the task, which hooks may load.
    pub(super) task_file: String,
    pub(super) faults: Option<Faults>,
    pub(super) needs_sandbox: bool,
}

/// A project, as far as a worker needs it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// Tells it from every other clone.
    pub(crate) id: String,
    pub(super) setup: Setup,
    /// The history of the repository, and then that of each submodule, by its path.
    pub(super) histories: Vec<(PathBuf, Vec<Link>)>,
}

/// The part of a project that seldom changes.
#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    /// The name of the checkout's folder.
    pub(super) name: PathBuf,
    pub(super) prefix: PathBuf,
    pub(super) settings: JobSettings,
    pub(super) prices: Vec<Field>,
    pub(super) git_config: BTreeMap<String, String>,
    /// By the path of each repository.
    pub(super) rules: BTreeMap<PathBuf, Rules>,
    /// The submodules that the user has not checked out.
    pub(super) absent: Vec<PathBuf>,
    /// The lines of a `packed-refs` file, and a pack of the annotated tags among them.
    pub(super) refs: Blob,
    pub(super) tags: Option<Blob>,
    /// The script's files as JSON, with the entry first.
    pub(super) script: Option<Blob>,
}

/// What a repository has besides its objects and refs.
#[derive(Serialize, Deserialize)]
pub(super) struct Rules {
    pub(super) excludes: String,
    /// The user's attributes for every repository, and those for this one.
    pub(super) attributes: [String; 2],
    /// The commits at which a shallow history ends.
    pub(super) shallow: Vec<Id>,
}

/// A pack that brings a repository from the link before it to `tip`, which has all that was shared
/// so far among its ancestors.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Link {
    pub(super) tip: Id,
    pub(super) pack: Blob,
    pub(super) bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Spec {
    Attempt(AttemptSpec),
    Checks(ChecksSpec),
    Review(ReviewSpec),
    /// Asks an agent for one word.
    Probe {
        step: StepSpec,
        agent: AgentSpec,
        role: Role,
        start: Id,
    },
}

impl Spec {
    pub(super) fn step(&self) -> &StepSpec {
        match self {
            Self::Attempt(AttemptSpec { step, .. })
            | Self::Checks(ChecksSpec { step, .. })
            | Self::Review(ReviewSpec { step, .. })
            | Self::Probe { step, .. } => step,
        }
    }

    pub(super) fn step_mut(&mut self) -> &mut StepSpec {
        match self {
            Self::Attempt(AttemptSpec { step, .. })
            | Self::Checks(ChecksSpec { step, .. })
            | Self::Review(ReviewSpec { step, .. })
            | Self::Probe { step, .. } => step,
        }
    }

    /// The role of its agent, if it has one.
    pub(super) fn role(&self) -> Role {
        match self {
            Self::Review(_) => Role::Reviewer,
            Self::Probe { role, .. } => *role,
            Self::Attempt(_) | Self::Checks(_) => Role::Executor,
        }
    }

    pub(super) fn agent(&self) -> Option<&AgentSpec> {
        match self {
            Self::Attempt(AttemptSpec { performer: Performer::Agent(agent), .. })
            | Self::Review(ReviewSpec { reviewer: agent, .. })
            | Self::Probe { agent, .. } => Some(agent),
            _ => None,
        }
    }

    /// The more work waits for it, the lower.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::Checks(ChecksSpec { subject, .. }) if subject.batch > 0 => 1,
            Self::Checks(_) | Self::Review(_) | Self::Probe { .. } => 2,
            Self::Attempt(_) => 3,
        }
    }

    /// What people call it.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Attempt(_) => "attempt",
            Self::Checks(_) => "checks",
            Self::Review(_) => "review",
            Self::Probe { .. } => "probe",
        }
    }

    /// The commit that it starts from, and any other that later jobs are likely to need.
    pub(super) fn shared_commits(&self) -> [Id; 2] {
        match self {
            Self::Attempt(AttemptSpec { work, trusted, .. })
            | Self::Review(ReviewSpec { work, trusted, .. }) => [work.start, *trusted],
            Self::Checks(ChecksSpec { subject, .. }) => [subject.start; 2],
            Self::Probe { start, .. } => [*start; 2],
        }
    }

    /// Its tree, and a commit of its own that it needs too.
    pub(super) fn own_objects(&self) -> Option<(Id, Option<Id>)> {
        match self {
            Self::Attempt(AttemptSpec { work, .. }) | Self::Review(ReviewSpec { work, .. }) => {
                Some((work.tree, None))
            }
            Self::Checks(ChecksSpec { subject, .. }) => Some((subject.tree, Some(subject.commit))),
            Self::Probe { .. } => None,
        }
    }
}

/// One of a job's numbered messages to home. The next part of its log follows it in the same object.
#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) worker: String,
    pub(super) entries: Vec<Entry>,
    /// All that the job has spent so far.
    pub(super) spent: Usage,
    /// The ceiling that it goes by.
    pub(super) ceiling: Option<Ceiling>,
    /// Why the job cannot go on for now, though small messages get through.
    pub(super) obstacle: Option<String>,
    /// The last message has it.
    pub(super) report: Option<Report>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    Event(EventKind),
    /// An event that a run needs only once, whichever job brings it.
    Once(EventKind),
    Prompt(String),
    Proposal(Proposal),
    Effect(String, Effect),
    /// A line that a hook has logged.
    Said(String),
}

/// How a job ended.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Done(Box<Done>),
    /// The worker is among those to avoid.
    HandedBack,
    /// The worker cannot run the job's agent.
    AgentDown(AgentFault),
    /// The worker cannot run this job, though another may.
    Unfit(String),
    /// Something that the job needs from the store is missing or wrong.
    Damaged(String),
    /// No worker could run it as it is.
    Refused {
        message: String,
        hint: Option<String>,
    },
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Done {
    pub(super) outcome: Outcome,
    /// Whether it was told to stop, so that a failure says nothing about the task.
    pub(super) was_stopped: bool,
    /// The objects of the tree that an attempt has left.
    pub(super) objects: Option<Blob>,
    pub(super) conversation: Option<Blob>,
    /// What hooks keep for the task, if they have changed it. `null` is such a value too.
    pub(super) scratch: Option<[Value; 1]>,
    pub(super) faults: Option<Faults>,
    /// The agents that it has found to be down or rate limited.
    pub(super) parked: Vec<(AgentSpec, AgentFault)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Outcome {
    Attempt(AttemptOutcome),
    Checks(ChecksOutcome),
    Review(ReviewOutcome),
    Probe(Option<AgentFault>),
}

impl Outcome {
    pub(super) fn has_tree(&self) -> bool {
        matches!(self, Self::Attempt(AttemptOutcome { evidence: Some(_), .. }))
    }
}

/// An [`AgentError`].
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct AgentFault {
    kind: turn::ErrorKind,
    message: String,
    hint: Option<String>,
    resets_at: Option<SystemTime>,
}

impl From<AgentError> for AgentFault {
    fn from(AgentError { kind, message, hint, resets_at, .. }: AgentError) -> Self {
        Self { kind, message, hint, resets_at }
    }
}

impl AgentFault {
    /// A program or a key that one machine lacks says nothing about the next.
    pub(super) fn is_workers_own(&self) -> bool {
        matches!(self.kind, turn::ErrorKind::Unavailable | turn::ErrorKind::Auth)
    }

    pub(super) fn on(self, worker: &str) -> AgentError {
        let mut error = AgentError::new(self.kind, format!("on {worker}: {}", self.message));
        (error.hint, error.resets_at) = (self.hint, self.resets_at);
        error
    }
}
