//! The hooks that run once a task is done or has failed.

use praetor_turn::{Point, Stage};
use serde_json::Value;

use super::HookRunner;
use crate::agents::Hooking;
use crate::base::Result;
use crate::model::{Id, Status};
use crate::steps::StepContext;

fn points(status: Status) -> Vec<Point> {
    match status {
        Status::Done => {
            vec![Point::After(Stage::Merge), Point::After(Stage::Done), Point::FollowUp]
        }
        Status::Failed => {
            vec![Point::Before(Stage::Failed), Point::After(Stage::Failed), Point::FollowUp]
        }
        _ => Vec::new(),
    }
}

/// Which of a task's two endings have hooks.
#[derive(Clone, Copy)]
pub(crate) struct Watched {
    done: bool,
    failed: bool,
}

impl Watched {
    /// Asks the latest hooks, which may mean loading a script.
    pub(crate) fn by(hooks: &Hooking) -> Self {
        let hooks = hooks.fresh();
        let watches = |status| {
            hooks
                .as_ref()
                .is_some_and(|hooks| points(status).iter().any(|point| hooks.watches(point)))
        };
        Self { done: watches(Status::Done), failed: watches(Status::Failed) }
    }

    /// Whether anything is to run for a task that has come to this status.
    pub(crate) fn has(self, status: Status) -> bool {
        status == Status::Done && self.done || status == Status::Failed && self.failed
    }
}

/// How a task has ended.
pub(crate) struct Ending {
    pub(crate) status: Status,
    /// Why it failed, if it did.
    pub(crate) failure: Option<String>,
    /// The commit and the tree of the hooks' sandbox.
    pub(crate) start: Id,
    pub(crate) tree: Id,
    /// Whether that tree is the task's result, and not just the base.
    pub(crate) is_result: bool,
    /// The tasks that its agent has proposed.
    pub(crate) proposals: Vec<Value>,
}

/// Returns the follow-ups that hooks offer. The task's status stands, so a hook that fails here can
/// only be reported.
pub(crate) fn at_end(step: &StepContext<'_>, ending: &Ending) -> Result<Vec<Value>> {
    let Some(hook_runner) = HookRunner::of(step) else { return Ok(Vec::new()) };
    let place = (ending.start, ending.tree);
    let changed = ending.is_result.then(|| hook_runner.changed(place)).transpose()?;
    hook_runner.on_tree(place, |sandbox, host| {
        let mut tasks = Vec::new();
        for point in points(ending.status) {
            let mut context = hook_runner.context(point);
            context.sandbox = Some(&sandbox.confined);
            context.host = host;
            context.changed = changed.clone();
            context.proposals = Some(ending.proposals.clone());
            context.failure = ending.failure.clone();
            match hook_runner.run(&mut context) {
                Ok(_) => tasks.append(&mut context.tasks),
                Err(reason) => hook_runner.journal.say(&reason),
            }
        }
        Ok(tasks)
    })
}
