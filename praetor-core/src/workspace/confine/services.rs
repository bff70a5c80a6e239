//! Starts the project's services in a sandbox, and waits until they serve.

use std::collections::BTreeSet;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use praetor_turn::{Cancel, Command, countdown};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Confined, End};
use crate::base::{Log, Result, Tail, locked, text};
use crate::config::Service;

/// The pause between two runs of a readiness check doubles, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(250));
const LOG_BYTES: usize = 8 << 10;
const LOG_LINES: usize = 30;

/// A service that did not come up.
pub(crate) struct Down {
    pub(crate) reason: String,
    /// The end of what it printed, and of what its readiness check did.
    pub(crate) log: String,
}

/// A service's process. It is killed and not asked to end, so that it saves nothing into the tree.
pub(super) struct Running {
    task: JoinHandle<()>,
    output: Arc<Mutex<Tail>>,
    exit: watch::Receiver<Option<ExitStatus>>,
}

impl Running {
    pub(super) async fn kill(mut self) {
        self.task.abort();
        let _ = (&mut self.task).await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Confined {
    /// Starts each service once the one before it is ready. It gives up quietly when cancelled.
    pub(super) async fn start_services(
        &self,
        services: &[Service],
        log: &Log,
        cancel: &Cancel,
    ) -> Result<Option<Down>> {
        for service in services {
            log.line(&format!("praetor: service {}: {}", service.name, service.command));
            if let Some(reason) = self.answered_from_outside(service, cancel).await? {
                log.line(&format!("praetor: {reason}"));
                return Ok(Some(Down { reason, log: String::new() }));
            }
            let running = self.start_service(service).await?;
            let mut last_check = String::new();
            let ready = self.until_ready(service, &mut last_check, cancel);
            let mut exit = running.exit.clone();
            // A command that succeeds has left its server in the background.
            let failed = exit.wait_for(|status| status.is_some_and(|status| !status.success()));
            let limit = service.timeout.unwrap_or(Duration::MAX);
            let how = tokio::select! {
                biased;
                Ok(status) = failed => status.map(|status| End::Exited(status).describe()),
                ready = countdown::timeout(limit, ready) => match ready {
                    Some(ready) => ready.map(|()| None)?,
                    None => Some(format!("was not ready within {limit:?}")),
                },
            };
            let Some(how) = how else {
                locked(&self.services).push(running);
                continue;
            };
            let mut output = std::mem::replace(&mut *locked(&running.output), Tail::new(0));
            let mut output = output.last_lines(LOG_LINES).trim_end().to_owned();
            if let Some(ready) = service.ready.as_ref().filter(|_| !last_check.trim().is_empty()) {
                output = format!("{output}\n`{ready}`: {}", last_check.trim_end());
            }
            let reason = format!("the service {} {how}", service.name);
            log.line(&format!("{output}\npraetor: {reason}"));
            return Ok(Some(Down { reason, log: output.trim_start().into() }));
        }
        Ok(None)
    }

    /// Why a service must not start, if its readiness check passes already while ports inside lead
    /// to the user's machine. Tests would take the user's own server for the disposable one.
    async fn answered_from_outside(
        &self,
        service: &Service,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        let local = self.forwarded().into_iter().filter(|(_, inside)| inside.ip().is_loopback());
        let entries: BTreeSet<_> = local.map(|(entry, _)| entry).collect();
        let Some(ready) = service.ready.as_ref().filter(|_| !entries.is_empty()) else {
            return Ok(None);
        };
        let ran = self.run(Command::shell(ready), service.timeout, &Log::discard(), cancel).await?;
        Ok(ran.succeeded().then(|| {
            format!(
                "the service {} seems ready before it has started, and `allow-host` lists {}, which \
                 leads to your machine; give the service another port, or remove the entry",
                service.name,
                text::enumerate(entries)
            )
        }))
    }

    async fn start_service(&self, service: &Service) -> Result<Running> {
        let command = self.translate(Command::shell(&service.command)).merge_stderr();
        let mut child = self.start(command).await?;
        child.stdin = None;
        let (output, (exited, exit)) =
            (Arc::new(Mutex::new(Tail::new(LOG_BYTES))), watch::channel(None));
        let (tail, mut pipe) = (Arc::clone(&output), child.stdout.take());
        let task = tokio::spawn(async move {
            // A server whose output is not read would soon wait for ever.
            let read = async {
                let mut buffer = vec![0; LOG_BYTES];
                while let Some(pipe) = &mut pipe
                    && let Ok(count @ 1..) = pipe.read(&mut buffer).await
                {
                    locked(&tail).push(&buffer[..count]);
                }
            };
            let wait = async {
                let status = child.wait().await.ok();
                // Its last words may still be in the pipe.
                tokio::time::sleep(PAUSES.0).await;
                exited.send_replace(status);
            };
            tokio::join!(read, wait);
        });
        Ok(Running { task, output, exit })
    }

    async fn until_ready(
        &self,
        service: &Service,
        last_check: &mut String,
        cancel: &Cancel,
    ) -> Result<()> {
        let (Some(ready), mut pause) = (&service.ready, PAUSES.0) else {
            // That is long enough for a command to fail at once.
            tokio::time::sleep(PAUSES.1).await;
            return Ok(());
        };
        loop {
            let ran = self.run(Command::shell(ready), None, &Log::discard(), cancel).await?;
            if ran.succeeded() || ran.end == End::Cancelled {
                return Ok(());
            }
            *last_check = ran.tail;
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(PAUSES.1);
        }
    }
}
