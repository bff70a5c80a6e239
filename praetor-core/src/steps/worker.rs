//! The seam behind which attempts, checks and reviews run.

use std::sync::Arc;

use super::{Port, StepContext, attempt, checks, review};
use crate::agents::AgentPool;
use crate::base::Result;
use crate::model::{
    AttemptOutcome, AttemptSpec, ChecksOutcome, ChecksSpec, ReviewOutcome, ReviewSpec, StepSpec,
};
use crate::workspace::Machine;

/// Wherever steps run. Each method blocks until its step is over, and many are called at once.
///
/// An error is the machine's. What is wrong with the task's work is part of the outcome.
#[doc(hidden)]
pub trait Worker: Send + Sync {
    fn attempt(&self, spec: AttemptSpec, port: Arc<dyn Port>) -> Result<AttemptOutcome>;

    fn check(&self, spec: ChecksSpec, port: Arc<dyn Port>) -> Result<ChecksOutcome>;

    fn review(&self, spec: ReviewSpec, port: Arc<dyn Port>) -> Result<ReviewOutcome>;
}

/// Runs steps in sandboxes on this machine.
pub(crate) struct LocalWorker {
    pub(crate) machine: Arc<Machine>,
    pub(crate) agents: Arc<AgentPool>,
}

impl LocalWorker {
    fn context(&self, spec: &StepSpec, port: Arc<dyn Port>) -> Result<StepContext<'_>> {
        StepContext::new(&self.machine, &self.agents, spec.clone(), port)
    }
}

impl Worker for LocalWorker {
    fn attempt(&self, spec: AttemptSpec, port: Arc<dyn Port>) -> Result<AttemptOutcome> {
        let step = self.context(&spec.step, port)?;
        step.repeat(
            |last| attempt::run(&step, &attempt::repeated(&spec, last)),
            |outcome| outcome.setback.as_ref()?.objection(),
        )
    }

    fn check(&self, spec: ChecksSpec, port: Arc<dyn Port>) -> Result<ChecksOutcome> {
        let step = self.context(&spec.step, port)?;
        step.repeat(
            |_| checks::run(&step, &spec),
            |outcome| Some(&outcome.failure.as_ref()?.feedback),
        )
    }

    fn review(&self, spec: ReviewSpec, port: Arc<dyn Port>) -> Result<ReviewOutcome> {
        let step = self.context(&spec.step, port)?;
        step.repeat(
            |_| review::run(&step, spec.clone()),
            |outcome| outcome.setback.as_ref()?.objection(),
        )
    }
}
