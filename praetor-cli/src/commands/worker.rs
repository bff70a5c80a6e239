//! `praetor worker`: takes jobs from runs on other machines.

use clap::Args;
use praetor_core::{Environment, Result};

use crate::exit::Exit;
use crate::flags::{self, Flags};
use crate::wiring::Wiring;
use crate::workers;

#[derive(Args)]
pub(crate) struct Worker {
    /// How many jobs it runs at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    slots: u16,
    /// What runs call it, in place of the machine's name and the process's id
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    #[command(flatten)]
    flags: Flags<flags::Worker>,
}

impl Worker {
    #[cfg(not(feature = "temporal"))]
    pub(crate) async fn serve(self, _: &Wiring, _: Environment) -> Result<Exit> {
        Err(workers::not_built_in())
    }

    /// The first Ctrl-C lets its jobs finish. The second stops them, and they go on elsewhere.
    #[cfg(feature = "temporal")]
    pub(crate) async fn serve(self, wiring: &Wiring, environment: Environment) -> Result<Exit> {
        use praetor_core::workers::{Host, Worker as _};
        use praetor_core::{Cancel, Project, Urgency};

        use crate::{progress, terminal};

        let project = Project::here(environment.clone())?;
        let settings = crate::wiring::settings(&project, &self.flags.0)?;
        settings.warnings().iter().for_each(terminal::warn);
        Host::require_secret(&environment)?;
        let (temporal, own, cancel) =
            (workers::connect(&settings, &environment)?, wiring.clone(), Cancel::new());
        let runtime = move |project, settings| own.runtime_for_job(project, settings);
        let host = Host::new(project, settings, temporal.storage(), runtime).await?;
        let host = self.name.iter().try_fold(host, |host, name| host.named(name))?;
        let host = host
            .slots(self.slots.into())
            .cancel(cancel.clone())
            .on_notice(|line| terminal::note(line));
        progress::until_stopped(&cancel, Urgency::Drain, temporal.serve(host)).await?;
        Ok(if cancel.is(Urgency::NextPhase) { Exit::INTERRUPTED } else { Exit::SUCCESS })
    }
}
