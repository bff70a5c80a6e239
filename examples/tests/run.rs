//! Each example runs, in a scratch folder.
#![cfg(test)]

use std::fs;
use std::process::Command;

use praetor_core::sandbox::{Level, probe};

#[tokio::test]
async fn sessions_leaves_a_checked_greeting() {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    if probe(Level::default()).await.is_err() {
        fs::write(home.path().join("config.toml"), "sandbox = 'off'").unwrap();
    }
    let mut example = Command::new(env!("CARGO_BIN_EXE_sessions"));
    example.env_clear().env("PRAETOR_HOME", home.path()).current_dir(&folder);
    let output = example.output().unwrap();
    assert!(output.stdout.starts_with(b"greet is done"), "{output:?}");
    assert_eq!(fs::read_to_string(folder.path().join("greeting.txt")).unwrap(), "hello\n");
}

#[test]
fn scripting_runs_a_hook_and_a_tool_and_replays_its_chance() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/scripting.ts");
    let output = Command::new(env!("CARGO_BIN_EXE_scripting")).arg(script).output().unwrap();
    let lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    assert!(matches!(lines[..], [a, b] if a == b && a.starts_with("HELLO, GUEST ")), "{output:?}");
}
