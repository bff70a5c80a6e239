//! The scheduler against a simulated driver, under random reports, commands and time.

mod candidates;
mod merging;
mod rules;
mod world;

use std::time::Duration;

use proptest::prelude::*;

use self::world::{Move, Sketch, World};
use super::{Mode, Rules, StepLimit};

fn sketch() -> impl Strategy<Value = Sketch> {
    let rarely = || proptest::bool::weighted(0.15);
    let parents = (any::<u8>(), any::<u8>()).prop_map(|(one, other)| one & other);
    let candidates = prop_oneof![2 => Just(0), 1 => 1..5_usize];
    (parents, rarely(), 0..6_usize, 0..3_usize, rarely(), any::<bool>(), candidates).prop_map(
        |(parents, is_alone, path, agent, goes_to_checkout, lands, candidates)| Sketch {
            candidates,
            parents,
            is_alone,
            path,
            agent,
            goes_to_checkout,
            lands,
        },
    )
}

fn a_move() -> impl Strategy<Value = Move> {
    prop_oneof![
        40 => (any::<usize>(), 0..12_u8).prop_map(|(which, how)| Move::Answer { which, how }),
        10 => prop_oneof![0..600_u64, 0..90_000_u64].prop_map(Move::Wait),
        3 => any::<bool>().prop_map(Move::Pause),
        3 => sketch().prop_map(Move::Add),
        2 => any::<usize>().prop_map(Move::Cancel),
        2 => any::<usize>().prop_map(Move::Reset),
        2 => any::<usize>().prop_map(Move::Merge),
        2 => (1..3_usize, 1..40_u64).prop_map(|(agent, seconds)| Move::RateLimit { agent, seconds }),
        1 => (0..12_u8).prop_map(Move::Stop),
    ]
}

fn rules() -> impl Strategy<Value = Rules> {
    let mode = prop_oneof![Just(Mode::Run), Just(Mode::Loop { rescan: Duration::from_secs(5) })];
    let limit = |most: u64| prop_oneof![3 => Just(0), 1 => 1..most];
    let time_limit = proptest::option::weighted(0.1, (1..200_u64).prop_map(Duration::from_secs));
    (mode, 1..5_usize, limit(4), limit(12), time_limit).prop_map(
        |(mode, sessions, max_pending, max_attempts, time_limit)| Rules {
            mode,
            sessions,
            batch: sessions,
            max_pending,
            max_attempts: StepLimit { setting: "max-iterations", most: max_attempts },
            max_transitions: StepLimit { setting: "max-transitions", most: 0 },
            time_limit,
            max_wait: None,
            push_every: None,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, ..crate::seeded() })]

    #[test]
    fn whatever_happens_every_limit_holds_no_task_waits_in_vain_and_the_run_comes_to_rest(
        rules in rules(),
        tasks in proptest::collection::vec(sketch(), 1..9),
        moves in proptest::collection::vec(a_move(), 0..120),
    ) {
        let mut world = World::new(rules, tasks);
        for step in moves {
            world.play(step);
        }
        world.let_all_succeed();
        world.assert_at_rest();
    }
}
