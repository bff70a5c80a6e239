//! Finds out which of a listing's items earlier imports have seen, also under another origin.

use std::collections::{HashMap, VecDeque};

use super::known::{Earlier, Found, Known, is_unstarted};
use crate::model::{Origin, Status};
use crate::sources::Listing;

/// From how alike two titles are, one is taken for a rewording of the other.
const ALIKE: f64 = 0.6;

/// A listed item's earlier self.
#[derive(Clone, Copy)]
pub(super) struct Pair<'k> {
    pub(super) earlier: &'k Earlier,
    /// Whether the two only look alike. That is enough not to double a task, but not to mark the item.
    pub(super) is_guess: bool,
}

/// What a rule can compare. A deleted task has no `body`.
struct Item<'i> {
    origin: &'i Origin,
    title: &'i str,
    body: Option<&'i str>,
    fingerprints: &'i [String],
    is_done: bool,
    /// Whether its task can simply be rewritten for whatever item it is paired with.
    is_unstarted: bool,
}

impl Item<'_> {
    /// Whether the fingerprints say that this earlier item is not the `new` one, where that matters.
    fn differs_from(&self, new: &Item<'_>) -> bool {
        let can_tell = !self.fingerprints.is_empty() && !new.fingerprints.is_empty();
        let shares_one = self.fingerprints.iter().any(|it| new.fingerprints.contains(it));
        can_tell && !shares_one && !self.is_unstarted
    }
}

/// What two items must have in common, beside their source.
type Rule<'r, 'i> = &'r dyn Fn(&Item<'i>) -> Option<[&'i str; 3]>;

/// For each listed item, with these origins, what is known of it. No two get the same.
pub(super) fn pair<'k>(
    known: &'k Known<'_>,
    listing: &Listing,
    origins: &[Origin],
) -> Vec<Option<Pair<'k>>> {
    let old = known.earlier.iter().map(|old| {
        let entry = known.entry(old);
        Item {
            origin: &old.origin,
            title: &old.title,
            body: entry.map(|entry| entry.task.body.trim()),
            fingerprints: old.row.as_ref().map_or(&[], |row| &row.traits.fingerprints),
            is_done: entry.is_some_and(|entry| entry.record.status == Status::Done),
            is_unstarted: entry.map_or(old.found == Found::Nothing, is_unstarted),
        }
    });
    let new = listing.tasks.iter().zip(origins).map(|(listed, origin)| Item {
        origin,
        title: listed.task.title(),
        body: Some(listed.task.body.trim()),
        fingerprints: &listed.fingerprints,
        is_done: listed.status == Status::Done,
        is_unstarted: true,
    });
    let (old, new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
    let is_gone = |origin: &Origin| {
        let file = origin.location.split('#').next().unwrap_or_default();
        !known.board.shared.project.root().join(file).exists()
    };
    let places = places(&old, &new, listing.ids_may_shift, &is_gone);
    let pair = |(place, new): (Option<usize>, &Item<'_>)| {
        let (earlier, old) = (&known.earlier[place?], &old[place?]);
        Some(Pair { earlier, is_guess: old.differs_from(new) && old.body != new.body })
    };
    places.into_iter().zip(&new).map(pair).collect()
}

/// For each of `new`, its place in `old`. The surest rules come first.
fn places<'i>(
    old: &[Item<'i>],
    new: &[Item<'i>],
    ids_may_shift: bool,
    is_gone: &dyn Fn(&Origin) -> bool,
) -> Vec<Option<usize>> {
    let (mut places, mut is_taken) = (vec![None; new.len()], vec![false; old.len()]);
    let mut apply = |rule: Rule<'_, 'i>, fits: &dyn Fn(&Item<'_>, &Item<'_>) -> bool| {
        let mut free = HashMap::<_, VecDeque<_>>::new();
        for (place, old) in old.iter().enumerate().filter(|(place, _)| !is_taken[*place]) {
            if let Some(key) = rule(old) {
                free.entry((&old.origin.source, key)).or_default().push_back(place);
            }
        }
        for (new, place) in new.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
            if let Some(alike) = rule(new).and_then(|key| free.get_mut(&(&new.origin.source, key)))
                && let Some(at) = alike.iter().position(|place| fits(&old[*place], new))
                && let Some(found) = alike.remove(at)
            {
                (*place, is_taken[found]) = (Some(found), true);
            }
        }
    };
    for rank in 0..new.iter().map(|it| it.fingerprints.len()).max().unwrap_or(0) {
        apply(&|it| Some([&it.origin.location, it.fingerprints.get(rank)?, ""]), &|_, _| true);
    }
    if ids_may_shift {
        // Of several with one text, the finished ones are those that a person clears away.
        let by_body: Rule<'_, 'i> = &|it| Some([&it.origin.location, "", it.body?]);
        let by_id_and_body: Rule<'_, 'i> =
            &|it| Some([&it.origin.location, &it.origin.id, it.body?]);
        for rule in [by_id_and_body, by_body] {
            apply(rule, &|old, new| old.is_done == new.is_done);
        }
        apply(by_id_and_body, &|_, _| true);
        apply(by_body, &|_, _| true);
        let may_be = |old: &Item<'_>, new: &Item<'_>| !old.differs_from(new);
        apply(&|it| Some([&it.origin.location, &it.origin.id, it.title]), &may_be);
        apply(&|it| Some([&it.origin.location, "", it.title]), &may_be);
    }
    apply(&|it| Some([&it.origin.location, &it.origin.id, ""]), &|old, new| {
        let is_alike = || strsim::normalized_levenshtein(old.title, new.title) >= ALIKE;
        match ids_may_shift {
            true => old.is_unstarted || old.title != new.title && is_alike(),
            false => !old.differs_from(new),
        }
    });
    // The tracker's file may have moved.
    apply(&|it| Some(["", &it.origin.id, it.title]), &|old, _| is_gone(old.origin));
    places
}
