//! What `benches/fuzz` calls. An ordinary build has none of it.

/// A name, and a function that panics if this input breaks a rule.
pub type Target = (&'static str, fn(&[u8]));

/// The parsers of this crate.
pub const TARGETS: &[Target] = &[
    ("task", crate::sources::queue::fuzz::task),
    ("plan", crate::sources::plan::fuzz::plan),
    ("config", crate::config::settings::fuzz::config),
    ("shell", crate::sources::each::fuzz),
    ("verdict", crate::steps::verdict::fuzz),
];

/// Every fault has a message, and a place that an editor can go to.
pub(crate) fn check_faults(error: &crate::base::Error, text: &str) {
    let lines = crate::base::text::plain(text).split('\n').count();
    for fault in error.all() {
        assert!(!fault.message().is_empty());
        let is_inside = |at: &crate::base::Place| (1..=lines).contains(&at.line) && at.column > 0;
        assert!(fault.place().is_some_and(is_inside), "{fault:?}");
    }
}

#[test]
fn the_seeds_pass() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../benches/fuzz/seeds");
    for (name, target) in TARGETS {
        for seed in std::fs::read_dir(seeds.join(name)).unwrap() {
            target(&std::fs::read(seed.unwrap().path()).unwrap());
        }
    }
}
