//! Starts one server for an attempt, and decides whose fault it is if that fails.

use std::time::{Duration, SystemTime};

use praetor_turn::{Cancel, Urgency};

use super::connection::{Connection, Down};
use crate::base::{Error, ErrorKind, Result};
use crate::config::{ToolServer, Transport, keys};
use crate::model::{AttemptSpec, EventKind};
use crate::steps::{StepContext, rescue};
use crate::workspace::confine::{Confined, Layout, TaskSandbox};
use crate::workspace::{Purpose, Workspace};

/// The pause between two tries of a remote server doubles, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(60));
/// The longest pause before a turn whose last one was left without a remote server.
const LONGEST_REST: Duration = Duration::from_secs(15 * 60);

pub(super) enum Started {
    Up(Box<Connection>),
    /// It starts without the task's changes. The agent goes on without it, and can mend it.
    BrokenByTask(String),
    Cancelled,
}

pub(super) fn start(
    step: &StepContext<'_>,
    spec: &AttemptSpec,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    host: &Confined,
) -> Result<Started> {
    let (machine, health) = (step.machine, &step.agents.servers);
    let mut pause = step.settings.limit(&keys::PROVIDER_PAUSE).unwrap_or_default();
    let (mut retries, mut waited) = (0, Duration::ZERO);
    // A server can greet and still fail every call, and each further try costs a turn of the model.
    if let (Transport::Remote { .. }, losses @ 1..) =
        (&server.transport, health.losses(&step.spec.attempt))
    {
        let most = step.settings.limit(&keys::MAX_WAIT).unwrap_or(Duration::MAX);
        let pause = pause.saturating_mul(4u32.saturating_pow(losses)).min(LONGEST_REST).min(most);
        if !rest(step, pause, format!("the MCP server {} failed a call", server.name)) {
            return Ok(Started::Cancelled);
        }
    }
    let down = loop {
        let down = match open(step, server, sandbox, host) {
            None => return Ok(Started::Cancelled),
            Some(Ok(connection)) => {
                health.note_answer(&server.name);
                return Ok(Started::Up(Box::new(connection)));
            }
            Some(Err(down)) => down,
        };
        let is_outage = health.has_answered(&server.name)
            && !machine.settings.is_single_prompt
            && step.settings.limit(&keys::MAX_WAIT).is_none_or(|most| waited < most);
        let may_retry = is_outage || retries < step.settings.count(&keys::PROVIDER_RETRIES);
        if !(down.may_pass && may_retry) {
            break down;
        }
        pause = pause.clamp(PAUSES.0, PAUSES.1);
        let reason = down.describe(server);
        if retries == 0 && is_outage {
            step.notice(format!("waiting, since {reason}"));
        }
        rest(step, pause, reason);
        (retries, waited, pause) = (retries + 1, waited + pause, pause * 2);
    };

    let fault = down.describe(server);
    step.log().line(&format!("praetor: {fault}"));
    if starts_without_changes(step, spec, server, host)? {
        step.notice(format!("the agent goes on without a server that its changes, or those that it is stacked on, break: {fault}"));
        return Ok(Started::BrokenByTask(fault));
    }
    if step.port.cancel().is(Urgency::NextPhase) {
        return Ok(Started::Cancelled);
    }
    let is_local = matches!(server.transport, Transport::Local { .. });
    let remedy = down.hint.or_else(|| is_local.then(|| sandbox.hint(machine, &down.log).text())?);
    let remedy = remedy.unwrap_or_else(|| match is_local {
        true => "try its command with `praetor sandbox run`".into(),
        false => "check its `url`, and run again once it answers".into(),
    });
    let kind = Some(Error::kind_in(&fault)).filter(|kind| is_local && *kind != ErrorKind::Host);
    Err(Error::new(kind.unwrap_or(ErrorKind::Unavailable), fault)
        .with_hint(format!("no task is at fault; {remedy}")))
}

/// Returns false if the step is cancelled meanwhile.
fn rest(step: &StepContext<'_>, pause: Duration, reason: String) -> bool {
    step.log().line(&format!("praetor: trying again in {pause:.0?}: {reason}"));
    step.emit(EventKind::Retrying { until: SystemTime::now() + pause, reason });
    let sleep = async { tokio::time::sleep(pause).await };
    step.machine.wait(unless_cancelled(step.port.cancel(), sleep)).is_some()
}

/// Whether a local server starts on the trusted tree, if the task has another one.
fn starts_without_changes(
    step: &StepContext<'_>,
    spec: &AttemptSpec,
    server: &ToolServer,
    host: &Confined,
) -> Result<bool> {
    let (machine, start) = (step.machine, spec.trusted);
    let tree = machine.repo()?.objects()?.tree_of(start)?;
    if tree == spec.work.tree || matches!(server.transport, Transport::Remote { .. }) {
        return Ok(false);
    }
    step.log().line("praetor: the MCP server again, without the task's changes");
    let workspace = Workspace::take(machine.project(), Purpose::Work)?;
    rescue(machine, &workspace, step.port.keeper())?;
    let programs: Vec<_> = super::programs(std::slice::from_ref(server)).collect();
    let layout = Layout {
        vars: &spec.env,
        programs: &programs,
        ..Layout::new(&step.spec.base, start, tree)
    };
    let trial = step.sandbox(&workspace, &layout)?;
    trial.set_up(machine, step.log())?;
    let opened = open(step, server, &trial, host).and_then(Result::ok);
    let has_started = opened.map(|connection| machine.wait(connection.close())).is_some();
    machine.wait(trial.confined.stop()).map(|()| has_started)
}

/// Returns `None` if the step is cancelled.
fn open(
    step: &StepContext<'_>,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    host: &Confined,
) -> Option<Result<Connection, Down>> {
    let opening = Connection::open(server, &sandbox.confined, host);
    step.machine.wait(unless_cancelled(step.port.cancel(), opening))
}

async fn unless_cancelled<T>(cancel: &Cancel, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = cancel.reached(Urgency::NextPhase) => None,
        done = work => Some(done),
    }
}
