//! One attempt: a tree and a task go in; a tree and the evidence come out.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use praetor_turn::{Agent, AgentError, Command, ErrorKind, Point, Reply, Stage, Turn, async_trait};

use super::guidance::{self, TurnGuidance};
use super::tool_servers::{self, Surroundings, ToolServers};
use super::turn::{TurnEnd, TurnRunner};
use super::{ConversationDir, StepContext, hooks, rescue, verdict};
use crate::agents::AgentStack;
use crate::base::{Cannot, Error, Log, Result, files, locked, text};
use crate::config::keys;
use crate::model::{
    AttemptOutcome, AttemptSpec, Check, EventKind, Evidence, Feedback, Id, Layer, Performer,
    Reason, Role, Setback, Step, Talk, Work,
};
use crate::workspace::confine::{End, Layout, TaskSandbox};
use crate::workspace::{Imported, Machine, Occupant, Purpose, Workspace};

/// How many of the paths that are left out of a result an event names.
const LEFT_OUT_NAMED: usize = 50;

pub(super) fn run(step: &StepContext<'_>, spec: &AttemptSpec) -> Result<AttemptOutcome> {
    let (machine, log, work, id) = (step.machine, step.log(), &spec.work, &step.spec.attempt);
    let own = || ConversationDir::of_spec(machine.project(), spec);
    let conversation_dir = step.brought.as_ref().map_or_else(own, |it| it.conversation_dir.clone());
    let (agent, command) = match &spec.performer {
        Performer::Agent(agent) => (Some(agent), None),
        Performer::Command(command) => (None, Some(command.as_str())),
    };
    let agent_stack = agent.map(|agent| step.agent_stack(&agent.name)).transpose()?;
    let wanted_servers = tool_servers::wanted(machine, spec)?;
    let talk = Arc::new(Mutex::new(Talk { heard: spec.heard, question: None }));
    let unbegun = |reason| {
        let (setback, talk) = (Some(Setback::Paused(reason)), locked(&talk).clone());
        Ok(AttemptOutcome { evidence: None, setback, unready: None, talk })
    };
    if let Some(reason) = tool_servers::known_fault(step, spec, &wanted_servers)? {
        return unbegun(reason);
    }

    let workspace = Workspace::take(machine.project(), Purpose::Work)?;
    rescue(machine, &workspace, step.port.keeper())?;
    let hook = post_task_hook(step, &workspace, work.start)?;
    let mut programs = agent_stack.as_ref().map(|stack| stack.programs.clone()).unwrap_or_default();
    programs.extend(hook.clone());
    programs.extend(tool_servers::programs(&wanted_servers));
    let vars = step.task_vars(&spec.env);
    let has_new_home = files::list(&conversation_dir.home()).is_empty();
    let load = |stack: &AgentStack| TurnGuidance::load(machine, spec.trusted, &stack.conventions);
    let mut guidance = agent_stack.as_ref().map(load).transpose()?.unwrap_or_default();
    let mut prompt = spec.prompt.clone();
    let shown =
        guidance.shown_tree(machine.repo()?, spec.trusted, work, Role::Executor, &mut prompt)?;
    let layout = Layout {
        home: Some(&conversation_dir.home()),
        vars: &vars,
        programs: &programs,
        ..Layout::new(&step.spec.base, work.start, shown)
    };
    let mut sandbox = step.sandbox(&workspace, &layout)?;
    let unready = |check, feedback| {
        machine.wait(sandbox.confined.stop())?;
        let (setback, talk) = (Some(Setback::Fatal(feedback)), locked(&talk).clone());
        Ok(AttemptOutcome { evidence: None, setback, unready: Some(check), talk })
    };
    if let Some(down) = sandbox.service_down.as_ref().filter(|_| !spec.may_lack_services) {
        let feedback = Feedback::new(Step::Setup, down.reason.clone());
        return unready(Check::services(), feedback.with_output(down.log.clone()));
    }
    let mut at =
        |point, sandbox: &TaskSandbox| hooks::at_start(step, point, &sandbox.confined, &mut prompt);
    let mut setback = at(Point::Before(Stage::Start), &sandbox)?;
    if setback.is_none()
        && let Some(failed) = sandbox.set_up(machine, log)?
    {
        let feedback =
            Feedback::new(Step::Setup, format!("the setup command {}", failed.describe()));
        let feedback = feedback.with_hint(sandbox.hint(machine, &failed.tail));
        return unready(Check::setup(), feedback.with_output(failed.excerpt));
    }
    let wanted_servers = if setback.is_none() { &wanted_servers[..] } else { &[] };
    let around = Surroundings { workspace: &workspace, sandbox: &sandbox, shown, has_new_home };
    let servers = ToolServers::start(step, spec, around, wanted_servers)?;
    // With no work to go on from, the task starts next from the base as it is by then.
    if let Some(reason @ Reason::ToolServerBroken { .. }) = &servers.wait {
        servers.stop(step)?;
        machine.wait(sandbox.confined.stop())?;
        return unbegun(reason.clone());
    }
    setback = setback.or(servers.wait.clone().map(Setback::Paused));
    servers.name_tools_for_subagents(&mut guidance);
    workspace.occupy(&Occupant {
        source: id.source.clone(),
        task: id.task.to_string(),
        attempt: id.number,
        start: work.start,
        supplied: sandbox.supplied.clone(),
        set_aside: Some((shown, work.tree)),
        footprint: servers.footprint.storable(),
    })?;
    if setback.is_none() {
        setback = at(Point::After(Stage::Start), &sandbox)?;
    }

    let turn = TurnRunner {
        model: agent.and_then(|agent| agent.model.as_deref()),
        limit: step.settings.limit(&keys::ATTEMPT_TIMEOUT),
        listener: step.port.listener(),
        guidance: Some(&guidance),
        executor: Some((spec, &talk)),
        servers: Some(&servers),
        ..TurnRunner::new(
            step,
            &conversation_dir,
            Role::Executor,
            agent.map_or("run", |it| &it.name),
        )
    };
    let shell = Shell {
        step,
        command: command.unwrap_or_default(),
        sandbox: &sandbox,
        output: OnceLock::new(),
    };
    let performer = agent_stack.as_ref().map_or(&shell as &dyn Agent, |stack| &stack.agent);
    let end = match setback {
        Some(setback) => TurnEnd::Stopped(setback),
        None => {
            turn.run(performer, &sandbox.confined, Some(work.start), prompt + &servers.briefing)?
        }
    };
    servers.stop(step)?;
    let (answer, mut setback) = match end {
        TurnEnd::Stopped(Setback::Rejected(feedback)) if command.is_some() => {
            let output = shell.output.into_inner().unwrap_or_default();
            let feedback = feedback.with_hint(sandbox.hint(machine, &output)).with_output(output);
            (String::new(), Some(Setback::Rejected(feedback)))
        }
        TurnEnd::Stopped(setback) => {
            let lost = setback.objection().map_or(Ok(None), |_| servers.lost(step))?;
            (String::new(), Some(lost.map_or(setback, Setback::Paused)))
        }
        TurnEnd::Answered(answer) => {
            // An agent that says that it is done has not missed a server.
            let is_done = verdict::reported(&answer) == Some(true);
            let wait = match unfinished_talk(step, &talk)? {
                None if !is_done => servers.lost(step)?,
                other => other,
            };
            let setback = match wait {
                Some(reason) => Some(Setback::Paused(reason)),
                None => after_answer(machine, &sandbox, &answer, hook, log)?.map(Setback::Rejected),
            };
            (answer, setback)
        }
    };

    let of_servers = servers.leave_out_their_files(step, spec, &workspace, &mut sandbox)?;
    let mut imported = step.save(|| sandbox.import(machine, &workspace))?;
    put_back(step, (shown, work), &mut imported, &mut setback)?;
    let kept = step.save(|| step.port.keeper().keep(id, work.start, imported.tree))?;
    step.save(|| workspace.vacate())?;
    let left_out = [report_left_out(step, &imported.ignored), of_servers].concat();
    let (tree, refused, agent) = (imported.tree, imported.refused, turn.speaker());
    let evidence =
        Some(Evidence { tree, kept, refused, left_out, agent, answer, reports_result: None });
    Ok(AttemptOutcome { evidence, setback, unready: None, talk: locked(&talk).clone() })
}

