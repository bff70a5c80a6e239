//! What comes before and after dispatching: locks, recovery, early refusals and tidying up.

use std::collections::HashSet;
use std::sync::Arc;

use praetor_graph::Key;
use praetor_turn::Urgency;

use super::attempt::{self, LocalWorker};
use super::dispatcher::{self, Scope};
use super::{Job, checks, reopen, review};
use crate::agents;
use crate::base::{Error, ErrorKind, Lock, Result};
use crate::board::Board;
use crate::config::keys;
use crate::delivery::{self, Context};
use crate::model::{EventKind, Halt, Id, Layer, Limits, Record, Runner, Status, Target};
use crate::reports::{Summary, describe_all};
use crate::sources::Source;
use crate::store::{Held, LockName};
use crate::workspace::{Workspace, confine};

/// Takes the tasks in `scope` as far as they can go. With a `seat`, that is the only session.
pub(crate) fn dispatch(
    cx: &Context,
    source: &Source,
    scope: Scope,
    worker: Option<Arc<LocalWorker>>,
) -> Result<Summary> {
    let (shared, project) = (&*cx.shared, cx.project());
    let is_run = !matches!(scope, Scope::Merge { .. }) && worker.is_none();
    let target = match &scope {
        Scope::Pending | Scope::Loop { .. } => default_target(cx)?,
        // Results for the checkout need no base branch, and there may be none.
        Scope::Merge { .. } => cx.base().map_or_else(
            |error| {
                if cx.settings.is_set(keys::BASE_BRANCH.name) {
                    Err(error)
                } else {
                    Ok(Target::Checkout)
                }
            },
            |base| Ok(Target::Branch(base)),
        )?,
    };
    project.create_state()?;
    project.create_folder()?;
    let _runner = is_run.then(|| take_runner_lock(cx, source)).transpose()?;
    if worker.is_none() {
        match shared.store.verify() {
            Err(error) if error.kind() == ErrorKind::Damaged => shared.store.restore_and_say()?,
            other => other?,
        }
    }
    let mut board = match scope {
        // The dispatcher reports the faults.
        Scope::Loop { .. } => Board::load_sound(shared, source)?.0,
        _ => Board::load(shared, source)?,
    };
    let owner = uuid::Uuid::new_v4().to_string();
    let _alive = cx.store().lock(LockName::Owner(&owner))?;
    recover(cx, &mut board, &target)?;
    cx.agents.open_budgets(source)?;
    if let (Some(plan), true) = (source.plan(), is_run) {
        Error::gather(plan.gates(&shared.settings).filter_map(Result::err))?;
        plan.enlist(project)?;
        reopen::retry_failed(cx, &mut board)?;
    }
    preflight(cx, &board, &scope)?;
    let entries = board.graph.keys().map(|key| board.entry(key));
    let results =
        entries.filter_map(|it| Some((&it.task.id, it.record.progress.candidate.as_deref()?)));
    checks::require_known_drops(cx, source, || revision(cx, &target), results)?;

    let chosen = match &scope {
        Scope::Merge(order) => Some(order.results.keys().cloned().collect::<HashSet<_>>()),
        Scope::Pending | Scope::Loop { .. } => None,
    };
    if is_run {
        let (process, limits) = (std::process::id(), limits(cx, source));
        let runner = Runner {
            id: owner.clone(),
            sessions: cx.settings.count(&keys::MAX_PARALLEL),
            sandbox: cx.settings.text(&keys::SANDBOX).unwrap_or_default().into(),
            revision: revision(cx, &target).map(|commit| commit.to_string()),
        };
        shared.store.emit(source.name(), None, EventKind::RunStarted { process, limits, runner });
        shared.store.snapshot()?;
    }
    let takes_snapshot = worker.is_none();
    let (mut board, halted) = dispatcher::drive(cx, board, scope, &owner, target.clone(), worker)?;
    for key in board.graph.keys() {
        let state = board.entry(key).state();
        board.graph.set(key, state);
    }
    let mut tasks = describe_all(&board, &cx.settings);
    tasks.retain(|task| chosen.as_ref().is_none_or(|ids| ids.contains(&task.id)));
    let interrupted = cx.cancel.is(Urgency::Drain) && !matches!(halted, Some((Halt::TimeLimit, _)));
    let summary = Summary { tasks, interrupted, halted };
    if is_run {
        shared.store.emit(
            source.name(),
            None,
            EventKind::RunFinished { outcome: summary.stored_outcome() },
        );
        // They can be made again, and the run's work stands without them.
        crate::compat::write_run_files(cx, source)
            .unwrap_or_else(|error| shared.store.notice(source.name(), None, error.brief()));
    }
    if takes_snapshot {
        shared.store.snapshot()?;
    }
    match delivery::push(cx, source, &target) {
        Ok(()) => Ok(summary),
        Err(error) => Err(error.attach(summary)),
    }
}

