//! Names, at the start of a run, the parts of the project's set-up that an agent does not get.

use praetor_turn::Needs;

use crate::base::Result;
use crate::delivery::Context;
use crate::model::Id;
use crate::sources::Source;
use crate::steps::guidance;
use crate::steps::tool_servers::Catalog;
use crate::workspace::{default_target, starting_point};

/// Says each thing once in a run, however many agents lack it.
pub(super) fn announce(cx: &Context, source: &Source, agent: &str, needs: &Needs) {
    let Some(start) = start(cx) else { return };
    let notice = |message| cx.store().notice(source.name(), None, message);
    if cx.is_first_mention("copied context")
        && let Ok(Some(message)) = guidance::copied_context_notice(cx, start)
    {
        notice(message);
    }
    let Some(conventions) = needs.conventions else { return };
    let mut phrases = guidance::not_loaded(cx, start, conventions).unwrap_or_default();
    phrases.retain(|phrase| cx.is_first_mention(&format!("not loaded: {phrase}")));
    if !phrases.is_empty() {
        notice(format!("not loaded for {agent}: {}", phrases.join("; ")));
    }
}

/// Names the MCP servers that executors do not get. Fails if one that they get is declared wrongly.
pub(super) fn check_tool_servers(cx: &Context, source: &Source) -> Result<()> {
    let Some(start) = start(cx) else { return Ok(()) };
    for notice in Catalog::read(cx, start)?.notices {
        cx.store().notice(source.name(), None, notice);
    }
    Ok(())
}

/// Whatever keeps the project from being read is reported by the first task.
fn start(cx: &Context) -> Option<Id> {
    default_target(cx).and_then(|target| starting_point(cx, &target)).ok()
}
