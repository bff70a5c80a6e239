//! `--stack`: a whole graph is ready for review by morning.

use serde_json::json;

use crate::fixture::*;

const STACK: &[&str] = &["run", "--max-parallel", "4", "--stack"];

fn diamond() -> Project {
    let project = Project::new();
    project.task("top", json!({"run": "echo top >> top"}));
    project.task("left", json!({"run": "cp top left", "depends_on": "top"}));
    project.task("right", json!({"run": "cp top right", "depends_on": "top"}));
    project.task("end", json!({"run": "cat left right > end", "depends_on": ["left", "right"]}));
    project
}

#[test]
fn without_the_flag_the_summary_says_what_waits_on_a_merge() {
    diamond().ok(MANUAL).says("left pending: waits for top (pending_merge)").says("--stack");
}

#[test]
fn a_stacked_graph_lands_in_order() {
    let project = diamond();
    project.ok(STACK).says("4 tasks: 4 pending_merge");
    project.ok(&["diff", "end"]).says("+++ b/end").omits("b/left");
    project.ok(&["merge", "end"]).says("Skipping end");
    assert_eq!(project.merges(), "");
    project.write("meanwhile", "");
    project.commit();
    project.ok(&["merge", "--all"]);
    assert_eq!(
        (project.merges(), project.landed("end")),
        ("top left right end".into(), "top\ntop\n".into())
    );
}

#[test]
fn rejecting_a_parent_sends_its_descendants_back() {
    let project = diamond();
    project.task("other", json!({"run": project.signal("other")}));
    project.ok(STACK);
    project.ok(&["reject", "top", "-m", "Say it twice."]).says("Reset end (was: pending_merge)");
    assert_eq!(
        project.statuses(),
        "end=pending left=pending other=pending_merge right=pending top=pending"
    );
    project.ok(STACK);
    project.ok(&["merge", "--all"]);
    assert_eq!((project.landed("end"), project.signal_count("other")), ("top\n".repeat(2), 1));
}

#[test]
fn descendants_land_after_a_parent_that_had_to_be_reworked() {
    let project = diamond();
    project.ok(STACK);
    project.write("top", "theirs\n");
    project.commit();
    project.ok(&["merge", "--all"]).says("it conflicts with main in top");
    assert_eq!(project.merges(), "");
    project.ok(&["merge", "--all"]);
    assert_eq!(
        (project.merges(), project.landed("top")),
        ("top left right end".into(), "theirs\ntop\n".into())
    );
}

#[test]
fn parents_that_conflict_are_the_reason_until_they_have_landed() {
    let project = diamond();
    for side in ["left", "right"] {
        project.task(side, json!({"run": format!("echo {side} >> top"), "depends_on": "top"}));
    }
    project.ok(STACK).says("it cannot start on top of right, which conflicts in top");
    project.ok(&["merge", "--all", "--accept-repairs"]);
    project.ok(&["status"]).says("1 ready").omits("cannot start");
}

#[test]
fn what_is_stacked_on_a_held_change_lands_only_after_it() {
    let project = diamond();
    project.task("top", json!({"run": "echo top > top; echo > .envrc"}));
    project
        .ok(STACK)
        .says("4 pending_merge")
        .says("--accept-held")
        .says("left pending_merge: it builds on top");
    project.ok(&["merge", "--all"]);
    assert_eq!(project.merges(), "");
    project.ok(&["merge", "top", "--accept-held"]);
    project.ok(&["merge", "--all"]);
    assert_eq!(project.merges(), "top left right end");
}

#[test]
fn a_child_that_is_running_on_a_result_starts_again_when_that_is_taken_back() {
    for command in [&["reject", "a", "-m", "Again."][..], &["reset", "a"]] {
        let project = Project::new();
        project.task("a", json!({"run": "echo $PRAETOR_ATTEMPT > a"}));
        project.task(
            "b",
            json!({"run": format!("{}; cp a b", project.pause("b")), "depends_on": ["a"]}),
        );
        let running = crate::live::serve(&project, &["--max-parallel", "2", "--stack"]);
        project.reached("b");
        project.ok(command);
        project.resume("b");
        crate::live::settles(&project, "a=pending_merge b=pending_merge");
        assert_eq!(project.shell("git show praetor/b:b"), "2\n");
        crate::live::stop(running);
    }
}
