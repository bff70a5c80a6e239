//! Each command: what it asks of the runtime, and how it shows the answer.

mod inspect;
mod queue;
mod run;
mod sandbox;
mod show;
mod status;

use praetor_core::{Environment, Merge, Project, Reset, Result};
pub(crate) use run::summarize;

use crate::args::Command;
use crate::exit::Exit;
use crate::{demo, wiring};

pub(crate) async fn execute(command: Command, environment: Environment) -> Result<Exit> {
    let project = || Project::discover(environment.clone());
    let runtime = || wiring::runtime(project()?, &[]);
    let answered = match command {
        Command::Demo { keep, flags } => return demo::run(environment, flags.0, keep).await,
        Command::Run { flags } => return run::run(project()?, &flags.0).await,
        Command::Merge { ids, all, retry, accept_held, flags } => {
            let merge = if all { Merge::all() } else { Merge::tasks(ids) };
            let merge = merge.retry(retry).accept_held(accept_held);
            return run::merge(project()?, &flags.0, merge).await;
        }
        Command::Sandbox(command) => return sandbox::execute(nearest(environment)?, command).await,
        Command::Init => queue::init(&wiring::runtime(nearest(environment)?, &[])?),
        Command::Add(add) => queue::add(&runtime()?, add),
        Command::Reset { ids, all_stale, clean_worktree } => {
            let reset = if all_stale { Reset::stale() } else { Reset::tasks(ids) };
            queue::reset(&runtime()?, reset.clean_worktree(clean_worktree)).await
        }
        Command::Reject { id, message } => queue::reject(&runtime()?, &id, &message).await,
        Command::Gc { unmerged } => queue::gc(&runtime()?, unmerged).await,
        Command::Status { json } => status::status(&runtime()?, json),
        Command::Show { id, feedback } => show::show(&runtime()?, &id, feedback),
        Command::Diff { id, raw } => inspect::diff(&runtime()?, &id, raw).await,
        Command::Logs { id } => inspect::logs(&runtime()?, &id),
        Command::Open { id } => inspect::open(&runtime()?, &id).await,
    };
    answered.map(|()| Exit::SUCCESS)
}

/// The project with a queue at or above the working folder, else that folder itself.
fn nearest(environment: Environment) -> Result<Project> {
    Project::discover(environment.clone()).or_else(|_| Project::here(environment))
}
