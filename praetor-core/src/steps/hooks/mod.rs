//! Runs hooks at the steps of a task's life, each in a sandbox around the tree that it is about.

mod dry_run;
mod ending;

pub(crate) use dry_run::{DryRunJournal, dry_run};
pub(crate) use ending::{Ending, Watched, at_end};

use std::sync::Arc;

use praetor_turn::{HookContext, Hooks, Journal, Launcher, MemoryJournal, Point, Subject, Urgency};
use serde_json::Value;

use crate::agents::Hooking;
use crate::base::{Error, Result, digest};
use crate::config::{Settings, keys};
use crate::model::{Feedback, Id, Reason, Role, Setback, Step, Work};
use crate::steps::StepContext;
use crate::workspace::confine::{Layout, TaskSandbox};
use crate::workspace::{Purpose, Workspace};

/// What hooks made of a step: the reason for which one failed it, or else any for holding it.
type Ruling = Result<Option<String>, String>;

/// One session's hooks, at work on one task.
pub(super) struct HookRunner<'a> {
    step: &'a StepContext<'a>,
    pub(super) hooks: Arc<dyn Hooks>,
    pub(super) journal: Arc<dyn Journal>,
    subject: Subject,
}

impl<'a> HookRunner<'a> {
    pub(super) fn of(step: &'a StepContext<'a>) -> Option<Self> {
        let (id, session) = (&step.spec.attempt, &step.spec.session);
        let hooks = step.agents.registry.hooks.of(&id.source, session, id.task.as_str())?;
        Some(Self { step, hooks, journal: step.port.journal(), subject: step.subject() })
    }

    /// With hooks of the latest edition that belong to no session, and a journal of the caller's.
    fn fresh(step: &'a StepContext<'a>, journal: Arc<dyn Journal>) -> Option<Self> {
        let hooks = step.agents.registry.hooks.fresh()?.into();
        Some(Self { step, hooks, journal, subject: step.subject() })
    }

    fn context(&self, point: Point) -> HookContext<'_> {
        let mut context = HookContext::new(point, &self.subject, &*self.journal);
        context.failure = self.step.spec.last_failure.clone();
        context
    }

    /// Runs the hooks at the context's point, if there are any.
    fn run(&self, context: &mut HookContext<'_>) -> Ruling {
        if !self.hooks.watches(&context.point) {
            return Ok(None);
        }
        let machine = self.step.machine;
        machine.wait(async {
            tokio::select! {
                ran = self.hooks.run(context) => ran.map_err(|error| error.message),
                () = self.step.port.cancel().reached(Urgency::NextPhase) => Err("the hook was cancelled".into()),
            }
        })?;
        Ok(context.objection.take())
    }

    /// Lends `work` the host, if the user allows effects there.
    fn with_host<T>(&self, work: impl FnOnce(Option<&dyn Launcher>) -> T) -> Result<T> {
        let machine = self.step.machine;
        let allowed = machine.settings.is_on(&keys::SCRIPT_HOST_EFFECTS);
        let host = allowed.then(|| machine.host(machine.project().root().to_owned()));
        let value = work(host.as_ref().map(|host| host as _));
        host.map_or(Ok(()), |host| machine.wait(host.stop())).map(|()| value)
    }

    /// Lends `work` a sandbox around a tree, in a workspace whose changes are thrown away.
    fn on_tree<T>(
        &self,
        (start, tree): (Id, Id),
        work: impl FnOnce(&TaskSandbox, Option<&dyn Launcher>) -> Result<T>,
    ) -> Result<T> {
        let (step, machine) = (self.step, self.step.machine);
        let workspace = Workspace::take(machine.project(), Purpose::Check)?;
        // As with a gate, a task's variables must not be able to switch a hook off.
        let layout = Layout::new(&step.spec.base, start, tree);
        let sandbox = step.sandbox(&workspace, &layout)?;
        let value = self.with_host(|host| work(&sandbox, host));
        machine.wait(sandbox.confined.stop()).and(value?)
    }

    fn changed(&self, (start, tree): (Id, Id)) -> Result<Vec<String>> {
        let objects = self.step.machine.repo()?.objects()?;
        let changes = objects.changes(objects.tree_of(start)?, tree)?;
        Ok(changes.iter().map(|change| change.path.to_string_lossy().into_owned()).collect())
    }

    /// The prompt that a role's builder makes of `standard`.
    pub(super) fn prompt(
        &self,
        role: Role,
        standard: String,
        sandbox: Option<&dyn Launcher>,
    ) -> Result<String, String> {
        let mut context = self.context(Point::Prompt(role.to_string()));
        // A reviewer's prompt holds the result, and another result is another occasion.
        if role != Role::Executor {
            context.place += &format!(", {:.16}", digest(standard.as_bytes()));
        }
        (context.sandbox, context.prompt) = (sandbox, Some(standard));
        self.run(&mut context).map(|_| context.prompt.unwrap_or_default())
    }
}

