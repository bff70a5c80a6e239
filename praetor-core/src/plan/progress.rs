//! How far a plan is, in the terms of the plan runner of the same name, and what that tool left.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;

use praetor_turn::Usd;
use serde::Serialize;
use serde_json::Value;

use super::{Contents, Plan, library, list, tasks, text, texts};
use crate::board::Board;
use crate::error::Context as _;
use crate::lock::Lock;
use crate::project::digest;
use crate::runtime::Context;
use crate::settings::keys;
use crate::task::format_instant;
use crate::{
    Error, EventKind, Project, Result, Runtime, Status, TaskStatus, files, insight, workflow,
};

/// Where a plan stands. It serializes as `praetor plan status --json`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct PlanStatus {
    /// Its slug.
    pub plan_slug: String,
    /// The store that holds its progress.
    pub state_file: PathBuf,
    /// When it last ran, in RFC 3339; empty if it never has.
    pub updated_at: String,
    /// `success`, `partial`, `failed` or `canceled`; empty before its first run ends.
    pub outcome: &'static str,
    /// How many tasks are done.
    pub done: usize,
    /// How many failed.
    pub failed: usize,
    /// How many are neither.
    pub active: usize,
    /// How many there are.
    pub total: usize,
    /// Whether a process is running it.
    pub running: bool,
    /// Its `execution_policy`, as written.
    pub execution_policy: Value,
    /// What it is known to have cost since it was last reset, in millionths of a dollar.
    pub total_cost_micros: u64,
    /// Its tasks.
    pub tasks: Vec<PlanTask>,
    /// The same cost, for people.
    #[serde(skip)]
    pub cost: crate::Spending,
    /// How many sessions it gets.
    #[serde(skip)]
    pub sessions: u64,
}

/// One task of a [`PlanStatus`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlanTask {
    /// Its id, as the plan writes it.
    pub id: String,
    /// Its title.
    pub title: String,
    /// The tasks that it waits for.
    pub depends_on: Vec<String>,
    /// Its text.
    pub description: String,
    /// Its criteria.
    pub acceptance: Vec<String>,
    /// `pending`, `executing`, `reviewing` (by a person), `done` or `failed`.
    pub status: &'static str,
    /// How many of its attempts have failed.
    pub attempt: u32,
    /// Why it failed or waits.
    pub feedback: String,
    /// What it is known to have cost, in millionths of a dollar.
    pub cost_micros: u64,
    /// The same task as the queue would show it.
    #[serde(skip)]
    pub task: TaskStatus,
}

pub(crate) fn status_word(status: Status) -> &'static str {
    match status {
        Status::Pending | Status::Blocked => "pending",
        Status::Running => "executing",
        Status::PendingMerge => "reviewing",
        Status::Done => "done",
        Status::Failed | Status::MergeFailed | Status::Cancelled => "failed",
    }
}

fn state_path(project: &Project, slug: &str) -> PathBuf {
    project.state("state").join(format!("{slug}.state.json"))
}

/// Drops whatever progress is kept under the plan's slug. The caller holds the runner's lock.
pub(super) fn forget(cx: &Context, plan: &Plan) -> Result<()> {
    let (source, state) = (plan.source(), state_path(cx.project(), plan.slug()));
    files::if_present(fs::rename(&state, state.with_extension("json.reset")))
        .cannot_at("move", &state)?;
    cx.store().forget(source.name())?;
    cx.shared.emit(source.name(), None, EventKind::SourceReset);
    files::remove(&cx.project().state("feedback").join(source.folder()))
}

/// Takes over what the other tool's state file says is done, and what that cost.
pub(super) fn adopt(project: &Project, plan: &mut Contents) -> Result<()> {
    let path = state_path(project, &plan.slug);
    if !path.exists() {
        return Ok(());
    }
    let state: Value =
        serde_json::from_str(&crate::text::plain(&library::read(&path)?)).map_err(|error| {
            let unreadable =
                Error::invalid(format!("cannot read this plan's earlier progress: {error}"));
            unreadable
                .at(&path, (error.line(), error.column()))
                .with_hint("mend the file, or remove it to start afresh")
        })?;
    let done = list(&state["tasks"]).filter(|task| task["status"] == "done");
    let done: HashSet<_> = done.filter_map(|task| text(&task["id"])).map(tasks::id).collect();
    for listed in plan.tasks.iter_mut().filter(|listed| done.contains(&listed.task.id)) {
        listed.status = Status::Done;
    }
    plan.adopted_cost = state["total_cost_micros"].as_u64().unwrap_or(0);
    Ok(())
}

