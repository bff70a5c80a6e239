//! One task as a thread of a run has it: a copy of its state, from which steps get their specs.

use std::sync::Arc;

use praetor_turn::{Recorder, Urgency, Usage};

use super::port::{StepHandle, TaskPort};
use super::{Branches, Context, Gates, Parent};
use crate::agents;
use crate::base::{Log, Result, locked, text};
use crate::config::{Settings, keys};
use crate::model::{
    AgentSpec, AttemptId, Check, EventKind, Evidence, Feedback, Id, Reason, Record, Role, Status,
    StepSpec, Target, Task, Unjudged, Work,
};
use crate::sources::Source;
use crate::steps::hooks::Choice;
use crate::steps::prompt::{self, Briefing, Prompt};
use crate::steps::tool_servers::Watch;
use crate::steps::{Port, Screened, StepContext, screen};
use crate::store::LockName;

/// How many times the usual reruns a check gets once it is known to be flaky. With one failure in
/// twenty runs, a single rerun would still blame one result in 400.
const FLAKY_RERUNS: u64 = 3;

/// The session in which a task's attempts are made.
#[derive(Clone)]
pub(crate) struct SessionInfo {
    pub(crate) name: String,
    /// Whether one conversation carries over from task to task.
    pub(crate) has_conversation: bool,
    pub(crate) listener: Option<Arc<dyn Recorder>>,
}

impl SessionInfo {
    pub(crate) fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), has_conversation: false, listener: None }
    }

    /// One of a run's sessions, which count from 1.
    pub(crate) fn numbered(number: usize) -> Self {
        Self::named(format!("session-{number:02}"))
    }
}

pub(crate) struct Job<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) source: &'a Source,
    pub(crate) task: Arc<Task>,
    pub(crate) settings: Settings,
    pub(crate) record: Record,
    pub(crate) target: Target,
    /// The agent that was picked for this attempt; `None` for a `run` command, or a delivery.
    pub(crate) agent: Option<String>,
    pub(crate) session: SessionInfo,
    /// Dependencies whose results wait on a branch, and those branches.
    pub(crate) unmerged: Vec<(String, String)>,
    /// Whether this run has all of those too, and is to land them.
    pub(crate) follows_parents: bool,
    /// Dependencies that have landed, for a delivery.
    pub(crate) parents: Vec<Parent>,
    pub(crate) handle: Arc<StepHandle>,
    /// Whether it leaves no events: in a dry run, or if it is no task of the source.
    pub(crate) is_silent: bool,
}

impl<'a> Job<'a> {
    /// Until it is given a session, hooks are told that it is the runtime's.
    pub(crate) fn new(
        cx: &'a Context,
        source: &'a Source,
        task: &Arc<Task>,
        record: &Record,
        target: Target,
    ) -> Self {
        Self {
            cx,
            source,
            task: Arc::clone(task),
            settings: Self::settings_for(cx, task, record),
            record: record.clone(),
            target,
            agent: None,
            session: SessionInfo::named("runtime"),
            unmerged: Vec::new(),
            follows_parents: false,
            parents: Vec::new(),
            handle: StepHandle::new(cx, source, &task.id, record),
            is_silent: cx.is_dry_run,
        }
    }

    /// The task's settings, with the flags that work which has yet to be judged was made under.
    pub(crate) fn settings_for(cx: &Context, task: &Task, record: &Record) -> Settings {
        let mut settings = cx.settings.for_task(task);
        if let Some(kept) = record.progress.unjudged() {
            settings.restore_check_flags(&kept.flagged_gates, &kept.flags);
        } else if let Some(contest) = record.progress.open_contest() {
            settings.restore_check_flags(&[], &contest.flags);
        }
        settings
    }

    pub(crate) fn emit(&self, kind: EventKind) {
        if !self.is_silent {
            let about = (Some(self.task.id.as_str()), self.record.progress.competing_as());
            self.cx.store().emit_about(self.source.name(), about, kind);
        }
    }

    pub(crate) fn notice(&self, message: String) {
        self.emit(EventKind::Notice { message });
    }

