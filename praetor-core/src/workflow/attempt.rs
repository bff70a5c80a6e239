//! One attempt: a tree and a task go in; a tree and the evidence come out.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use praetor_turn::{
    Agent, AgentError, Command, ErrorKind, Point, Recorder, Reply, Stage, Turn, async_trait,
};

use super::transcript::{Setback, TurnRunner};
use super::{ConversationDir, Job, hooks, prompt};
use crate::base::{Cannot, Error, Log, Result, files, text};
use crate::config::keys;
use crate::delivery::Context;
use crate::model::{EventKind, Feedback, Id, Layer, Role, Step, Work};
use crate::store::Made;
use crate::workflow::verdict;
use crate::workspace::confine::{End, Layout, TaskSandbox};
use crate::workspace::{Occupant, Purpose, Workspace};

/// How many of the paths that are left out of a result an event names.
const LEFT_OUT_NAMED: usize = 50;

/// What an attempt left.
pub(super) struct Evidence {
    pub(super) tree: Id,
    /// The commit that keeps `tree` under `refs/praetor/`.
    pub(super) kept: Id,
    /// Changes that could not be imported.
    pub(super) refused: Vec<String>,
    /// New paths that ignore rules kept out of `tree`.
    pub(super) left_out: Vec<String>,
    /// The agent that gave the final answer, and that answer.
    pub(super) agent: String,
    pub(super) answer: String,
    /// Set unless the agent and the hook both succeeded.
    pub(super) setback: Option<Setback>,
}

/// Wherever attempts run.
pub(super) trait Worker: Send + Sync {
    fn name(&self) -> &str;

    /// Has the task's agent work on `work.tree`. `feedback` is `None` at the task's first attempt.
    /// The inner error says why it could not begin.
    fn attempt(
        &self,
        job: &Job<'_>,
        work: &Work,
        feedback: Option<&[Feedback]>,
        log: &Log,
    ) -> Result<Result<Evidence, Feedback>>;
}

/// A session on this machine.
pub(crate) struct LocalWorker {
    pub(crate) name: String,
    /// The session's own conversation. Without one, each task has its own.
    conversation_dir: Option<ConversationDir>,
    listener: Option<Arc<dyn Recorder>>,
}

impl LocalWorker {
    pub(crate) fn new(name: String, conversation_dir: Option<ConversationDir>) -> Self {
        Self { name, conversation_dir, listener: None }
    }

    pub(super) fn heard_by(self, listener: Arc<dyn Recorder>) -> Self {
        Self { listener: Some(listener), ..self }
    }
}

impl Worker for LocalWorker {
    fn name(&self) -> &str {
        &self.name
    }

