//! What starts when.

use serde_json::json;

use crate::fixture::*;

fn note(project: &Project, word: &str) -> String {
    format!("printf '{word} ' >> {}", project.signal_path("order").display())
}

#[test]
fn priority_goes_first_and_then_the_longest_path() {
    let project = Project::new();
    let task = |id, priority, parents: &[&str]| {
        project.task(
            id,
            json!({"run": note(&project, id), "priority": priority, "depends_on": parents}),
        );
    };
    task("a-low", "low", &[]);
    task("b-short", "normal", &[]);
    task("c-long", "normal", &[]);
    task("d-child", "normal", &["c-long"]);
    task("e-high", "high", &[]);
    project.ok(&["run"]);
    assert_eq!(project.read("../signals/order"), "e-high c-long b-short d-child a-low ");
}

#[test]
fn a_freed_session_is_refilled_while_another_still_works() {
    let project = Project::new();
    project.task("slow", json!({"run": project.await_signal("last"), "priority": "high"}));
    project.task("a", json!({"run": "true"}));
    project.task("b", json!({"run": "true", "depends_on": "a"}));
    project.task("c", json!({"run": project.signal("last"), "depends_on": "b"}));
    project.ok(&["run", "--max-parallel", "2", "--merge-strategy", "auto"]);
    assert_eq!(project.statuses(), "a=done b=done c=done slow=done");
}

#[test]
fn a_task_that_runs_alone_waits_for_the_pool_to_drain() {
    let project = Project::new();
    let first = format!("{}; {}", project.pause("first"), note(&project, "first"));
    project.task("a", json!({"run": first, "priority": "high"}));
    let alone = format!("{}; sleep 0.2; {}", note(&project, "in"), note(&project, "out"));
    project.task("b", json!({"run": alone, "parallel_ok": false}));
    project.task("c", json!({"run": note(&project, "last"), "priority": "low"}));
    let run = project.start(MANUAL);
    project.reached("first");
    project.ok(&["status"]).says("runs alone, once the others finish");
    project.resume("first");
    run.finish().exits(0);
    assert_eq!(project.read("../signals/order"), "first in out last ");
}

#[test]
fn a_failure_blocks_its_dependents_until_it_is_reset() {
    let project = Project::new();
    project.task("a", json!({"run": "test -e fixed"}));
    project.task("b", json!({"run": "true", "depends_on": "a"}));
    project.task("c", json!({"run": "true", "depends_on": "b"}));
    project.task("free", json!({"run": "true"}));
    project.praetor(&["run"]).exits(3).says("needs a (failed)");
    assert_eq!(project.statuses(), "a=failed b=blocked c=blocked free=done");
    assert!(project.read(".praetor/tasks/c.md").contains("status: blocked"));
    project.write("fixed", "");
    project.ok(&["reset", "a"]).says("Reset a (was: failed)").says("Reset c (was: blocked)");
    project.ok(&["run"]);
    assert_eq!(project.statuses(), "a=done b=done c=done free=done");
}

#[test]
fn tasks_whose_paths_overlap_do_not_run_together() {
    let project = Project::new();
    let edit = |name| format!("mkdir -p src; echo {name} >> src/shared");
    let first = format!("{}; {}", project.pause("first"), edit("a"));
    project.task("a", json!({"run": first, "paths": ["src/**"]}));
    project.task("b", json!({"run": edit("b"), "paths": ["src/shared"]}));
    project.task("c", json!({"run": "true", "paths": ["docs"]}));
    let run = project.start(AUTO);
    run.reached("[merge_succeeded] c");
    project.ok(&["status"]).says("its paths overlap those of a");
    project.resume("first");
    run.finish().exits(0).omits("attempt_rejected");
    assert_eq!(project.landed("src/shared"), "a\nb\n");
}

#[test]
fn a_live_run_takes_up_what_is_added_or_merged_beside_it() {
    let project = Project::new();
    let wait = format!("{}; {}", project.await_signal("added"), project.await_signal("child"));
    project.task("long", json!({"run": wait}));
    project.task("parent", json!({"run": "echo x > made"}));
    let child = format!("test -s made && {}", project.signal("child"));
    project.task("child", json!({"run": child, "depends_on": "parent"}));
    let run = project.start(MANUAL);
    run.reached("[task_pending_merge] parent");
    project.ok(&["merge", "parent"]).says("Merged parent");
    project.ok(&["add", "--title", "late", "--run", &project.signal("added")]);
    run.finish().exits(0).says("4 tasks: 3 pending_merge, 1 done");
}

#[test]
fn a_second_runner_says_who_holds_the_queue_and_runs_nothing() {
    let mut project = Project::new();
    project.task("a", json!({"run": project.pause("a")}));
    let first = project.start(&["run"]);
    project.reached("a");
    let holder = format!("already being run by process {}", first.id());
    project.praetor(&["run"]).exits(1).says(&holder);
    project.praetor(&["reset", "a"]).exits(1).says("is running");
    project.ok(&["reset", "--all-stale"]).says("No stale tasks");
    project.set("PRAETOR_HOME", project.outside("another-home"));
    project.praetor(&["run"]).exits(1).says(&holder);
    project.resume("a");
    first.finish().exits(0);
    assert_eq!(project.signal_count("a"), 1);
}
