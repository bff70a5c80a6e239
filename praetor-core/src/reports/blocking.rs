//! What a task holds up, and what holds a task up, at any depth of the graph.

use crate::board::Board;
use crate::model::Status;

/// How many causes are kept for a task. A limit keeps the work linear where thousands meet in one task.
const MOST_CAUSES: usize = 10;

/// The dependencies that still matter. A task is its place among the board's tasks.
pub(super) struct Blocking {
    /// The tasks that are not done, parents first.
    pub(super) order: Vec<usize>,
    /// The parents that each task waits for. One that is done or cancelled waits for none.
    pub(super) parents: Vec<Vec<usize>>,
}

impl Blocking {
    /// `order` has all the board's tasks, parents first.
    pub(super) fn of(board: &Board<'_>, order: &[praetor_graph::Key]) -> Self {
        let place = |key| *board.graph.payload(key);
        let is_open = |key: &_| board.status(*key) != Status::Done;
        let parents = board.graph.keys().map(|key| match board.status(key) {
            Status::Done | Status::Cancelled => Vec::new(),
            _ => board.graph.dependencies(key).filter(is_open).map(place).collect(),
        });
        let order = order.iter().copied().filter(is_open).map(place).collect();
        Self { order, parents: parents.collect() }
    }

    /// For each set of tasks, how many others wait for any of them. A task that is reached by several
    /// ways counts once, so this takes one pass over the graph for every 128 tasks that wait.
    pub(super) fn count(&self, sets: &[&[usize]]) -> Vec<usize> {
        let mut is_reached = vec![false; self.parents.len()];
        sets.iter().copied().flatten().for_each(|task| is_reached[*task] = true);
        let mut waiting = Vec::new();
        for &task in &self.order {
            if self.parents[task].iter().any(|parent| is_reached[*parent]) {
                is_reached[task] = true;
                waiting.push(task);
            }
        }
        let (mut counts, mut end) = (vec![0; sets.len()], 0);
        for chunk in waiting.chunks(u128::BITS as usize) {
            // Each task of the chunk has a bit, which is handed up to all that it waits for.
            let mut own = vec![0_u128; self.parents.len()];
            let mut below = own.clone();
            chunk.iter().enumerate().for_each(|(bit, task)| own[*task] = 1 << bit);
            end += chunk.len();
            for &task in waiting[..end].iter().rev() {
                let bits = own[task] | below[task];
                self.parents[task].iter().for_each(|parent| below[*parent] |= bits);
            }
            for (count, set) in counts.iter_mut().zip(sets) {
                let union = |bits: &[u128]| set.iter().fold(0, |all, task| all | bits[*task]);
                *count += (union(&below) & !union(&own)).count_ones() as usize;
            }
        }
        counts
    }

    /// For each task, the nearest tasks above it that have a `rank`, lowest rank first.
    pub(super) fn causes<R: Ord>(&self, rank: impl Fn(usize) -> Option<R>) -> Vec<Vec<usize>> {
        let mut causes = vec![Vec::new(); self.parents.len()];
        for &task in &self.order {
            let mut found = Vec::new();
            for &parent in &self.parents[task] {
                match rank(parent) {
                    Some(_) => found.push(parent),
                    None => found.extend(&causes[parent]),
                }
            }
            found.sort_by_key(|cause| (rank(*cause), *cause));
            found.dedup();
            found.truncate(MOST_CAUSES);
            causes[task] = found;
        }
        causes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn counts_agree_with_a_search_from_each_set(
            picks in prop::collection::vec(prop::collection::vec(0..1000_usize, 0..3), 300),
            sets in prop::collection::vec(prop::collection::vec(0..300_usize, 1..4), 1..8),
        ) {
            let earlier = |(task, picks): (usize, Vec<usize>)| {
                picks.into_iter().filter_map(|pick| pick.checked_rem(task)).collect()
            };
            let parents: Vec<Vec<_>> = picks.into_iter().enumerate().map(earlier).collect();
            let search = |set: &&[usize]| {
                let mut found: HashSet<_> = set.iter().copied().collect();
                let own = found.len();
                for (task, parents) in parents.iter().enumerate() {
                    if parents.iter().any(|parent| found.contains(parent)) {
                        found.insert(task);
                    }
                }
                found.len() - own
            };
            let sets: Vec<_> = sets.iter().map(Vec::as_slice).collect();
            let expected: Vec<_> = sets.iter().map(search).collect();
            prop_assert_eq!(Blocking { order: (0..300).collect(), parents }.count(&sets), expected);
        }
    }
}
