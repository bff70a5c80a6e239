//! Starts one server for an attempt, and decides whose fault it is if that fails.

use std::time::{Duration, SystemTime};

use praetor_turn::{Cancel, Urgency};

use super::connection::Connection;
use super::down::{Down, without_secrets};
use crate::agents::Service;
use crate::base::{Error, ErrorKind, Result, printable};
use crate::config::{ToolServer, Transport, keys};
use crate::model::{AttemptSpec, EventKind, Reason};
use crate::steps::StepContext;
use crate::workspace::confine::{Confined, TaskSandbox};

/// The pause between two tries of a remote server doubles, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(60));

pub(super) enum Started {
    Up(Box<Connection>),
    /// It starts without the task's changes. The agent goes on without it, and can mend it.
    BrokenByTask(String),
    /// A remote one has an outage, or a local one does not start on the base.
    Waits(Reason),
    Cancelled,
}

/// `starts_on_base` says that the server has just started without the task's changes.
pub(super) fn start(
    step: &StepContext<'_>,
    spec: &AttemptSpec,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    host: &Confined,
    starts_on_base: bool,
) -> Result<Started> {
    let (health, is_remote) =
        (&step.agents.servers, matches!(server.transport, Transport::Remote { .. }));
    let mut pause = step.settings.limit(&keys::PROVIDER_PAUSE).unwrap_or_default();
    let mut retries = step.settings.count(&keys::PROVIDER_RETRIES);
    let down = loop {
        match open(step, server, sandbox, host) {
            None => return Ok(Started::Cancelled),
            Some(Ok(connection)) => {
                if is_remote {
                    health.note_greeting(&server.name);
                }
                let tree = step.machine.repo()?.objects()?.tree_of(spec.trusted)?;
                health.note_start(&server.name, tree, &spec.env, None);
                return Ok(Started::Up(Box::new(connection)));
            }
            Some(Err(down)) if down.may_pass && retries > 0 => {
                pause = pause.clamp(PAUSES.0, PAUSES.1);
                rest(step, pause, down.describe(server));
                (retries, pause) = (retries - 1, pause * 2);
            }
            Some(Err(down)) => break down,
        }
    };
    let fault = down.describe(server);
    if starts_on_base {
        step.log().line(&format!("praetor: {fault}"));
        step.notice(format!("the agent goes on without a server that its changes, or those that it is stacked on, break: {fault}"));
        return Ok(Started::BrokenByTask(fault));
    }
    if step.port.cancel().is(Urgency::NextPhase) {
        return Ok(Started::Cancelled);
    }
    if health.greeted().contains(&server.name) && !step.machine.settings.is_single_prompt {
        let (source, service) = (&step.spec.attempt.source, Service::ToolServer(&server.name));
        let parked = step.agents.begin_outage(source, service, down.cause(server))?;
        return Ok(Started::Waits(parked.reason()));
    }
    broken(step, spec, server, sandbox, down).map(Started::Waits)
}

/// Why the task waits for a server that does not start without its changes. Another task may mend a
/// local one. Any other fault stops the run.
pub(super) fn broken(
    step: &StepContext<'_>,
    spec: &AttemptSpec,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    down: Down,
) -> Result<Reason> {
    let (machine, fault) = (step.machine, down.describe(server));
    step.log().line(&format!("praetor: {fault}"));
    let is_local = matches!(server.transport, Transport::Local { .. });
    let remedy = down.hint.or_else(|| is_local.then(|| sandbox.hint(machine, &down.log).text())?);
    let remedy = remedy.unwrap_or_else(|| match is_local {
        true => "try its command with `praetor sandbox run`".into(),
        false => "check its `url`, and run again once it answers".into(),
    });
    let kind = Some(Error::kind_in(&fault)).filter(|kind| is_local && *kind != ErrorKind::Host);
    if !is_local || kind.is_some() || machine.settings.is_single_prompt {
        return Err(Error::new(kind.unwrap_or(ErrorKind::Unavailable), fault)
            .with_hint(format!("no task is at fault; {remedy}")));
    }
    step.notice(fault);
    let tree = machine.repo()?.objects()?.tree_of(spec.trusted)?;
    let how = printable(&without_secrets(server, down.how));
    let reason = Reason::ToolServerBroken { server: server.name.clone(), how, remedy, tree };
    step.agents.servers.note_start(&server.name, tree, &spec.env, Some(reason.clone()));
    Ok(reason)
}

fn rest(step: &StepContext<'_>, pause: Duration, reason: String) {
    step.log().line(&format!("praetor: trying again in {pause:.0?}: {reason}"));
    step.emit(EventKind::Retrying { until: SystemTime::now() + pause, reason });
    let sleep = async { tokio::time::sleep(pause).await };
    step.machine.wait(unless_cancelled(step.port.cancel(), sleep));
}

/// Returns `None` if the step is cancelled.
pub(super) fn open(
    step: &StepContext<'_>,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    host: &Confined,
) -> Option<Result<Connection, Down>> {
    let opening = Connection::open(server, &sandbox.confined, host);
    step.machine.wait(unless_cancelled(step.port.cancel(), opening))
}

pub(super) async fn unless_cancelled<T>(
    cancel: &Cancel,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        () = cancel.reached(Urgency::NextPhase) => None,
        done = work => Some(done),
    }
}
