//! Turns outside any graph: a single prompt, and the planner.

use std::sync::Arc;
use std::time::Instant;

use praetor_turn::Recorder;
use serde_json::Value;

use super::run::dispatch;
use crate::base::{Error, Log, Result};
use crate::config::keys;
use crate::delivery::{Context, Job, SessionInfo};
use crate::model::{AgentSpec, EventKind, Picked, Reason, Record, Setback, Status, Target, Task};
use crate::scheduler::{Scope, await_planner};
use crate::sources::Source;
use crate::steps::{ask_unconfined, planner};

/// As a task whose result goes to the checkout.
pub(super) fn in_sandbox(cx: &Context, task: Task, listener: Arc<dyn Recorder>) -> Result<()> {
    let source = Source::submitted(task);
    let session = SessionInfo { listener: Some(listener), ..SessionInfo::named("exec") };
    let summary = dispatch(cx, &source, Scope::Pending, Some(session))?;
    let Some(task) = summary.tasks.into_iter().find(|task| task.status != Status::Done) else {
        return Ok(());
    };
    let events = cx.store().events(source.name(), task.id.as_str())?;
    // Its task has no name by which a person could release a hold.
    let error = Error::unavailable(match task.reason {
        _ if !task.held.is_empty() => Reason::held_because(&task.held),
        Some(reason) => reason,
        None => Setback::Interrupted.to_string(),
    });
    let saved = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::Imported { commit, .. } if task.status == Status::PendingMerge => Some(commit),
        _ => None,
    });
    Err(saved.into_iter().fold(error, |error, commit| {
        error.with_hint(format!("the edits were not applied; `git show {commit:.10}` has them"))
    }))
}

/// With the user's own rights, in the checkout itself.
pub(super) fn on_host(cx: &Context, task: Task, listener: Arc<dyn Recorder>) -> Result<()> {
    let (source, prompt) = (Source::submitted(task.clone()), task.body.clone());
    let session = SessionInfo { listener: Some(listener), ..SessionInfo::named("exec") };
    let job = lone_job(cx, &source, task, session)?;
    let picked = cx.agents.pick(&cx.settings, cx.settings.agent())?.or_reason();
    let job = given_to(job, picked.map_err(|reason| Error::unavailable(reason.to_string()))?);
    ask_unconfined(&job.step(&Arc::new(Log::discard()))?, &job.executor(), prompt)
}

/// Has the planner write a plan, and returns what `accept` makes of its JSON.
pub(super) fn plan<T>(
    cx: &Context,
    slug: &str,
    brief: &str,
    accept: impl Fn(Value) -> Result<T>,
) -> Result<T> {
    let task = Task::new(&format!("plan-{slug}"), brief)?;
    let source = Source::submitted(task.clone());
    let name = cx.settings.text(&keys::PLANNER).unwrap_or(keys::PLANNER.default);
    let model = cx.settings.text(&keys::PLANNER_MODEL).map(Into::into);
    let preferred = AgentSpec { name: name.trim().to_lowercase(), model };
    let (job, began) =
        (lone_job(cx, &source, task, SessionInfo::named("planner"))?, Instant::now());
    let picked = await_planner(&job, &preferred, began)?;
    let model = preferred.model.clone().filter(|_| picked.switch.is_none());
    let agent = AgentSpec { name: picked.name.clone(), model };
    let job = given_to(job, picked);
    let await_answer = || await_planner(&job, &agent, began).map(drop);
    planner::plan(&job.step(&Arc::new(Log::discard()))?, &agent, brief, accept, await_answer)
}

/// A job that no run knows of.
fn lone_job<'a>(
    cx: &'a Context,
    source: &'a Source,
    task: Task,
    session: SessionInfo,
) -> Result<Job<'a>> {
    cx.agents.check_agents()?;
    let job = Job::new(cx, source, &Arc::new(task), &Record::default(), Target::Checkout);
    Ok(Job { session, ..job })
}

fn given_to(job: Job<'_>, Picked { name, switch }: Picked) -> Job<'_> {
    if let Some(switch) = switch {
        job.emit(switch);
    }
    Job { agent: Some(name), ..job }
}
