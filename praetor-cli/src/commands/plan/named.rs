//! The argument that names a plan.

use clap::Args;
use praetor_core::{Error, ErrorKind, Plan, Result, Runtime};

use crate::menu;

#[derive(Args)]
pub(crate) struct PlanArgument {
    /// The plan's slug, or the path of its file; on a terminal, you can choose from a list
    #[arg(value_name = "PLAN")]
    name: Option<String>,
}

impl PlanArgument {
    pub(super) fn get(self, runtime: &Runtime) -> Result<String> {
        match (self.name, runtime.plans()) {
            (Some(name), _) => Ok(name),
            (None, slugs) if menu::is_interactive() && !slugs.is_empty() => menu::choose_one(
                "Which plan?",
                &slugs.iter().map(String::as_str).collect::<Vec<_>>(),
                "",
            ),
            (None, _) => Err(Error::new(ErrorKind::Usage, "no plan is named").with_hint(
                "`praetor plan list` shows the plans, and `praetor plan create` makes one",
            )),
        }
    }

    pub(super) fn load(self, runtime: &Runtime) -> Result<Plan> {
        runtime.plan(&self.get(runtime)?)
    }
}
