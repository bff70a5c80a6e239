//! The real Claude Code and Codex, through the real CLI and sandbox, against a scripted model.
//!
//! Run these with `.ci/agents/test`, which installs the programs. Every test has a network of its
//! own that holds only the scripted server, and every key and login in it is made up.
#![cfg(test)]

/// Makes a test for each listed mode from each function that takes a [`rig::Mode`].
macro_rules! in_modes {
    (all: $($test:ident),* $(,)?) => {
        in_modes!([claude_key, codex_key, claude_login, codex_login]: $($test),*);
    };
    ($modes:tt: $($test:ident),* $(,)?) => {
        $(mod $test {
            in_modes!(@ $test $modes);
        })*
    };
    (@ $test:ident [$($mode:ident),*]) => {$(
        #[test]
        fn $mode() {
            crate::isolation::offline(|| super::$test(crate::rig::Mode::named(stringify!($mode))));
        }
    )*};
}

#[path = "../fixture/mod.rs"]
mod fixture;
mod isolation;
mod rig;
mod server;

mod api_key;
mod hooks;
mod hosts;
mod login;
mod ollama;
mod prompts;
mod review;
mod work;
