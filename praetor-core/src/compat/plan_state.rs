//! Reads the progress that the Go plan runner recorded for a plan.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::base::{Cannot, Error, Result, digest, files};
use crate::config::Project;
use crate::delivery::Context;
use crate::model::EventKind;
use crate::sources::plan::{Plan, library, list, text};

fn state_path(project: &Project, slug: &str) -> PathBuf {
    project.state("state").join(format!("{slug}.state.json"))
}

/// Drops whatever progress is kept under the plan's slug. The caller holds the runner's lock.
pub(crate) fn forget(cx: &Context, plan: &Plan) -> Result<()> {
    let (source, state) = (plan.source(), state_path(cx.project(), plan.slug()));
    files::if_present(fs::rename(&state, state.with_extension("json.reset")))
        .cannot_at("move", &state)?;
    cx.store().forget(source.name())?;
    cx.store().emit(source.name(), None, EventKind::SourceReset);
    files::remove(&cx.project().state("feedback").join(source.folder()))
}

/// Takes over what the Go plan runner's state file says is done, and what that cost.
pub(crate) fn adopt(project: &Project, plan: &mut Plan) -> Result<()> {
    let path = state_path(project, plan.slug());
    if !path.exists() {
        return Ok(());
    }
    let state: Value = serde_json::from_str(&crate::base::text::plain(&library::read(&path)?))
        .map_err(|error| {
            let unreadable =
                Error::invalid(format!("cannot read this plan's earlier progress: {error}"));
            unreadable
                .at(&path, (error.line(), error.column()))
                .with_hint("mend the file, or remove it to start afresh")
        })?;
    let done = list(&state["tasks"]).filter(|task| task["status"] == "done");
    let cost = state["total_cost_micros"].as_u64().unwrap_or(0);
    plan.adopt(done.filter_map(|task| text(&task["id"])), cost);
    Ok(())
}

/// Brings the Go plan runner's state file up to its own latest valid snapshot.
pub(crate) fn restore_snapshot(project: &Project, slug: &str) -> Result<Option<String>> {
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
