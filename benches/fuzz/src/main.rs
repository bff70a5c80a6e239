//! Gives libFuzzer's input to the target that `FUZZ_TARGET` names.
#![no_main]

mod agents;
mod replay;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is not set");
    let all = [
        praetor_core::fuzz::TARGETS,
        praetor_integrations::fuzz::TARGETS,
        praetor_sandbox::fuzz::TARGETS,
        agents::TARGETS,
    ];
    all.concat().into_iter().find(|(name, _)| *name == wanted).expect("no such target").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
