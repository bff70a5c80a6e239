//! The two sides of the trust boundary, for code that embeds the runtime.

use std::collections::BTreeMap;
use std::sync::Arc;

use praetor_turn::Launcher;

use crate::confine::{Confined, Layout, Site};
use crate::git::Id;
use crate::log::Log;
use crate::runtime::Context;
use crate::settings::keys;
use crate::store::Target;
use crate::workspace::{Purpose, Workspace};
use crate::{Error, Result, Runtime, text, workflow};

/// The right to commit, move a branch and push. Every function that does so asks for it.
pub(crate) struct Authority(());

impl Authority {
    /// For the steps of the workflow that act for the user. Agents never see this type.
    pub(crate) const HOST: Self = Self(());
}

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
    site: Site,
    workspace: Workspace,
    cx: Arc<Context>,
    start: Id,
}

/// The trusted role: the user's own rights on the host.
pub struct Reviewer {
    runtime: Runtime,
    host: Confined,
    authority: Arc<Authority>,
}

impl Runtime {
    /// A sandbox on the tree that a new task would start from, after the `setup` command.
    /// What is done in it is thrown away unless a [`Reviewer`] commits it.
    pub async fn executor(&self) -> Result<Executor> {
        self.command(self.settings(), |cx| {
            let target = workflow::default_target(&cx)?;
            let start = workflow::starting_point(&cx, &target)?;
            let workspace = Workspace::take(cx.project(), Purpose::Work)?;
            workflow::rescue(&cx, &workspace)?;
            let branch = if let Target::Branch(name) = &target { name } else { cx.checked_out() };
            let tree = cx.repo()?.objects()?.tree_of(start)?;
            let layout = Layout {
                start,
                tree,
                branch,
                home: None,
                vars: &BTreeMap::new(),
                programs: &[],
                writable: true,
            };
            let site = Site::open(&cx, &workspace, &layout)?;
            if let Some(failed) = site.set_up(&cx, &Log::discard())? {
                let error = Error::host(format!(
                    "the setup command {}\n{}",
                    failed.describe(),
                    failed.tail
                ));
                return Err(site.network_hint().into_iter().fold(error, Error::with_hint));
            }
            Ok(Executor { site, workspace, cx: Arc::new(cx), start })
        })
        .await
    }

    /// The trusted role. Hand it to no code that a model can steer.
    pub async fn reviewer(&self) -> Result<Reviewer> {
        let host =
            self.command(self.settings(), |cx| Ok(cx.host(cx.project().root().to_owned()))).await?;
        Ok(Reviewer { runtime: self.clone(), host, authority: Arc::new(Authority::HOST) })
    }
}

impl Executor {
    /// Starts processes in the sandbox.
    pub fn launcher(&self) -> &dyn Launcher {
        &self.site.sandbox
    }

    /// If the sandbox has refused any host: which, and the command that allows it.
    pub fn network_hint(&self) -> Option<String> {
        self.site.network_hint()
    }

    /// Returns once every process in the sandbox is dead.
    pub async fn close(self) -> Result<()> {
        self.site.sandbox.stop().await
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
        let (authority, branch, message) =
            (Arc::clone(&self.authority), branch.to_owned(), message.to_owned());
        let commit = self.runtime.command(self.runtime.settings(), move |_| {
            let Executor { site, workspace, cx, start } = &executor;
            let (repo, imported) = (cx.repo()?, site.import(cx, workspace)?);
            let (before, protect) =
                (repo.objects()?.tree_of(*start)?, cx.settings.list(&keys::PROTECT));
            let screened =
                workflow::screen(repo, before, imported.tree, cx.project().prefix(), protect)?;
            let refused = [imported.refused, screened.refused].concat();
            if !refused.is_empty() {
                return Err(Error::invalid(format!(
                    "the result is refused: {}",
                    text::enumerate(refused)
                )));
            }
            let commit = repo.commit(
                &authority,
                imported.tree,
                &[*start],
                &message,
                cx.settings.limit(&keys::SIGN_TIMEOUT),
            )?;
            repo.require_git()?.set_branch(&authority, &branch, None, Some(commit)).map(|()| commit)
        });
        commit.await.map(String::from)
    }

    /// Pushes a branch to its remote, never by force.
    pub async fn push(&self, branch: &str) -> Result<()> {
        let (authority, branch) = (Arc::clone(&self.authority), branch.to_owned());
        self.runtime
            .command(self.runtime.settings(), move |cx| {
                cx.repo()?.require_git()?.push(&authority, &branch).map(drop)
            })
            .await
    }
}
