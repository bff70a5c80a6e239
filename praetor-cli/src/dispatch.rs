//! Hands each parsed command to the module that carries it out.

use clap::CommandFactory;
use praetor_core::{Cancel, Environment, Merge, Project, Reset, Result, Runtime, Source};

use crate::args::{Command, CommandLine, QueueCommand};
use crate::commands::{
    add, check, completion, config, costs, doctor, dry_run, events, exec, graph, hooks, import,
    init, inspect, mcp, merge, plan, queue, run, sandbox, serve, show, steer,
};
use crate::exit::Exit;
use crate::locate::{SourceName, filter, nearest};
use crate::wiring::Wiring;
use crate::{demo, progress, terminal};

pub(crate) async fn execute(
    wiring: &Wiring,
    environment: Environment,
    command: Command,
) -> Result<Exit> {
    let project = || Project::discover(environment.clone());
    match command {
        Command::Demo { keep, flags } => demo::run(wiring, environment, flags.0, keep).await,
        Command::Init(init) => init::execute(wiring, nearest(environment)?, init).await,
        Command::Mcp(mcp) => mcp::serve(wiring, environment, mcp).await,
        Command::Config(command) => config::execute(environment, command),
        Command::Completion(command) => completion::execute(
            &environment,
            CommandLine::command(),
            &wiring.program_name(),
            command,
        ),
        Command::Sandbox(command) => sandbox::execute(wiring, environment, command).await,
        Command::Exec(exec) => exec::exec(wiring, environment, exec).await,
        Command::Doctor { json, workdir, timeout, mut flags } => {
            let folder = environment.resolve(workdir.as_deref().unwrap_or("."));
            flags.0.push(("check-timeout", timeout));
            let runtime = wiring.runtime(nearest(environment.in_folder(folder))?, &flags.0)?;
            doctor::doctor(&runtime, json).await.map(|()| Exit::SUCCESS)
        }
        Command::Hooks(command) => {
            hooks::execute(wiring, nearest(environment)?, command).map(|()| Exit::SUCCESS)
        }
        Command::Run { ids, labels, dry_run: true, all, flags } => {
            let runtime = wiring.runtime_for_work(project()?, &flags.0, Cancel::new())?;
            dry_run::dry_run(&runtime, filter(&ids, &labels), all).await.map(|()| Exit::SUCCESS)
        }
        Command::Run { ids, labels, flags, .. } => {
            run::run(wiring, project()?, filter(&ids, &labels), &flags.0).await
        }
        Command::Import(command) => {
            import::import(wiring, project()?, *command).await.map(|()| Exit::SUCCESS)
        }
        Command::Loop(command) => serve::serve(wiring, project()?, command).await,
        Command::Worker(worker) => worker.serve(wiring, environment).await,
        Command::Steer(command) => {
            steer::steer(wiring, environment, command).await.map(|()| Exit::SUCCESS)
        }
        Command::Merge { mut ids, all, labels, retry, accept_held, accept_repairs, flags } => {
            let source_name = SourceName::strip_from(&mut ids)?;
            let merge = match all {
                true => Merge::all(),
                false if labels.is_empty() => Merge::tasks(ids),
                false => Merge::labelled(labels),
            };
            let merge = merge.retry(retry).accept_held(accept_held).accept_repairs(accept_repairs);
            merge::merge(wiring, source_name.project(environment)?, &source_name, &flags.0, merge)
                .await
        }
        Command::Review(review) => review.execute(wiring, environment).await,
        Command::Sync { plan, flags } => {
            let project =
                if plan.is_some() { Project::repository(environment)? } else { project()? };
            run::sync(wiring, project, plan.as_deref(), &flags.0).await
        }
        Command::Check { mut id, flags } => {
            let source_name = SourceName::strip_from(&mut id)?;
            check::check(wiring, source_name.project(environment)?, &source_name, &flags.0, id)
                .await
        }
        Command::Graph(graph) => graph::graph(wiring, environment, graph).map(|()| Exit::SUCCESS),
        #[cfg(feature = "dashboard")]
        Command::Ui(ui) => ui.serve(wiring, environment).await.map(|()| Exit::SUCCESS),
        #[cfg(feature = "dashboard")]
        Command::Report(report) => report.write(wiring, environment).await.map(|()| Exit::SUCCESS),
        Command::Events(events) => {
            events::events(wiring, environment, events).await.map(|()| Exit::SUCCESS)
        }
        Command::Plan(command) => plan::execute(wiring, environment, command).await,
        Command::Eval(eval) => {
            let project = project().or_else(|_| Project::repository(environment.clone()))?;
            eval.execute(&wiring.runtime(project, &[])?)
        }
        Command::Queue(mut command) => {
            let source_name = SourceName::strip_from(command.task_ids())?;
            // These commands concern plans as well, and need no queue.
            let project = match (source_name.project(environment.clone()), &command) {
                (Err(_), QueueCommand::Gc { .. } | QueueCommand::Unpark) => {
                    Project::repository(environment)?
                }
                (Err(_), QueueCommand::Status(status)) if status.plan.is_some() => {
                    Project::repository(environment)?
                }
                (project, _) => project?,
            };
            let runtime = wiring.runtime(project, command.flags())?;
            let mut events = runtime.subscribe();
            let result = execute_on_queue(&runtime, &source_name.source(&runtime)?, command).await;
            std::iter::from_fn(|| events.try_next())
                .for_each(|event| progress::print_notice(&event.kind, event.task.as_deref()));
            result.map(|()| Exit::SUCCESS)
        }
    }
}

