//! The trusted role, for code that embeds the runtime.

use praetor_turn::Launcher;

use crate::api::{Executor, Runtime};
use crate::base::{Error, Result, text};
use crate::config::keys;
use crate::delivery;
use crate::steps::screen;
use crate::workspace::confine::Confined;

/// The trusted role: the user's own rights on the host.
pub struct Reviewer {
    runtime: Runtime,
    host: Confined,
}

impl Runtime {
    /// The trusted role. Hand it to no code that a model can steer.
    pub async fn reviewer(&self) -> Result<Reviewer> {
        let host =
            self.command(self.settings(), |cx| Ok(cx.host(cx.project().root().to_owned()))).await?;
        Ok(Reviewer { runtime: self.clone(), host })
    }
}

impl Reviewer {
    /// Starts processes in the checkout, unconfined and with the user's whole environment.
    pub fn launcher(&self) -> &dyn Launcher {
        &self.host
    }

    /// Ends an executor, and commits what it left to a new branch. Returns the commit's id.
    ///
    /// Changes that would fail a task's attempt are refused. No check is run.
    pub async fn commit(&self, executor: Executor, branch: &str, message: &str) -> Result<String> {
        let (branch, message) = (branch.to_owned(), message.to_owned());
        let commit = self.runtime.command(self.runtime.settings(), move |_| {
            let Executor { sandbox, workspace, cx, start } = &executor;
            let (repo, imported) = (cx.repo()?, sandbox.import(cx, workspace)?);
            let (before, protect) =
                (repo.objects()?.tree_of(*start)?, cx.settings.list(&keys::PROTECT));
            let screened = screen(cx, before, imported.tree, protect, &[], None)?;
            let refused = [imported.refused, screened.refused].concat();
            if !refused.is_empty() {
                return Err(Error::invalid(format!(
                    "the result is refused: {}",
                    text::enumerate(refused)
                )));
            }
            delivery::commit_to_new_branch(cx, imported.tree, *start, &branch, &message)
        });
        commit.await.map(String::from)
    }

    /// Pushes a branch to its remote, never by force.
    pub async fn push(&self, branch: &str) -> Result<()> {
        let branch = branch.to_owned();
        self.runtime
            .command(self.runtime.settings(), move |cx| delivery::push_branch(&cx, &branch))
            .await
    }
}