    /// Whether its step is to stop, so that a failure says nothing about the task.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.handle.cancel.is(Urgency::NextPhase)
    }

    /// Candidates share the task's log, so none of them starts it anew.
    pub(crate) fn log(&self, from_scratch: bool) -> Result<Arc<Log>> {
        let path = self.source.log_path(self.cx.project(), &self.task.id);
        Ok(Arc::new(match self.record.progress.competing_as() {
            Some(number) => Log::open(&path, false)?.prefixed(format!("[{number}] ")),
            None => Log::open(&path, from_scratch)?,
        }))
    }

    pub(crate) fn agent_name(&self) -> &str {
        let planned = if self.task.run.is_some() { "run" } else { self.settings.agent() };
        self.agent.as_deref().unwrap_or(planned)
    }

    pub(crate) fn executor(&self) -> AgentSpec {
        // A model's name means nothing to an agent that stands in for another.
        let is_own = self.agent_name().eq_ignore_ascii_case(self.settings.agent().trim());
        let model = self.settings.model().filter(|_| is_own);
        AgentSpec { name: self.agent_name().into(), model: model.map(Into::into) }
    }

    pub(super) fn builds_on(&self) -> Reason {
        Reason::BuildsOn {
            parents: text::enumerate(self.unmerged.iter().map(|(parent, _)| parent)),
        }
    }

    pub(crate) fn branches(&self) -> Result<Branches<'_>> {
        Branches::new(self.cx, self.source, &self.task.id)
    }

    /// What git in a sandbox calls the commit that the work starts from.
    pub(crate) fn branch_name(&self) -> &str {
        self.target.branch().unwrap_or_else(|| self.cx.checked_out())
    }

    pub(crate) fn attempt_id(&self) -> AttemptId {
        AttemptId {
            source: self.source.name().into(),
            task: self.task.id.clone(),
            number: self.record.present_attempt(),
            candidate: self.record.progress.identity.as_ref().map(|it| it.number),
        }
    }

    /// What any of its steps is told.
    pub(crate) fn spec(&self) -> Result<StepSpec> {
        let (progress, root) = (&self.record.progress, self.cx.project().root());
        let file = self.task.path().or(self.source.plan().map(|plan| plan.path()));
        let last = progress.rework.as_ref().and_then(|rework| rework.feedback.last());
        Ok(StepSpec {
            attempt: self.attempt_id(),
            session: self.session.name.clone(),
            title: self.task.title().into(),
            file: file.map(|file| file.strip_prefix(root).unwrap_or(file).into()),
            base: self.branch_name().into(),
            branch: self.source.branch(&self.task.id),
            retries: progress.retries(),
            last_failure: last.map(|feedback| feedback.reason_for_agent()),
            spent: self.spent()?,
            settings: self.settings.for_job()?,
        })
    }

    fn spent(&self) -> Result<Vec<Usage>> {
        let (Some(began), Some(_)) =
            (self.record.progress.began, agents::task_budget(&self.settings))
        else {
            return Ok(Vec::new());
        };
        let events = self.cx.store().events(self.source.name(), self.task.id.as_str())?;
        let spent = events.into_iter().filter_map(|event| match event.kind {
            EventKind::Spent { usage, .. } if event.time >= began => Some(usage),
            _ => None,
        });
        Ok(spent.collect())
    }

    pub(crate) fn port(&self, log: &Arc<Log>) -> Arc<dyn Port> {
        Arc::new(TaskPort::new(self, log))
    }

    /// For whatever runs on this machine.
    pub(crate) fn step(&self, log: &Arc<Log>) -> Result<StepContext<'a>> {
        StepContext::new(&self.cx.machine, &self.cx.agents, self.spec()?, self.port(log))
    }

    /// Screens the changes from the tree `old` to that of `work`.
    pub(crate) fn screen(&self, old: Id, work: &Work, log: &Arc<Log>) -> Result<Screened> {
        let watch = Watch { step: self.step(log)?, start: work.start, env: &self.task.env };
        let protect = self.settings.list(&keys::PROTECT);
        screen(self.cx, old, work.tree, protect, self.may_change(log), Some(&watch))
    }

    /// How often a check runs again before its failure counts against anyone.
    fn reruns(&self, check: &Check) -> Result<u64> {
        let usual = self.settings.count(&keys::CHECK_RERUNS).saturating_mul(check.required.into());
        let is_flaky =
            usual > 0 && self.cx.store().has_flaked(self.source.name(), &check.command)?;
        Ok(if is_flaky { usual.saturating_mul(FLAKY_RERUNS) } else { usual })
    }

    pub(crate) fn with_reruns(&self, checks: Vec<Check>) -> Result<Vec<Check>> {
        checks
            .into_iter()
            .map(|check| Ok(Check { reruns: self.reruns(&check)?, ..check }))
            .collect()
    }

    /// Work with all that is needed to judge it, also in another run.
    pub(crate) fn unjudged(&self, work: Work, evidence: Evidence) -> Box<Unjudged> {
        let (flagged_gates, flags) = self.settings.check_flags();
        Box::new(Unjudged { work, evidence, flagged_gates, flags, red_gate: None })
    }

    /// Asks hooks which agent is to make the next attempt.
    pub(crate) fn ask_for_choice(&self) -> Result<Choice> {
        let progress = &self.record.progress;
        if self.task.run.is_some()
            || progress.needs_only_judging()
            || progress.open_contest().is_some()
        {
            return Ok(Choice::default());
        }
        Choice::ask(&self.step(&Arc::new(Log::discard()))?, &self.record.progress.scratch)
    }

    pub(crate) fn briefing(&self) -> Result<Briefing<'_>> {
        let done =
            self.source.plan().map(|_| self.cx.store().count(self.source.name(), Status::Done));
        Ok(Briefing {
            machine: self.cx,
            source: self.source,
            task: &self.task,
            settings: &self.settings,
            progress: &self.record.progress,
            attempt: self.attempt_id(),
            executor: self.agent_name(),
            done_in_plan: done.transpose()?.unwrap_or(0),
        })
    }

    /// `feedback` is `None` at the task's first attempt. A conversation that is `continuing` has the
    /// context and earlier feedback already.
    pub(crate) fn executor_prompt(
        &self,
        start: Id,
        feedback: Option<&[Feedback]>,
        continuing: bool,
    ) -> Result<Prompt> {
        let gates = Gates::of(self, start, self.record.progress.candidate.as_deref())?;
        let gates: Vec<_> = gates.checks().collect();
        let prompt = prompt::for_executor(&self.briefing()?, start, &gates, feedback, continuing)?;
        if let Some(agent) = &self.agent {
            self.emit(prompt.event(Role::Executor, agent));
        }
        Ok(prompt)
    }

    /// Takes the delivery lock, after which nobody can cancel the task. Returns false if a person has
    /// taken it back already.
    pub(crate) fn lock_delivery(&self) -> Result<bool> {
        self.take_delivery_lock()?;
        self.is_still_claimed()
    }

    /// The same for a task that nobody has claimed. Returns false if it has changed since it was read.
    pub(crate) fn lock_unchanged(&self) -> Result<bool> {
        self.take_delivery_lock()?;
        let stored = self.cx.store().record(self.source.name(), self.task.id.as_str())?;
        let shown = self.source.reread(&self.task).ok().flatten().map(|now| now.status);
        let is_edited =
            shown.is_some_and(|it| it == Status::Cancelled && it != self.record.mirrored);
        let is_same = |it: Record| Record { mirrored: self.record.mirrored, ..it } == self.record;
        Ok(stored.is_some_and(is_same) && !is_edited)
    }

    fn take_delivery_lock(&self) -> Result<()> {
        locked(&self.handle.delivery_lock).take();
        let (store, source, task) = (self.cx.store(), self.source.name(), self.task.id.as_str());
        let lock = store.lock(LockName::Delivery { source, task })?;
        *locked(&self.handle.delivery_lock) = Some(lock);
        Ok(())
    }

    pub(super) fn is_still_claimed(&self) -> Result<bool> {
        let (store, source, task) = (self.cx.store(), self.source.name(), self.task.id.as_str());
        // A command that takes the task back clears its owner; an edit in its source has yet to.
        let is_ours = store
            .record(source, task)?
            .is_some_and(|it| it.owner.is_some() && it.owner == self.record.owner);
        let shown = self.source.reread(&self.task).ok().flatten().map(|now| now.status);
        Ok(is_ours && shown != Some(Status::Cancelled))
    }
}
