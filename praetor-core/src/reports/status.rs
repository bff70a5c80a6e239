//! What queries and commands give back.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use praetor_graph::{Key, Wait};
use serde::Serialize;

use crate::base::{format_time, parallel, text};
use crate::board::Board;
use crate::config::{Settings, keys};
use crate::delivery::Unpushed;
use crate::git::Git;
use crate::model::{
    Caution, Entry, Halt, MergeStrategy, Origin, Outcome, Priority, Reason, Review, Status, Target,
    TaskId,
};

/// A task and where it stands. It serializes as one element of `praetor status --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// Its id.
    pub id: TaskId,
    /// Its status.
    pub status: Status,
    /// The ids of the tasks that it waits for.
    pub depends_on: Vec<String>,
    /// Whether it may run beside others.
    pub parallel_ok: bool,
    /// Who lands its result.
    pub merge_strategy: MergeStrategy,
    /// The agent that it would get.
    pub agent: String,
    /// Its check.
    pub verify: Option<String>,
    /// How it is reviewed.
    pub review: Review,
    /// Attempts allowed after the first.
    pub retry: u64,
    /// Its rank among ready tasks.
    pub priority: Priority,
    /// Its variables.
    pub env: BTreeMap<String, String>,
    /// The files in its prompt.
    pub context_files: Vec<String>,
    /// When it was made, in RFC 3339.
    pub created: Option<String>,
    /// Whether it is pending with every dependency done, and needs no word from a person.
    pub ready: bool,
    /// Its title.
    #[serde(skip)]
    pub title: String,
    /// Why it failed or waits. The text may come from a task: see [`printable`](crate::printable).
    #[serde(skip)]
    pub reason: Option<String>,
    /// What its agent has asked, while it waits for [`Runtime::answer`](crate::Runtime::answer).
    #[serde(skip)]
    pub question: Option<String>,
    /// Why its waiting result needs [`Merge::accept_held`](crate::Merge::accept_held), if it does.
    /// Each cause completes the words "it …".
    #[serde(skip)]
    pub held: Vec<String>,
    /// How many attempts it has ever begun.
    #[serde(skip)]
    pub attempts: u32,
    /// Whether it has a result of which no check was required: no `verify`, and no gate.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
    /// What should make the reader of its result careful.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<Caution>,
    /// The words "failed before, passes now", if `prove` has found that of its result's `verify`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<&'static str>,
    /// Whether it has landed on a branch whose remote lacks it. A [`Summary`] does not say.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unpushed: bool,
    /// The address of its pull request, once it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<String>,
    /// Its labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Whether its dependents wait until it has landed, even in a run that stacks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub canary: bool,
    /// The tracker's item from which it was imported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Whether its result waits for a person's merge, and for nothing else.
    #[serde(skip)]
    pub awaits_only_merge: bool,
    /// Whether it waits for something outside the run, such as a red base, and then goes on by itself.
    #[serde(skip)]
    pub obstructed: bool,
    /// Whether it has `run` in place of an agent.
    #[serde(skip)]
    pub is_command: bool,
    /// The tasks that name it in their `depends_on`, oldest first.
    #[serde(skip)]
    pub children: Vec<TaskId>,
    /// Whether its work builds on a result that has not landed, and so is made again if that is.
    #[serde(skip)]
    pub stacked: bool,
    /// How many unfinished tasks wait for it at any depth, if it goes no further without a person.
    /// Only an [`Overview`](crate::Overview) says.
    #[serde(skip)]
    pub blocks: usize,
    /// The nearest such tasks that it waits for, at any depth: the failures if there are any, and at
    /// most the ten that block most. Only an [`Overview`](crate::Overview) says.
    #[serde(skip)]
    pub blocked_by: Vec<TaskId>,
}

impl TaskStatus {
    /// Its status as people see it, with `ready` and `asking` told apart from `pending`.
    pub fn label(&self) -> &'static str {
        match &self.question {
            Some(_) => "asking",
            None if self.ready => "ready",
            None => self.status.name(),
        }
    }
}

