//! One prompt, outside any graph.

use std::sync::Arc;

use praetor_turn::Recorder;

use super::transcript::TurnRunner;
use super::{ConversationDir, Job, LocalWorker, Scope, dispatch};
use crate::base::{Error, ErrorKind, Log, Result};
use crate::config::keys;
use crate::delivery::Context;
use crate::model::{EventKind, Role, Status, Task};
use crate::sources::Source;

/// As a task whose result goes to the checkout.
pub(crate) fn in_sandbox(cx: &Context, task: Task, listener: Arc<dyn Recorder>) -> Result<()> {
    let source = Source::submitted(task);
    let worker = Arc::new(LocalWorker::new("exec".into(), None).heard_by(listener));
    let summary = dispatch(cx, &source, Scope::Pending, Some(worker))?;
    let Some(task) = summary.tasks.into_iter().find(|task| task.status != Status::Done) else {
        return Ok(());
    };
    let events = cx.store().events(source.name(), task.id.as_str())?;
    let reason = task.reason.unwrap_or_else(|| "it was interrupted".into());
    let error =
        Error::new(ErrorKind::Unavailable, reason.split("; release it").next().unwrap_or_default());
    let saved = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::Imported { commit, .. } if task.status == Status::PendingMerge => Some(commit),
        _ => None,
    });
    Err(saved.into_iter().fold(error, |error, commit| {
        error.with_hint(format!("the edits were not applied; `git show {commit:.10}` has them"))
    }))
}

/// With the user's own rights, in the checkout itself.
pub(crate) fn on_host(cx: &Context, task: Task, listener: Arc<dyn Recorder>) -> Result<()> {
    cx.agents.check_agents()?;
    let picked = cx
        .agents
        .pick(&cx.settings, cx.settings.agent())?
        .or_reason()
        .map_err(Error::unavailable)?;
    let (source, prompt) = (Source::submitted(task.clone()), task.body.clone());
    let job = Job::alone(cx, &source, task, &picked);
    let (scratch, log) = (cx.scratch()?, Log::discard());
    let conversation_dir = ConversationDir::in_folder(scratch.path().to_owned());
    let turn_runner = TurnRunner {
        model: job.executor_model(),
        listener: Some(&*listener),
        // Its launcher is the host, which scripts must not get.
        scripted: false,
        limit: job.settings.limit(&keys::ATTEMPT_TIMEOUT),
        ..TurnRunner::new(&job, &log, &conversation_dir, "exec", Role::Reviewer, &picked.name)
    };
    let host = cx.host(cx.project().environment().folder().to_owned());
    let answer = turn_runner.run(&job.agent_stack(&picked.name)?.agent, &host, None, prompt);
    cx.wait(host.stop())?;
    answer?.map(drop).map_err(|setback| Error::unavailable(setback.into_reason()))
}
