//! Keeps the repository light during a long run: few refs, and few loose objects.
//!
//! Each part finds its work anew from the repository and the store, so the next round finishes what
//! a crash or an error left.

use std::fs;
use std::time::Duration;

use praetor_turn::Urgency;

use super::{Context, archive};
use crate::base::beside::{Working, beside};
use crate::base::{Error, Lock, Result, files};
use crate::sources::Source;
use crate::store::Made;

/// After how many imports and landings a round is worth its cost. Each leaves about three objects.
const DUE_AFTER: i64 = 128;
/// How often to ask whether a round is due.
const PAUSE: Duration = Duration::from_secs(5);

/// Runs `work`, with upkeep on another thread meanwhile, and a last round after it.
pub(crate) fn with_upkeep<T>(cx: &Context, source: &Source, work: impl FnOnce() -> T) -> T {
    let keep_up = |working: &Working| {
        let mut was_due = false;
        while working.goes_on_after(PAUSE) {
            was_due |= round(cx, source, DUE_AFTER);
        }
        if !cx.cancel.is(Urgency::NextPhase) {
            // A run that was long enough for one round leaves nothing over, not even a task whose
            // result that round had counted before it was done.
            round(cx, source, if was_due { 0 } else { DUE_AFTER });
        }
    };
    let for_workers = cx
        .farm
        .as_ref()
        .map(|farm| |working: &Working| farm.keep_up(source, &cx.keeper(), working));
    beside([keep_up], || beside(for_workers, work))
}

/// Returns whether a round was due. No task depends on it, so an error is only reported.
fn round(cx: &Context, source: &Source, due_after: i64) -> bool {
    // It holds the place in the event log at which the last round began.
    let (store, mark) = (cx.store(), cx.project().state(format!("git/{}.upkeep", source.name())));
    let attempt = || {
        let now = store.last_place()?;
        let last = fs::read_to_string(&mark).ok().and_then(|text| text.parse().ok());
        // A store that was restored has a shorter log.
        let last = last.filter(|last| *last <= now).unwrap_or(0);
        if store.results_since(source.name(), last)? < due_after {
            return Ok(false);
        }
        let Some(_lock) = Lock::try_take(&archive::lock_path(cx))? else { return Ok(false) };
        let outcome = archive::gather(cx, source).and(pack(cx));
        files::replace(&mark, now.to_string().as_bytes(), false)?;
        outcome.map(|()| true)
    };
    attempt().unwrap_or_else(|error: Error| {
        if cx.is_first_mention("upkeep") {
            let message = format!("the repository was not tidied: {}", error.brief());
            store.notice(source.name(), None, message);
        }
        false
    })
}

fn pack(cx: &Context) -> Result<()> {
    let (repo, store) = (cx.repo()?, cx.store());
    let Some(git) = repo.git() else { return Ok(()) };
    // The user's own `gc` replaces praetor's packs with the rest.
    let (earlier, mut gone): (Vec<_>, Vec<_>) =
        store.made(Made::Pack, "", "")?.into_iter().partition(|name| git.has_pack(name));
    if let Some(packed) = repo.pack(&earlier)? {
        // Its name is known only now. After a crash just here, it counts as one of the user's.
        packed.names.iter().try_for_each(|name| store.note_made(Made::Pack, name, "", ""))?;
        gone.extend(git.prune(packed)?);
    }
    gone.iter().try_for_each(|name| store.note_deleted(Made::Pack, name))
}