/// How a run or a merge left its tasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Every task of the source after a run; the chosen ones after a merge, or after
    /// [`Runtime::run_only`](crate::Runtime::run_only) with those that they needed.
    pub tasks: Vec<TaskStatus>,
    /// Whether it was asked to stop early.
    pub interrupted: bool,
    /// Why it left ready tasks undone, if it did, and the same in words.
    pub halted: Option<(Halt, String)>,
    /// The checks that failed meanwhile and then passed on the same tree, each with the ids of the
    /// tasks that this happened to.
    pub flakes: BTreeMap<String, Vec<String>>,
}

/// How a run or a merge ended. [`Summary::tasks`] says what became of each task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunOutcome {
    /// No task is left to run: each is done, is cancelled, or has a result that waits for a merge.
    Finished,
    /// Nothing failed, but tasks are left that wait, for example for a merge or for an answer.
    Waiting,
    /// No task is left to run, and at least one failed or could not be merged.
    Failed,
    /// Tasks are left to run, and a task failed or is blocked, or the run was
    /// [halted](Summary::halted).
    Stuck,
    /// The budget of money, tokens or time ran out while tasks were still pending.
    OutOfBudget,
    /// No task is left to run and none failed, but the run was [halted](Summary::halted).
    FinishedAtLimit,
    /// The run was asked to stop early.
    Interrupted,
}

impl RunOutcome {
    /// Whether nothing went wrong, and nothing stopped the run. `praetor run` then exits with 0.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Finished | Self::Waiting)
    }
}

impl Summary {
    /// How a run or a merge left its tasks, if it went to its end and only the push failed.
    pub fn before(error: &crate::base::Error) -> Option<&Self> {
        error.attached()
    }

    /// How the run or the merge ended.
    pub fn outcome(&self) -> RunOutcome {
        let any = |wanted: &[Status]| self.tasks.iter().any(|task| wanted.contains(&task.status));
        let ran_out = matches!(self.halted, Some((Halt::Budget | Halt::TimeLimit, _)));
        let is_unfinished = any(&[Status::Pending, Status::Running, Status::Blocked]);
        match is_unfinished {
            _ if self.interrupted => RunOutcome::Interrupted,
            _ if ran_out && any(&[Status::Pending]) => RunOutcome::OutOfBudget,
            true if self.has_failures() => RunOutcome::Stuck,
            true => RunOutcome::Waiting,
            false if any(&[Status::Failed, Status::MergeFailed]) => RunOutcome::Failed,
            false if self.halted.is_some() => RunOutcome::FinishedAtLimit,
            false => RunOutcome::Finished,
        }
    }

    /// The word that the event log and a plan's status keep for the run.
    pub(crate) fn stored_outcome(&self) -> Outcome {
        let any = |status| self.tasks.iter().any(|task| task.status == status);
        match self.halted {
            _ if self.tasks.iter().all(|task| task.status == Status::Done) => Outcome::Success,
            Some((Halt::Budget | Halt::TimeLimit, _)) => Outcome::Canceled,
            _ if self.interrupted => Outcome::Canceled,
            _ if any(Status::Failed) && !any(Status::Done) => Outcome::Failed,
            _ => Outcome::Partial,
        }
    }

    /// Whether some task failed, is blocked, could not merge or could not start.
    pub fn has_failures(&self) -> bool {
        let failed = [Status::Failed, Status::Blocked, Status::MergeFailed];
        self.halted.is_some() || self.tasks.iter().any(|task| failed.contains(&task.status))
    }
}

pub(crate) fn describe_all(board: &Board<'_>, settings: &Settings) -> Vec<TaskStatus> {
    parallel::map(&board.graph.keys().collect::<Vec<_>>(), |key| describe(board, *key, settings))
}

