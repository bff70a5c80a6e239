//! The life of a task.
//!
//! ```text
//! ready → attempt → import → screen → check → review → deliver
//!            ↑ feedback ─────────────────────────────────┘
//! ```
//!
//! One dispatcher owns the board and makes every change of state. The steps run on other threads,
//! each with a [`Job`], and only report back.

mod apply;
mod attempt;
mod branches;
mod checks;
mod delivery;
mod dialogue;
mod dispatcher;
mod life;
mod merge_queue;
mod obstacles;
mod outcome;
mod prompt;
mod reopen;
mod review;
mod run;
mod screen;
mod transcript;

use std::sync::Arc;

pub(crate) use attempt::{Seat, rescue};
pub(crate) use branches::Branches;
pub(crate) use dialogue::Dialogue;
pub(crate) use dispatcher::Scope;
pub(crate) use life::starting_point;
pub(crate) use reopen::{reject, reset};
pub(crate) use run::{default_target, dispatch, rescue_all};
pub(crate) use screen::screen;
pub(crate) use transcript::feedback_lines;

use crate::log::Log;
use crate::runtime::Context;
use crate::store::{Record, Target};
use crate::{EventKind, Result, Settings, Source, Task};

/// A step's own copy of one task.
pub(crate) struct Job<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) source: &'a Source,
    pub(crate) task: Arc<Task>,
    pub(crate) settings: Settings,
    pub(crate) record: Record,
    pub(crate) target: Target,
    /// Dependencies whose results wait on a branch, and those branches.
    pub(crate) unmerged: Vec<(String, String)>,
}

impl Job<'_> {
    fn emit(&self, kind: EventKind) {
        self.cx.shared.emit(self.source.name(), Some(self.task.id.as_str()), kind);
    }

    fn notice(&self, message: String) {
        self.emit(EventKind::Notice { message });
    }

    fn log(&self, from_scratch: bool) -> Result<Log> {
        Log::open(&self.source.log_path(self.cx.project(), &self.task.id), from_scratch)
    }

    fn branches(&self) -> Result<Branches<'_>> {
        Branches::new(self.cx, self.source, &self.task.id)
    }

    /// What git in a sandbox calls the commit that the work starts from.
    fn branch_name(&self) -> &str {
        match &self.target {
            Target::Branch(name) => name,
            Target::Checkout => self.cx.checked_out(),
        }
    }
}
