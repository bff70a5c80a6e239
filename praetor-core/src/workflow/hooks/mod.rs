//! Runs hooks at the steps of a task's life, each in a sandbox around the tree that it is about.

mod completion;
mod dry_run;
mod journal;

use std::sync::Arc;

use praetor_turn::{
    HookContext, Hooks, Journal, Launcher, MemoryJournal, Point, Stage, Subject, Urgency,
};

use super::Job;
use super::transcript::Setback;
use crate::base::{Error, Log, Result, digest};
use crate::config::keys;
use crate::delivery::Context;
use crate::model::{Feedback, Id, Role, Step, Work};
use crate::workspace::confine::{Layout, TaskSandbox};
use crate::workspace::{Purpose, Workspace};

pub(super) use completion::{CompletionHooks, is_watched as watches_ending};
pub use dry_run::DryRun;
pub(crate) use dry_run::dry_run;
pub(crate) use journal::Journals;

/// What hooks call the session of a step that has none: delivery, and what comes after.
const NO_SESSION: &str = "runtime";

/// What hooks made of a step: the reason for which one failed it, or else any for holding it.
type Ruling = Result<Option<String>, String>;

/// One session's hooks, at work on one task.
pub(super) struct HookRunner<'a> {
    job: &'a Job<'a>,
    pub(super) hooks: Arc<dyn Hooks>,
    pub(super) journal: Arc<dyn Journal>,
    subject: Subject,
}

impl<'a> HookRunner<'a> {
    pub(super) fn of(job: &'a Job<'a>, session: &str) -> Option<Self> {
        let hooks =
            job.cx.shared.registry.hooks.of(job.source.name(), session, job.task.id.as_str())?;
        Some(Self { job, hooks, journal: job.cx.journals.open(job), subject: job.subject(session) })
    }

    fn context(&self, point: Point) -> HookContext<'_> {
        let mut context = HookContext::new(point, &self.subject, &*self.journal);
        let rework = self.job.record.progress.rework.as_ref();
        context.failure = rework.and_then(|it| Some(it.feedback.last()?.reason.clone()));
        context
    }

    /// Runs the hooks at the context's point, if there are any.
    fn run(&self, context: &mut HookContext<'_>) -> Ruling {
        if !self.hooks.watches(&context.point) {
            return Ok(None);
        }
        let cx = self.job.cx;
        cx.wait(async {
            tokio::select! {
                ran = self.hooks.run(context) => ran.map_err(|error| error.message),
                () = cx.cancel.reached(Urgency::NextPhase) => Err("the hook was cancelled".into()),
            }
        })?;
        Ok(context.objection.take())
    }

    /// Lends `work` the host, if the user allows effects there.
    fn with_host<T>(&self, work: impl FnOnce(Option<&dyn Launcher>) -> T) -> Result<T> {
        let cx = self.job.cx;
        let allowed = cx.settings.is_on(&keys::SCRIPT_HOST_EFFECTS);
        let host = allowed.then(|| cx.host(cx.project().root().to_owned()));
        let value = work(host.as_ref().map(|host| host as _));
        host.map_or(Ok(()), |host| cx.wait(host.stop())).map(|()| value)
    }

    /// Lends `work` a sandbox around a tree, in a workspace whose changes are thrown away.
    fn on_tree<T>(
        &self,
        (start, tree): (Id, Id),
        work: impl FnOnce(&TaskSandbox, Option<&dyn Launcher>) -> Result<T>,
    ) -> Result<T> {
        let (job, cx) = (self.job, self.job.cx);
        let workspace = Workspace::take(cx.project(), Purpose::Check)?;
        // As with a gate, a task's variables must not be able to switch a hook off.
        let layout = Layout::new(job.branch_name(), start, tree);
        let site = TaskSandbox::open(cx, &workspace, &layout)?.stopped_by(&self.job.handle.cancel);
        let value = self.with_host(|host| work(&site, host));
        cx.wait(site.sandbox.stop()).and(value?)
    }

    fn changed(&self, (start, tree): (Id, Id)) -> Result<Vec<String>> {
        let objects = self.job.cx.repo()?.objects()?;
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
    job: &Job<'_>,
    session: &str,
    point: Point,
    sandbox: &dyn Launcher,
    prompt: &mut String,
) -> Result<Option<Setback>> {
    let Some(hook_runner) = HookRunner::of(job, session) else { return Ok(None) };
    let ruling = hook_runner.with_host(|host| {
        let mut context = hook_runner.context(point);
        (context.sandbox, context.host) = (Some(sandbox), host);
        context.prompt = Some(std::mem::take(prompt));
        let ruling = hook_runner.run(&mut context);
        *prompt = context.prompt.unwrap_or_default();
        ruling
    })?;
    Ok(match ruling {
        Ok(hold) => hold.map(|reason| Setback::Held(format!("held by a hook: {reason}"))),
        Err(reason) => Some(Setback::Rejected(Feedback::new(Step::Hook, reason))),
    })
}

