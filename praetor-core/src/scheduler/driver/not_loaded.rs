//! Names, at the start of a run, the parts of the project's set-up that an agent does not get.

use praetor_turn::Needs;

use crate::delivery::Context;
use crate::sources::Source;
use crate::steps::guidance;
use crate::workspace::{default_target, starting_point};

/// Says each thing once in a run, however many agents lack it.
pub(super) fn announce(cx: &Context, source: &Source, agent: &str, needs: &Needs) {
    // Whatever keeps the project from being read is reported by the first task.
    let Ok(start) = default_target(cx).and_then(|target| starting_point(cx, &target)) else {
        return;
    };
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
