//! What `benches/fuzz` calls. An ordinary build has none of it.

use crate::trackers::fuzz as trackers;

/// A name, and a function that panics if this input breaks a rule.
pub type Target = (&'static str, fn(&[u8]));

/// The parsers of this crate.
pub const TARGETS: &[Target] = &[
    ("beads", trackers::beads),
    ("task-master", trackers::task_master),
    ("spec-kit", trackers::spec_kit),
    ("backlog-md", trackers::backlog),
    ("checklist", trackers::checklist),
    ("hidden-text", crate::forge::fuzz_hidden_text),
];

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &[&str] = &[
        "\n",
        "\r",
        "\r\n",
        "\t",
        "  ",
        "\u{a0}",
        "\u{feff}",
        "é",
        "\"",
        "'",
        ":",
        ",",
        "[",
        "]",
        "{",
        "}",
        "x",
        "1",
        ".",
        "#",
        "~~",
        "```\n",
        "---\n",
        "> ",
        "\n- [ ] ",
        "\n  1. [ ] a",
        "T002",
        "[P] ",
        "null",
        "",
    ];

    fn seeds(name: &str) -> Vec<String> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../benches/fuzz/seeds").join(name);
        let mut paths: Vec<_> = folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
        paths.sort();
        paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
    }

    #[test]
    fn the_seeds_pass() {
        for (name, target) in TARGETS {
            assert!(!seeds(name).is_empty());
            seeds(name).iter().for_each(|seed| target(seed.as_bytes()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_seed_is_read_soundly_or_refused(
            seed: Index,
            changes in prop::collection::vec((any::<Index>(), 0..3_usize, select(PIECES)), 1..4),
        ) {
            for (name, target) in TARGETS {
                let mut text = seed.get(&seeds(name)).clone();
                for (at, length, piece) in &changes {
                    let start = text.floor_char_boundary(at.index(text.len()));
                    text.replace_range(start..text.floor_char_boundary(start + length), piece);
                }
                target(text.as_bytes());
            }
        }
    }
}