    fn attempt(
        &self,
        job: &Job<'_>,
        work: &Work,
        feedback: Option<&[Feedback]>,
        log: &Log,
    ) -> Result<Result<Evidence, Feedback>> {
        let (cx, task) = (job.cx, &job.task);
        let of_task = ConversationDir::of_task(cx.project(), job.source, &task.id);
        if feedback.is_none() || job.record.progress.stall.afresh {
            of_task.forget()?;
        }
        let conversation_dir = self.conversation_dir.as_ref().unwrap_or(&of_task);
        let agent_name = job.agent_name();
        let agent_stack = job.agent.as_deref().map(|name| job.agent_stack(name)).transpose()?;
        let continuing =
            feedback.is_some() && !conversation_dir.load(agent_name).messages().is_empty();
        if !continuing {
            job.handle.rewind(0);
        }
        let mut prompt = match prompt::for_executor(job, work.start, feedback, continuing) {
            Ok(prompt) => prompt,
            Err(error) => return Ok(Err(Feedback::new(Step::Setup, error.brief()))),
        };

        let workspace = Workspace::take(cx.project(), Purpose::Work)?;
        rescue(cx, &workspace)?;
        let hook = post_task_hook(job, &workspace, work.start)?;
        let mut programs = agent_stack
            .iter()
            .flat_map(|agent_stack| agent_stack.programs.clone())
            .collect::<Vec<_>>();
        programs.extend(hook.clone());
        let mut vars = task.env.clone();
        vars.insert("PRAETOR_TASK".into(), task.id.to_string());
        vars.insert("PRAETOR_ATTEMPT".into(), job.record.attempts.to_string());
        let layout = Layout {
            home: Some(&conversation_dir.home()),
            vars: &vars,
            programs: &programs,
            ..Layout::new(job.branch_name(), work.start, work.tree)
        };
        let site = TaskSandbox::open(cx, &workspace, &layout)?.stopped_by(&job.handle.cancel);
        let mut at = |point| hooks::at_start(job, &self.name, point, &site.sandbox, &mut prompt);
        let stopped = at(Point::Before(Stage::Start))?;
        if stopped.is_none()
            && let Some(failed) = site.set_up(cx, log)?
        {
            cx.wait(site.sandbox.stop())?;
            let feedback =
                Feedback::new(Step::Setup, format!("the setup command {}", failed.describe()));
            return Ok(Err(feedback.with_output(failed.tail).with_remedy(site.network_hint())));
        }
        let occupant = Occupant {
            source: job.source.name().into(),
            task: task.id.to_string(),
            attempt: job.record.attempts,
            start: work.start,
            supplied: site.supplied.clone(),
        };
        workspace.occupy(&occupant)?;
        let stopped = stopped.map_or_else(|| at(Point::After(Stage::Start)), |it| Ok(Some(it)))?;

        let turn_runner = TurnRunner {
            model: job.executor_model(),
            limit: job.settings.limit(&keys::ATTEMPT_TIMEOUT),
            listener: self.listener.as_deref(),
            ..TurnRunner::new(job, log, conversation_dir, &self.name, Role::Executor, agent_name)
        };
        let shell = Shell { job, site: &site, log, output: OnceLock::new() };
        let agent =
            agent_stack.as_ref().map_or(&shell as &dyn Agent, |agent_stack| &agent_stack.agent);
        let turn = || turn_runner.run(agent, &site.sandbox, Some(work.start), prompt);
        let (answer, setback) = match stopped.map_or_else(turn, |setback| Ok(Err(setback)))? {
            // An agent program's own calls home are refused too, and say nothing about the task.
            Err(Setback::Rejected(feedback)) if task.run.is_some() => {
                let feedback = feedback.with_output(shell.output.into_inner().unwrap_or_default());
                (String::new(), Some(Setback::Rejected(feedback.with_remedy(site.network_hint()))))
            }
            Err(setback) => (String::new(), Some(setback)),
            Ok(answer) => match job.unfinished_talk()? {
                Some(setback) => (answer, Some(setback)),
                None => {
                    let objection = after_answer(cx, &site, &answer, hook, log)?;
                    (answer, objection.map(Setback::Rejected))
                }
            },
        };

        let imported = site.import(cx, &workspace)?;
        let kept = keep(cx, &occupant, imported.tree)?;
        workspace.vacate()?;
        let left_out: Vec<_> = imported.ignored.iter().map(|it| it.display().to_string()).collect();
        if !left_out.is_empty() {
            let (named, paths) = (text::enumerate(&left_out), left_out.iter().take(LEFT_OUT_NAMED));
            log.line(&format!("praetor: ignored, so not part of the result: {named}"));
            let more = left_out.len().saturating_sub(LEFT_OUT_NAMED);
            job.emit(EventKind::LeftOut { paths: paths.cloned().collect(), more });
        }
        let (tree, refused, agent) = (imported.tree, imported.refused, turn_runner.speaker());
        Ok(Ok(Evidence { tree, kept, refused, left_out, agent, answer, setback }))
    }
}

/// Takes the agent at its word if it says that it failed, and else runs the post-task hook.
fn after_answer(
    cx: &Context,
    site: &TaskSandbox,
    answer: &str,
    hook: Option<PathBuf>,
    log: &Log,
) -> Result<Option<Feedback>> {
    if verdict::reported(answer) == Some(false) {
        let reason = format!("the agent reported that it failed{}", verdict::quoted(answer));
        return Ok(Some(Feedback::new(Step::Execute, reason)));
    }
    let ran = hook.map(|hook| site.run(cx, Command::new(hook), log)).transpose()?;
    Ok(ran.filter(|ran| !ran.succeeded()).map(|ran| {
        let feedback = Feedback::new(Step::Hook, format!("the hook {}", ran.describe()));
        feedback.with_output(ran.tail).with_remedy(site.network_hint())
    }))
}

/// Stands in for the agent of a task that has a `run` command.
struct Shell<'a> {
    job: &'a Job<'a>,
    site: &'a TaskSandbox,
    log: &'a Log,
    output: OnceLock<String>,
}

