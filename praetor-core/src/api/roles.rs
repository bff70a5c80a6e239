//! The untrusted role, for code that embeds the runtime.

use std::sync::Arc;

use praetor_turn::Launcher;

use crate::api::Runtime;
use crate::base::{Error, Log, Result};
use crate::delivery::Context;
use crate::model::Id;
use crate::steps::rescue;
use crate::workspace::confine::{Layout, TaskSandbox, any_refusal};
use crate::workspace::{Purpose, Workspace, default_target, starting_point};

/// The untrusted role: a workspace in a sandbox, exactly as a task gets it.
///
/// It can edit files, read the repository and run checks. Nothing that it runs can commit, push,
/// change a hook or read a credential, and it has no method that would:
///
/// ```compile_fail,E0599
/// # async fn try_it(executor: praetor_core::Executor) {
/// executor.push("main").await;
/// # }
/// ```
///
/// ```compile_fail,E0599
/// # async fn try_it(executor: praetor_core::Executor) {
/// executor.commit("branch", "message").await;
/// # }
/// ```
pub struct Executor {
    // Dropped in this order: the sandbox ends before the workspace is given up.
    pub(crate) sandbox: TaskSandbox,
    pub(crate) workspace: Workspace,
    pub(crate) cx: Arc<Context>,
    pub(crate) start: Id,
}

impl Runtime {
    /// A sandbox on the tree that a new task would start from, after the `setup` command.
    /// What is done in it is thrown away unless a [`Reviewer`](crate::Reviewer) commits it.
    pub async fn executor(&self) -> Result<Executor> {
        self.command(self.settings(), |cx| {
            let target = default_target(&cx)?;
            let start = starting_point(&cx, &target)?;
            let workspace = Workspace::take(cx.project(), Purpose::Work)?;
            rescue(&cx, &workspace, &cx.keeper())?;
            let branch = target.branch().unwrap_or_else(|| cx.checked_out());
            let tree = cx.repo()?.objects()?.tree_of(start)?;
            let (layout, log) = (Layout::new(branch, start, tree), Log::discard());
            let sandbox = TaskSandbox::open(&cx, &workspace, &layout, &log, &cx.cancel)?;
            if let Some(down) = &sandbox.service_down {
                let message = format!("{}\n{}", down.reason, down.log);
                return Err(Error::unavailable(message.trim_end()).with_hint("mend [services]"));
            }
            if let Some(failed) = sandbox.set_up(&cx, &log)? {
                let error = Error::host(format!(
                    "the setup command {}\n{}",
                    failed.describe(),
                    failed.tail
                ));
                return Err(sandbox
                    .hint(&cx, &failed.tail)
                    .text()
                    .into_iter()
                    .fold(error, Error::with_hint));
            }
            Ok(Executor { sandbox, workspace, cx: Arc::new(cx), start })
        })
        .await
    }
}

impl Executor {
    /// Starts processes in the sandbox.
    pub fn launcher(&self) -> &dyn Launcher {
        &self.sandbox.confined
    }

    /// If the sandbox has refused any host: which, and the command that allows it.
    pub fn network_hint(&self) -> Option<String> {
        any_refusal(&self.cx, &self.sandbox.confined.refused_hosts())
    }

    /// What the sandbox kept from a command that failed with this output, and how to allow it. It
    /// tells which paths the host has, so it is for a person and not for an agent.
    #[doc(hidden)]
    pub fn failure_hint(&self, output: &str) -> Option<String> {
        self.sandbox.hint(&self.cx, output).text()
    }

    /// Like [`Executor::close`], but [`Executor::failure_hint`] can still be asked.
    #[doc(hidden)]
    pub async fn stop(&self) -> Result<()> {
        self.sandbox.confined.stop().await
    }

    /// Returns once every process in the sandbox is dead.
    pub async fn close(self) -> Result<()> {
        self.sandbox.confined.stop().await
    }
}
