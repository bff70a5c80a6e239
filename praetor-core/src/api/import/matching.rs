//! Finds out which of a listing's items earlier imports have seen, also under another origin.

use std::collections::{HashMap, VecDeque};

use super::known::{Earlier, Known, is_unstarted};
use crate::model::Origin;
use crate::sources::Listing;

/// From how alike two titles are, one is taken for a rewording of the other.
const ALIKE: f64 = 0.6;

/// What a rule can compare. A deleted task has no `body`.
struct Item<'i> {
    origin: &'i Origin,
    title: &'i str,
    body: Option<&'i str>,
}

/// What two items must have in common, beside their source.
type Rule = for<'i> fn(&Item<'i>) -> Option<[&'i str; 3]>;

const BY_ORIGIN: Rule = |it| Some([&it.origin.location, &it.origin.id, ""]);
const BY_ID_AND_TITLE: Rule = |it| Some(["", &it.origin.id, it.title]);
/// The surest first.
const BY_TEXT: [Rule; 4] = [
    |it| Some([&it.origin.location, &it.origin.id, it.body?]),
    |it| Some([&it.origin.location, "", it.body?]),
    |it| Some([&it.origin.location, &it.origin.id, it.title]),
    |it| Some([&it.origin.location, "", it.title]),
];

/// For each listed item, with these origins, what is known of it. No two get the same.
pub(super) fn pair<'k>(
    known: &'k Known<'_>,
    listing: &Listing,
    origins: &[Origin],
) -> Vec<Option<&'k Earlier>> {
    let mut pairs = vec![None; origins.len()];
    let mut is_taken = vec![false; known.earlier.len()];
    let mut apply = |rule: Rule, fits: &dyn Fn(&Earlier, &Item<'_>) -> bool| {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (place, old) in known.earlier.iter().enumerate().filter(|(place, _)| !is_taken[*place])
        {
            let body = known.entry(old).map(|entry| entry.task.body.trim());
            if let Some(key) = rule(&Item { origin: &old.origin, title: &old.title, body }) {
                free.entry((&old.origin.source, key)).or_default().push_back(place);
            }
        }
        let items = listing.tasks.iter().zip(origins).zip(&mut pairs);
        for ((listed, origin), pair) in items.filter(|(_, pair)| pair.is_none()) {
            let new =
                Item { origin, title: listed.task.title(), body: Some(listed.task.body.trim()) };
            if let Some(alike) = rule(&new).and_then(|key| free.get_mut(&(&origin.source, key)))
                && let Some(at) = alike.iter().position(|old| fits(&known.earlier[*old], &new))
                && let Some(old) = alike.remove(at)
            {
                (*pair, is_taken[old]) = (Some(&known.earlier[old]), true);
            }
        }
    };
    if listing.ids_may_shift {
        BY_TEXT.into_iter().for_each(|rule| apply(rule, &|_, _| true));
    }
    // A task that has not started can simply be rewritten for whatever its id now means.
    apply(BY_ORIGIN, &|old, new| {
        !listing.ids_may_shift
            || known.entry(old).is_some_and(is_unstarted)
            || strsim::normalized_levenshtein(&old.title, new.title) >= ALIKE
    });
    // The tracker's file may have moved.
    apply(BY_ID_AND_TITLE, &|old, _| {
        let file = old.origin.location.split('#').next().unwrap_or_default();
        !known.board.shared.project.root().join(file).exists()
    });
    pairs
}
