//! The queue and the plans that the page can show.

use praetor_core::{Environment, Project, Result, Runtime, Source};
use serde_json::{Value, json};

use crate::locate::SourceName;
use crate::wiring::Wiring;

/// Finds the project of the queue or of a plan anew for each request, as a command would.
#[derive(Clone)]
pub(super) struct Sources {
    pub(super) wiring: Wiring,
    pub(super) environment: Environment,
}

impl Sources {
    pub(super) fn project(&self, plan: Option<&str>) -> Result<Project> {
        SourceName(plan.map(Into::into)).project(self.environment.clone())
    }

    pub(super) fn open(&self, plan: Option<&str>) -> Result<(Runtime, Source)> {
        let runtime = self.wiring.runtime(self.project(plan)?, &[])?;
        SourceName(plan.map(Into::into)).source(&runtime).map(|source| (runtime, source))
    }

    fn of_plans(&self) -> Result<Runtime> {
        self.wiring.runtime(Project::repository(self.environment.clone())?, &[])
    }

    /// What the page can switch to, and which of those have a run up. An empty slug is the queue.
    pub(super) fn view(&self) -> Value {
        let (queue, plans) = (self.open(None).ok(), self.of_plans().ok());
        let mut running = Vec::new();
        if queue.is_some_and(|(runtime, queue)| runtime.is_running(&queue).unwrap_or(false)) {
            running.push(String::new());
        }
        if let Some(runtime) = &plans {
            let all = runtime.sources().into_iter().flatten();
            let live = all.filter(|source| runtime.is_running(source).unwrap_or(false));
            running.extend(live.filter_map(|source| Some(source.plan()?.slug().to_owned())));
        }
        let plans = plans.map(|runtime| runtime.plans()).unwrap_or_default();
        json!({"has_queue": self.project(None).is_ok(), "plans": plans, "running": running})
    }

    /// The plan to show first: the one that was asked for, or the first plan of a project that has
    /// no queue. `None` stands for the queue.
    pub(super) fn first_shown(&self, plan: Option<String>) -> Option<String> {
        plan.or_else(|| {
            self.project(None).err().and(self.of_plans().ok()?.plans().into_iter().next())
        })
    }
}