/// Finds out from git which of the board's `tasks` are not pushed, and marks them. If git cannot
/// tell, the rest of a status is still of use.
pub(crate) fn mark_unpushed(board: &Board<'_>, tasks: &mut [TaskStatus]) -> Vec<Unpushed> {
    let mut done = BTreeMap::<&str, HashSet<&str>>::new();
    for Entry { task, record, .. } in board.graph.keys().map(|key| board.entry(key)) {
        if let (Status::Done, Some(Target::Branch(base))) = (record.status, &record.progress.target)
        {
            done.entry(base).or_default().insert(task.id.as_str());
        }
    }
    let project = &board.shared.project;
    let git = (!done.is_empty()).then(|| Git::open(project.environment(), project.checkout()));
    let Some(Ok(git)) = git else { return Vec::new() };
    let of_branch = |(base, done): (&str, HashSet<&str>)| {
        let mut unpushed = Unpushed::of(project, &git, base).ok()??;
        unpushed.tasks.retain(|id| done.contains(id.as_str()));
        Some(unpushed).filter(|it| !it.tasks.is_empty())
    };
    let all: Vec<_> = done.into_iter().filter_map(of_branch).collect();
    let ids: HashSet<_> = all.iter().flat_map(|it| &it.tasks).map(String::as_str).collect();
    tasks.iter_mut().for_each(|task| task.unpushed = ids.contains(task.id.as_str()));
    all
}

pub(crate) fn describe(board: &Board<'_>, key: Key, settings: &Settings) -> TaskStatus {
    let (task, status) = (&board.entry(key).task, board.status(key));
    let settings = settings.for_task(task);
    let mut parents = board.graph.dependencies(key);
    let asks = status == Status::Pending && board.entry(key).record.progress.question.is_some();
    let lacks_consent = |it: &Reason| matches!(it, Reason::PullRequestNotAllowed { .. });
    let needs_consent =
        settings.merge_strategy() == MergeStrategy::Pr && !settings.allows_pull_requests();
    let reason = reason(board, key, status).filter(|it| needs_consent || !lacks_consent(it));
    let has_result = matches!(status, Status::Done | Status::PendingMerge | Status::MergeFailed);
    let result = board.entry(key).record.progress.candidate.as_deref().filter(|_| has_result);
    let children: BTreeSet<_> = board.graph.dependents(key).collect();
    TaskStatus {
        id: task.id.clone(),
        status,
        depends_on: task.depends_on.clone(),
        parallel_ok: task.parallel_ok,
        merge_strategy: match board.entry(key).record.progress.is_for_pull_request() {
            true => MergeStrategy::Pr,
            false => settings.merge_strategy(),
        },
        pull_request: board.entry(key).record.progress.pull.as_ref().and_then(|it| it.url.clone()),
        agent: settings.agent().into(),
        verify: task.verify.clone(),
        review: settings.review(),
        retry: settings.count(&keys::RETRY),
        priority: task.priority,
        env: task.env.clone(),
        context_files: task.context_files.clone(),
        created: task.created.map(format_time),
        question: board.entry(key).record.progress.question.clone().filter(|_| asks),
        ready: status == Status::Pending
            && !asks
            && !reason.as_ref().is_some_and(lacks_consent)
            && parents.all(|parent| board.status(parent) == Status::Done),
        title: task.title().into(),
        labels: task.labels.clone(),
        canary: task.canary,
        is_command: task.run.is_some(),
        origin: task.origin.clone(),
        unpushed: false,
        children: children.into_iter().map(|child| board.entry(child).task.id.clone()).collect(),
        stacked: is_stacked(board, key, status),
        blocks: 0,
        blocked_by: Vec::new(),
        obstructed: board.entry(key).record.obstacle().is_some_and(|it| {
            reason.as_ref() == Some(it) && !matches!(it, Reason::BuildsOn { .. })
        }),
        awaits_only_merge: reason == Some(Reason::AwaitsMerge),
        reason: reason.as_ref().map(Reason::to_string),
        held: held(board, key, status),
        attempts: board.entry(key).record.attempts,
        unchecked: result.is_some_and(|result| result.unchecked && result.unchanged.is_none()),
        cautions: result.map(|result| result.cautions()).unwrap_or_default(),
        proof: result.filter(|result| result.is_proved).map(|_| "failed before, passes now"),
    }
}

