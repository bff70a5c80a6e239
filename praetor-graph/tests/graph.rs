//! The scheduler against a naive model that recomputes everything at each step.
#![cfg(test)]

use std::cmp::Reverse;

use praetor_graph::{Graph, Key, Node, Problem, State, Wait};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
struct Spec {
    parents: Vec<usize>,
    priority: i32,
    alone: bool,
}

/// Acyclic because each task depends only on later ones, which also keeps list order from
/// doubling as a valid run order.
fn specs() -> impl Strategy<Value = Vec<Spec>> {
    let one = (prop::collection::vec(any::<Index>(), 0..3), -1..2i32, prop::bool::weighted(0.15));
    prop::collection::vec(one, 1..14).prop_map(|raw| {
        let len = raw.len();
        let spec = |(n, (parents, priority, alone)): (usize, (Vec<Index>, _, _))| {
            let later = parents.iter().filter(|_| n + 1 < len);
            Spec { parents: later.map(|p| n + 1 + p.index(len - n - 1)).collect(), priority, alone }
        };
        raw.into_iter().enumerate().map(spec).collect()
    })
}

fn build(specs: &[Spec], states: &[State]) -> (Graph<usize>, Vec<Key>) {
    let nodes = specs.iter().zip(states).enumerate().map(|(n, (spec, &state))| {
        let node = Node::new(n.to_string(), n).after(spec.parents.iter().map(usize::to_string));
        node.priority(spec.priority).alone(spec.alone).state(state)
    });
    let graph = Graph::new(nodes).unwrap();
    let keys = graph.keys().collect();
    (graph, keys)
}

fn chain(specs: &[Spec], n: usize) -> usize {
    let children = (0..specs.len()).filter(|&child| specs[child].parents.contains(&n));
    1 + children.map(|child| chain(specs, child)).max().unwrap_or(0)
}

fn blocked(specs: &[Spec], states: &[State], n: usize) -> bool {
    states[n] == State::Pending
        && specs[n].parents.iter().any(|&p| states[p] == State::Failed || blocked(specs, states, p))
}