/// Runs the hooks at some points on a result. Their holds join `held`; a failure is returned.
pub(super) fn on_result(
    job: &Job<'_>,
    session: &str,
    points: &[Point],
    &Work { start, tree, .. }: &Work,
    held: &mut Vec<String>,
    log: &Log,
) -> Result<Option<Feedback>> {
    let watches = |it: &HookRunner<'_>| points.iter().any(|point| it.hooks.watches(point));
    let Some(hook_runner) = HookRunner::of(job, session).filter(watches) else { return Ok(None) };
    let changed = hook_runner.changed((start, tree))?;
    let failure = hook_runner.on_tree((start, tree), |site, host| {
        if let Some(failed) = site.set_up(job.cx, log)? {
            return Ok(Some(format!("the setup command {} on the result", failed.describe())));
        }
        for point in points {
            let mut context = hook_runner.context(point.clone());
            // What a hook found on one tree says nothing about another.
            context.place = format!("{point}, tree {tree}");
            (context.sandbox, context.host) = (Some(&site.sandbox as _), host);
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

/// The last word before a result lands or is applied. Holds join `held`; a failure is returned.
pub(crate) fn before_delivery(
    job: &Job<'_>,
    work: &Work,
    held: &mut Vec<String>,
) -> Result<Option<Feedback>> {
    let points = [Stage::Merge, Stage::Done].map(Point::Before);
    on_result(job, NO_SESSION, &points, work, held, &job.log(false)?)
}

/// The agent and the model that hooks want for a task's next attempt.
#[derive(Clone, Default)]
pub(super) struct Choice {
    pub(super) agent: Option<String>,
    model: Option<String>,
}

impl Choice {
    pub(super) fn is_made_by_hooks(cx: &Context) -> bool {
        cx.shared.registry.hooks.fresh().is_some_and(|hooks| hooks.watches(&Point::Agent))
    }

    pub(super) fn ask(job: &Job<'_>) -> Result<Self> {
        let hooks = job.task.run.is_none().then(|| job.cx.shared.registry.hooks.fresh()).flatten();
        let Some(hooks) = hooks else { return Ok(Self::default()) };
        let journal = Arc::new(MemoryJournal::default());
        journal.set_scratch(job.record.progress.scratch.clone());
        let (hooks, subject) = (hooks.into(), job.subject(NO_SESSION));
        let hook_runner = HookRunner { job, hooks, journal: journal.clone(), subject };
        let mut context = hook_runner.context(Point::Agent);
        let ruling = hook_runner.run(&mut context);
        journal.said().into_iter().for_each(|line| job.notice(format!("hooks: {line}")));
        ruling.map_err(Error::usage)?;
        Ok(Self { agent: context.agent, model: context.model })
    }

    /// The model of the settings goes with their agent, and with no other.
    pub(super) fn apply(&self, job: &mut Job<'_>) -> Result<()> {
        let Some(model) = &self.model else { return Ok(()) };
        let agent = self.agent.as_deref().unwrap_or(job.settings.agent()).to_owned();
        job.settings.set(keys::AGENT.name, &agent)?;
        job.settings.set(keys::MODEL.name, model)
    }
}
