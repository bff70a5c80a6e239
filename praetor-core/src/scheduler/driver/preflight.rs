//! The refusals and notices that come before a run's first task.

use crate::agents;
use crate::base::{Error, ErrorKind, Result};
use crate::board::Board;
use crate::config::keys;
use crate::delivery::Context;
use crate::model::{EventKind, Layer};
use crate::scheduler::Scope;
use crate::sources::Source;
use crate::steps::hooks::Choice;
use crate::workspace::confine;

/// Refuses now what would otherwise fail every task, one after the other.
pub(crate) fn preflight(cx: &Context, board: &Board<'_>, scope: &Scope) -> Result<()> {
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
    let is_chosen = Choice::is_made_by(&cx.shared.registry.hooks);
    for entry in wanted.filter(|entry| scope.needs_attempt(entry)) {
        let settings = cx.settings.for_task(&entry.task);
        let executor = Some(settings.agent()).filter(|_| entry.task.run.is_none() && !is_chosen);
        for name in executor.into_iter().chain(agents::reviewer(&settings)) {
            if !cx.is_first_mention(&format!("checked {name}")) {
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
        _ if !cx.is_first_mention(&format!("announced {agent}")) => None,
        Ok(needs) => needs.auth.map(|auth| EventKind::SignedIn { agent, auth }),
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