/// Returns to the imported tree what was set aside. The copies are praetor's doing, so the first
/// conflict with them costs the task nothing.
fn put_back(
    step: &StepContext<'_>,
    (shown, work): (Id, &Work),
    imported: &mut Imported,
    setback: &mut Option<Setback>,
) -> Result<()> {
    let (repo, left) = (step.machine.repo()?, imported.tree);
    let start = repo.objects()?.tree_of(work.start)?;
    let joined = step.save(|| guidance::put_back(repo, (shown, work.tree), start, left))?;
    let named = |paths: &[PathBuf]| text::enumerate(paths.iter().map(|path| path.display()));
    imported.tree = joined.tree;
    if !joined.undone.is_empty() {
        step.notice(format!("the agent has undone its change to {}", named(&joined.undone)));
    }
    if joined.can_ask {
        let reason = Reason::CopyConflicts { files: named(&joined.conflicts) };
        step.notice(reason.to_string());
        setback.get_or_insert(Setback::Paused(reason));
    }
    imported.refused.extend(joined.conflicts.iter().map(|path| {
        format!("your edit of {} conflicts with its unmerged version", path.display())
    }));
    Ok(())
}

/// The attempt that repeats `last`. An agent goes on from what it left, and a command starts over.
pub(crate) fn repeated(spec: &AttemptSpec, last: Option<&AttemptOutcome>) -> AttemptSpec {
    let mut spec = spec.clone();
    if let (Performer::Agent(_), Some(left)) =
        (&spec.performer, last.and_then(|last| last.evidence.as_ref()))
    {
        spec.work.tree = left.tree;
    }
    spec
}

