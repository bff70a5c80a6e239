//! What a build or a run without workers makes of the settings for them.

use serde_json::json;

use crate::fixture::{AUTO, Project};

#[test]
#[cfg(not(feature = "temporal"))]
fn a_build_without_the_feature_says_how_to_get_it() {
    let project = Project::new();
    project.task("a", json!({"run": "touch a"}));
    for command in ["run", "worker"] {
        let flags = [command, "--temporal", "127.0.0.1:1", "--remote-store", "file:///nowhere"];
        let mut command = project.praetor_command(&flags);
        crate::fixture::Ran::of(&mut command).exits(2).says("--features temporal");
    }
    assert_eq!(project.statuses(), "a=pending");
}

#[test]
fn only_the_user_sends_work_elsewhere_and_a_pool_alone_changes_nothing() {
    let project = Project::new();
    let settings = "temporal = '127.0.0.1:1'\nremote-store = 'file:///nowhere'\n";
    project.write(
        ".praetor/config.toml",
        format!("{settings}[gates]\nmac = {{ run = 'true', pool = 'Mac' }}"),
    );
    project.task("a", json!({"run": "touch a", "pool": "gpu"}));
    // A file may have had this key as its author's own.
    project.task("b", json!({"run": "touch b", "pool": {"size": 3}}));
    project.praetor(&["run", "--remote-store", "file:///nowhere"]).exits(2).says("add `--temporal");
    project.ok(AUTO).says("temporal").says("what is for the pool gpu, mac runs here");
    assert_eq!(project.statuses(), "a=done b=done");
    project
        .praetor(&["add", "--title", "c", "--pool", "two words"])
        .says("cannot be the name of a pool");
}