fn expected_start(specs: &[Spec], states: &[State], sessions: usize) -> Option<usize> {
    let all = || 0..specs.len();
    let under_way = || all().filter(|&n| matches!(states[n], State::Running | State::Settling));
    let best = all()
        .filter(|&n| states[n] == State::Pending)
        .filter(|&n| specs[n].parents.iter().all(|&p| states[p] == State::Done))
        .min_by_key(|&n| (Reverse(specs[n].priority), Reverse(chain(specs, n)), n))?;
    let full = states.iter().filter(|&&state| state == State::Running).count() >= sessions;
    let excluded = under_way().any(|n| specs[n].alone || specs[best].alone);
    (!full && !excluded).then_some(best)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_matches_the_model(
        specs in specs(),
        sessions in 1..4usize,
        steps in prop::collection::vec((any::<Index>(), prop::sample::select(vec![
            State::Done, State::Done, State::Failed, State::Pending, State::Settling, State::Parked,
        ])), 0..40),
    ) {
        let mut states = vec![State::Pending; specs.len()];
        let (mut graph, keys) = build(&specs, &states);
        for (task, state) in steps {
            loop {
                let started = graph.start_next(sessions).map(|key| *graph.payload(key));
                prop_assert_eq!(started, expected_start(&specs, &states, sessions));
                let Some(n) = started else { break };
                states[n] = State::Running;
            }
            let (n, before) = (task.index(specs.len()), states.clone());
            states[n] = state;
            let mut changed = graph.set(keys[n], state);
            changed.sort();
            let flipped = (0..specs.len())
                .filter(|&m| m != n && blocked(&specs, &before, m) != blocked(&specs, &states, m));
            prop_assert_eq!(changed, flipped.map(|m| keys[m]).collect::<Vec<_>>());

            let (resumed, _) = build(&specs, &states);
            for (m, &key) in keys.iter().enumerate() {
                prop_assert_eq!(graph.is_blocked(key), blocked(&specs, &states, m));
                prop_assert_eq!(resumed.is_blocked(key), graph.is_blocked(key));
                prop_assert_eq!(graph.wait(key).is_some(), states[m] == State::Pending);
            }
        }
    }

    #[test]
    fn a_graph_that_grew_runs_as_one_that_was_made_whole(
        specs in specs(),
        states in prop::collection::vec(prop::sample::select(vec![
            State::Pending, State::Pending, State::Pending, State::Done, State::Failed,
        ]), 14),
        first in any::<Index>(),
    ) {
        let nodes: Vec<_> = specs.iter().zip(states).enumerate().rev().map(|(n, (spec, state))| {
            let node = Node::new(n.to_string(), n).after(spec.parents.iter().map(usize::to_string));
            node.priority(spec.priority).alone(spec.alone).state(state)
        }).collect();
        let (first, later) = nodes.split_at(first.index(nodes.len()));
        let mut grown = Graph::new(first.to_vec()).unwrap();
        for node in later {
            prop_assert!(grown.push(node.clone().after(["unknown"])).is_err());
            grown.push(node.clone()).unwrap();
            prop_assert!(grown.push(node.clone()).is_err());
        }
        let mut whole = Graph::new(nodes).unwrap();
        loop {
            prop_assert!(whole.keys().all(|key| grown.wait(key) == whole.wait(key)));
            let next = whole.start_next(1);
            prop_assert_eq!(grown.start_next(1), next);
            let Some(key) = next else { break };
            prop_assert_eq!(grown.set(key, State::Done), whole.set(key, State::Done));
        }
    }

    #[test]
    fn every_task_runs_once_when_none_fails(specs in specs(), sessions in 1..4usize) {
        let (mut graph, _) = build(&specs, &vec![State::Pending; specs.len()]);
        let (mut running, mut finished) = (Vec::new(), 0);
        loop {
            running.extend(std::iter::from_fn(|| graph.start_next(sessions)));
            let Some(key) = running.pop() else { break };
            graph.set(key, State::Done);
            finished += 1;
        }
        prop_assert_eq!(finished, specs.len());
    }

    #[test]
    fn a_reported_cycle_is_a_real_path(
        parents in prop::collection::vec(prop::collection::vec(0..8usize, 1..3), 8),
    ) {
        // Every task has a dependency, so there must be a cycle.
        let nodes = parents.iter().enumerate().map(|(n, parents)| {
            Node::new(n.to_string(), ()).after(parents.iter().map(usize::to_string))
        });
        for problem in Graph::new(nodes).err().unwrap().problems {
            let Problem::Cycle { path, node, .. } = problem else { panic!("{problem}") };
            let path: Vec<usize> = path.iter().map(|id| id.parse().unwrap()).collect();
            prop_assert!(path.len() >= 2 && path[0] == node && path.last() == Some(&node));
            prop_assert!(path.windows(2).all(|pair| parents[pair[0]].contains(&pair[1])));
        }
    }
}

#[test]
fn all_problems_come_at_once() {
    let node = |id, after: &[&str]| Node::new(id, ()).after(after.iter().copied());
    let nodes = [node("a", &["b"]), node("b", &["c"]), node("c", &["a", "x"]), node("a", &[])];
    assert_eq!(
        Graph::new(nodes).err().unwrap().to_string(),
        "two tasks have the id `a`; task `c` depends on unknown task `x`; \
         dependency cycle: a → b → c → a"
    );
}

#[test]
fn each_wait_has_its_reason() {
    let mut graph = Graph::new([
        Node::new("first", ()).priority(2),
        Node::new("solo", ()).priority(1).alone(true),
        Node::new("other", ()),
        Node::new("child", ()).after(["first"]),
    ])
    .unwrap();
    let [first, solo, other, child] = graph.keys().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(graph.wait(first), Some(Wait::Session));
    assert_eq!(graph.start_next(4), Some(first));
    assert_eq!(graph.wait(solo), Some(Wait::Drain));
    assert_eq!(graph.wait(other), Some(Wait::Alone(solo)));
    assert_eq!(graph.wait(child), Some(Wait::Dependencies(vec![first])));
    graph.set(first, State::Failed);
    assert_eq!(graph.wait(child), Some(Wait::Blocked(vec![first])));
}

#[test]
fn a_very_long_chain_needs_no_stack() {
    let nodes = (0..200_000usize)
        .map(|n| Node::new(n.to_string(), ()).after(n.checked_sub(1).map(|p| p.to_string())));
    let mut graph = Graph::new(nodes).unwrap();
    let first = graph.start_next(1).unwrap();
    assert_eq!(graph.set(first, State::Failed).len(), 199_999);
}