/// Why the agent needs another turn, though it has ended this one well.
fn unfinished_talk(step: &StepContext<'_>, talk: &Mutex<Talk>) -> Result<Option<Reason>> {
    let Talk { heard, question } = locked(talk).clone();
    Ok(match question {
        Some(question) => Some(Reason::Question { question }),
        None => (step.port.messages()?.len() > heard).then_some(Reason::UnheardMessage),
    })
}

/// Names the new paths that ignore rules keep out of the result, and returns them.
fn report_left_out(step: &StepContext<'_>, ignored: &[PathBuf]) -> Vec<String> {
    let left_out: Vec<_> = ignored.iter().map(|path| path.display().to_string()).collect();
    if !left_out.is_empty() {
        let named = text::enumerate(&left_out);
        step.log().line(&format!("praetor: ignored, so not part of the result: {named}"));
        let paths = left_out.iter().take(LEFT_OUT_NAMED).cloned().collect();
        step.emit(EventKind::LeftOut {
            paths,
            more: left_out.len().saturating_sub(LEFT_OUT_NAMED),
        });
    }
    left_out
}

/// Takes the agent at its word if it says that it failed, and else runs the post-task hook.
fn after_answer(
    machine: &Machine,
    sandbox: &TaskSandbox,
    answer: &str,
    hook: Option<PathBuf>,
    log: &Log,
) -> Result<Option<Feedback>> {
    if verdict::reported(answer) == Some(false) {
        let reason = format!("the agent reported that it failed{}", verdict::quoted(answer));
        return Ok(Some(
            Feedback::new(Step::Execute, reason).with_hint(sandbox.hint(machine, answer)),
        ));
    }
    let ran = hook.map(|hook| sandbox.run(machine, Command::new(hook), log)).transpose()?;
    Ok(ran.filter(|ran| !ran.succeeded()).map(|ran| {
        let feedback = Feedback::new(Step::Hook, format!("the hook {}", ran.describe()));
        feedback.with_hint(sandbox.hint(machine, &ran.tail)).with_output(ran.excerpt)
    }))
}

/// Stands in for the agent of a task that has a `run` command.
struct Shell<'a> {
    step: &'a StepContext<'a>,
    command: &'a str,
    sandbox: &'a TaskSandbox,
    output: OnceLock<String>,
}

#[async_trait]
impl Agent for Shell<'_> {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let log = self.step.log();
        log.keep_alive(turn.meter());
        let command = Command::shell(self.command);
        let ran = self.sandbox.confined.run(command, None, log, self.step.port.cancel()).await;
        let ran = ran.map_err(|error| AgentError::new(ErrorKind::Failed, error.brief()))?;
        if ran.succeeded() {
            return Ok(Reply::default());
        }
        let kind = if ran.end == End::Cancelled { ErrorKind::Cancelled } else { ErrorKind::Failed };
        let error = AgentError::new(kind, format!("the command {}", ran.describe()));
        let _ = self.output.set(ran.excerpt);
        Err(error)
    }
}

fn hook_path(machine: &Machine, named: &str) -> PathBuf {
    let project = machine.project();
    project.environment().expand(named, project.root()).components().collect()
}

/// The contents of the `hook` program, if the commit `start` holds it.
pub(crate) fn committed_hook(machine: &Machine, named: &str, start: Id) -> Result<Option<Vec<u8>>> {
    let (path, objects) = (hook_path(machine, named), machine.repo()?.objects()?);
    let (tree, inside) = (objects.tree_of(start)?, path.strip_prefix(machine.project().checkout()));
    Ok(inside.ok().and_then(|inside| objects.file(tree, inside)))
}

/// Where the sandbox finds the `hook` program. One that the repository holds is taken from the
/// starting commit, so that the executor cannot rewrite it.
fn post_task_hook(
    step: &StepContext<'_>,
    workspace: &Workspace,
    start: Id,
) -> Result<Option<PathBuf>> {
    let Some(named) = step.settings.text(&keys::HOOK) else { return Ok(None) };
    let project = step.machine.project();
    let path = hook_path(step.machine, named);
    let contents = match committed_hook(step.machine, named, start)? {
        Some(tracked) => tracked,
        // Neither a clone nor a job may have a program of this machine shown to its sandbox.
        None if step.settings.layer(&keys::HOOK) == Layer::Repository || project.is_replica() => {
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
