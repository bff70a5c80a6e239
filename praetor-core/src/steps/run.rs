//! Runs an attempt, checks or a review in sandboxes on this machine.
//!
//! An error is the machine's. What is wrong with the task's work is part of the outcome.

use super::{StepContext, attempt, checks, review};
use crate::base::Result;
use crate::model::{
    AttemptOutcome, AttemptSpec, ChecksOutcome, ChecksSpec, ReviewOutcome, ReviewSpec,
};

impl StepContext<'_> {
    pub(crate) fn attempt(&self, spec: &AttemptSpec) -> Result<AttemptOutcome> {
        self.repeat(
            |last| attempt::run(self, &attempt::repeated(spec, last)),
            |outcome| outcome.setback.as_ref()?.objection(),
        )
    }

    pub(crate) fn check(&self, spec: &ChecksSpec) -> Result<ChecksOutcome> {
        self.repeat(
            |_| checks::run(self, spec),
            |outcome| Some(&outcome.failure.as_ref()?.feedback),
        )
    }

    pub(crate) fn review(&self, spec: &ReviewSpec) -> Result<ReviewOutcome> {
        self.repeat(
            |_| review::run(self, spec.clone()),
            |outcome| outcome.setback.as_ref()?.objection(),
        )
    }
}
