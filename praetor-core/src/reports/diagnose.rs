//! What went on in one run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Run;
use super::runs::mean;
use crate::base::{Error, Result, text};
use crate::sources::Source;
use crate::store::Store;

/// How much a prompt or the cost may grow over the baseline.
const TOLERANCE: f64 = 0.2;

/// What [`Runtime::diagnose`](crate::Runtime::diagnose) is asked. `Totals`, `Summary` and
/// `Regressions` give an object, and the others a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiagnoseQuery {
    /// Every event.
    All,
    /// The agents' errors.
    Errors,
    /// The stalls.
    Stalls,
    /// The switches to another agent.
    Fallbacks,
    /// The size of each prompt.
    Prompts,
    /// The run's id, its tasks' counts, and time and cost by role and agent.
    Totals,
    /// Counts of what went wrong, costs and averages.
    Summary,
    /// The summary, compared with an earlier one in this file.
    Regressions(PathBuf),
}

/// Answers a query about a source's run with this id, or else its latest.
pub(crate) fn diagnose(
    store: &Store,
    source: &Source,
    run: Option<&str>,
    query: &DiagnoseQuery,
) -> Result<Value> {
    let run = Run::find(store, source, run)?;
    let lines = |name| run.stream.of_type(name).cloned().collect();
    Ok(match query {
        DiagnoseQuery::All => run.stream.lines.clone().into(),
        DiagnoseQuery::Errors => lines("agent_error"),
        DiagnoseQuery::Stalls => lines("task_stalled"),
        DiagnoseQuery::Fallbacks => lines("agent_fallback"),
        DiagnoseQuery::Prompts => run.stream.prompts.clone().into(),
        DiagnoseQuery::Totals => run.totals(),
        DiagnoseQuery::Summary => run.summary(),
        DiagnoseQuery::Regressions(baseline) => regressions(&run.summary(), baseline)?,
    })
}

#[derive(Default, serde::Serialize)]
struct Actor {
    /// `None` if nothing that it did had a price.
    cost_usd: Option<f64>,
    time_s: f64,
    calls: usize,
    retries: usize,
    stalls: usize,
}

impl Run {
    fn count(&self, name: &str) -> usize {
        self.stream.of_type(name).count()
    }

    fn dollars(&self) -> Option<f64> {
        self.stream.calls.iter().filter_map(|call| call.dollars).reduce(|sum, part| sum + part)
    }

    /// By `role:agent`.
    fn actors(&self) -> BTreeMap<String, Actor> {
        let mut actors = BTreeMap::<_, Actor>::new();
        for call in &self.stream.calls {
            let actor = actors.entry(format!("{}:{}", call.role, call.agent)).or_default();
            actor.cost_usd = actor.cost_usd.into_iter().chain(call.dollars).reduce(|a, b| a + b);
            (actor.time_s, actor.calls) = (actor.time_s + call.seconds, actor.calls + 1);
        }
        for line in &self.stream.lines {
            let [role, agent] =
                ["role", "agent"].map(|key| line["actor"][key].as_str().unwrap_or_default());
            if let Some(actor) = actors.get_mut(&format!("{role}:{agent}")) {
                actor.retries +=
                    usize::from(line["type"] == "task_failed" && line["data"]["terminal"] == false);
                actor.stalls += usize::from(line["type"] == "task_stalled");
            }
        }
        actors
    }

    pub(crate) fn totals(&self) -> Value {
        let ended = |terminal: bool| {
            self.stream
                .of_type("task_failed")
                .filter(|line| line["data"]["terminal"] == terminal)
                .count()
        };
        json!({
            "run_id": self.id,
            "total_cost_usd": self.dollars(),
            "total_time_s": self.seconds(),
            "tasks_done": self.count("task_completed"),
            "tasks_failed": ended(true),
            "tasks_retried": ended(false),
            "stalls": self.count("task_stalled"),
            "fallbacks": self.count("agent_fallback"),
            "by_actor": self.actors(),
        })
    }

