//! The tools of the task queue.

use std::collections::HashMap;

use praetor_core::{
    Error, ErrorKind, Event, EventKind, Merge, MergeStrategy, Priority, Project, Result, Review,
    Runtime, Settings, Source, Status, TaskStatus, printable,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::{Call, flags};
use super::runs;
use super::tool::{Answer, NoArguments, Tool, explain};
use crate::commands::task_flags::TaskFlags;
use crate::locate::{filter, project_in, run_queue};
use crate::log_tail;

/// How much of a log one answer holds, as JSON. Claude Code takes 25,000 tokens from a tool, and a
/// token has at least one byte.
const LOG_BYTES: usize = 24_000;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new("init_workspace", init, "Create the task queue in .praetor/, if it is missing."),
        Tool::new("list_tasks", list, "List the queue's tasks, oldest first.").read_only(),
        Tool::new("get_task", get, "Get one task, with the reason why it failed or waits, what it blocks, and the commit of a waiting result.")
            .read_only(),
        Tool::new("next_ready", ready, "List the ids of the tasks that could start now.")
            .read_only(),
        Tool::new("add_task", add, "Add a task to the queue. Nothing runs until start_drain."),
        Tool::new(
            "start_drain",
            drain,
            "Run every task that can run, and wait for the end. This starts agents, which takes \
             time and money. `status` is completed, failed or interrupted. With `wait: false` it \
             answers `started` at once; use that unless the run is short.",
        ),
        Tool::new(
            "merge_task",
            merge_one,
            "Check a waiting result against the base branch, and land it. On a conflict its \
             agent gets it back, and the repair waits for another merge. A held change stays: only a person can release it.",
        ),
        Tool::new("merge_all_pending", merge_all, "Land every waiting result, parents first."),
        Tool::new("get_logs", logs, "Get the end of what a task's agent and checks printed.")
            .read_only(),
    ]
}

fn project(call: &Call) -> Result<Project> {
    Project::discover(call.environment.clone())
}

fn runtime(call: &Call) -> Result<Runtime> {
    call.runtime(project(call)?, &[])
}

/// Creates the queue if there is none. Returns whether it did.
fn ensure_queue(call: &Call) -> Result<(Runtime, bool)> {
    let is_new = project(call).is_err();
    let runtime = call.runtime(project_in(&call.environment, None)?, &[])?;
    runtime.init().map(|()| (runtime, is_new))
}

async fn init(call: Call, _: NoArguments) -> Result<Answer> {
    let (runtime, is_new) = ensure_queue(&call)?;
    let (what, root) = (if is_new { "Initialized" } else { "Found" }, runtime.project().root());
    Answer::json(json!({"notes": [format!("{what} .praetor/ in {}", root.display())]}))
}

async fn list(call: Call, _: NoArguments) -> Result<Answer> {
    Answer::json(runtime(&call)?.status(&Source::queue())?)
}

async fn ready(call: Call, _: NoArguments) -> Result<Answer> {
    let tasks = runtime(&call)?.status(&Source::queue())?.into_iter();
    Answer::json(tasks.filter(|task| task.ready).map(|task| task.id).collect::<Vec<_>>())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// The task's id, or the start of it
    task_id: String,
}

async fn describe_task(runtime: &Runtime, name: &str) -> Result<Answer> {
    let praetor_core::History { task, candidates, .. } = runtime.history(&Source::queue(), name)?;
    let mut value = json!(task);
    if !candidates.is_empty() {
        value["candidates"] = json!(candidates);
    }
    if matches!(task.status, Status::PendingMerge | Status::MergeFailed) {
        value["commit"] = runtime.waiting_commits(&Source::queue()).await?.remove(&task.id).into();
    }
    let overview = runtime.overview_despite_faults(&Source::queue())?;
    if let Some(task) = overview.tasks.iter().find(|it| it.id == task.id) {
        let relations = [
            (task.blocks > 0).then(|| ("blocks", json!(task.blocks))),
            (!task.blocked_by.is_empty()).then(|| ("blocked_by", json!(task.blocked_by))),
            (!task.children.is_empty()).then(|| ("children", json!(task.children))),
        ];
        relations.into_iter().flatten().for_each(|(key, relation)| value[key] = relation);
    }
    value.as_object_mut().map(|keys| keys.remove("ready"));
    (value["title"], value["reason"]) = (task.title.into(), task.reason.into());
    Answer::json(value)
}

