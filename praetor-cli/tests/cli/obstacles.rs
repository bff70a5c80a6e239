//! A result that waits for something of the user's goes on by itself once that has gone.

use serde_json::json;

use crate::fixture::*;
use crate::live::{serve, settles, stop};

#[test]
fn a_loop_lands_a_result_once_its_obstacle_has_gone() {
    let rebase = "GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi --root 2> /dev/null";
    for (arise, said, go) in [
        ("touch .git/index.lock", "index.lock", "rm .git/index.lock"),
        (rebase, "finish your rebase", "git rebase --abort"),
        ("echo mine >> README.md", "edits overlap it in README.md", "git checkout -q README.md"),
    ] {
        let project = Project::new();
        project.task("a", json!({"run": format!("{}; echo a > README.md", project.pause("a"))}));
        project.task("b", json!({"run": "touch b", "depends_on": "a"}));
        let running = serve(&project, &[&AUTO[1..], &["--base-branch", "main"]].concat());
        project.reached("a");
        project.shell(arise);
        project.resume("a");
        settles(&project, "a=pending_merge b=pending");
        project.ok(&["status"]).says(said);
        project.shell(go);
        settles(&project, "a=done b=done");
        stop(running);
        assert_eq!((project.merges(), project.signal_count("a")), ("a b".into(), 1));
    }
}

#[test]
fn the_next_run_applies_a_result_that_an_edit_was_in_the_way_of() {
    let project = Project::new();
    project.task("a", json!({"run": format!("{}; echo a > README.md", project.pause("a"))}));
    let running = project.start(&["run"]);
    project.reached("a");
    project.write("README.md", "mine\n");
    project.resume("a");
    running.finish().says("your own edits overlap it");
    project.ok(&["run"]);
    assert_eq!(project.read("README.md"), "mine\n");
    project.shell("git checkout -q README.md");
    project.ok(&["run"]);
    assert_eq!((project.statuses(), project.read("README.md")), ("a=done".into(), "a\n".into()));
}

#[test]
fn a_result_lands_once_the_user_stops_committing_and_says_why_it_waits() {
    let project = Project::new();
    let (runs, go) = (project.signal_path("gate"), project.signal_path("go"));
    let gate = format!(
        "{}; n=$(wc -l < {}); until [ -e {}.$n ]; do sleep 0.02; done",
        project.signal("gate"),
        runs.display(),
        go.display()
    );
    project.write(".praetor/config.toml", format!("gates.tests = {gate:?}"));
    project.task("a", json!({"run": "touch a"}));
    let running = project.start(AUTO);
    for run in 1..=14 {
        eventually("the gate's next run", || project.signal_count("gate") == run);
        if run < 14 {
            project.shell(&format!("touch mine-{run}; git add mine-{run}; git commit -qm mine"));
        } else {
            project.ok(&["status"]).says("main moved during its checks");
        }
        project.write(&format!("../signals/go.{run}"), "");
    }
    running.finish().exits(0).says("main moved during its checks").omits("task_pending_merge");
    assert_eq!(project.merges(), "a");
}

#[test]
fn tasks_build_on_a_held_parent_and_land_by_themselves_after_it() {
    let project = Project::new();
    project
        .task("ci", json!({"run": "mkdir -p .github/workflows; touch .github/workflows/ci.yml"}));
    project.task("b", json!({"run": "test -d .github && touch b", "depends_on": "ci"}));
    project.task("c", json!({"run": "test -e b && touch c", "depends_on": "b"}));
    let running = serve(&project, &[&AUTO[1..], &["--stack"]].concat());
    settles(&project, "b=pending_merge c=pending_merge ci=pending_merge");
    project.ok(&["merge", "b", "c"]);
    assert_eq!(project.merges(), "");
    project.ok(&["merge", "ci", "--accept-held"]);
    settles(&project, "b=done c=done ci=done");
    stop(running).omits("attempt_rejected");
    assert_eq!(project.merges(), "ci b c");
}
