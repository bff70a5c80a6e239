//! The tools that watch and steer a live run, whichever process it is in.

use praetor_core::{Result, Runtime, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::tool::{Answer, Tool};
use crate::commands::candidates;
use crate::locate::SourceName;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "runtime_status",
            status,
            "Say whether a run is up, what its sessions do and cost, and what needs a person first.",
        )
        .read_only(),
        Tool::new("cancel_task", cancel, "Stop a task, and keep its result from landing."),
        Tool::new("tell_task", tell, "Give a task's agent a message."),
        Tool::new("answer_task", answer, "Answer the question that a task waits with."),
        Tool::new(
            "pick_candidate",
            pick,
            "Make another of a task's candidates its result, before the merge. get_task lists them.",
        ),
        Tool::new("pause_dispatch", pause, "Keep the live run from starting attempts."),
        Tool::new("resume_dispatch", resume, "Let the live run start attempts again."),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Run {
    /// A plan's slug, for its run in place of the queue's
    slug: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// The task's id, or the start of it; SLUG/ID for a plan's task
    task_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Message {
    /// The task's id, or the start of it; SLUG/ID for a plan's task
    task_id: String,
    /// What to say
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pick {
    /// The task's id, or the start of it; SLUG/ID for a plan's task
    task_id: String,
    /// The number of a candidate that passed, from 1
    candidate: u32,
}

fn open(call: &Call, source_name: SourceName) -> Result<(Runtime, Source)> {
    let runtime = call.runtime(source_name.project(call.environment.clone())?, &[])?;
    source_name.source(&runtime).map(|source| (runtime, source))
}

async fn status(call: Call, Run { slug }: Run) -> Result<Answer> {
    let (runtime, source) = open(&call, SourceName(slug))?;
    Answer::json(runtime.overview(&source)?)
}

async fn cancel(call: Call, Named { mut task_id }: Named) -> Result<Answer> {
    let (runtime, source) = open(&call, SourceName::strip_from([&mut task_id])?)?;
    let (id, was) = runtime.cancel(&source, &task_id).await?;
    Answer::json(json!({"task_id": id, "was": was}))
}

async fn tell(call: Call, Message { mut task_id, text }: Message) -> Result<Answer> {
    let (runtime, source) = open(&call, SourceName::strip_from([&mut task_id])?)?;
    Ok(Answer::text(format!("Told {}", runtime.tell(&source, &task_id, &text).await?)))
}

async fn answer(call: Call, Message { mut task_id, text }: Message) -> Result<Answer> {
    let (runtime, source) = open(&call, SourceName::strip_from([&mut task_id])?)?;
    Ok(Answer::text(format!("Answered {}", runtime.answer(&source, &task_id, &text).await?)))
}

async fn pick(call: Call, Pick { mut task_id, candidate }: Pick) -> Result<Answer> {
    let (runtime, source) = open(&call, SourceName::strip_from([&mut task_id])?)?;
    let changed = runtime.pick(&source, &task_id, candidate).await?;
    let message = candidates::outcome(&runtime, &source, &task_id, candidate, !changed.is_empty())?;
    let reset: Vec<_> = changed.iter().skip(1).map(|(id, _)| id).collect();
    Answer::json(json!({"message": message, "reset": reset}))
}

async fn pause(call: Call, Run { slug }: Run) -> Result<Answer> {
    let (runtime, source) = open(&call, SourceName(slug))?;
    runtime.pause(&source).map(|()| Answer::text("Paused"))
}

async fn resume(call: Call, Run { slug }: Run) -> Result<Answer> {
    let (runtime, source) = open(&call, SourceName(slug))?;
    runtime.resume(&source).map(|()| Answer::text("Resumed"))
}
