//! `praetor ui` and `praetor report`: one page, served over the runtime's commands and queries, or
//! written out with their answers inside. The page's source is in `praetor-cli/dashboard/`.

mod actions;
mod browser;
mod guard;
mod page;
mod report;
mod server;
mod views;

use praetor_core::{Environment, Project, Result, Runtime, Source};
pub(crate) use report::Report;
pub(crate) use server::Ui;

use crate::commands::Owner;
use crate::wiring;

/// Finds the project of the queue or of a plan anew for each request, as a command would.
fn project(environment: &Environment, plan: Option<&str>) -> Result<Project> {
    Owner(plan.map(Into::into)).project(environment.clone())
}

fn open(environment: &Environment, plan: Option<&str>) -> Result<(Runtime, Source)> {
    let runtime = wiring::runtime(project(environment, plan)?, &[])?;
    Owner(plan.map(Into::into)).source(&runtime).map(|source| (runtime, source))
}

/// The plans that the page can switch to.
fn plans(environment: &Environment) -> Vec<String> {
    let runtime = Project::repository(environment.clone()).and_then(|it| wiring::runtime(it, &[]));
    runtime.map(|runtime| runtime.plans()).unwrap_or_default()
}

/// The plan that was asked for; else none, for the queue; else, where there is no queue, the first.
fn first_shown(environment: &Environment, plan: Option<String>) -> Option<String> {
    plan.or_else(|| project(environment, None).err().and(plans(environment).into_iter().next()))
}
