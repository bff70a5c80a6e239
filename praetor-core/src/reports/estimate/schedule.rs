//! How long a graph takes, if each task's time is known.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use praetor_graph::{Graph, Key, State};

/// What one task takes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub(super) session: Duration,
    /// Set if its result goes through the merge queue.
    pub(super) landing: Option<Landing>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Landing {
    /// The least that a round with this result takes.
    pub(super) round: Duration,
    /// A round runs the `verify` of each of its results.
    pub(super) verify: Duration,
}

/// Plays the run through in the scheduler's order, with a merge queue that takes up to `batch`
/// results in a round.
pub(super) fn length(mut graph: Graph<Load>, sessions: usize, batch: usize) -> Duration {
    // A session's end has its task, and the end of a round has none.
    let mut ends = BinaryHeap::<Reverse<(Duration, Option<Key>)>>::new();
    let (mut now, mut line, mut round) = (Duration::ZERO, VecDeque::new(), Vec::new());
    loop {
        while let Some(key) = graph.start_next(sessions) {
            ends.push(Reverse((now.saturating_add(graph.payload(key).session), Some(key))));
        }
        if round.is_empty() && !line.is_empty() {
            round.extend(line.drain(..line.len().min(batch.max(1))));
            let landings = || round.iter().filter_map(|key| graph.payload(*key).landing);
            let verifying =
                landings().map(|it| it.verify).fold(Duration::ZERO, Duration::saturating_add);
            let takes = landings().map(|it| it.round).fold(verifying, Duration::max);
            ends.push(Reverse((now.saturating_add(takes), None)));
        }
        let Some(Reverse((end, task))) = ends.pop() else { return now };
        now = end;
        match task {
            Some(key) if graph.payload(key).landing.is_some() => {
                graph.set(key, State::Settling);
                line.push_back(key);
            }
            Some(key) => _ = graph.set(key, State::Done),
            None => round.drain(..).for_each(|key| _ = graph.set(key, State::Done)),
        }
    }
}

#[cfg(test)]
mod tests {
    use praetor_graph::Node;

    use super::*;

    #[test]
    fn sessions_dependencies_and_the_merge_queue_each_bound_a_run() {
        let seconds = Duration::from_secs;
        let of_eight = |is_chain: bool, landing: Option<(u64, u64)>, sessions, batch| {
            let landing = landing
                .map(|(round, verify)| Landing { round: seconds(round), verify: seconds(verify) });
            let nodes = (0..8_u8).map(|n| {
                let parent = n.checked_sub(1).filter(|_| is_chain).map(|it| it.to_string());
                Node::new(n.to_string(), Load { session: seconds(10), landing }).after(parent)
            });
            length(Graph::new(nodes).unwrap(), sessions, batch).as_secs()
        };
        assert_eq!([1, 3, 8].map(|sessions| of_eight(false, None, sessions, 1)), [80, 30, 10]);
        assert_eq!(of_eight(true, None, 8, 1), 80);
        assert_eq!(of_eight(true, Some((5, 0)), 8, 16), 120);
        assert_eq!(of_eight(false, Some((5, 0)), 8, 1), 50);
        assert_eq!(of_eight(false, Some((5, 0)), 8, 16), 20);
        assert_eq!(of_eight(false, Some((5, 4)), 8, 16), 43);
    }
}
