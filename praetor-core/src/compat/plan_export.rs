//! Exports a plan as a folder: the plan, its state, a summary, and a template made from it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::plan_status;
use crate::base::{Cannot, Error, Result, digest, files};
use crate::board::Shared;
use crate::config::keys;
use crate::reports;
use crate::sources::plan::{Plan, document, text};

const FILES: [&str; 4] = ["plan.json", "state.json", "summary.json", "template.json"];

/// Writes four files into `folder`, by default `.praetor/exports/<slug>`, and returns that. With
/// `force` it replaces those four; it never touches another.
pub(crate) fn export_plan(
    shared: &Shared,
    plan: &Plan,
    folder: Option<&Path>,
    force: bool,
) -> Result<PathBuf> {
    let folder =
        folder.map_or_else(|| shared.project.file("exports").join(plan.slug()), Into::into);
    if let Some(name) =
        FILES.iter().find(|name| !force && folder.join(name).symlink_metadata().is_ok())
    {
        let taken = Error::usage(format!("{} exists already", folder.join(name).display()));
        return Err(taken.with_hint("add --force to replace it"));
    }
    let (source, status) = (plan.source(), plan_status(shared, plan)?);
    let (bytes, settings) = (
        fs::read(plan.path()).cannot_at("read", plan.path())?,
        source.settings(&shared.project, &shared.settings),
    );
    let run = reports::Run::latest(&shared.store, &source)?;
    let state = json!({
        "plan_slug": plan.slug(),
        "plan_checksum": digest(&bytes),
        "updated_at": status.updated_at,
        "outcome": status.outcome,
        "execution_policy": status.execution_policy,
        "total_cost_micros": status.total_cost_micros,
        "tasks": status.tasks,
    });
    let summary = json!({
        "plan_slug": plan.slug(),
        "plan_name": plan.name(),
        "exported_at": format!("{:.0}", jiff::Timestamp::now()),
        "updated_at": status.updated_at,
        "outcome": status.outcome,
        "total": status.total,
        "done": status.done,
        "failed": status.failed,
        "active": status.active,
        "running": status.running,
        "has_state": run.is_some() || status.done > 0,
        "latest_run_id": run.as_ref().map(|run| &run.id),
        "execution_policy": status.execution_policy,
        "total_cost_usd": status.total_cost_micros as f64 / 1e6,
        "plan_limit_usd": settings.number(&keys::PLAN_DOLLARS),
        "task_limit_usd": settings.number(&keys::TASK_DOLLARS),
        "run_summary": run.as_ref().map(reports::Run::totals),
    });
    let contents = [
        bytes,
        format!("{state:#}\n").into(),
        format!("{summary:#}\n").into(),
        template(plan).into(),
    ];
    files::create_folder(&folder)?;
    for (name, contents) in FILES.iter().zip(contents) {
        files::replace(&folder.join(name), &contents, false)?;
    }
    Ok(folder)
}

fn template(plan: &Plan) -> String {
    // Placeholders that no plan can hold, so that the plan's own braces can be told from the
    // template's.
    const MARKS: [(&str, &str); 3] = [("\0D", "Description"), ("\0S", "Summary"), ("\0N", "Name")];
    let [description, summary, name] = MARKS.map(|(mark, _)| mark);
    let (mut value, old_summary) = (plan.value().clone(), text(&plan.value()["summary"]));
    let generalize = |old: &str| {
        let parts = old_summary.map_or(vec![old], |whole| old.split(whole).collect());
        parts.iter().map(|part| part.replace(plan.name(), name)).collect::<Vec<_>>().join(summary)
    };
    for task in value["tasks"].as_array_mut().into_iter().flatten() {
        for key in ["title", "description"] {
            task[key] = match text(&task[key]) {
                whole @ Some(_) if key == "description" && whole == old_summary => {
                    description.into()
                }
                Some(old) => generalize(old).into(),
                None => Value::from(""),
            };
        }
    }
    value["name"] = name.into();
    value["summary"] = summary.into();
    value["meta"] = json!({});
    let written = document::write(&value).replace("{{", "{{`{{`}}");
    MARKS.iter().fold(written, |text, (mark, variable)| {
        text.replace(&mark.replace('\0', "\\u0000"), &format!("{{{{.{variable}}}}}"))
    })
}
