//! What comes before and after the scheduler in a run or a merge: locks, recovery, and the summary.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::Urgency;

use super::import::with_write_back;
use crate::base::{Error, ErrorKind, Lock, Result};
use crate::board::Board;
use crate::compat::feedback;
use crate::config::keys;
use crate::delivery::{Context, SessionInfo, fetch_first, require_known_drops, with_upkeep};
use crate::model::{EventKind, Halt, Limits, Runner, Status, Target, TaskId};
use crate::reports::{Summary, choice_of_live_run, describe_all};
use crate::scheduler::{self, Scope, preflight, recover, retry_failed};
use crate::sources::Source;
use crate::store::{Held, LockName};
use crate::workspace::{Room, default_target, revision};

/// A run that has just been killed keeps its id and its lock until its parent has waited for it.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// A shortage after this much work has nothing to do with the one before.
const SOUND_RUN: Duration = Duration::from_secs(600);

/// Takes the tasks in `scope` as far as they can go. With a `session`, that is the only one.
pub(super) fn dispatch(
    cx: &Context,
    source: &Source,
    scope: Scope,
    session: Option<SessionInfo>,
) -> Result<Summary> {
    with_write_back(cx, source, || run_in_scope(cx, source, scope, session))
}

fn run_in_scope(
    cx: &Context,
    source: &Source,
    scope: Scope,
    session: Option<SessionInfo>,
) -> Result<Summary> {
    let (shared, project) = (&*cx.shared, cx.project());
    let is_run = scope.is_run() && session.is_none();
    let target = match &scope {
        Scope::Pending | Scope::Only(_) | Scope::Loop { .. } | Scope::Task(_) => {
            default_target(cx)?
        }
        // Results for the checkout need no base branch, and there may be none.
        Scope::Merge { .. } | Scope::Sync => cx.base().map_or_else(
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
    if session.is_none() {
        match shared.store.verify() {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                shared.store.restore_with_notice()?
            }
            other => other?,
        }
    }
    let stays_up = matches!(scope, Scope::Loop { .. });
    let load = || match stays_up {
        // The driver reports the faults.
        true => Board::load_sound(shared, source).map(|(board, _)| board),
        false => Board::load(shared, source),
    };
    let mut board = load()?;
    let owner = uuid::Uuid::new_v4().to_string();
    let show_life = || {
        let mut lock = cx.store().lock(LockName::Owner(&owner))?;
        // Without the signature, which a full disk refuses, the lock still does its work.
        let _ = lock.sign();
        Result::<_>::Ok(Some(lock))
    };
    cx.store().outlast_dead_owners();
    let mut alive = show_life()?;
    recover(cx, &mut board, &target)?;
    cx.agents.open_budgets(source)?;
    if let (Some(plan), true) = (source.plan(), is_run) {
        Error::gather(plan.gates(&shared.settings).filter_map(Result::err))?;
        plan.link_into_library(project)?;
        retry_failed(cx, &mut board)?;
    }
    preflight(cx, &mut board, &scope)?;
    if fetch_first(cx, source, &target)? {
        // The remote's commits may have changed task files.
        source.tasks.doubt();
        board = load()?;
        board.reconcile()?;
    }
    let entries = board.graph.keys().map(|key| board.entry(key));
    let results =
        entries.filter_map(|it| Some((&it.task.id, it.record.progress.candidate.as_deref()?)));
    let kept = board.graph.keys().flat_map(|key| {
        let progress = &board.entry(key).record.progress;
        let entrants = progress.open_contest().into_iter().flat_map(|it| &it.entrants);
        let all = entrants.map(|it| &it.progress).chain([progress]);
        all.filter_map(|it| it.unjudged().or(it.failed_with.as_deref()))
    });
    require_known_drops(cx, source, || revision(cx, &target), results, kept)?;

    let is_open = |key: &_| board.status(*key) != Status::Done;
    let open: HashSet<_> =
        board.graph.keys().filter(is_open).map(|key| board.entry(key).task.id.clone()).collect();
    let began = SystemTime::now();
    let sessions = if session.is_none() { sessions(cx, source) } else { 1 };
    if is_run {
        let (process, limits) = (std::process::id(), limits(cx, source));
        let runner = Runner {
            id: owner.clone(),
            sessions,
            sandbox: cx.settings.text(&keys::SANDBOX).unwrap_or_default().into(),
            revision: revision(cx, &target).map(|commit| commit.to_string()),
            only: scope.chosen().map(|chosen| Box::new(chosen.filter.clone())),
        };
        shared.store.emit(source.name(), None, EventKind::RunStarted { process, limits, runner });
        shared.store.snapshot()?;
    }
    let takes_snapshot = session.is_none();
    let on_rejection = |id: &TaskId| feedback::export(cx, source, id);
    let mut run = scheduler::Run {
        scope,
        owner: &owner,
        target: target.clone(),
        session,
        sessions,
        on_rejection: &on_rejection,
    };
    // Whoever starts a run with no room, or merges, is at hand to be told.
    let outlasts_shortages = stays_up || is_run && cx.require_room(Room::ToStart).is_ok();
    let tell = |message| shared.store.notice(source.name(), None, message);
    let new_patience = || cx.patience(Room::ToStart, &cx.cancel, &tell);
    let mut patience = new_patience();
    let (board, halted) = loop {
        let began = Instant::now();
        let error = match with_upkeep(cx, source, || scheduler::drive(cx, board, &run)) {
            Err(error) if outlasts_shortages => error,
            ended => break ended?,
        };
        if began.elapsed() > SOUND_RUN {
            patience = new_patience();
        }
        patience.outlast(error.clone())?;
        if error.kind() == ErrorKind::Exhausted {
            run.sessions = run.sessions.div_ceil(2);
        }
        tell(format!("{error}; the run goes on, with at most {} at once", run.sessions));
        // Whatever could not be recorded is put right as after a crash.
        drop(alive.take());
        board = load()?;
        recover(cx, &mut board, &target)?;
        alive = show_life()?;
    };
    let mut tasks = describe_all(&board, &cx.settings);
    tasks.retain(|task| run.scope.includes(&task.id));
    let interrupted = cx.cancel.is(Urgency::Drain) && !matches!(halted, Some((Halt::TimeLimit, _)));
    let flakes = shared.store.flakes_since(source.name(), began)?;
    let summary = Summary { tasks, interrupted, halted, flakes };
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
    // A result lands on the branch that it started from, which need not be this command's.
    let mut targets = vec![&target];
    for entry in board.graph.keys().map(|key| board.entry(key)) {
        if let Some(own @ Target::Branch(_)) = &entry.record.progress.target
            && entry.record.status == Status::Done
            && open.contains(&entry.task.id)
            && !targets.contains(&own)
        {
            targets.push(own);
        }
    }
    match targets.into_iter().try_for_each(|target| cx.delivery(target).push(cx, source)) {
        Ok(()) => Ok(summary),
        Err(error) => Err(error.attach(summary)),
    }
}

/// `max-parallel`, or as many sessions as have room for their open files.
fn sessions(cx: &Context, source: &Source) -> u64 {
    let wanted = cx.settings.count(&keys::MAX_PARALLEL);
    // A session whose steps run on workers has no sandbox here.
    let fitting = cx.sessions_within_file_limit().filter(|_| cx.farm.is_none());
    let Some((most, limit)) = fitting.filter(|(most, _)| *most < wanted) else {
        return wanted;
    };
    let message = format!(
        "only {most} of {wanted} sessions fit within the limit of {limit} open files; \
         `ulimit -n` raises it"
    );
    cx.store().notice(source.name(), None, message);
    most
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

pub(super) fn take_runner_lock(cx: &Context, source: &Source) -> Result<Held> {
    let path = source.lock_path(cx.project());
    Lock::outlast_dead_signer(&path);
    let (mut taken, began) = (cx.store().try_lock(LockName::Runner(&path))?, Instant::now());
    while taken.is_none() && began.elapsed() < LOCK_PATIENCE {
        std::thread::sleep(LOCK_PATIENCE / 25);
        taken = cx.store().try_lock(LockName::Runner(&path))?;
    }
    let mut lock = taken.ok_or_else(|| {
        let hint = match choice_of_live_run(&cx.shared, source) {
            Ok(Some(only)) => format!("it takes only `{only:.200}`; wait for its end, or stop it"),
            _ => "it picks up new tasks by itself; `praetor status` shows how far it is".into(),
        };
        let holder = Lock::holder(&path);
        Error::new(ErrorKind::Busy, format!("these tasks are already being run by {holder}"))
            .with_hint(hint)
    })?;
    lock.sign().map(|()| lock)
}