/// Runs the hooks before or after an attempt's set-up, in its own sandbox.
pub(super) fn at_start(
    step: &StepContext<'_>,
    point: Point,
    sandbox: &dyn Launcher,
    prompt: &mut String,
) -> Result<Option<Setback>> {
    let Some(hook_runner) = HookRunner::of(step) else { return Ok(None) };
    let ruling = hook_runner.with_host(|host| {
        let mut context = hook_runner.context(point);
        (context.sandbox, context.host) = (Some(sandbox), host);
        context.prompt = Some(std::mem::take(prompt));
        let ruling = hook_runner.run(&mut context);
        *prompt = context.prompt.unwrap_or_default();
        ruling
    })?;
    Ok(match ruling {
        Ok(hold) => hold.map(|reason| Setback::Postponed(Reason::HeldByHook { objection: reason })),
        Err(reason) => Some(Setback::Rejected(Feedback::new(Step::Hook, reason))),
    })
}

/// Runs the hooks at some points on a result. Their holds join `held`; a failure is returned.
pub(crate) fn on_result(
    step: &StepContext<'_>,
    points: &[Point],
    &Work { start, tree, .. }: &Work,
    held: &mut Vec<String>,
) -> Result<Option<Feedback>> {
    let watches = |it: &HookRunner<'_>| points.iter().any(|point| it.hooks.watches(point));
    let Some(hook_runner) = HookRunner::of(step).filter(watches) else { return Ok(None) };
    let changed = hook_runner.changed((start, tree))?;
    let failure = hook_runner.on_tree((start, tree), |sandbox, host| {
        if let Some(failed) = sandbox.set_up(step.machine, step.log())? {
            return Ok(Some(format!("the setup command {} on the result", failed.describe())));
        }
        for point in points {
            let mut context = hook_runner.context(point.clone());
            // What a hook found on one tree says nothing about another.
            context.place = format!("{point}, tree {tree}");
            (context.sandbox, context.host) = (Some(&sandbox.confined as _), host);
            context.changed = Some(changed.clone());
            match hook_runner.run(&mut context) {
                Ok(hold) => {
                    let hold = hold.map(|reason| format!("was stopped by a hook: {reason}"));
                    held.extend(hold.filter(|hold| !held.contains(hold)));
                }
                Err(reason) => return Ok(Some(reason)),
            }
        }
        Ok(None)
    })?;
    Ok(failure.map(|reason| Feedback::new(Step::Hook, reason)))
}

/// The agent and the model that hooks want for a task's next attempt.
#[derive(Clone, Default)]
pub(crate) struct Choice {
    pub(crate) agent: Option<String>,
    model: Option<String>,
}

impl Choice {
    pub(crate) fn is_made_by(hooks: &Hooking) -> bool {
        hooks.fresh().is_some_and(|hooks| hooks.watches(&Point::Agent))
    }

    /// `scratch` is what hooks keep for the task. They cannot change it here.
    pub(crate) fn ask(step: &StepContext<'_>, scratch: &Value) -> Result<Self> {
        let journal = Arc::new(MemoryJournal::default());
        journal.set_scratch(scratch.clone());
        let Some(hook_runner) = HookRunner::fresh(step, journal.clone()) else {
            return Ok(Self::default());
        };
        let mut context = hook_runner.context(Point::Agent);
        let ruling = hook_runner.run(&mut context);
        for line in journal.said() {
            step.notice(format!("hooks: {line}"));
        }
        ruling.map_err(Error::usage)?;
        Ok(Self { agent: context.agent, model: context.model })
    }

    /// The model of the settings goes with their agent, and with no other.
    pub(crate) fn apply(&self, settings: &mut Settings) -> Result<()> {
        let Some(model) = &self.model else { return Ok(()) };
        let agent = self.agent.as_deref().unwrap_or(settings.agent()).to_owned();
        settings.set(keys::AGENT.name, &agent)?;
        settings.set(keys::MODEL.name, model)
    }
}
