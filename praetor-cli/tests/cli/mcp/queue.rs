//! The queue's tools.

use serde_json::{Value, json};

use super::{Client, keys};
use crate::fixture::*;

#[test]
fn tasks_are_added_and_read_in_the_project_that_a_call_names() {
    let project = Project::empty();
    let mut client = Client::with(&project, &["mcp", "--project-dir", "../signals"], "2024-11-05");
    let root = project.path("");
    let first = client.ok("add_task", json!({"repo_root": root, "title": "One", "verify": null}));
    let fields = json!({
        "project_dir": root, "title": "Two", "body": "-", "depends_on": [first["id"]],
        "verify": "make", "parallel_ok": false, "merge_strategy": "auto", "agent": "codex",
    });
    let second = client.ok("add_task", fields.clone());
    for key in ["depends_on", "verify", "parallel_ok", "merge_strategy", "agent"] {
        assert_eq!(second[key], fields[key]);
    }
    assert!(!keys(&second).contains("ready"));
    assert_eq!(client.ok("get_task", json!({"repo_root": root, "task_id": "two"})), second);
    assert_eq!(client.ok("next_ready", json!({"repo_root": root})), json!([first["id"]]));
    let printed: Value = serde_json::from_str(&project.ok(&["status", "--json"]).stdout).unwrap();
    assert_eq!(client.ok("list_tasks", json!({"repo_root": root})), printed);
    let log = client.ok("get_logs", json!({"repo_root": root, "task_id": "one"}));
    assert_eq!(log, json!({"task_id": first["id"], "log": ""}));

    client.ok("init_workspace", json!({}));
    assert!(project.outside("signals/.praetor/tasks").is_dir());
}

#[test]
fn a_drain_and_its_merges_say_what_happened_and_release_nothing_that_is_held() {
    let project = Project::new();
    project.task("a", json!({"run": "echo a > same"}));
    project.task("b", json!({"run": "test $PRAETOR_ATTEMPT = 1 && echo b > same"}));
    project.task("held", json!({"run": "echo x > .envrc"}));
    let mut client = Client::of(&project);
    let drained = client.ok("start_drain", json!({"max_parallel": 3}));
    assert_eq!([&drained["status"], &drained["open"][0]["status"]], ["completed", "pending_merge"]);
    assert!(client.notices.iter().any(|notice| notice["message"] == "a: attempt 1 started"));
    assert!(client.notices.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));

    let landed = client.ok("merge_task", json!({"task_id": "a"}));
    assert_eq!(landed["merge_commit_sha"], project.shell("git rev-parse main").trim());
    let conflict = client.fails("merge_task", json!({"task_id": "b"}), "failed");
    assert_eq!(conflict["conflict_files"], json!(["same"]));
    client.fails("merge_task", json!({"task_id": "held"}), ".envrc");
    client.fails("merge_task", json!({"task_id": "held", "accept_held": true}), "unknown field");
    assert_eq!(client.ok("merge_all_pending", json!({}))[0]["success"], false);
    assert_eq!(project.merges(), "a");
    project.ok(&["merge", "held", "--accept-held"]);
}

#[test]
fn a_drain_with_a_failure_is_an_error_that_names_it() {
    let project = Project::new();
    project.task("bad", json!({"run": r"seq 100000; printf '\033]0;x\007'; exit 7"}));
    project.task("after", json!({"run": "true", "depends_on": ["bad"]}));
    let mut client = Client::of(&project);
    let drained = client.fails("start_drain", json!({}), "exited with 7");
    assert_eq!(drained["status"], "failed");
    assert_eq!(drained["open"].as_array().unwrap().len(), 2);
    let log = client.ok("get_logs", json!({"task_id": "bad"}));
    let log = log["log"].as_str().unwrap();
    assert!(log.starts_with("praetor: the first ") && log.contains("100000\n\\x1b]0;x\\x07"));
}

#[test]
fn a_long_log_comes_in_parts_that_a_client_accepts() {
    let project = Project::new();
    project.task("a", json!({"run": "seq 9000; head -c 20000 /dev/zero; echo; echo last"}));
    let mut client = Client::of(&project);
    client.ok("start_drain", json!({}));
    let (mut whole, mut before) = (String::new(), None::<u64>);
    loop {
        let part = client.ok("get_logs", json!({"task_id": "a", "before": before}));
        assert!(part.to_string().len() < 25_000);
        let log = part["log"].as_str().unwrap();
        let Some(rest) = log.strip_prefix("praetor: the first ") else {
            whole.insert_str(0, log);
            break;
        };
        before = Some(rest.split(' ').next().unwrap().parse().unwrap());
        whole.insert_str(0, rest.split_once('\n').unwrap().1);
    }
    assert!(whole.contains(&project.shell("seq 9000")) && whole.contains("\nlast\n"));
    assert_eq!(whole.matches("\\x00").count(), 20_000);
}

#[test]
fn a_drain_that_does_not_wait_goes_on_in_the_background() {
    let project = Project::new();
    project.task("a", json!({"run": project.pause("a")}));
    let mut client = Client::of(&project);
    assert_eq!(client.ok("start_drain", json!({"wait": false}))["status"], "started");
    project.reached("a");
    client.fails("start_drain", json!({"wait": false}), "process");
    project.resume("a");
    eventually("the task's end", || project.statuses() == "a=done");
}