    fn summary(&self) -> Value {
        let (actors, prompts) = (self.actors(), &self.stream.prompts);
        let most = |of: fn(&Actor) -> usize| {
            let counts = actors.iter().map(|(name, actor)| (name.as_str(), of(actor)));
            counts
                .filter(|(_, count)| *count > 0)
                .max_by_key(|(_, count)| *count)
                .unwrap_or_default()
        };
        let average =
            |key| mean(prompts.iter().filter_map(|row| row[key].as_f64()).sum(), prompts.len());
        let mut categories = BTreeMap::<_, usize>::new();
        for line in self.stream.of_type("task_failed") {
            *categories.entry(line["phase"].as_str().unwrap_or_default()).or_default() += 1;
        }
        let (retries, stalls) = (most(|actor| actor.retries), most(|actor| actor.stalls));
        json!({
            "events_total": self.stream.lines.len(),
            "errors": self.count("agent_error"),
            "stalls": self.count("task_stalled"),
            "fallbacks": self.count("agent_fallback"),
            "gate_failures": self.stream.of_type("gate_result").filter(|line| line["data"]["status"] != "PASS").count(),
            "budget_warnings": self.count("cost_budget_warning"),
            "budget_exceeded": self.count("cost_budget_exceeded"),
            "total_cost_usd": self.dollars(),
            "plan_limit_usd": self.limits.plan_dollars,
            "task_limit_usd": self.limits.task_dollars,
            "cost_budget_enforce": self.limits.enforced,
            "avg_prompt_chars": average("prompt_chars"),
            "avg_estimated_tokens": average("estimated_tokens"),
            "most_retries_actor": retries.0,
            "most_retries_count": retries.1,
            "most_stalls_actor": stalls.0,
            "most_stalls_count": stalls.1,
            "cost_by_actor": actors.iter().map(|(name, actor)| (name, actor.cost_usd)).collect::<BTreeMap<_, _>>(),
            "top_failure_categories": categories,
        })
    }
}

fn regressions(now: &Value, path: &Path) -> Result<Value> {
    let remedy = "save the output of `diagnose --query summary --format json` as the baseline";
    let file: Value = serde_json::from_str(&text::read(path)?).map_err(|error| {
        Error::invalid(format!("this is not JSON: {error}"))
            .at(path, (error.line(), error.column()))
            .with_hint(remedy)
    })?;
    let before = file.get("summary").unwrap_or(&file);
    if !before["errors"].is_number() {
        return Err(Error::invalid("this is not a run's summary")
            .at(path, (1, 1))
            .with_hint(remedy));
    }
    let strict = ["errors", "stalls", "gate_failures"].map(|metric| (metric, metric, 0.0));
    let tolerant = [
        ("avg_prompt_chars", "avg_prompt_chars", TOLERANCE),
        ("avg_estimated_tokens", "avg_estimated_tokens", TOLERANCE),
        ("total_cost_usd_pct", "total_cost_usd", TOLERANCE),
    ];
    let checks = strict.into_iter().chain(tolerant).map(|(metric, key, threshold)| {
        let [baseline, current] = [before, now].map(|summary| summary[key].as_f64().unwrap_or(0.0));
        let (status, message) = match current > baseline * (1.0 + threshold) {
            false => ("pass", "within the threshold"),
            true if threshold > 0.0 && baseline == 0.0 => {
                ("warn", "the baseline has nothing to compare with")
            }
            true => ("fail", "it has risen past the threshold"),
        };
        json!({
            "metric": metric, "baseline": baseline, "current": current, "delta": current - baseline,
            "threshold": threshold, "status": status, "message": message,
        })
    });
    let checks: Vec<_> = checks.collect();
    let verdict = super::eval::worst(checks.iter().map(|check| &check["status"]));
    Ok(json!({"baseline_path": path.to_string_lossy(), "verdict": verdict, "checks": checks}))
}
