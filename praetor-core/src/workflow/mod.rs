//! The life of a task.
//!
//! ```text
//! ready → attempt → import → screen → check → review → deliver
//!            ↑ feedback ─────────────────────────────────┘
//! ```
//!
//! One dispatcher owns the board and makes every change of state. The steps run on other threads,
//! each with a [`Job`], and only report back.

mod ask_tools;
mod attempt;
pub(crate) mod checks;
mod conversation_dir;
mod dispatcher;
pub(crate) mod exec;
pub(crate) mod hooks;
mod obstacles;
mod outcome;
mod pipeline;
pub(crate) mod planner;
mod prompt;
mod reopen;
mod review;
mod run;
mod screen;
mod settle;
mod stall;
mod step_handle;
mod transcript;
pub(crate) mod verdict;
pub(crate) mod wake;

use std::sync::Arc;

use praetor_turn::Subject;
use step_handle::StepHandle;

use crate::agents::{self, AgentStack};
use crate::base::{Log, Result};
use crate::config::{Settings, keys};
use crate::delivery::{Branches, Context, Parent};
use crate::model::{EventKind, Record, Target, Task};
use crate::sources::Source;

pub(crate) use attempt::{LocalWorker, rescue};
pub(crate) use conversation_dir::ConversationDir;
pub(crate) use dispatcher::{MergeOrder, Scope, Seen};
pub use hooks::DryRun;
pub(crate) use hooks::{Journals, dry_run};
pub(crate) use pipeline::{checkout_tree, starting_point};
pub(crate) use reopen::{forget_conversation, reject, reset};
pub(crate) use run::{default_target, dispatch, rescue_all, take_runner_lock};
pub(crate) use screen::screen;
pub(crate) use settle::change_settled;

/// A step's own copy of one task.
pub(crate) struct Job<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) source: &'a Source,
    pub(crate) task: Arc<Task>,
    pub(crate) settings: Settings,
    pub(crate) record: Record,
    pub(crate) target: Target,
    /// The agent that was picked for this attempt; `None` for a `run` command, or a delivery.
    pub(crate) agent: Option<String>,
    /// Dependencies whose results wait on a branch, and those branches.
    pub(crate) unmerged: Vec<(String, String)>,
    /// Dependencies that have landed, for a delivery.
    pub(crate) parents: Vec<Parent>,
    pub(crate) handle: Arc<StepHandle>,
}

impl<'a> Job<'a> {
    /// For a turn that no dispatcher knows of.
    fn alone(cx: &'a Context, source: &'a Source, task: Task, picked: &agents::Picked) -> Self {
        let job = Self {
            cx,
            source,
            task: Arc::new(task),
            settings: cx.settings.clone(),
            record: Record::default(),
            target: Target::Checkout,
            agent: Some(picked.name.clone()),
            unmerged: Vec::new(),
            parents: Vec::new(),
            handle: StepHandle::new(cx, 0),
        };
        picked.switch.iter().for_each(|switch| job.emit(switch.clone()));
        job
    }

    pub(crate) fn emit(&self, kind: EventKind) {
        if !self.cx.is_dry_run {
            self.cx.store().emit(self.source.name(), Some(self.task.id.as_str()), kind);
        }
    }

    pub(crate) fn notice(&self, message: String) {
        self.emit(EventKind::Notice { message });
    }

    /// Whether its step is to stop, so that a failure says nothing about the task.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.handle.cancel.is(praetor_turn::Urgency::NextPhase)
    }

    fn subject(&self, session: &str) -> Subject {
        let task = &self.task;
        let mut subject = Subject::default();
        subject.task = task.id.to_string();
        subject.title = task.title().into();
        subject.path = task.path().or(self.source.plan().map(|plan| plan.path())).map(Into::into);
        subject.session = session.into();
        subject.attempt = self.record.attempts;
        subject.retries = self.record.progress.retries();
        subject
    }

    pub(crate) fn log(&self, from_scratch: bool) -> Result<Log> {
        Log::open(&self.source.log_path(self.cx.project(), &self.task.id), from_scratch)
    }

    pub(crate) fn agent_name(&self) -> &str {
        let planned = if self.task.run.is_some() { "run" } else { self.settings.agent() };
        self.agent.as_deref().unwrap_or(planned)
    }

    /// A model's name means nothing to an agent that stands in for another.
    fn executor_model(&self) -> Option<&str> {
        let is_own = self.agent_name().eq_ignore_ascii_case(self.settings.agent().trim());
        self.settings.model().filter(|_| is_own)
    }

    /// An agent in its layers, with what is left of the task's budget.
    fn agent_stack(&self, name: &str) -> Result<AgentStack> {
        let mut budget =
            agents::budget(&self.settings, "task", keys::TASK_DOLLARS, keys::TASK_TOKENS);
        if let (Some(own), Some(began)) = (&budget, self.record.progress.began) {
            let events = self.cx.store().events(self.source.name(), self.task.id.as_str())?;
            let spent = events.into_iter().filter_map(|event| match event.kind {
                EventKind::Spent { usage, .. } if event.time >= began => Some(usage),
                _ => None,
            });
            budget = Some(own.clone().after(spent));
        }
        self.cx.agents.agent_stack(&self.settings, name, budget)
    }

    pub(crate) fn branches(&self) -> Result<Branches<'_>> {
        Branches::new(self.cx, self.source, &self.task.id)
    }

    /// What git in a sandbox calls the commit that the work starts from.
    pub(crate) fn branch_name(&self) -> &str {
        match &self.target {
            Target::Branch(name) => name,
            Target::Checkout => self.cx.checked_out(),
        }
    }
}