impl Runtime {
    /// Where a plan stands. It works beside a live run.
    #[doc(hidden)]
    pub fn plan_status(&self, plan: &Plan) -> Result<PlanStatus> {
        let (source, store) = (plan.source(), &self.shared.store);
        let (board, settings) = (Board::load(&self.shared, &source)?, self.settings_for(&source));
        let charges = crate::ledger::charges(&insight::spending(store, &source)?);
        let mut costs = HashMap::<_, u64>::new();
        for charge in &charges {
            *costs.entry(&*charge.task).or_default() += charge.spent.cost.map_or(0, Usd::micros);
        }
        let rows = board.graph.keys().zip(list(&plan.0.value["tasks"])).map(|(key, entry)| {
            let (task, progress) =
                (board.describe(key, &settings), &board.entry(key).record.progress);
            let field = |key| text(&entry[key]).unwrap_or_default().to_owned();
            PlanTask {
                id: field("id"),
                title: field("title"),
                depends_on: texts(&entry["depends_on"]).map(Into::into).collect(),
                description: field("description"),
                acceptance: texts(&entry["acceptance"]).map(Into::into).collect(),
                status: status_word(task.status),
                attempt: progress.retries_used + u32::from(task.status == Status::Failed),
                feedback: task.reason.clone().unwrap_or_default(),
                cost_micros: costs.get(task.id.as_str()).copied().unwrap_or(0),
                task,
            }
        });
        let tasks: Vec<_> = rows.collect();
        let count = |word| tasks.iter().filter(|task| task.status == word).count();
        let (done, failed, total) = (count("done"), count("failed"), tasks.len());
        let adopted = Some(plan.adopted_cost()).filter(|micros| *micros > 0).map(|micros| {
            praetor_turn::Usage::default().with_cost(Usd::from_micros(micros)).into()
        });
        let cost: crate::Spending = charges.iter().map(|charge| charge.spent).chain(adopted).sum();
        let last = insight::last_ending(store, &source)?;
        let lock = source.lock_path(self.project());
        Ok(PlanStatus {
            plan_slug: plan.slug().into(),
            state_file: store.path(),
            updated_at: last.map(|(time, _)| format_instant(time)).unwrap_or_default(),
            outcome: match last {
                _ if done == total => "success",
                last => last.map_or("", |(_, outcome)| outcome),
            },
            done,
            failed,
            active: total - done - failed,
            total,
            running: Lock::is_held(&lock),
            execution_policy: plan.policy().clone(),
            total_cost_micros: cost.cost.map_or(0, Usd::micros),
            tasks,
            cost,
            sessions: settings.count(&keys::MAX_PARALLEL),
        })
    }

    /// Makes every task of a plan pending, and its spending nil. Its runs stay on record, and the
    /// results of its attempts under their refs.
    pub async fn reset_plan(&self, plan: &Plan) -> Result<()> {
        let (plan, source) = (plan.clone(), plan.source());
        self.command(self.settings(), move |cx| {
            let _runner = workflow::take_runner_lock(&cx, &source)?;
            forget(&cx, &plan)
        })
        .await
    }

    /// Puts a plan's progress right after a crash, and runs nothing. Returns what it did.
    #[doc(hidden)]
    pub async fn resume_plan(&self, plan: &Plan) -> Result<Vec<String>> {
        let (plan, source) = (plan.clone(), plan.source());
        self.command(self.settings(), move |cx| {
            let _runner = workflow::take_runner_lock(&cx, &source)?;
            let mut done: Vec<_> =
                restore_snapshot(cx.project(), plan.slug())?.into_iter().collect();
            let stale = workflow::reset(&cx, &source, &[], true, false)?;
            done.extend(
                stale.iter().map(|(id, _)| format!("{id} was cut short, and is pending again")),
            );
            Ok(done)
        })
        .await
    }
}

/// Brings the other tool's state file up to its own latest valid snapshot.
fn restore_snapshot(project: &Project, slug: &str) -> Result<Option<String>> {
    let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap_or_default();
    let time = |value: &Value| value.as_str()?.parse::<jiff::Timestamp>().ok();
    let path = state_path(project, slug);
    if path.with_extension("json.reset").exists() {
        return Ok(None);
    }
    let known = time(&json(&fs::read(&path).unwrap_or_default())["updated_at"]);
    for run in files::list(&project.state("runtime")).into_iter().rev() {
        let [bytes, meta] =
            ["snapshot.json", "meta.json"].map(|name| fs::read(run.join(name)).unwrap_or_default());
        let (snapshot, is_whole) = (json(&bytes), json(&meta)["snapshot_sha256"] == digest(&bytes));
        if is_whole
            && snapshot["plan_slug"] == slug
            && snapshot["state"].is_object()
            && time(&snapshot["timestamp"]) > known
        {
            files::create_folder(&project.state("state"))?;
            files::replace(&path, snapshot["state"].to_string().as_bytes(), true)?;
            return Ok(Some(format!("took the progress over from {}", run.display())));
        }
    }
    Ok(None)
}
