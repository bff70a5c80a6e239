//! Imports again and again while a run stays up.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use super::branches::Followed;
use super::{Import, ImportAction, Imported};
use crate::base::beside::{Working, beside};
use crate::base::{Error, ErrorKind, Result, text};
use crate::delivery::Context;
use crate::sources::Source;

/// The longest pause between two looks at a stamp.
const LOOK: Duration = Duration::from_secs(1);
/// How long a file must rest before it is read, so that half of it is not taken for all.
const REST: Duration = Duration::from_millis(250);
const MOST_COMPLAINTS: usize = 20;

/// Runs `work`, with a thread for each import meanwhile.
pub(super) fn during<T>(
    cx: &Context,
    imports: &[Import],
    rescan: Duration,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let look = rescan.min(LOOK);
    let chores = imports.iter().map(|import| {
        let branch = Followed::now(cx, &*import.source);
        move |working: &Working| feed(cx, import.clone(), branch.as_ref(), look, working)
    });
    beside(chores, work)
}

fn feed(
    cx: &Context,
    mut import: Import,
    branch: Option<&Followed>,
    look: Duration,
    working: &Working,
) {
    let (mut seen, mut said, mut failures) = (None, HashSet::new(), 0);
    let mut retry_at = None;
    loop {
        let stamp = import.source.stamp(cx.project());
        if seen != Some(stamp) || retry_at.is_some_and(|at| Instant::now() >= at) {
            seen = Some(rested(cx, &import, stamp));
            let (mut news, standing) = match super::run(cx, &import, branch) {
                Ok(imported) => {
                    // These choices are stored now, and a person may change them meanwhile.
                    import = import.again();
                    (failures, retry_at) = (0, None);
                    (changes(&imported), complaints(&imported))
                }
                Err(error) => {
                    // A return to the branch need not change the tracker's files, so that wait stays short.
                    failures = if error.kind() == ErrorKind::Busy { 1 } else { failures + 1 };
                    retry_at = Some(Instant::now() + LOOK.saturating_mul(1 << failures.min(8)));
                    (Vec::new(), vec![format!("it is not imported: {}", error.brief())])
                }
            };
            let known = std::mem::replace(&mut said, standing.iter().cloned().collect());
            let mut fresh = standing.into_iter().filter(|it| !known.contains(it));
            news.extend(fresh.by_ref().take(MOST_COMPLAINTS));
            if let more @ 1.. = fresh.count() {
                news.push(format!("and {more} more, which `praetor import --dry-run` lists"));
            }
            for text in news {
                cx.store().notice(Source::queue().name(), None, format!("{}: {text}", import.name));
            }
        }
        if !working.goes_on_after(look) {
            return;
        }
    }
}

/// The stamp once it has stopped changing, or after a few looks if it does not.
fn rested(cx: &Context, import: &Import, mut stamp: u64) -> u64 {
    for _ in 0..8 {
        thread::sleep(REST);
        if std::mem::replace(&mut stamp, import.source.stamp(cx.project())) == stamp {
            break;
        }
    }
    stamp
}

fn changes(imported: &Imported) -> Vec<String> {
    use ImportAction::{Added, Updated, Withdrawn};
    let line = |(action, verb)| {
        let items = imported.items.iter().filter(|item| item.action == action);
        let ids = text::enumerate(items.filter_map(|item| item.task.as_ref()));
        (!ids.is_empty()).then(|| format!("{verb} {ids}"))
    };
    [(Added, "added"), (Updated, "updated"), (Withdrawn, "withdrew")]
        .into_iter()
        .filter_map(line)
        .collect()
}

/// What stays true from one import to the next, and is said once.
fn complaints(imported: &Imported) -> Vec<String> {
    let items = imported.items.iter().filter_map(|item| {
        let verdict = match item.action {
            ImportAction::LeftOut | ImportAction::Withdrawn => "is left out",
            ImportAction::Kept => "is not updated",
            _ => return None,
        };
        Some(format!("{} {verdict}: {}", item.origin.id, item.why.as_ref()?))
    });
    imported.warnings.iter().map(Error::brief).chain(items).collect()
}
