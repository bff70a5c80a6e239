//! Each command: what it asks of the runtime, and how it shows the answer.

pub(crate) mod completion;
pub(crate) mod config;
mod costs;
mod doctor;
pub(crate) mod events;
mod exec;
pub(crate) mod graph;
mod hooks;
pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod mcp;
mod naming;
pub(crate) mod plan;
mod queue;
mod run;
mod sandbox;
pub(crate) mod serve;
mod show;
pub(crate) mod status;
pub(crate) mod steer;
mod tmux;

pub(crate) use naming::Owner;
use praetor_core::{Environment, Merge, Project, Reset, Result, Runtime, Source};
pub(crate) use run::summarize;

use crate::args::{Brief, Command};
use crate::exit::Exit;
use crate::{demo, progress, terminal, wiring};

pub(crate) async fn execute(command: Command, environment: Environment) -> Result<Exit> {
    let project = || Project::discover(environment.clone());
    match command {
        Command::Demo { keep, flags } => demo::run(environment, flags.0, keep).await,
        Command::Init(init) => init::execute(nearest(environment)?, init),
        Command::Mcp(mcp) => mcp::serve(environment, mcp).await,
        Command::Config(command) => config::execute(environment, command),
        Command::Completion(command) => completion::execute(&environment, command),
        Command::Sandbox(command) => sandbox::execute(nearest(environment)?, command).await,
        Command::Exec(exec) => exec::exec(environment, exec).await,
        Command::Doctor { json, workdir, timeout, mut flags } => {
            let folder = environment.resolve(workdir.as_deref().unwrap_or("."));
            flags.0.push(("check-timeout", timeout));
            let runtime = wiring::runtime(nearest(environment.in_folder(folder))?, &flags.0)?;
            doctor::doctor(&runtime, json).await.map(|()| Exit::SUCCESS)
        }
        Command::Hooks(command) => {
            hooks::execute(nearest(environment)?, command).map(|()| Exit::SUCCESS)
        }
        Command::Run { dry_run: true, flags } => {
            let runtime = wiring::worker(project()?, &flags.0, praetor_core::Cancel::new()).await?;
            hooks::dry_run(&runtime, &praetor_core::Source::queue()).await.map(|()| Exit::SUCCESS)
        }
        Command::Run { flags, .. } => run::run(project()?, &flags.0).await,
        Command::Loop(command) => serve::serve(project()?, command).await,
        Command::Steer(command) => steer::steer(environment, command).await.map(|()| Exit::SUCCESS),
        Command::Merge { mut ids, all, retry, accept_held, accept_repairs, flags } => {
            let owner = Owner::of(&mut ids)?;
            let merge = if all { Merge::all() } else { Merge::tasks(ids) };
            let merge = merge.retry(retry).accept_held(accept_held).accept_repairs(accept_repairs);
            run::merge(owner.project(environment)?, &owner, &flags.0, merge).await
        }
        Command::Graph(graph) => graph::graph(environment, graph).map(|()| Exit::SUCCESS),
        #[cfg(feature = "dashboard")]
        Command::Ui(ui) => ui.serve(environment).await.map(|()| Exit::SUCCESS),
        #[cfg(feature = "dashboard")]
        Command::Report(report) => report.write(environment).await.map(|()| Exit::SUCCESS),
        Command::Events(events) => {
            events::events(environment, events).await.map(|()| Exit::SUCCESS)
        }
        Command::Plan(command) => plan::execute(environment, command).await,
        Command::Eval(eval) => {
            let project = project().or_else(|_| Project::repository(environment.clone()))?;
            eval.answer(&wiring::runtime(project, &[])?)
        }
        Command::Brief(mut command) => {
            let owner = Owner::of(command.names())?;
            // These two concern plans as well, and need no queue.
            let project = match (owner.project(environment.clone()), &command) {
                (Err(_), Brief::Gc { .. } | Brief::Unpark) => Project::repository(environment)?,
                (Err(_), Brief::Status(status)) if status.plan.is_some() => {
                    Project::repository(environment)?
                }
                (project, _) => project?,
            };
            let runtime = wiring::runtime(project, &[])?;
            let mut events = runtime.subscribe();
            let answered = answer(&runtime, &owner.source(&runtime)?, command).await;
            std::iter::from_fn(|| events.try_next())
                .for_each(|event| progress::remark(&event.kind, event.task.as_deref()));
            answered.map(|()| Exit::SUCCESS)
        }
    }
}

async fn answer(runtime: &Runtime, source: &Source, command: Brief) -> Result<()> {
    match command {
        Brief::Add(add) => queue::add(runtime, add),
        Brief::Reset { ids, all_stale, clean_worktree } => {
            let reset = if all_stale { Reset::stale() } else { Reset::tasks(ids) };
            queue::reset(runtime, source, reset.clean_worktree(clean_worktree)).await
        }
        Brief::Reject { id, message } => queue::reject(runtime, source, &id, &message).await,
        Brief::Gc { unmerged } => queue::gc(runtime, unmerged).await,
        Brief::Status(status) => status.answer(runtime).await,
        Brief::Show { id, feedback } => show::show(runtime, source, &id, feedback).await,
        Brief::Diagnose(diagnose) => diagnose.answer(runtime, source),
        Brief::Costs { json } => costs::costs(runtime, json),
        Brief::Unpark => runtime.unpark().and_then(|()| terminal::say("No agent is parked now")),
        Brief::Diff { id, raw } => inspect::diff(runtime, source, &id, raw).await,
        Brief::Logs { id, follow } => inspect::logs(runtime, source, &id, follow).await,
        Brief::Open { id } => inspect::open(runtime, source, &id).await,
    }
}

/// The project with a queue at or above the working folder, else that folder itself.
fn nearest(environment: Environment) -> Result<Project> {
    Project::discover(environment.clone()).or_else(|_| Project::here(environment))
}
