//! Real sandboxes, aimed only at files, sockets and processes that each test makes for itself.
//!
//! A test skips a level that the host lacks, and says so. With `PRAETOR_TEST_NO_SKIP=1` it fails.

// Clippy's allowance for tests does not reach the functions that they share.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr)]

mod account;
mod boundary;
mod broker;
mod commands;
mod egress;
mod fixture;
mod lifetime;
mod limits;
mod mounts;
mod network;
mod other_hosts;
mod server;
mod usability;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

/// Root passes permission checks that others fail, and the other way round in a user namespace.
#[test]
fn everything_holds_for_an_ordinary_user_too() {
    if !rustix::process::getuid().is_root() {
        return eprintln!("skipped: the other tests run as an ordinary user already");
    }
    // The build folder may be closed to other users.
    let dir = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&dir, std::fs::Permissions::from_mode(0o755)).unwrap();
    let copy = dir.path().join("tests");
    // Not `fs::copy`: a fork in another test would keep the file open, and so unexecutable.
    let mut cp = std::process::Command::new("cp");
    assert!(cp.arg(std::env::current_exe().unwrap()).arg(&copy).status().unwrap().success());
    std::fs::set_permissions(&copy, std::fs::Permissions::from_mode(0o755)).unwrap();

    let mut tests = std::process::Command::new(copy);
    tests.uid(65534).gid(65534).current_dir("/").env_clear();
    tests.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    tests.envs(std::env::var_os(fixture::NO_SKIP).map(|value| (fixture::NO_SKIP, value)));
    let output = tests.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(report.contains("boundary::") && report.contains(" 0 failed"), "{report}");
}