async fn execute_on_queue(runtime: &Runtime, source: &Source, command: QueueCommand) -> Result<()> {
    match command {
        QueueCommand::Add(add) => add::add(runtime, *add),
        QueueCommand::Reset { ids, all_stale, failed, labels, clean_worktree, .. } => {
            let (reset, if_none) = match all_stale {
                _ if failed => (Reset::failed(), "No failed tasks"),
                true => (Reset::stale(), "No stale tasks"),
                false if labels.is_empty() => (Reset::tasks(ids), "No such tasks"),
                false => (Reset::stopped(), "Nothing to reset"),
            };
            let reset = reset.clean_worktree(clean_worktree);
            match labels.is_empty() {
                true => queue::reset(runtime, source, reset, if_none).await,
                false => queue::reset_labelled(runtime, source, reset, &labels, if_none).await,
            }
        }
        QueueCommand::Reject(reject) => reject.execute(runtime, source).await,
        QueueCommand::Pick { id, number, .. } => {
            crate::commands::candidates::pick(runtime, source, &id, number).await
        }
        QueueCommand::Gc { unmerged } => queue::gc(runtime, unmerged).await,
        QueueCommand::Status(status) => status.execute(runtime).await,
        QueueCommand::Show { id, feedback: true, .. } => inspect::rejections(runtime, source, &id),
        QueueCommand::Show { id, json: true, .. } => show::as_json(runtime, source, &id),
        QueueCommand::Show { id, .. } => show::show(runtime, source, &id).await,
        QueueCommand::Diagnose(diagnose) => diagnose.execute(runtime, source),
        QueueCommand::Costs { by_agent: false, json } => costs::costs(runtime, json),
        QueueCommand::Costs { by_agent: true, json } => costs::by_agent(runtime, json),
        QueueCommand::Unpark => {
            runtime.unpark().and_then(|()| terminal::say("No agent is parked now"))
        }
        QueueCommand::Diff(diff) => diff.execute(runtime, source).await,
        QueueCommand::Logs { id, follow } => inspect::logs(runtime, source, &id, follow).await,
        QueueCommand::Open { id } => inspect::open(runtime, source, &id).await,
    }
}