fn is_stacked(board: &Board<'_>, key: Key, status: Status) -> bool {
    // A record names the results beneath an attempt only once that has ended.
    let has_begun = match status {
        Status::Done | Status::Cancelled => false,
        Status::Running => true,
        _ => !board.entry(key).record.progress.stacked_on.is_empty(),
    };
    has_begun && board.graph.dependencies(key).any(|parent| board.status(parent) != Status::Done)
}

fn held(board: &Board<'_>, key: Key, status: Status) -> Vec<String> {
    match (status, &board.entry(key).record.progress.candidate) {
        (Status::PendingMerge | Status::MergeFailed, Some(result)) => {
            [&result.held[..], &result.held_at_delivery].concat()
        }
        _ => Vec::new(),
    }
}

fn reason(board: &Board<'_>, key: Key, status: Status) -> Option<Reason> {
    let entry = board.entry(key);
    let parents = |matter: &dyn Fn(Status) -> bool| {
        let parents = board.graph.dependencies(key).filter(|parent| matter(board.status(*parent)));
        let named =
            parents.map(|parent| format!("{} ({})", board.graph.id(parent), board.status(parent)));
        Some(text::enumerate(named)).filter(|names| !names.is_empty())
    };
    let has_lapsed = |reason: &&Reason| match reason {
        Reason::RateLimited { agent, .. } | Reason::ProviderDown { agent, .. }
            if status == Status::Pending =>
        {
            board.shared.store.parked().is_ok_and(|all| all.iter().all(|(name, _)| name != agent))
        }
        Reason::ToolServerDown { server, .. } if status == Status::Pending => {
            let parked = board.shared.store.parked();
            parked.is_ok_and(|all| all.iter().all(|(name, _)| !name.starts_with(server)))
        }
        Reason::GitLocked { lock } => !Path::new(lock).exists(),
        _ => false,
    };
    let stored = entry.record.reason.as_ref().filter(|reason| !has_lapsed(reason));
    let cannot_stack = |reason: &&Reason| matches!(reason, Reason::CannotStack { .. });
    match (status, board.graph.wait(key)) {
        (Status::Blocked, _) => {
            let failed = parents(&|of| matches!(of, Status::Failed | Status::Blocked));
            Some(failed.map_or(Reason::MarkedBlocked, |parents| Reason::Needs { parents }))
        }
        (Status::Pending, Some(Wait::Alone(other))) => {
            Some(Reason::OtherRunsAlone { other: board.graph.id(other).into() })
        }
        (Status::Pending, Some(Wait::Drain)) => Some(Reason::RunsAlone),
        (Status::Pending, _) => match parents(&|of| of != Status::Done) {
            Some(parents) => Some(Reason::WaitsFor {
                parents,
                also: stored.filter(cannot_stack).cloned().map(Box::new),
            }),
            None => stored
                .filter(|why| entry.record.status == Status::Pending && !cannot_stack(why))
                .cloned(),
        },
        (Status::Running, _) if !board.is_live(entry) => Some(Reason::RunnerGone),
        (Status::Running, _) if stored.is_none() => match &entry.record.progress {
            progress if progress.needs_only_judging() => Some(Reason::BeingJudged),
            progress => progress
                .candidate
                .as_ref()
                .filter(|_| progress.rework.is_none())
                .map(|_| Reason::BeingDelivered),
        },
        (Status::PendingMerge, _) => {
            let is_unmerged = parents(&|of| of != Status::Done).is_some();
            let stored =
                stored.filter(|why| is_unmerged || !matches!(why, Reason::BuildsOn { .. }));
            let is_held = |parent| !held(board, parent, board.status(parent)).is_empty();
            let has_held_parent = board.graph.dependencies(key).any(is_held);
            let stuck = parents(&|of| {
                of != Status::Done && (of != Status::PendingMerge || has_held_parent)
            });
            let stuck = stuck.map(|parents| Reason::BuildsOn { parents });
            Some(stored.cloned().or(stuck).unwrap_or(Reason::AwaitsMerge))
        }
        _ => stored.cloned(),
    }
}
