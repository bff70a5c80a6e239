//! The real Claude Code and Codex, through the real CLI and sandbox, against a scripted model.
//!
//! Run these with `.ci/agents/test`, which installs the programs. Every test has a network of its
//! own that holds only the scripted server, and every key and login in it is made up.
#![cfg(test)]

/// Makes a test for each program from a function that takes the program's name.
macro_rules! for_each_program {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn claude() {
                crate::isolation::offline(|| super::$test("claude"));
            }

            #[test]
            fn codex() {
                crate::isolation::offline(|| super::$test("codex"));
            }
        }
    )*};
}

mod api_key;
mod isolation;
mod login;
mod project;
mod server;
