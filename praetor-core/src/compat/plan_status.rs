//! How far a plan is, in the terms of the Go plan runner.

use std::collections::HashMap;
use std::path::PathBuf;

use praetor_turn::Usd;
use serde::Serialize;
use serde_json::Value;

use crate::base::{Result, format_instant};
use crate::board::{Board, Shared};
use crate::config::keys;
use crate::model::{Status, ledger};
use crate::reports::{self, TaskStatus, describe, status_word};
use crate::sources::Plan;
use crate::sources::plan::{list, text, texts};
use crate::store::LockName;

/// Where a plan stands. It serializes as `praetor plan status --json`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct PlanStatus {
    /// The plan's slug.
    pub plan_slug: String,
    /// The store that holds its progress.
    pub state_file: PathBuf,
    /// When it last ran, in RFC 3339; empty if it never has.
    pub updated_at: String,
    /// `success`, `partial`, `failed` or `canceled`; empty before its first run ends.
    pub outcome: &'static str,
    /// How many tasks are done.
    pub done: usize,
    /// How many tasks failed.
    pub failed: usize,
    /// How many tasks are neither done nor failed.
    pub active: usize,
    /// How many tasks the plan has.
    pub total: usize,
    /// Whether a process is running it.
    pub running: bool,
    /// Its `execution_policy`, as written.
    pub execution_policy: Value,
    /// What it is known to have cost since it was last reset, in millionths of a dollar.
    pub total_cost_micros: u64,
    /// The plan's tasks.
    pub tasks: Vec<PlanTaskStatus>,
    /// The same cost, for people.
    #[serde(skip)]
    pub cost: crate::model::Spending,
    /// How many sessions it gets.
    #[serde(skip)]
    pub sessions: u64,
}

/// One task of a [`PlanStatus`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlanTaskStatus {
    /// The task's id, as the plan writes it.
    pub id: String,
    /// The task's title.
    pub title: String,
    /// The tasks that it waits for.
    pub depends_on: Vec<String>,
    /// The task's text.
    pub description: String,
    /// The task's acceptance criteria.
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

/// Where a plan stands. It works beside a live run.
pub(crate) fn plan_status(shared: &Shared, plan: &Plan) -> Result<PlanStatus> {
    let (source, store) = (plan.source(), &shared.store);
    let (board, settings) =
        (Board::load(shared, &source)?, source.settings(&shared.project, &shared.settings));
    let charges = ledger::charges(&store.spending(source.name())?);
    let mut costs = HashMap::<_, u64>::new();
    for charge in &charges {
        *costs.entry(&*charge.task).or_default() += charge.spent.cost.map_or(0, Usd::micros);
    }
    let rows = board.graph.keys().zip(list(&plan.value()["tasks"])).map(|(key, entry)| {
        let (task, progress) =
            (describe(&board, key, &settings), &board.entry(key).record.progress);
        let field = |key| text(&entry[key]).unwrap_or_default().to_owned();
        PlanTaskStatus {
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
    let adopted = Some(plan.adopted_cost())
        .filter(|micros| *micros > 0)
        .map(|micros| praetor_turn::Usage::default().with_cost(Usd::from_micros(micros)).into());
    let cost: crate::model::Spending =
        charges.iter().map(|charge| charge.spent).chain(adopted).sum();
    let last = reports::last_ending(store, &source)?;
    let lock = source.lock_path(&shared.project);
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
        running: store.is_held(LockName::Runner(&lock)),
        execution_policy: plan.policy().clone(),
        total_cost_micros: cost.cost.map_or(0, Usd::micros),
        tasks,
        cost,
        sessions: settings.count(&keys::MAX_PARALLEL),
    })
}
