//! `praetor plan run`.

use clap::Args;
use praetor_core::{Cancel, Environment, PlanDraft, Project, Result, RunOutcome};

use super::named::PlanArgument;
use crate::commands::run::{drain, show_summary};
use crate::commands::summary::summarize;
use crate::exit::Exit;
use crate::flags::{self, Flags};
use crate::terminal;
use crate::wiring::Wiring;

/// The plan's time or money ran out.
const CANCELED: Exit = Exit(2);

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    plan: PlanArgument,
    /// Have the planner write the plan anew from this brief first
    #[arg(long, value_name = "TEXT")]
    objective: Option<String>,
    /// Work on the repository that holds this folder
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// Warn when the budget is spent, and keep working
    #[arg(long)]
    no_cost_budget_enforce: bool,
    /// Has no effect, since a lock is released when its process ends
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: Flags<flags::PlanRun>,
}

pub(super) async fn run(wiring: &Wiring, environment: Environment, run: Run) -> Result<Exit> {
    let folder = environment.resolve(run.workdir.as_deref().unwrap_or("."));
    let (mut flags, cancel) = (run.flags.0, Cancel::new());
    // For the Go plan runner, 0 in these flags leaves the value to the plan.
    let inherits = |name: &str| {
        name.ends_with("-prompt-chars") || name.starts_with("stall-") && name != "stall-enabled"
    };
    flags.retain(|(name, value)| !(inherits(name) && value == "0"));
    flags.extend(run.no_cost_budget_enforce.then(|| ("cost-budget-enforce", "false".into())));
    let project = Project::repository(environment.in_folder(folder))?;
    let runtime = wiring.runtime_for_work(project, &flags, cancel.clone())?;
    let name = run.plan.get(&runtime)?;
    if let Some(objective) = run.objective {
        let draft = PlanDraft::new(objective).slug(&name).force(true);
        let created = super::create::make(&runtime, &cancel, draft).await?;
        terminal::note(format!("planned {} tasks", created.tasks));
    }
    let source = runtime.plan(&name)?.source();
    let ran = drain(&runtime, &cancel, &source).await;
    show_summary(ran, |summary| summarize(summary, &source).print())
        .map(|summary| exit(summary.outcome()))
}

/// The Go plan runner's exit codes.
fn exit(outcome: RunOutcome) -> Exit {
    match outcome {
        RunOutcome::Finished | RunOutcome::FinishedAtLimit => Exit::SUCCESS,
        RunOutcome::Failed => Exit::TASKS_FAILED,
        RunOutcome::OutOfBudget => CANCELED,
        RunOutcome::Interrupted => Exit::INTERRUPTED,
        _ => Exit::ERROR,
    }
}
