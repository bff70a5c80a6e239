//! Judges a source by where its tasks stood when a run ended, and a project by its sources.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Value, json};

use super::Run;
use super::runs::mean;
use super::stream::Stream;
use crate::base::{Result, format_instant};
use crate::board::{Board, Shared};
use crate::model::Status;
use crate::sources::Source;

const VERDICTS: [&str; 3] = ["fail", "warn", "pass"];

pub(super) fn worst<'a>(verdicts: impl Iterator<Item = &'a Value> + Clone) -> &'static str {
    VERDICTS
        .into_iter()
        .find(|word| verdicts.clone().any(|verdict| verdict == word))
        .unwrap_or("pass")
}

#[derive(Default, Serialize)]
struct TaskReport {
    task_id: String,
    title: String,
    status: &'static str,
    attempts: usize,
    accepted: bool,
    required_gate_pass: bool,
    required_gate_failures: Vec<String>,
    required_gate_missing: Vec<String>,
    parse_error_count: usize,
    stall_count: usize,
    cost_usd: Option<f64>,
    duration_s: f64,
    failure_reasons: Vec<String>,
    observed_required_gates: Vec<String>,
    /// The latest result of each required gate. One that a retry put right has passed.
    #[serde(skip)]
    gates: BTreeMap<String, String>,
}

