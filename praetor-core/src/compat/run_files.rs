//! Writes a run's reports as files, for tools that read them there.

use std::fs::File;
use std::io::Write;

use serde_json::Value;

use crate::base::{Cannot, Result, digest, files, format_instant};
use crate::config::keys;
use crate::delivery::Context;
use crate::reports::{Run, spans};
use crate::sources::Source;

const COSTS: &str = "timestamp plan_slug run_id task_id agent role duration_s status cost_usd";
const CHECKPOINTS: &str = "timestamp status task_id signature run_id message";

/// Writes the report files of each run that has none yet, so that a killed run gets them from the
/// next. Also removes the folders of this source's oldest runs.
pub(crate) fn write_run_files(cx: &Context, source: &Source) -> Result<()> {
    let mut spans = spans(cx.store(), source)?;
    let kept = match cx.settings.count(&keys::KEEP_LAST_RUNS) {
        0 => spans.len(),
        kept => kept.try_into().unwrap_or(usize::MAX),
    };
    let folder = |id: &str| cx.project().state("runtime").join(id);
    spans
        .drain(..spans.len().saturating_sub(kept))
        .try_for_each(|old| files::remove(&folder(&old.id)))?;
    let unwritten =
        spans.into_iter().rev().take_while(|span| !folder(&span.id).join("events.jsonl").exists());
    for span in unwritten.collect::<Vec<_>>().into_iter().rev() {
        let run = Run::load(cx.store(), source, span)?;
        let (folder, slug) = (folder(&run.id), source.folder());
        let lines = |rows: &[Value]| rows.iter().map(|row| format!("{row}\n")).collect::<String>();
        files::create_folder(&folder.join("diagnostics"))?;
        for (name, text) in [
            ("diagnostics/performance.jsonl", lines(&run.stream.prompts)),
            ("summary.json", format!("{:#}\n", run.totals())),
            ("events.jsonl", lines(&run.stream.lines)),
        ] {
            files::replace(&folder.join(name), text.as_bytes(), false)?;
        }
        let costs = run.stream.calls.iter().map(|call| {
            let (status, cost) = (
                if call.failed { "error" } else { "ok" },
                call.dollars.map(|cost| format!("{cost:.6}")),
            );
            let (time, role, seconds) =
                (format_instant(call.began), call.role.to_string(), format!("{:.2}", call.seconds));
            row(&[
                &time,
                slug,
                &run.id,
                &call.task,
                &call.agent,
                &role,
                &seconds,
                status,
                &cost.unwrap_or_default(),
            ])
        });
        append(cx, "costs/tracking.tsv", COSTS, &costs.collect::<String>())?;
        let checkpoints: String =
            run.stream.lines.iter().filter_map(|line| checkpoint(slug, line)).collect();
        append(cx, "checkpoints/history.tsv", CHECKPOINTS, &checkpoints)?;
        if let Some(last) = checkpoints.lines().last() {
            let pairs = CHECKPOINTS
                .split(' ')
                .zip(last.split('\t'))
                .map(|(key, value)| format!("{key}={value}\n"));
            let path = cx.project().state(format!("checkpoints/{slug}.state"));
            files::replace(&path, pairs.collect::<String>().as_bytes(), false)?;
        }
    }
    Ok(())
}

fn checkpoint(slug: &str, line: &Value) -> Option<String> {
    let field = |key: &str| line[key].as_str().unwrap_or_default();
    let status = match (field("type"), field("phase"), line["data"]["to"].as_str()) {
        ("task_completed", ..) => "completed",
        ("state_transition", _, Some("blocked")) => "blocked",
        ("state_transition", _, Some("cancelled")) => "canceled",
        ("task_stalled", ..) if field("action") == "mark_failed" => "stalled",
        ("task_stalled", ..) => "stalled_retry",
        ("cost_budget_exceeded", ..) if line["data"]["scope"] == "task" => {
            "task_cost_budget_exceeded"
        }
        ("task_failed", "hook", _) => "hook_failed",
        ("task_failed", "check" | "review" | "person", _) => "review_rejected",
        ("task_failed", "merge", _) => "parallel_conflict",
        ("task_failed", ..) => "executor_fail",
        _ => return None,
    };
    let signature = digest(format!("{slug}|id:{}", field("task_id")).as_bytes());
    Some(row(&[
        field("timestamp"),
        status,
        field("task_id"),
        &signature,
        field("run_id"),
        field("message"),
    ]))
}

fn row(cells: &[&str]) -> String {
    let cells = cells.iter().map(|cell| crate::base::printable(cell).replace(['\t', '\n'], " "));
    cells.collect::<Vec<_>>().join("\t") + "\n"
}

fn append(cx: &Context, name: &str, heading: &str, rows: &str) -> Result<()> {
    let path = cx.project().state(name);
    files::create_folder(path.parent().unwrap_or(&path))?;
    let heading = if path.exists() { String::new() } else { heading.replace(' ', "\t") + "\n" };
    let file = File::options().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all((heading + rows).as_bytes())).cannot_at("write", &path)
}
