//! The refusals and notices that come before a run's first task.

use std::collections::{BTreeSet, HashMap};

use praetor_turn as turn;

use crate::agents;
use crate::base::{Error, ErrorKind, Result, text};
use crate::board::Board;
use crate::config::{Settings, keys};
use crate::delivery::{Context, mention_hook, pull_request};
use crate::farm::{Farm, stray_attempts};
use crate::model::{Entry, EventKind, Layer, MergeStrategy, Status, Target, pool_name};
use crate::scheduler::Scope;
use crate::sources::Source;
use crate::steps::hooks::Choice;
use crate::workspace::{confine, default_target, starting_point};

/// Refuses now what would otherwise fail every task, one after the other.
pub(crate) fn preflight(cx: &Context, board: &mut Board<'_>, scope: &Scope) -> Result<()> {
    // Workers may have agents that this machine has not. A `sync` needs them only for a revision.
    if let (Some(farm), false) = (&cx.farm, matches!(scope, Scope::Sync)) {
        farm.workers()?;
    }
    if cx.settings.layer(&keys::AGENT) == Layer::Flag {
        cx.shared.registry.agent(cx.settings.agent())?;
    }
    cx.agents.check_agents()?;
    cx.prompts()?;
    super::run::take_in_chosen(scope, board);
    prepare_pull_requests(cx, board, scope)?;
    let board = &*board;
    let mut wanted = board
        .graph
        .keys()
        .map(|key| board.entry(key))
        .filter(|entry| scope.covers(entry) || scope.obstacle(entry).is_some())
        .peekable();
    if wanted.peek().is_none() && !matches!(scope, Scope::Loop { .. }) {
        return Ok(());
    }
    for warning in cx.layout_warnings()? {
        cx.store().notice(board.source.name(), None, warning.brief());
    }
    match &cx.farm {
        Some(farm) => prepare_workers(cx, farm, board, scope)?,
        None => prepare_this_machine(cx, board, scope)?,
    }
    let has_agent = |entry: &Entry| {
        entry.task.run.is_none() && scope.covers(entry) && scope.needs_attempt(entry)
    };
    if matches!(scope, Scope::Loop { .. })
        || board.graph.keys().any(|it| has_agent(board.entry(it)))
    {
        super::not_loaded::check_tool_servers(cx, board.source)?;
    }
    let is_chosen = Choice::is_made_by(&cx.shared.registry.hooks);
    // By agent, why its account keeps it from working, if it does.
    let mut refusals = HashMap::<String, Option<Error>>::new();
    let (mut refusal, mut has_other_work) = (None, matches!(scope, Scope::Loop { .. }));
    for entry in wanted {
        let settings = cx.settings.for_task(&entry.task);
        let has_executor = entry.task.run.is_none() && !entry.record.progress.needs_only_judging();
        let executors =
            Vec::from_iter(settings.executors(&entry.task).filter(|_| has_executor && !is_chosen));
        let needed = executors.iter().copied().chain(agents::reviewer(&settings));
        let mut refused = Vec::new();
        for name in needed.filter(|_| scope.needs_attempt(entry)) {
            if !refusals.contains_key(name) {
                let origin = entry
                    .task
                    .file
                    .as_ref()
                    .filter(|_| entry.task.named_agents().any(|it| it == name));
                let checked = check(cx, board.source, &settings, name);
                let checked = checked.map_err(|error| match (origin, error.kind()) {
                    (Some(origin), ErrorKind::Usage) => error.at(&origin.path, origin.agent),
                    _ => error,
                });
                refusals.insert(name.into(), checked?);
            }
            if let Some(Some(error)) = refusals.get(name) {
                refusal.get_or_insert_with(|| error.clone());
                refused.push(name);
            }
        }
        // One candidate that can work is enough.
        let lacks = |name: &&str| refused.contains(name);
        has_other_work |= !agents::reviewer(&settings).iter().any(lacks)
            && (executors.is_empty() || !executors.iter().all(lacks));
    }
    refusal.filter(|_| !has_other_work).map_or(Ok(()), Err)
}

fn prepare_this_machine(cx: &Context, board: &Board<'_>, scope: &Scope) -> Result<()> {
    let (level, source) = (cx.settings.sandbox()?, board.source.name());
    cx.wait(praetor_sandbox::probe(level))?;
    confine::check_settings(cx)?;
    if scope.is_run() {
        for warning in confine::outside_warnings(cx) {
            cx.store().notice(source, None, warning.brief());
        }
    }
    if level != praetor_sandbox::Level::Full {
        let message = format!("the sandbox level is {level}. {}", level.gaps().join(" "));
        cx.store().notice(source, None, message);
    }
    let entries = board.graph.keys().map(|key| board.entry(key));
    let of_tasks = entries.filter(|it| scope.covers(it)).filter_map(|it| it.task.pool.as_ref());
    let of_gates = cx.settings.gates().iter().filter_map(|gate| gate.pool.as_ref());
    let pools = text::enumerate(of_tasks.chain(of_gates).collect::<BTreeSet<_>>());
    if !pools.is_empty() {
        let message = format!("there are no workers, so what is for the pool {pools} runs here");
        cx.store().notice(source, None, message);
    }
    let strays = stray_attempts(cx.project(), cx.store(), source)?;
    if !strays.is_empty() && scope.is_run() {
        let message = format!(
            "workers were still at work on {} when an earlier run ended; this run has no workers, \
             so it does that work again",
            text::enumerate(strays)
        );
        cx.store().notice(source, None, message);
    }
    Ok(())
}

