//! Each example runs, in a scratch folder.
#![cfg(test)]

use std::fs;
use std::process::Command;

use praetor_core::sandbox::{Level, probe};

#[tokio::test]
async fn sessions_leaves_a_checked_greeting() {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    if probe(Level::Full).await.is_err() {
        fs::write(home.path().join("config.toml"), "sandbox = 'off'").unwrap();
    }
    let mut example = Command::new(env!("CARGO_BIN_EXE_sessions"));
    example.env_clear().env("PRAETOR_HOME", home.path()).current_dir(&folder);
    let output = example.output().unwrap();
    assert!(output.stdout.starts_with(b"greet is done"), "{output:?}");
    assert_eq!(fs::read_to_string(folder.path().join("greeting.txt")).unwrap(), "hello\n");
}