impl TaskReport {
    fn take_in(&mut self, line: &Value) {
        let (data, text) =
            (&line["data"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        match line["type"].as_str().unwrap_or_default() {
            "task_started" => self.attempts += 1,
            "task_stalled" => self.stall_count += 1,
            "task_failed" => self.failure_reasons.push(text(&line["message"])),
            "agent_error" if data["parse_error_class"].is_string() => self.parse_error_count += 1,
            "gate_result" if data["required"] == true => {
                _ = self.gates.insert(text(&data["gate"]), text(&data["status"]))
            }
            "state_transition" => {
                self.status = text(&data["to"]).parse().map_or(self.status, status_word)
            }
            _ => {}
        }
    }

    fn conclude(&mut self, required: &[String]) {
        for (gate, status) in &self.gates {
            self.observed_required_gates.push(format!("{gate}:{status}"));
            self.required_gate_failures.extend((status != "PASS").then(|| gate.clone()));
        }
        let was_due = self.status == "done" && self.attempts > 0;
        let missing = required.iter().filter(|gate| was_due && !self.gates.contains_key(*gate));
        self.required_gate_missing = missing.cloned().collect();
        self.required_gate_pass =
            self.required_gate_failures.is_empty() && self.required_gate_missing.is_empty();
        self.accepted = self.status == "done" && self.required_gate_pass;
    }
}

/// A report on each task, and a verdict, as of a source's run with this id, or else its latest.
pub(crate) fn evaluate(shared: &Shared, source: &Source, run: Option<&str>) -> Result<Value> {
    let (store, board) = (&shared.store, Board::load(shared, source)?);
    let run = Run::find(store, source, run)?;
    let events = store.events_between(
        source.name(),
        store.last_reset(source.name(), run.first)?,
        run.last,
    )?;
    let stream = Stream::of(source, &run.id, &run.limits, &events);
    let labels: HashMap<_, _> = source.plan().into_iter().flat_map(|plan| plan.labels()).collect();
    let mut tasks = Vec::new();
    for entry in board.graph.keys().map(|key| board.entry(key)) {
        let task_id =
            labels.get(&entry.task.id).map_or(entry.task.id.to_string(), |id| (*id).into());
        // One that no event tells of was finished before praetor knew it, or has not begun.
        let is_adopted = entry.record.status == Status::Done && entry.record.attempts == 0;
        let status = if is_adopted { "done" } else { "pending" };
        tasks.push(TaskReport {
            task_id,
            title: entry.task.title().into(),
            status,
            ..TaskReport::default()
        });
    }
    let places: HashMap<_, _> =
        tasks.iter().enumerate().map(|(n, task)| (task.task_id.clone(), n)).collect();
    for line in &stream.lines {
        if let Some(&place) = line["task_id"].as_str().and_then(|id| places.get(id)) {
            tasks[place].take_in(line);
        }
    }
    for (call, n) in stream.calls.iter().filter_map(|call| Some((call, *places.get(&call.task)?))) {
        tasks[n].duration_s += call.seconds;
        tasks[n].cost_usd = sum([tasks[n].cost_usd, call.dollars]);
    }
    tasks.iter_mut().for_each(|task| task.conclude(&run.limits.required_gates));
    Ok(json!({
        "plan_slug": source.folder(),
        "plan_name": source.plan().map_or(source.folder(), |plan| plan.name()),
        "run_id": run.id,
        "run_dir": shared.project.state("runtime").join(&run.id).to_string_lossy(),
        "project_home": shared.project.state("").to_string_lossy(),
        "outcome": run.outcome,
        "timestamp": format_instant(run.ended),
        "required_gates": run.limits.required_gates,
        "summary": summarize(&tasks, run.seconds()),
        "tasks": tasks,
        "missing_artifacts": [],
    }))
}

/// The latest run of the queue and of each plan, if it began within `window`, worst first.
pub(crate) fn evaluate_project(
    shared: &Shared,
    sources: Vec<Result<Source>>,
    window: Option<Duration>,
) -> Result<Value> {
    let (mut rows, mut reasons) = (Vec::new(), Vec::new());
    for source in sources {
        let report = source.and_then(|source| {
            let is_recent = |run: &Run| {
                window.is_none_or(|window| run.began.elapsed().unwrap_or_default() <= window)
            };
            let run = Run::latest(&shared.store, &source)?.filter(is_recent);
            run.map(|run| evaluate(shared, &source, Some(&run.id))).transpose()
        });
        match report {
                Ok(report) => rows.extend(report.map(|report| {
                    let summary = &report["summary"];
                    json!({
                        "plan_slug": report["plan_slug"], "run_id": report["run_id"], "outcome": report["outcome"],
                        "timestamp": report["timestamp"], "verdict": summary["verdict"],
                        "acceptance_rate": summary["acceptance_rate"], "summary": summary,
                    })
                })),
                Err(unreadable) => reasons.push(format!("left out: {unreadable}")),
            }
    }
    rows.sort_by_key(|row| VERDICTS.iter().position(|word| row["verdict"] == *word));
    let count = |word: &str| rows.iter().filter(|row| row["verdict"] == word).count();
    let column =
        |key: &'static str| rows.iter().map(move |row| row["summary"][key].as_f64().unwrap_or(0.0));
    let tasks = column("task_count").sum::<f64>() as usize;
    let accepted: f64 = column("accepted_count").sum();
    let retries = column("avg_retries_per_task").zip(column("task_count"));
    let retries: f64 = retries.map(|(each, tasks)| each * tasks).sum();
    let cost = sum(rows.iter().map(|row| row["summary"]["total_cost_usd"].as_f64()));
    reasons.extend(rows.is_empty().then(|| "nothing ran in this window".into()));
    let doubt = Value::from(if reasons.is_empty() { "pass" } else { "warn" });
    let verdict = worst(rows.iter().map(|row| &row["verdict"]).chain([&doubt]));
    reasons.extend(
        ["fail", "warn"]
            .into_iter()
            .filter(|word| count(word) > 0)
            .map(|word| format!("{word}: {}", count(word))),
    );
    let summary = json!({
        "plan_count": rows.len(), "pass_count": count("pass"), "warn_count": count("warn"), "fail_count": count("fail"),
        "task_count": tasks, "accepted_task_count": accepted as usize, "acceptance_rate": mean(accepted, tasks),
        "avg_retries_per_task": mean(retries, tasks),
        "total_cost_usd": cost, "avg_cost_usd_per_plan": cost.map(|cost| mean(cost, rows.len())),
        "verdict": verdict, "reasons": reasons,
    });
    Ok(json!({
        "project_home": shared.project.state("").to_string_lossy(),
        "generated_at": format_instant(SystemTime::now()),
        "window": window.map_or("all".into(), |window| format!("{}h", window.as_secs_f64() / 3600.0)),
        "plans": rows,
        "summary": summary,
    }))
}

/// `None` if no part is known.
fn sum(parts: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    parts.into_iter().flatten().reduce(|sum, part| sum + part)
}

fn summarize(tasks: &[TaskReport], seconds: f64) -> Value {
    let count = |which: fn(&TaskReport) -> bool| tasks.iter().filter(|task| which(task)).count();
    let (done, failed) =
        (count(|task| task.status == "done"), count(|task| task.status == "failed"));
    let gate_failures = count(|task| !task.required_gate_failures.is_empty());
    let gate_missing = count(|task| !task.required_gate_missing.is_empty());
    let (unreadable, stalled) =
        (count(|task| task.parse_error_count > 0), count(|task| task.stall_count > 0));
    let findings = [
        ("fail", failed, "failed"),
        ("fail", gate_failures, "failed a required gate"),
        ("fail", gate_missing, "lack a required gate"),
        ("warn", tasks.len() - done - failed, "are not finished"),
        ("warn", unreadable, "had an unreadable review"),
        ("warn", stalled, "stalled"),
        ("warn", count(|task| task.attempts > 1), "needed another attempt"),
    ];
    let findings: Vec<_> = findings.into_iter().filter(|(_, count, _)| *count > 0).collect();
    let mut durations: Vec<_> =
        tasks.iter().filter(|task| task.attempts > 0).map(|task| task.duration_s).collect();
    durations.sort_by(f64::total_cmp);
    let retries: usize = tasks.iter().map(|task| task.attempts.saturating_sub(1)).sum();
    let (accepted, cost) =
        (count(|task| task.accepted), sum(tasks.iter().map(|task| task.cost_usd)));
    json!({
        "task_count": tasks.len(), "done_count": done, "failed_count": failed, "accepted_count": accepted,
        "acceptance_rate": mean(accepted as f64, tasks.len()),
        "required_gate_failure_tasks": gate_failures, "required_gate_missing_tasks": gate_missing,
        "parse_error_tasks": unreadable, "stalled_tasks": stalled,
        "avg_retries_per_task": mean(retries as f64, tasks.len()),
        "avg_cost_usd_per_task": cost.map(|cost| mean(cost, tasks.len())), "total_cost_usd": cost,
        "p95_task_duration_s": durations.get((durations.len() * 95).div_ceil(100).saturating_sub(1)).unwrap_or(&0.0),
        "run_duration_s": seconds,
        "verdict": findings.first().map_or("pass", |(verdict, ..)| verdict),
        "reasons": findings.iter().map(|(_, count, what)| format!("{count} of {} tasks {what}", tasks.len())).collect::<Vec<_>>(),
    })
}

/// What the plan runner of the same name calls a status.
pub(crate) fn status_word(status: Status) -> &'static str {
    match status {
        Status::Pending | Status::Blocked => "pending",
        Status::Running => "executing",
        Status::PendingMerge => "reviewing",
        Status::Done => "done",
        Status::Failed | Status::MergeFailed | Status::Cancelled => "failed",
    }
}