async fn get(call: Call, Named { task_id }: Named) -> Result<Answer> {
    describe_task(&runtime(&call)?, &task_id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewTask {
    /// What to do, in a line; the id is made from it
    #[schemars(length(min = 1))]
    title: String,
    /// The rest of the prompt, in Markdown. The agent sees nothing of your conversation
    body: Option<String>,
    /// The ids of tasks that must be done first
    #[serde(default)]
    depends_on: Vec<String>,
    /// A shell command that must succeed on the result
    verify: Option<String>,
    /// Also require that `verify` fails without the change
    #[serde(default)]
    prove: bool,
    /// Whether it may run beside other tasks; true if left out
    parallel_ok: Option<bool>,
    /// The agent that does the work, if not the one in the settings
    agent: Option<String>,
    /// The pool of workers that gets it, if the run uses workers
    pool: Option<String>,
    /// Whether the result waits for merge_task, lands at once, or becomes a pull request
    #[schemars(with = "String", extend("enum" = MergeStrategy::NAMES))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    merge_strategy: Option<String>,
    /// Its rank among ready tasks
    #[schemars(with = "String", extend("enum" = Priority::NAMES))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    priority: Option<String>,
    /// Whether an agent reviews the result, and how strictly
    #[schemars(with = "String", extend("enum" = Review::NAMES))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    review: Option<String>,
    /// Further attempts after one that fails
    retry: Option<u32>,
    /// Several tries side by side, of which one lands: how many, or the agent of each
    candidates: Option<Tries>,
    /// Whether the best candidate becomes the result, or the first that passes
    #[schemars(with = "String", extend("enum" = praetor_core::PickRule::NAMES))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pick: Option<String>,
    /// Words by which a run or a merge can choose it
    #[serde(default)]
    labels: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Tries {
    Count(u32),
    Agents(Vec<String>),
}

async fn add(call: Call, new: NewTask) -> Result<Answer> {
    require_no_new_push(&call, new.merge_strategy.as_deref())?;
    let flags = TaskFlags {
        depends_on: new.depends_on,
        verify: new.verify,
        prove: new.prove,
        agent: new.agent,
        pool: new.pool,
        priority: new.priority,
        retry: new.retry,
        candidates: new.candidates.map(|tries| match tries {
            Tries::Count(count) => count.to_string(),
            Tries::Agents(names) => names.join(","),
        }),
        pick: new.pick,
        labels: new.labels,
        review: new.review,
        merge_strategy: new.merge_strategy,
        no_parallel_ok: new.parallel_ok == Some(false),
        ..TaskFlags::default()
    };
    let task = flags.new_task(&new.title, &new.body.unwrap_or_default())?;
    let (runtime, _) = ensure_queue(&call)?;
    let id = runtime.add_checked(task).map_err(|error| {
        Error::new(error.kind(), format!("the task was not added: {}", explain(&error)))
    })?;
    describe_task(&runtime, id.as_str()).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Drain {
    /// How many sessions work at once. With 1, results stay in the checkout, uncommitted
    max_parallel: Option<u32>,
    /// The branch that work starts from and lands on
    base_branch: Option<String>,
    /// manual or auto, in place of each task's own
    merge_strategy: Option<String>,
    /// Run only these tasks, those of `labels`, and those that they need
    #[serde(default)]
    task_ids: Vec<String>,
    /// Run only the tasks with any of these labels, those of `task_ids`, and those that they need
    #[serde(default)]
    labels: Vec<String>,
    /// With false, answer once the first task has begun, and go on in the background; true if left out
    wait: Option<bool>,
}

/// A pull request is pushed with the user's credentials, which a client cannot decide.
fn require_no_new_push(call: &Call, strategy: Option<&str>) -> Result<()> {
    match is_pull_request(strategy) && !Settings::load(&project(call)?)?.allows_pull_requests() {
        true => Err(push_refusal()),
        false => Ok(()),
    }
}

pub(super) fn is_pull_request(strategy: Option<&str>) -> bool {
    strategy.and_then(|it| it.parse().ok()) == Some(MergeStrategy::Pr)
}

pub(super) fn push_refusal() -> Error {
    Error::new(ErrorKind::Usage, "only a person can turn pull requests on")
        .with_hint("they can set `merge-strategy = \"pr\"` in their own settings")
}

async fn drain(call: Call, drain: Drain) -> Result<Answer> {
    require_no_new_push(&call, drain.merge_strategy.as_deref())?;
    let flags = flags([
        ("max-parallel", drain.max_parallel.map(|count| count.to_string())),
        ("base-branch", drain.base_branch),
        ("merge-strategy", drain.merge_strategy),
    ]);
    let runtime = call.runtime_for_work(project(&call)?, &flags)?;
    let (waits, events) = (drain.wait != Some(false), runtime.subscribe());
    let call = if waits { call } else { call.detached() };
    let run = async move {
        let work = run_queue(&runtime, filter(&drain.task_ids, &drain.labels));
        call.follow_run(&runtime, &Source::queue(), work).await
    };
    if waits {
        drop(events);
        return runs::answer(run.await);
    }
    runs::start(events, run, "runtime_status", json!({})).await
}

#[derive(Serialize)]
struct MergeResult {
    task_id: String,
    success: bool,
    merge_commit_sha: Option<String>,
    conflict_files: Vec<String>,
    message: String,
}

async fn merge(call: &Call, base_branch: Option<String>, merge: Merge) -> Result<Vec<MergeResult>> {
    let runtime = call.runtime_for_work(project(call)?, &flags([("base-branch", base_branch)]))?;
    let (mut commits, mut conflicts) = (HashMap::new(), HashMap::new());
    let on_event = |event: &Event| match (&event.kind, event.task.clone()) {
        (EventKind::Merged { commit, .. }, Some(id)) => _ = commits.insert(id, commit.clone()),
        (EventKind::Rejected(why), Some(id)) if !why.conflicts.is_empty() => {
            _ = conflicts.insert(id, why.conflicts.clone())
        }
        _ => {}
    };
    let queue = Source::queue();
    let merged = call.follow(runtime.subscribe(), on_event, runtime.merge(&queue, merge)).await?;
    let landing = |TaskStatus { id, status, reason, .. }| {
        let success = status == Status::Done;
        MergeResult {
            success,
            merge_commit_sha: commits.remove(id.as_str()),
            conflict_files: conflicts.remove(id.as_str()).filter(|_| !success).unwrap_or_default(),
            message: reason
                .map_or(format!("it is {status}"), |why| format!("it is {status}: {why}")),
            task_id: id.to_string(),
        }
    };
    Ok(merged.summary.tasks.into_iter().chain(merged.skipped).map(landing).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MergeOne {
    /// The task's id, or the start of it
    task_id: String,
    /// The branch to land on
    base_branch: Option<String>,
    /// The commit that was approved, from get_task. Nothing lands if the result is another by now
    commit: Option<String>,
    /// Land what its agent makes of it after a conflict or a failed check, unread
    #[serde(default)]
    accept_repairs: bool,
}

async fn merge_one(call: Call, one: MergeOne) -> Result<Answer> {
    let name = one.commit.map_or(one.task_id.clone(), |commit| format!("{}@{commit}", one.task_id));
    let order = Merge::tasks([name]).retry(true).accept_repairs(one.accept_repairs);
    let landings = merge(&call, one.base_branch, order).await?;
    let landing = landings.first();
    Ok(Answer::json(landing)?.failed(!landing.is_some_and(|landing| landing.success)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MergeAll {
    /// The branch to land on
    base_branch: Option<String>,
    /// Merge only the results of tasks with any of these labels
    #[serde(default)]
    labels: Vec<String>,
    /// Include results whose merge failed before
    #[serde(default)]
    retry_failed: bool,
    /// Land what agents make of results after a conflict or a failed check, unread
    #[serde(default)]
    accept_repairs: bool,
}

async fn merge_all(call: Call, all: MergeAll) -> Result<Answer> {
    let order = if all.labels.is_empty() { Merge::all() } else { Merge::labelled(all.labels) };
    let order = order.retry(all.retry_failed).accept_repairs(all.accept_repairs);
    Answer::json(merge(&call, all.base_branch, order).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Logs {
    /// The task's id, or the start of it
    task_id: String,
    /// Get the part that ends at this byte, to read further back
    before: Option<u64>,
}

async fn logs(call: Call, Logs { task_id, before }: Logs) -> Result<Answer> {
    let (id, path) = runtime(&call)?.log(&Source::queue(), &task_id)?;
    let mut limit = LOG_BYTES;
    let (skipped, mut log) = loop {
        let (skipped, log) = log_tail::read(&path, before, limit as u64)?;
        // Escapes make the text longer than it is in the file.
        match json!(log).to_string().len() {
            ..=LOG_BYTES => break (skipped, log),
            size => limit = limit * LOG_BYTES / size * 9 / 10,
        }
    };
    if skipped > 0 {
        let note = format!(
            "praetor: the first {skipped} bytes are in {}; `before: {skipped}` gets more\n",
            path.display()
        );
        log.insert_str(0, &printable(&note));
    }
    Answer::json(json!({"task_id": id, "log": log}))
}
