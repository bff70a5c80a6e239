//! The queue and the plans that the page can show.

use praetor_core::{Environment, Project, Result, Runtime, Source};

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

    /// The plans that the page can switch to.
    pub(super) fn plans(&self) -> Vec<String> {
        let project = Project::repository(self.environment.clone());
        let runtime = project.and_then(|project| self.wiring.runtime(project, &[]));
        runtime.map(|runtime| runtime.plans()).unwrap_or_default()
    }

    /// The plan to show first: the one that was asked for, or the first plan of a project that has
    /// no queue. `None` stands for the queue.
    pub(super) fn first_shown(&self, plan: Option<String>) -> Option<String> {
        plan.or_else(|| self.project(None).err().and(self.plans().into_iter().next()))
    }
}
