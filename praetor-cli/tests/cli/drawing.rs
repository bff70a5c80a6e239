//! `praetor graph` and `praetor events`.

use serde_json::{Value, json};

use crate::fixture::*;

#[test]
fn the_graph_shows_statuses_and_the_critical_path_in_each_format() {
    let project = Project::new();
    project.task("audit", json!({"status": "failed"}));
    project.task("fetch", json!({"status": "done"}));
    project.task("lint", json!({}));
    project.task("notes", json!({"depends_on": ["fetch", "fetch"]}));
    project.task("test", json!({"depends_on": ["fetch", "lint"]}));
    project.task("end", json!({"depends_on": ["test", "audit"]}));
    let formats =
        ["text", "mermaid", "dot"].map(|format| project.ok(&["graph", "--format", format]).stdout);
    insta::assert_snapshot!(formats.join("\n"));

    (0..50).for_each(|n| project.task(&format!("t{n}"), json!({"depends_on": "lint"})));
    project.ok(&["graph"]).says("too wide to draw").says("lint → test → end");
    project.ok(&["plan", "create", "--from-template", "refactor", "Tidy"]);
    project.ok(&["graph", "--plan", "tidy"]).says("pin → restructure");
}

#[test]
fn events_can_be_followed_and_taken_up_from_any_point() {
    let project = Project::new();
    project.task("a", json!({"run": "true", "verify": "echo '\u{9b}'"}));
    let follower = project.start(&["events", "--follow"]);
    project.ok(&["run"]);
    follower.reached("run_finished");
    let all = project.ok(&["events"]).omits("\u{9b}").stdout;
    assert_eq!(follower.kill().stdout, all);
    let lines: Vec<Value> = all.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let checked = lines.iter().position(|line| line["type"] == "checked").unwrap();
    assert_eq!(
        (&lines[checked]["source"], &lines[checked]["task"]),
        (&json!("queue"), &json!("a"))
    );
    let count = |since: &str| project.ok(&["events", "--since", since]).stdout.lines().count();
    assert_eq!(count(&lines[checked]["seq"].to_string()), lines.len() - checked - 1);
    assert_eq!(count(lines[checked]["time"].as_str().unwrap()), lines.len() - checked);
    assert_eq!((count("1h"), count("1ns")), (lines.len(), 0));
    project.praetor(&["events", "--since", "noon"]).exits(2).says("write 120");
    assert_eq!(project.shell(&format!("{PRAETOR} events --follow | head -1 | wc -l")), "1\n");
}