/// The last commit of what a new task would start from.
pub(super) fn revision(cx: &Context, target: &Target) -> Option<Id> {
    let git = cx.repo().ok()?.git()?;
    match target {
        Target::Branch(base) => git.base(base).ok().map(|branch| branch.tip),
        Target::Checkout => git.head().ok()?,
    }
}

fn limits(cx: &Context, source: &Source) -> Limits {
    let (settings, whole) =
        (&cx.settings, source.plan().map_or(keys::RUN_DOLLARS, |_| keys::PLAN_DOLLARS));
    let required = settings.gates().iter().filter(|gate| gate.required);
    Limits {
        required_gates: required.map(|gate| gate.name.clone()).collect(),
        plan_dollars: settings.number(&whole),
        task_dollars: settings.number(&keys::TASK_DOLLARS),
        enforced: settings.is_on(&keys::BUDGET_ENFORCE),
    }
}

/// Where the settings send a new task's result.
pub(crate) fn default_target(cx: &Context) -> Result<Target> {
    let settings = &cx.settings;
    let in_place = match settings.text(&keys::ISOLATION) {
        Some("off") => true,
        Some("worktree") => false,
        _ => settings.count(&keys::MAX_PARALLEL) == 1,
    };
    if !in_place {
        return cx.base().map(Target::Branch);
    }
    let flagged = |key: &crate::config::Key| {
        settings.layer(key) == Layer::Flag
            && (key.name == keys::MERGE_STRATEGY.name || settings.is_on(key))
    };
    match [keys::MERGE_STRATEGY, keys::STACK, keys::PUSH].into_iter().find(flagged) {
        Some(key) => Err(Error::usage(format!(
            "--{} needs a parallel run: this one leaves results in the checkout, uncommitted",
            key.name
        ))
        .with_hint("add --max-parallel 2 or more, or --isolation worktree for one session")),
        None => Ok(Target::Checkout),
    }
}

pub(crate) fn take_runner_lock(cx: &Context, source: &Source) -> Result<Held> {
    let path = source.lock_path(cx.project());
    let mut lock = cx.store().try_lock(LockName::Runner(&path))?.ok_or_else(|| {
        Error::new(
            ErrorKind::Busy,
            format!("these tasks are already being run by {}", Lock::holder(&path)),
        )
        .with_hint("it picks up new tasks by itself; `praetor status` shows how far it is")
    })?;
    lock.sign().map(|()| lock)
}

