//! The real agent programs, through the real CLI and sandbox, against a scripted model.
//!
//! Run these with `.ci/agents/test`, which installs the programs. Every test has a network of its
//! own that holds only the scripted server, and every key and login in it is made up.
#![cfg(test)]

/// Makes a test for each listed mode from each function that takes a [`rig::Mode`].
macro_rules! in_modes {
    (all: $($test:ident),* $(,)?) => {
        in_modes!([claude_key, codex_key, claude_login, codex_login]: $($test),*);
    };
    (acp: $($test:ident),* $(,)?) => {
        in_modes!([gemini_key, copilot_key, kimi_key, opencode_key]: $($test),*);
    };
    ($modes:tt: $($test:ident),* $(,)?) => {
        $(mod $test {
            in_modes!(@ $test $modes);
        })*
    };
    (@ $test:ident [$($mode:ident),*]) => {$(in_modes!(@ $test $mode);)*};
    (@ $test:ident copilot_key) => { in_modes!(@ $test copilot_key extra); };
    (@ $test:ident kimi_key) => { in_modes!(@ $test kimi_key extra); };
    (@ $test:ident opencode_key) => { in_modes!(@ $test opencode_key extra); };
    (@ $test:ident $mode:ident extra) => {
        in_modes!(@ $test $mode #[ignore = "run by `.ci/agents/test --all`"]);
    };
    (@ $test:ident $mode:ident $(#[$attribute:meta])?) => {
        #[test]
        $(#[$attribute])?
        fn $mode() {
            crate::fixture::isolation::offline(|| super::$test(crate::rig::Mode::named(stringify!($mode))));
        }
    };
}

#[path = "../fixture/mod.rs"]
mod fixture;
mod library;
mod rig;
mod server;

mod accounts;
mod acp;
mod api_key;
mod conformance;
mod declared;
mod failures;
mod guidance;
mod hooks;
mod hosts;
mod images;
mod login;
mod mcp;
mod money;
mod ollama;
mod outages;
mod plans;
mod portable;
mod prompts;
mod review;
mod set_aside;
mod steering;
mod tool_rules;
mod tool_servers;
mod usage_limit;
mod work;
#[cfg(all(feature = "temporal", target_os = "linux"))]
mod workers;
