use praetor_core::Priority;
use praetor_core::task_sources::Origin;
use serde_json::json;

use crate::Folder;

const FILE: &str = ".taskmaster/tasks/tasks.json";

#[test]
fn subtasks_are_steps_and_their_outside_dependencies_are_the_tasks() {
    let tasks = json!({"tasks": [
        {"id": 1, "status": "pending", "subtasks": [{"id": 1, "status": "done"}, {"id": 10, "status": "pending"}]},
        {"id": 2, "status": "cancelled"},
        {"id": "3", "title": "Pay", "details": "By card.", "testStrategy": "Try it.", "priority": "critical",
         "dependencies": ["2"], "subtasks": [
            {"id": 1, "title": "Form", "status": "done", "dependencies": ["6.1"]},
            {"id": 2, "title": "Charge", "details": "Once.", "dependencies": [1, "1.1", "3.1"]},
        ]},
        {"id": 4, "subtasks": [{"id": 1, "dependencies": ["1.10"]}]},
        {"id": 5, "dependencies": [9]},
        {"id": 6, "status": "review", "subtasks": [{"id": 1}]},
        {"id": 7, "dependencies": ["FLOAT"]},
    ]});
    let folder =
        Folder::with(&[("tasks/tasks.json", &tasks.to_string().replace("\"FLOAT\"", "1.10"))]);
    assert_eq!(
        folder.graph("."),
        [
            "tm-1",
            "tm-2: done",
            "tm-3 < tm-2",
            "tm-4 < tm-1",
            "tm-5: it depends on `9`, which does not exist",
            "tm-6: it is in review",
            "tm-7 < tm-1",
        ]
    );
    assert_eq!(folder.warnings(".").len(), 1);
    let task = folder.task(".", "tm-3");
    assert_eq!(task.get_priority(), Priority::High);
    assert_eq!(
        task.body(),
        "# Pay\n\n## Details\n\nBy card.\n\n## Steps\n\n- [x] 3.1 Form (done; after 6.1)\n\n\
         - [ ] 3.2 Charge (after 3.1, 1.1, 3.1)\n\n  Once.\n\n## Test strategy\n\nTry it."
    );
}

#[test]
fn tasks_whose_steps_take_turns_run_in_the_order_of_the_list() {
    let tasks = json!({"tasks": [
        {"id": 1, "subtasks": [{"id": 1}, {"id": 2, "dependencies": ["2.1"]}]},
        {"id": 2, "subtasks": [{"id": 1, "dependencies": ["1.1"]}]},
    ]});
    let folder = Folder::with(&[(FILE, &tasks.to_string())]);
    assert_eq!(folder.graph("."), ["tm-1", "tm-2 < tm-1"]);
    assert!(folder.warnings(".")[0].contains("so 1 runs first"));
}

fn tagged(status: &str) -> String {
    format!(
        r#"{{
  "master": {{"tasks": [{{"id": 1, "status": "pending"}}]}},
  "old": {{"tasks": [{{"id": 1, "status": "done"}}]}},
  "next": {{"tasks": [{{"id": 1, "subtasks": [{{"id": 1, "status": "pending"}}], "status": "{status}"}}]}}
}}"#
    )
}

#[test]
fn the_active_tag_is_read_unless_another_is_named() {
    let folder = Folder::with(&[
        (FILE, &tagged("pending")),
        (".taskmaster/state.json", r#"{"currentTag": "next"}"#),
    ]);
    assert_eq!(folder.graph("."), ["tm-next-1"]);
    assert_eq!(
        folder.warnings("."),
        [format!("{FILE}:2:23: the tag `master` is left out, with unfinished tasks: 1")]
    );
    assert_eq!(folder.graph(".taskmaster#master"), ["tm-1"]);
    assert!(folder.warnings(".taskmaster#master").is_empty());
    assert_eq!(folder.refusal(".#nxet"), format!("{FILE}:1:1: there is no tag `nxet`"));

    let task = folder.task(".", "tm-next-1");
    assert_eq!(task.get_origin(), Some(&Origin::new("task-master", "1", format!("{FILE}#next"))));
    assert!(!folder.finish(".#master", &task).unwrap());
    assert!(folder.finish(".#next", &task).unwrap());
    assert_eq!(folder.read(FILE), tagged("done"));
}

#[test]
fn a_damaged_file_is_refused_with_the_place() {
    for (text, expected) in [
        ("{\"tasks\": [\n{\"id\": 1},\n{\"id\": \"1\"}]}", "3:1: two items have the id `1`"),
        ("{\"a\": {\"tasks\": []},\n\"a\": {\"tasks\": []}}", "2:1: `a` is given twice"),
        ("{\"tasks\": [\n{\"id\": 1} {\"id\": 2}]}", "2:10: this is not valid JSON"),
        (
            "{\"tasks\": [\n{\"id\": 1, \"status\": true}]}",
            "2:21: expected text or a number in `status`",
        ),
        ("{\"name\": \"a package\"}", "1:1: expected a list of `tasks`"),
    ] {
        let refusal = Folder::with(&[(FILE, text)]).refusal(".");
        assert!(refusal.starts_with(&format!("{FILE}:{expected}")), "{refusal}");
    }
}
