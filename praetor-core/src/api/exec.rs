//! Agents outside any graph: a single prompt, and a look at whether each can run.

use std::sync::Arc;
use std::time::Duration;

use praetor_turn as turn;
use praetor_turn::{Agent, AgentError, Description, Needs, Recorder};

use super::single_turn;
use crate::api::Runtime;
use crate::base::{Error, Result};
use crate::config::keys;
use crate::delivery::Context;
use crate::model::{Charge, Role, Task, ledger};
use crate::sources::Source;

/// One agent, and whether it can run here.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentProbe {
    /// The name that it is registered under.
    pub name: String,
    /// What it says of itself.
    pub description: Description,
    /// How it would sign in, or why it cannot run.
    pub health: Result<Needs, AgentError>,
    /// What [`Agent::check_key`] says, after [`Runtime::check_agents`]. Otherwise `Ok(None)`.
    pub key: Result<Option<String>, AgentError>,
}

impl Runtime {
    /// Gives one prompt to the agent that the settings name, and tells `listener` what it says.
    /// Returns what that cost.
    ///
    /// The agent works in a sandbox. Its edits are screened and then left in the checkout, with no
    /// checks.
    pub async fn exec_in_sandbox(
        &self,
        prompt: &str,
        listener: Arc<dyn Recorder>,
    ) -> Result<Vec<Charge>> {
        self.require_script_support()?;
        self.single_prompt(prompt, |cx, task| single_turn::in_sandbox(cx, task, listener)).await
    }

    /// Like [`Runtime::exec_in_sandbox`], but **nothing confines the agent**. It works in the
    /// checkout itself with all the user's rights, and no hook runs. Its spending is recorded under
    /// [`Role::Reviewer`].
    pub async fn exec_unconfined(
        &self,
        prompt: &str,
        listener: Arc<dyn Recorder>,
    ) -> Result<Vec<Charge>> {
        self.single_prompt(prompt, |cx, task| single_turn::on_host(cx, task, listener)).await
    }

    /// [`Runtime::exec_unconfined`] for [`Role::Reviewer`], and [`Runtime::exec_in_sandbox`] for any
    /// other role.
    #[deprecated = "`Role::Reviewer` here means unconfined; call `exec_in_sandbox` or `exec_unconfined`"]
    pub async fn exec(
        &self,
        prompt: &str,
        role: Role,
        listener: Arc<dyn Recorder>,
    ) -> Result<Vec<Charge>> {
        match role {
            Role::Executor | Role::Planner => self.exec_in_sandbox(prompt, listener).await,
            Role::Reviewer => self.exec_unconfined(prompt, listener).await,
        }
    }

    async fn single_prompt(
        &self,
        prompt: &str,
        run: impl FnOnce(&Context, Task) -> Result<()> + Send + 'static,
    ) -> Result<Vec<Charge>> {
        if prompt.trim().is_empty() {
            return Err(Error::usage("the prompt is empty"));
        }
        let task = Task::new(&format!("exec-{:.8}", uuid::Uuid::new_v4().to_string()), prompt)?;
        self.command(&self.settings().for_exec(), move |cx| {
            let (source, id) = (Source::submitted(task.clone()), task.id.clone());
            run(&cx, task)?;
            Ok(ledger::charges(&cx.store().events(source.name(), id.as_str())?))
        })
        .await
    }

    /// Probes every registered agent, side by side, giving each `check-timeout` to answer.
    pub async fn probe_agents(&self) -> Result<Vec<AgentProbe>> {
        self.examine_agents(false).await
    }

    /// Like [`Runtime::probe_agents`], and asks the provider of each that can run about its key.
    pub async fn check_agents(&self) -> Result<Vec<AgentProbe>> {
        self.examine_agents(true).await
    }

    async fn examine_agents(&self, checks_keys: bool) -> Result<Vec<AgentProbe>> {
        self.command(self.settings(), move |cx| {
            let limit = cx.settings.limit(&keys::CHECK_TIMEOUT).unwrap_or(Duration::MAX);
            let examine = |(name, agent): (String, turn::layers::Layered)| {
                cx.ask_host(async |host| {
                    let (description, health) = tokio::join!(
                        tokio::time::timeout(limit, agent.describe(host)),
                        tokio::time::timeout(limit, agent.probe(host)),
                    );
                    let late = AgentError::new(
                        turn::ErrorKind::TimeLimit,
                        format!("no answer within {limit:?}"),
                    );
                    let health = health.unwrap_or(Err(late.clone()));
                    let key = match checks_keys && health.is_ok() {
                        true => tokio::time::timeout(limit, agent.check_key(host)).await,
                        false => Ok(Ok(None)),
                    };
                    let (description, key) =
                        (description.unwrap_or_default(), key.unwrap_or(Err(late)));
                    AgentProbe { name, description, health, key }
                })
            };
            std::thread::scope(|threads| {
                let agents = cx.shared.registry.agents().into_iter();
                let running: Vec<_> =
                    agents.map(|agent| threads.spawn(|| examine(agent))).collect();
                let panicked = |_| Err(Error::host("an agent panicked in its probe"));
                running.into_iter().map(|thread| thread.join().unwrap_or_else(panicked)).collect()
            })
        })
        .await
    }

    /// The version of git, or why praetor cannot use it or this repository.
    pub async fn git_version(&self) -> Result<String> {
        self.command(self.settings(), |cx| cx.repo()?.require_git()?.call(["version"]).text()).await
    }
}
