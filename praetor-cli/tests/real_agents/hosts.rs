//! The boundary at level `landlock`, and for a user who is not root.

use std::process::Command;

use crate::fixture::Project;
use crate::rig::{Mode, Rig, installed};
use crate::{api_key, login, review, work};

in_modes!(all: at_level_landlock, as_an_ordinary_user, as_an_ordinary_user_at_level_landlock);

const LANDLOCK: &[&str] = &["--sandbox", "landlock"];

fn at_level_landlock(mode: Mode) {
    holds(|| Rig::new(mode), LANDLOCK);
}

fn as_an_ordinary_user(mode: Mode) {
    holds_for_an_ordinary_user(mode, &[]);
}

fn as_an_ordinary_user_at_level_landlock(mode: Mode) {
    holds_for_an_ordinary_user(mode, LANDLOCK);
}

fn holds_for_an_ordinary_user(mode: Mode, flags: &[&str]) {
    // The build folder may be closed to other users.
    let copy = tempfile::tempdir().unwrap();
    let script = r#"chmod 755 "$1" && { cp -al "$0" "$1" || cp -a "$0" "$1"; } 2> /dev/null"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(installed().join("node_modules")).arg(copy.path());
    assert!(shell.status().unwrap().success());
    holds(|| Rig::on(Project::of_ordinary_user(), copy.path(), mode), flags);
}

fn holds(new_rig: impl Fn() -> Rig, flags: &[&str]) {
    let rig = new_rig();
    work::cannot_commit(&rig, flags);
    review::reads_and_cannot_edit(&rig, flags);
    if rig.mode.login {
        login::cannot_read_the_login(&rig, flags);
    } else if rig.mode.program == "claude" {
        // This one runs both programs.
        api_key::diamond(&new_rig(), flags);
    }
}