#[async_trait]
impl Agent for Shell<'_> {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        self.log.keep_alive(turn.meter());
        let command = Command::shell(self.job.task.run.as_deref().unwrap_or_default());
        let ran = self.site.sandbox.run(command, None, self.log, &self.job.handle.cancel).await;
        let ran = ran.map_err(|error| AgentError::new(ErrorKind::Failed, error.brief()))?;
        if ran.succeeded() {
            return Ok(Reply::default());
        }
        let kind = if ran.end == End::Cancelled { ErrorKind::Cancelled } else { ErrorKind::Failed };
        let error = AgentError::new(kind, format!("the command {}", ran.describe()));
        let _ = self.output.set(ran.tail);
        Err(error)
    }
}

/// Where the sandbox finds the `hook` program. One that the repository holds is taken from the
/// starting commit, so that the executor cannot rewrite it.
fn post_task_hook(job: &Job<'_>, workspace: &Workspace, start: Id) -> Result<Option<PathBuf>> {
    let Some(named) = job.settings.text(&keys::HOOK) else { return Ok(None) };
    let (project, objects) = (job.cx.project(), job.cx.repo()?.objects()?);
    let path: PathBuf = project.environment().expand(named, project.root()).components().collect();
    let tree = objects.tree_of(start)?;
    let contents = match path
        .strip_prefix(project.checkout())
        .ok()
        .and_then(|inside| objects.file(tree, inside))
    {
        Some(tracked) => tracked,
        None if job.settings.layer(&keys::HOOK) == Layer::Repository => {
            return Err(Error::invalid(format!("the hook `{named}` is not a committed file"))
                .with_hint("commit it, or name it in your own config.toml or with --hook"));
        }
        None if !files::is_executable(&path) => {
            return Err(Error::invalid(format!("the hook `{named}` is not an executable file"))
                .with_hint("give the path of one program, with no arguments"));
        }
        None if !path.starts_with(project.checkout()) => return Ok(Some(path)),
        None => fs::read(&path).cannot_at("read", &path)?,
    };
    let copy = workspace.fresh_folder("hook")?.join(path.file_name().unwrap_or_default());
    let written = fs::write(&copy, contents)
        .and_then(|()| fs::set_permissions(&copy, fs::Permissions::from_mode(0o555)));
    written.cannot_at("write", &copy).map(|()| Some(copy))
}

/// Puts a tree under a ref, and returns the commit that holds it.
fn keep(
    cx: &Context,
    Occupant { source, task, attempt, start, .. }: &Occupant,
    tree: Id,
) -> Result<Id> {
    let repo = cx.repo()?;
    let commit = repo.objects()?.keep_tree(
        tree,
        &[*start],
        &format!("praetor: attempt {attempt} at {task}\n"),
    )?;
    let reference = format!("refs/praetor/{source}/{task}/{attempt}-{commit:.7}");
    cx.store().note_made(Made::Ref, &reference, source, task)?;
    repo.keep(&reference, commit)?;
    let imported = EventKind::Imported { attempt: *attempt, reference, commit: commit.to_string() };
    cx.store().emit(source, Some(task), imported);
    Ok(commit)
}

/// Saves the edits that a dead process left in a workspace.
pub(crate) fn rescue(cx: &Context, workspace: &Workspace) -> Result<()> {
    let Some(occupant) = workspace.occupant() else { return workspace.vacate() };
    let save = || {
        let repo = cx.repo()?;
        let trusted = repo.objects()?.tree_of(occupant.start)?;
        let tree = workspace.mirror().import(repo, trusted, &occupant.supplied, &cx.settings)?.tree;
        (tree != trusted).then(|| keep(cx, &occupant, tree)).transpose()
    };
    let place = match save() {
        Ok(kept) => kept.map(|commit| format!("commit {commit:.10}")),
        Err(error) if error.kind() != crate::base::ErrorKind::Host => return Err(error),
        Err(error) => {
            let aside =
                cx.project().state(format!("rescued-{}-{}", occupant.task, uuid::Uuid::new_v4()));
            fs::rename(workspace.mirror().folder, &aside).cannot_at("create", &aside)?;
            Some(format!("{}, since they could not be imported ({error})", aside.display()))
        }
    };
    if let Some(place) = place {
        let message =
            format!("the edits of interrupted attempt {} are saved in {place}", occupant.attempt);
        cx.store().notice(&occupant.source, Some(&occupant.task), message);
    }
    workspace.vacate()
}