#[test]
fn a_drain_stops_when_it_is_cancelled_or_its_client_leaves() {
    let project = Project::new();
    project.task("a", json!({"run": project.pause("a")}));
    let mut client = Client::of(&project);
    let drain = client.send("tools/call", json!({"name": "start_drain"}));
    project.reached("a");
    assert_eq!(client.ok("get_task", json!({"task_id": "a"}))["status"], "running");
    client.fails("start_drain", json!({}), "process");
    client.notify("notifications/cancelled", json!({"requestId": drain}));
    eventually("the task's end", || project.statuses() == "a=pending");
    assert_eq!(client.leave(), Some(0));

    let mut client = Client::of(&project);
    client.send("tools/call", json!({"name": "start_drain"}));
    eventually("a second start", || project.signal_count("a") == 2);
    assert_eq!(client.leave(), Some(0));
    assert_eq!(project.statuses(), "a=pending");
}

#[test]
fn a_merge_lands_only_the_commit_that_it_names_and_no_repair_unasked() {
    let project = Project::new();
    project.task("a", json!({"run": "echo task >> README.md"}));
    project.ok(MANUAL);
    project.shell("echo user >> README.md; git commit -qam user");
    let mut client = Client::of(&project);
    let read = client.ok("get_task", json!({"task_id": "a"}))["commit"].clone();
    assert_eq!(read, project.shell("git rev-parse praetor/a").trim());
    client.fails("merge_task", json!({"task_id": "a", "commit": read}), "it was redone");
    client.fails("merge_task", json!({"task_id": "a", "commit": read}), "nothing was merged");
    project.shell("echo more >> README.md; git commit -qam more");
    client.ok("merge_task", json!({"task_id": "a", "accept_repairs": true}));
    assert_eq!(project.landed("README.md"), "A project.\nuser\nmore\ntask\n");
}

#[test]
fn a_client_cannot_turn_pull_requests_on() {
    let project = Project::new();
    let (mut client, refusal) = (Client::of(&project), "only a person can turn pull requests on");
    let task = json!({"title": "A", "merge_strategy": "pr"});
    project.write(".praetor/config.toml", "merge-strategy = 'pr'");
    client.fails("add_task", task.clone(), refusal);
    client.fails("start_drain", json!({"merge_strategy": "pr"}), refusal);
    client.fails("config_set", json!({"key": "merge-strategy", "value": "pr"}), refusal);
    project.settings("merge-strategy = 'pr'");
    client.ok("add_task", task);
}

#[test]
fn a_client_labels_tasks_and_keeps_a_drain_and_a_merge_to_a_label() {
    let project = Project::new();
    for id in ["a", "b", "c"] {
        project.task(id, json!({"run": format!("touch {id}"), "labels": id}));
    }
    let mut client = Client::of(&project);
    client.ok("start_drain", json!({"max_parallel": 2, "labels": ["a"], "task_ids": ["b"]}));
    client.ok("merge_all_pending", json!({"labels": ["b"]}));
    assert_eq!(project.statuses(), "a=pending_merge b=done c=pending");
    let added = client.ok("add_task", json!({"title": "One", "labels": ["web"]}));
    assert_eq!(added["labels"], json!(["web"]));
}

#[test]
fn a_client_asks_for_candidates_and_picks_one() {
    let project = Project::new();
    project.task("a", json!({"candidates": 2, "run": "seq $PRAETOR_CANDIDATE > out"}));
    project.ok(MANUAL);
    let mut client = Client::of(&project);
    let listed = client.ok("get_task", json!({"task_id": "a"}))["candidates"].take();
    assert_eq!([&listed[0]["chosen"], &listed[1]["can_be_picked"]], [true, true]);
    client.ok("pick_candidate", json!({"task_id": "a", "candidate": 2}));
    client.ok("merge_task", json!({"task_id": "a"}));
    assert_eq!(project.landed("out"), "1\n2\n");
    client.ok("add_task", json!({"title": "Two", "candidates": ["claude", "codex"]}));
    client.ok("add_task", json!({"title": "Three", "candidates": 3, "pick": "first"}));
    project.ok(&["run", "--dry-run"]).says("2 candidates: claude, codex").says("3 candidates");
}

#[test]
fn a_task_names_its_cause_and_its_children_and_a_failure_what_it_blocks() {
    let project = Project::new();
    project.task("a", json!({"status": "failed"}));
    for (id, parent) in [("b", "a"), ("c", "b"), ("d", "c")] {
        project.task(id, json!({"depends_on": [parent]}));
    }
    let mut client = Client::of(&project);
    let task = client.ok("get_task", json!({"task_id": "c"}));
    assert_eq!([&task["blocked_by"], &task["children"]], [&json!(["a"]), &json!(["d"])]);
    assert_eq!(client.ok("get_task", json!({"task_id": "a"}))["blocks"], 3);
    let first = &client.ok("runtime_status", json!({}))["inbox"][0];
    assert_eq!(first["tasks"], json!([{"id": "a", "title": "Task a", "blocks": 3}]));
}