fn prepare_workers(cx: &Context, farm: &Farm, board: &Board<'_>, scope: &Scope) -> Result<()> {
    // The script's hooks on results run here.
    if cx.shared.registry.hooks.fresh().is_some() {
        cx.wait(praetor_sandbox::probe(cx.settings.sandbox()?))?;
    }
    for entry in board.graph.keys().map(|key| board.entry(key)).filter(|it| scope.covers(it)) {
        if let Some(Err(wrong)) = entry.task.pool.as_deref().map(pool_name) {
            return Err(entry
                .task
                .file
                .iter()
                .fold(wrong, |wrong, file| wrong.at(&file.path, file.id)));
        }
    }
    // Whatever keeps the project from being read is reported by the first task.
    let Ok(start) = default_target(cx).and_then(|it| starting_point(cx, &it)) else {
        return Ok(());
    };
    let mut entries = board.graph.keys().map(|key| board.entry(key));
    let has_attempts = matches!(scope, Scope::Loop { .. })
        || entries.any(|entry| scope.covers(entry) && scope.needs_attempt(entry));
    if let Some(message) = farm.prepare(start, has_attempts)? {
        cx.store().notice(board.source.name(), None, message);
    }
    Ok(())
}

/// Fetches the base of the tasks that are to become pull requests, and says what a person should know.
/// Without a forge or a token their work would only pile up, so that is refused.
fn prepare_pull_requests(cx: &Context, board: &mut Board<'_>, scope: &Scope) -> Result<()> {
    let is_for_one = |settings: &Settings| settings.merge_strategy() == MergeStrategy::Pr;
    let is_loop = matches!(scope, Scope::Loop { .. });
    let mut is_needed = is_loop && is_for_one(&cx.settings) && cx.settings.allows_pull_requests();
    let (mut refused, mut has_other_work) = (Vec::new(), is_loop);
    for key in board.graph.keys() {
        let entry = board.entry(key);
        has_other_work |= scope.includes(&entry.task.id) && entry.record.awaits_forge();
        if !scope.covers(entry) {
            continue;
        }
        if let Some(reason) = pull_request::missing_consent(cx, entry)? {
            refused.push((key, reason));
            continue;
        }
        has_other_work |= board.graph.dependencies(key).all(|it| !scope.covers(board.entry(it)));
        is_needed = is_needed
            || entry.record.progress.target.is_none()
                && is_for_one(&cx.settings.for_task(&entry.task));
    }
    // Beside other work, such a task waits with this as its reason.
    if let Some((_, reason)) = refused.first().filter(|_| !has_other_work) {
        for (key, reason) in &refused {
            board.update(*key, |entry, _| {
                if entry.record.status == Status::Pending {
                    entry.record.reason = Some(reason.clone());
                }
            })?;
        }
        return Err(Error::usage(reason.to_string()));
    }
    if !is_needed {
        return Ok(());
    }
    let base = cx.base()?;
    // If the forge cannot be used, the first result for it says so.
    let prepared = pull_request::prepare(cx, &base)?;
    if let Err(unfetched) = starting_point(cx, &Target::PullRequest(base)) {
        return Err(
            prepared.map_or_else(|cause| Error::unavailable(cause.to_string()), |_| unfetched)
        );
    }
    for warning in prepared.unwrap_or_default() {
        cx.store().notice(board.source.name(), None, warning);
    }
    mention_hook(cx, board.source)
}

/// Fails if neither the agent nor a fallback can run here. An outage is waited out, and a fault of
/// the account is returned, since it stops only this agent's tasks.
fn check(cx: &Context, source: &Source, settings: &Settings, name: &str) -> Result<Option<Error>> {
    let name = name.trim().to_lowercase();
    if let Err(error) = cx.agents.pick(settings, &name) {
        return match cx.agents.health(&name)?.map_err(|cause| cause.kind) {
            _ if settings.is_single_prompt => Err(error),
            Err(turn::ErrorKind::Transient) => Ok(None),
            Err(turn::ErrorKind::Auth) => Ok(Some(error)),
            _ => Err(error),
        };
    }
    let spares = agents::fallbacks(settings, &name).into_iter().map(|(_, spare)| spare);
    for agent in [name].into_iter().chain(spares) {
        announce(cx, source, agent)?;
    }
    Ok(None)
}

/// Says once how an agent signs in, or that it cannot be counted on.
fn announce(cx: &Context, source: &Source, agent: String) -> Result<()> {
    let kind = match cx.agents.health(&agent)? {
        _ if !cx.is_first_mention(&format!("announced {agent}")) => None,
        Ok(needs) => {
            super::not_loaded::announce(cx, source, &agent, &needs);
            for message in needs.notices.iter().cloned() {
                cx.store().notice(source.name(), None, message);
            }
            needs.auth.map(|auth| EventKind::SignedIn { agent, auth })
        }
        // The run announces the outage when it parks the agent.
        Err(why) if why.kind == turn::ErrorKind::Transient => None,
        Err(why) => {
            let message = format!("{agent} cannot run: {}", Error::from(why).brief());
            Some(EventKind::Notice { message })
        }
    };
    if let Some(kind) = kind {
        cx.store().emit(source.name(), None, kind);
    }
    Ok(())
}
