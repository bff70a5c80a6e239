//! `praetor plan`.

mod create;
mod named;
pub(crate) mod reports;
mod run;
mod status;

use clap::Subcommand;
use praetor_core::{Environment, Plan, Project, Result, Runtime};

use self::named::PlanArgument;
use crate::editor;
use crate::exit::Exit;
use crate::terminal::{self, say};
use crate::wiring::Wiring;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a plan from a brief, or from a template
    Create(create::Create),
    /// Work through a plan; finished tasks stay finished, and failed ones are tried again
    Run(run::Run),
    /// Show a plan's progress
    Status {
        #[command(flatten)]
        plan: PlanArgument,
        /// Show each task's attempts, cost and criteria too
        #[arg(long)]
        verbose: bool,
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// List this project's plans
    List,
    /// Print a plan's file
    Show(PlanArgument),
    /// Print the path of a plan's file, whether or not it exists
    Path(PlanArgument),
    /// Open a plan in $VISUAL or $EDITOR, and check it afterwards
    Edit(PlanArgument),
    /// Make every task of a plan pending again; its runs stay on record
    Reset {
        #[command(flatten)]
        plan: PlanArgument,
        /// Has no effect, since a lock is released when its process ends
        #[arg(long)]
        force: bool,
    },
    /// Repair a plan's recorded progress after a crash, without running it
    Resume(PlanArgument),
    /// Write a plan, its state, a summary and a template into a folder
    Export {
        #[command(flatten)]
        plan: PlanArgument,
        /// The folder, in place of .praetor/exports/<slug>
        #[arg(long, value_name = "FOLDER")]
        output: Option<String>,
        /// Overwrite the files of an earlier export; no other file is touched
        #[arg(long)]
        force: bool,
    },
    /// Show what went on in one of a plan's runs
    Diagnose {
        #[command(flatten)]
        plan: PlanArgument,
        #[command(flatten)]
        diagnose: reports::Diagnose,
    },
    /// Judge a plan by its tasks' gates, retries and stalls
    Eval {
        #[command(flatten)]
        plan: PlanArgument,
        /// A run's id, in place of the latest
        #[arg(long, value_name = "ID")]
        run_id: Option<String>,
        #[command(flatten)]
        output: reports::EvalOutput,
    },
    /// Print the JSON Schema of a plan
    Schema,
}

pub(crate) async fn execute(
    wiring: &Wiring,
    environment: Environment,
    command: Command,
) -> Result<Exit> {
    match command {
        Command::Schema => terminal::print_raw(Plan::SCHEMA.as_bytes()).map(|_| Exit::SUCCESS),
        Command::Create(create) => {
            create::create(wiring, Project::repository(environment)?, create).await
        }
        Command::Run(run) => run::run(wiring, environment, run).await,
        other => {
            execute_with(&wiring.runtime(Project::repository(environment)?, &[])?, other).await
        }
    }
}

async fn execute_with(runtime: &Runtime, command: Command) -> Result<Exit> {
    let environment = runtime.project().environment();
    match command {
        Command::Status { plan, verbose, json } => {
            status::status(runtime, &plan.load(runtime)?, verbose, json)?
        }
        Command::List => status::list(runtime)?,
        Command::Path(plan) => say(runtime.plan_path(&plan.get(runtime)?)?.display())?,
        // `show` and `edit` must work on a plan that is broken.
        Command::Show(plan) => {
            terminal::Text::new().plain(runtime.plan_text(&plan.get(runtime)?)?).print()?;
        }
        Command::Edit(plan) => {
            let name = plan.get(runtime)?;
            let path = runtime.plan_path(&name)?;
            if path.exists() {
                editor::open(environment, &path)?;
            }
            runtime.plan(&name)?;
        }
        Command::Reset { plan, .. } => {
            let plan = plan.load(runtime)?;
            runtime.reset_plan(&plan).await?;
            say(format!("Reset {}", plan.slug()))?;
        }
        Command::Resume(plan) => {
            let name = plan.get(runtime)?;
            runtime.resume_plan(&runtime.plan(&name)?).await?.iter().try_for_each(say)?;
            let status = runtime.plan_status(&runtime.plan(&name)?)?;
            say(format!(
                "{}/{} tasks done; `praetor plan run {name}` goes on",
                status.done, status.total
            ))?;
        }
        Command::Export { plan, output, force } => {
            let output = output.map(|folder| environment.resolve(&folder));
            let folder = runtime.export_plan(&plan.load(runtime)?, output.as_deref(), force)?;
            say(format!("Exported to {}", terminal::relative_path(&folder).display()))?;
        }
        Command::Diagnose { plan, diagnose } => {
            diagnose.execute(runtime, &plan.load(runtime)?.source())?
        }
        Command::Eval { plan, run_id, output } => {
            return output
                .show(&runtime.evaluate(&plan.load(runtime)?.source(), run_id.as_deref())?);
        }
        Command::Schema | Command::Create(_) | Command::Run(_) => {}
    }
    Ok(Exit::SUCCESS)
}
