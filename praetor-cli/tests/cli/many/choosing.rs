//! Commands that keep to some tasks, by label or by id.

use serde_json::{Value, json};

use crate::fixture::*;

fn task(project: &Project, id: &str, labels: &str, parents: &[&str]) {
    project
        .task(id, json!({"run": format!("touch {id}"), "labels": labels, "depends_on": parents}));
}

#[test]
fn a_run_takes_the_chosen_tasks_and_what_they_need_and_speaks_only_of_those() {
    let project = Project::new();
    project.task("broken", json!({"run": "false", "status": "failed"}));
    task(&project, "root", "", &[]);
    task(&project, "page", "web", &["root"]);
    task(&project, "sibling", "", &["root"]);
    task(&project, "child", "", &["page"]);
    let follow_up = r#"ctx.task.id == "page" ? [{ id: "own", run: "true", labels: "web" },
        { id: "other", run: "true" }] : []"#;
    project.write(".praetor/hooks.ts", format!("workflow.followUp((ctx) => {follow_up});"));
    project.praetor(&["run", "--label", "wbe"]).exits(1).says("did you mean `web`?");
    project.praetor(&["run", "--label", ","]).exits(1).says("no task has the label");
    project.praetor(&["run", "paeg"]).exits(1).says("did you mean `page`?");
    project.ok(&["run", "--dry-run", "pa"]).says("2. page").says("would start: 2.");

    project.ok(&[AUTO, &["--label", "web"]].concat()).says("3 tasks: 3 done").omits("broken");
    let statuses = "broken=failed child=pending other=pending own=done page=done root=done";
    assert_eq!(project.statuses(), format!("{statuses} sibling=pending"));
    project.ok(&[AUTO, &["sib"]].concat()).says("1 task: 1 done");
    assert_eq!(project.statuses(), format!("{statuses} sibling=done"));
}

#[test]
fn a_loop_takes_new_tasks_of_its_label_and_says_why_others_wait() {
    let project = Project::new();
    task(&project, "first", "web", &[]);
    task(&project, "needed", "", &[]);
    task(&project, "other", "", &[]);
    let running = project.start(&["loop", "--label", "web"]);
    running.reached("[waiting]");
    project.ok(&["status"]).says("the live run takes only `--label web`");
    project.praetor(&["run"]).exits(1).says("it takes only `--label web`");
    project.ok(&[
        "add",
        "--id",
        "late",
        "--title",
        "T",
        "--run",
        "true",
        "--label",
        "web",
        "--depends-on",
        "needed",
    ]);
    running.reached("[task_completed] late");
    running.interrupt();
    running.finish().exits(0);
    assert_eq!(project.statuses(), "first=done late=done needed=done other=pending");
}

#[test]
fn merge_cancel_reset_and_status_keep_to_a_label_and_leave_done_work_alone() {
    let project = Project::new();
    task(&project, "a-child", "web", &["b-parent"]);
    task(&project, "b-parent", "web, old", &[]);
    task(&project, "c-other", "api", &[]);
    project.task("d-fails", json!({"run": "false", "labels": "web"}));
    project.task("e-fails", json!({"run": "false"}));
    project.praetor(&[MANUAL, &["--stack"]].concat()).exits(3);
    task(&project, "f-new", "web", &[]);
    let rows = project.ok(&["status", "--json", "--label", "old", "--label", "api"]).stdout;
    let rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
    assert_eq!(rows.iter().map(|row| &row["id"]).collect::<Vec<_>>(), ["b-parent", "c-other"]);
    project.ok(&["status", "--label", "old"]).says("web, old").omits("c-other");
    project.ok(&["show", "b"]).says("Labels  web, old");

    project.ok(&["merge", "--label", "web"]);
    assert_eq!(project.merges(), "b-parent a-child");
    let statuses = |d: &str, f: &str| {
        format!(
            "a-child=done b-parent=done c-other=pending_merge d-fails={d} e-fails=failed f-new={f}"
        )
    };
    project.ok(&["reset", "--label", "web,api"]).says("Left alone: 2 done, 1 pending_merge");
    assert_eq!(project.statuses(), statuses("pending", "pending"));
    project.ok(&["cancel", "--label", "web"]).says("Left alone: 2 done");
    project.ok(&["reset", "--label", "web", "--failed"]).says("No failed tasks");
    assert_eq!(project.statuses(), statuses("cancelled", "cancelled"));
    project.ok(&["reset", "--label", "web"]);
    assert_eq!(project.statuses(), statuses("pending", "pending"));
    for command in ["status", "merge", "reset", "cancel"] {
        project.praetor(&[command, "--label", "Web"]).exits(1).says("did you mean `web`?");
    }
}

#[test]
fn a_long_chain_is_cancelled_and_reset_as_a_whole_and_frees_what_is_blocked_below_it() {
    let project = Project::new();
    project.write("TODO.md", (1..=210).map(|it| format!("1. [ ] n{it}\n")).collect::<String>());
    project.ok(&["import", "TODO.md", "--run", "true", "--label", "web"]);
    project.task("below", json!({"run": "true", "depends_on": ["n210"], "status": "blocked"}));
    project.ok(&["cancel", "--label", "web"]);
    assert_eq!(project.statuses().matches("=cancelled").count(), 210);
    assert!(project.read(".praetor/tasks/n210.md").contains("status: cancelled"));
    project.ok(&["reset", "--label", "web"]);
    assert_eq!(project.statuses().matches("=pending").count(), 211);
}

#[test]
fn cancelling_a_label_ends_what_is_under_way_and_starts_no_more_of_it() {
    let project = Project::new();
    project.task("a", json!({"run": project.pause("a"), "labels": "web"}));
    task(&project, "b", "web", &[]);
    task(&project, "c", "", &[]);
    let running = project.start(&["run"]);
    project.reached("a");
    project.ok(&["cancel", "--label", "web"]).says("Cancelled a (was: running)");
    running.finish().exits(0);
    assert_eq!(project.statuses(), "a=cancelled b=cancelled c=done");
}
