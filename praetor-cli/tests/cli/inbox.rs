//! What needs a person first, as `status` and the library tell it.

use praetor_core::{InboxKind, Source};
use serde_json::{Value, json};

use crate::fixture::*;

/// Each item of the inbox, as in `failure a+b 3`.
fn items(project: &Project) -> Vec<String> {
    let printed = project.ok(&["status", "--runtime", "--json"]).stdout;
    let overview: Value = serde_json::from_str(&printed).unwrap();
    let item = |item: &Value| {
        let tasks = item["tasks"].as_array().unwrap().iter();
        let ids: Vec<_> = tasks.map(|task| task["id"].to_string()).collect();
        format!("{} {} {}", item["kind"], ids.join("+"), item["blocks"]).replace('"', "")
    };
    overview["inbox"].as_array().unwrap().iter().map(item).collect()
}

#[test]
fn failures_are_grouped_by_cause_and_ranked_by_what_they_block() {
    let project = Project::new();
    let lacks = |id: &str, module: &str| {
        let verify = format!("echo testing {id}; echo 'Error: no module {module}'; exit 1");
        project.task(id, json!({"run": format!("touch {id}"), "verify": verify}));
    };
    lacks("a", "left-pad");
    lacks("b", "sharp");
    lacks("c", "sharp");
    project.task("mute", json!({"run": "exit 1"}));
    project.task("silent", json!({"run": "false"}));
    project.task("top", json!({"run": "touch top"}));
    project.task("on-top", json!({"run": "touch on-top", "depends_on": ["top"]}));
    for (id, parents) in [("d", vec!["b", "c"]), ("e", vec!["d"]), ("f", vec!["e", "c", "a"])] {
        project.task(id, json!({"run": "true", "depends_on": parents}));
    }
    project.praetor(&[MANUAL, &["--stack"]].concat()).exits(3);
    let expected = [
        "failure b+c 3",
        "failure a 1",
        "result top+on-top 0",
        "failure mute 0",
        "failure silent 0",
    ];
    assert_eq!(items(&project), expected);
    insta::assert_snapshot!(project.ok(&["status"]).stdout);

    project.ok(&["reset", "b", "c", "mute", "silent"]);
    project.ok(&["cancel", "d"]);
    assert_eq!(items(&project), ["cancelled d 2", "failure a 1", "result top+on-top 0"]);
}

#[test]
fn tasks_that_wait_for_one_red_base_are_one_item() {
    let project = Project::new();
    project.write(".praetor/config.toml", "[gates]\nbuild = 'test -e mended'\n");
    ["a", "b"].iter().for_each(|id| project.task(id, json!({"run": format!("touch {id}")})));
    project.praetor(MANUAL).exits(3);
    let inbox = project.runtime(&[]).overview(&Source::queue()).unwrap().inbox;
    assert_eq!((inbox.len(), inbox[0].kind, inbox[0].tasks.len()), (1, InboxKind::Obstacle, 2));
    assert!(inbox[0].cause.as_ref().unwrap().contains("is red"));
}

#[test]
fn a_fault_in_a_file_hides_no_task_and_blames_no_other_file() {
    let project = Project::new();
    project.task("child", json!({"depends_on": ["typo"]}));
    project.task("first", json!({"status": "failed"}));
    for (front_matter, keeps_parent) in [
        ("depends_on: [first]\nverfy: x", true),
        ("depends_on: [first, nobody]", true),
        ("depends_on: [first, typo]", true),
        ("verify: 'open\ndepends_on: [", false),
    ] {
        project.write(".praetor/tasks/typo.md", format!("---\n{front_matter}\n---\n# Its title\n"));
        let runtime = project.runtime(&[]);
        let overview = runtime.overview_despite_faults(&Source::queue()).unwrap();
        let titles: Vec<_> = overview.tasks.iter().map(|task| task.title.as_str()).collect();
        assert_eq!(titles, ["Task child", "Task first", "Its title"], "{front_matter}");
        let blamed: Vec<_> = overview.faults.iter().map(|it| &it.place().unwrap().path).collect();
        assert!(blamed.len() == 1 && blamed[0].ends_with("typo.md"), "{blamed:?}");
        assert!(overview.tasks.iter().all(|task| !task.ready));
        assert!(!keeps_parent || overview.tasks[1].blocks == 2, "{front_matter}");
        assert!(runtime.overview(&Source::queue()).is_err());
    }
}