/// Puts right what a dead process left: half a landing, unsaved edits, and tasks marked as running.
fn recover(cx: &Context, board: &mut Board<'_>, target: &Target) -> Result<()> {
    if let Target::Branch(base) = target {
        delivery::roll_back_interrupted(cx, base)?;
    }
    rescue_all(cx)?;
    board.reconcile()?;
    for key in board.graph.keys() {
        let entry = board.entry(key);
        let Record { status, progress, .. } = &entry.record;
        if *status == Status::Running && !board.is_live(entry) {
            take_back(board, key)?;
        } else if *status == Status::Cancelled && progress.is_being_merged() {
            // A person may have cancelled it in its file, between its landing and the record of that.
            super::change_settled(cx, board, key, |entry, _| {
                entry.record.progress.end_approval();
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Makes a task whose runner is gone pending, with all that it had achieved.
pub(super) fn take_back(board: &mut Board<'_>, key: Key) -> Result<()> {
    let gone = board.entry(key).record.owner.clone();
    board.update(key, |entry, events| {
        if (entry.record.status, &entry.record.owner) == (Status::Running, &gone) {
            entry.set(Status::Pending, None);
            let message = "its last run was cut short; it goes on from there".into();
            events.push(EventKind::Notice { message });
        }
    })
}

/// Saves the edits that dead processes left in any workspace.
pub(crate) fn rescue_all(cx: &Context) -> Result<()> {
    Workspace::idle(cx.project()).try_for_each(|workspace| attempt::rescue(cx, &workspace?))
}

/// Refuses now what would otherwise fail every task, one after the other.
fn preflight(cx: &Context, board: &Board<'_>, scope: &Scope) -> Result<()> {
    if cx.settings.layer(&keys::AGENT) == Layer::Flag {
        cx.shared.registry.agent(cx.settings.agent())?;
    }
    cx.agents.check_agents()?;
    cx.prompts()?;
    let mut wanted = board
        .graph
        .keys()
        .map(|key| board.entry(key))
        .filter(|entry| scope.covers(entry))
        .peekable();
    if wanted.peek().is_none() && !matches!(scope, Scope::Loop { .. }) {
        return Ok(());
    }
    for warning in cx.layout_warnings()? {
        cx.store().notice(board.source.name(), None, warning.brief());
    }
    let level = cx.settings.sandbox()?;
    cx.wait(praetor_sandbox::probe(level))?;
    confine::check_settings(cx)?;
    if level != praetor_sandbox::Level::Full {
        let message = format!("the sandbox level is {level}. {}", level.gaps().join(" "));
        cx.store().notice(board.source.name(), None, message);
    }
    let is_chosen = super::hooks::Choice::is_made_by_hooks(cx);
    for entry in wanted.filter(|entry| scope.needs_attempt(entry)) {
        let settings = cx.settings.for_task(&entry.task);
        let executor = Some(settings.agent()).filter(|_| entry.task.run.is_none() && !is_chosen);
        for name in executor.into_iter().chain(review::reviewer(&settings)) {
            if !cx.is_news(&format!("checked {name}")) {
                continue;
            }
            let origin =
                entry.task.origin.as_ref().filter(|_| entry.task.agent.as_deref() == Some(name));
            cx.agents.pick(&settings, name).map_err(|error| match (origin, error.kind()) {
                (Some(origin), ErrorKind::Usage) => error.at(&origin.path, origin.agent),
                _ => error,
            })?;
            let name = name.trim().to_lowercase();
            let spares = agents::fallbacks(&settings, &name).into_iter().map(|(_, spare)| spare);
            for agent in [name].into_iter().chain(spares) {
                announce(cx, board.source, agent)?;
            }
        }
    }
    Ok(())
}

/// Says once how an agent signs in, or that it cannot be counted on.
fn announce(cx: &Context, source: &Source, agent: String) -> Result<()> {
    let kind = match cx.agents.health(&agent)? {
        _ if !cx.is_news(&format!("announced {agent}")) => None,
        Ok(needs) => needs.auth.map(|auth| EventKind::SignedIn { agent, auth }),
        Err(why) => {
            let message = format!("{agent} cannot run: {}", Error::from(why).brief());
            Some(EventKind::Notice { message })
        }
    };
    kind.into_iter().for_each(|kind| cx.store().emit(source.name(), None, kind));
    Ok(())
}

/// Clears away what a task that has left the run no longer needs, or sets up what a person will.
pub(super) fn tidy(job: &Job<'_>, board: &mut Board<'_>, key: Key) -> Result<()> {
    let published = job
        .record
        .progress
        .candidate
        .as_ref()
        .and_then(|result| Some((result.published.as_ref()?, result.work.start)));
    let mut forget = || reopen::forget_conversation(job.cx, board, key);
    let tidied = match (job.record.status, published) {
        (Status::Done, _) if !job.settings.is_on(&keys::KEEP_WORKTREES) => {
            job.branches()?.clear(true, false).and_then(|_| forget())
        }
        (Status::Done | Status::Failed | Status::Cancelled, _) => forget(),
        (Status::MergeFailed, Some(((branch, _), start))) => {
            hand_over(job, board, key, branch, start)
        }
        _ => Ok(()),
    };
    // The task's state is settled. What is left over is `gc`'s to remove.
    tidied.unwrap_or_else(|error| job.notice(error.brief()));
    Ok(())
}

/// Checks out a result that could not be merged, and tells a person what to do with it.
fn hand_over(
    job: &Job<'_>,
    board: &mut Board<'_>,
    key: Key,
    branch: &str,
    start: Id,
) -> Result<()> {
    if job.cx.repo()?.require_git()?.branch(branch)?.is_none() {
        return Ok(());
    }
    let folder = job.branches()?.open(branch, start)?;
    let folder = folder.strip_prefix(job.cx.project().root()).unwrap_or(&folder).display();
    let (base, id) = (job.branch_name(), job.source.qualify(&job.task.id));
    let advice = format!(
        "in {folder}, run `git merge {base}`, put it right and commit, then \
         `praetor merge --retry {id}`"
    );
    board.update(key, |entry, _| {
        entry.record.reason = entry.record.reason.take().map(|why| format!("{why}; {advice}"));
    })
}
