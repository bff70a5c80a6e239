//! What the code of one step works with.

use std::collections::BTreeMap;
use std::sync::Arc;

use praetor_turn::{Budget, Subject};

use super::{ConversationDir, Port};
use crate::agents::{AgentPool, AgentStack};
use crate::base::{Log, Result};
use crate::config::Settings;
use crate::model::{EventKind, StepSpec, TaskId};
use crate::workspace::confine::{Layout, TaskSandbox};
use crate::workspace::{Machine, Workspace};

pub(crate) struct StepContext<'a> {
    pub(super) machine: &'a Machine,
    pub(super) agents: &'a AgentPool,
    pub(super) spec: StepSpec,
    /// The job's settings. Those of the sandbox are the machine's.
    pub(crate) settings: Settings,
    pub(super) port: Arc<dyn Port>,
    /// What is left of the task's budget, if it has one.
    budget: Option<Arc<Budget>>,
    /// Set if the step has come from another machine.
    pub(crate) brought: Option<Brought>,
}

/// What a step has brought along from the machine that has the project.
pub(crate) struct Brought {
    pub(crate) conversation_dir: ConversationDir,
    /// The contents of the file that defines the task.
    pub(crate) task_file: Arc<[u8]>,
}

impl<'a> StepContext<'a> {
    pub(crate) fn new(
        machine: &'a Machine,
        agents: &'a AgentPool,
        spec: StepSpec,
        port: Arc<dyn Port>,
    ) -> Result<Self> {
        let settings = machine.settings.with_job(&spec.settings)?;
        let budget = agents.budget_of(&settings, &spec);
        Ok(Self { machine, agents, spec, settings, port, budget, brought: None })
    }

    pub(super) fn task(&self) -> &TaskId {
        &self.spec.attempt.task
    }

    pub(super) fn emit(&self, kind: EventKind) {
        self.port.emit(kind);
    }

    pub(super) fn notice(&self, message: String) {
        self.emit(EventKind::Notice { message });
    }

    pub(super) fn log(&self) -> &Log {
        self.port.log()
    }

    /// A sandbox that stops with this step.
    pub(super) fn sandbox(
        &self,
        workspace: &Workspace,
        layout: &Layout<'_>,
    ) -> Result<TaskSandbox> {
        TaskSandbox::open(self.machine, workspace, layout, self.log(), self.port.cancel())
    }

    /// The variables that an attempt's sandbox has for its task.
    pub(super) fn task_vars(&self, own: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut vars = own.clone();
        vars.insert("PRAETOR_TASK".into(), self.task().to_string());
        vars.insert("PRAETOR_ATTEMPT".into(), self.spec.attempt.number.to_string());
        vars.extend(
            self.spec.attempt.candidate.map(|it| ("PRAETOR_CANDIDATE".into(), it.to_string())),
        );
        vars
    }

    /// The task, as hooks and agents are told of it.
    pub(super) fn subject(&self) -> Subject {
        let mut subject = Subject::default();
        subject.task = self.task().to_string();
        subject.title = self.spec.title.clone();
        let project = self.machine.project();
        let root = project.shown_at().join(project.prefix());
        subject.path = self.spec.file.as_ref().map(|file| root.join(file));
        let brought = self.brought.as_ref().filter(|_| subject.path.is_some());
        subject.file_contents = brought.map(|it| Arc::clone(&it.task_file));
        subject.session = self.spec.session.clone();
        subject.attempt = self.spec.attempt.number;
        subject.retries = self.spec.retries;
        subject
    }

    /// An agent in its layers, with what is left of the task's budget.
    pub(super) fn agent_stack(&self, name: &str) -> Result<AgentStack> {
        self.agents.agent_stack(&self.settings, name, self.budget.as_deref().cloned())
    }
}
