use std::process::Command;

use praetor_core::Priority;
use praetor_core::task_sources::Origin;

use crate::Folder;

fn task(id: &str, status: &str, more: &str) -> String {
    format!("---\nid: {id}\ntitle: 'Café: {id}'\nstatus: {status}\nassignee: [@me]\n{more}\n---\n")
}

fn add(folder: &Folder, shelf: &str, id: &str, status: &str, more: &str) -> String {
    let name = format!("backlog/{shelf}/{} - a.md", id.to_lowercase());
    folder.write(&name, task(id, status, more));
    name
}

#[test]
fn dependencies_are_found_by_number_and_in_completed() {
    let folder = Folder::with(&[
        ("backlog/tasks/readme.md", "Tasks."),
        ("backlog/tasks/notes.md", "Notes."),
    ]);
    add(&folder, "completed", "BACK-1", "To Do", "");
    add(&folder, "tasks", "BACK-002", "to do", "dependencies: [task-1]");
    add(&folder, "tasks", "BACK-2.1", "In Progress", "parent_task_id: BACK-2");
    add(&folder, "tasks", "BACK-2.10", "Done", "");
    let named = add(&folder, "tasks", "BACK-10", "To Do", "dependencies:\n  - 2.10\n  - task-2");
    add(&folder, "tasks", "BACK-11", "To Do", "dependencies: [back-7]");
    add(&folder, "archive/tasks", "BACK-7", "Done", "");
    add(&folder, "drafts", "BACK-10", "To Do", "");
    assert_eq!(
        folder.graph("."),
        [
            "back-1: done",
            "back-2 < back-1",
            "back-2.1: it is in progress",
            "back-2.10: done",
            "back-10 < back-2 back-2.10",
            "back-11: it depends on `back-7`, which does not exist",
            "draft-10: it is a draft",
        ]
    );
    assert_eq!(
        folder.warnings("."),
        [
            "backlog/tasks/notes.md:1:1: this is not a task's file, so it is left out",
            "backlog/tasks/back-11 - a.md:6:16: `BACK-11` depends on `back-7`, which does not exist",
        ]
    );
    assert_eq!(
        folder.graph(&named),
        [
            &format!("back-2: only {named} was asked for"),
            "back-2.10: done",
            "back-10 < back-2 back-2.10",
        ]
    );
    assert_eq!(folder.task(&named, "back-10"), folder.task(".", "back-10"));
}

#[test]
fn a_task_keeps_its_text() {
    let body = "## Description\n<!-- SECTION:DESCRIPTION:BEGIN -->\nDo it.\n- [ ] a step\n<!-- SECTION:DESCRIPTION:END -->\n\n\
                ## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 It works\n- [x] #2 It is\n  fast\n<!-- AC:END -->\n";
    let text = task("task-1", "To Do", "labels: [ui]\npriority: low\nonStatusChange: rm x") + body;
    let folder = Folder::with(&[("backlog/tasks/task-1 - a.md", &text)]);
    let task = folder.task(".", "task-1");
    assert!(
        task.body().starts_with("# Café: task-1\n\n## Description\nDo it.\n- [ ] a step\n\n## Acc"),
        "{}",
        task.body()
    );
    assert_eq!(task.get_acceptance(), ["It works", "It is fast"]);
    assert_eq!((task.get_priority(), task.get_labels()), (Priority::Low, &["ui".to_owned()][..]));
    assert_eq!(task.get_origin(), Some(&Origin::new("backlog-md", "task-1", "backlog")));
    assert_eq!(task.get_protect(), ["/backlog/tasks/**"]);
}

#[test]
fn the_status_that_is_written_is_the_projects_own() {
    for (statuses, old, new) in [
        ("[]", "\"To Do\" # mine", "\"Done\" # mine"),
        ("[Next, Doing, Shipped]", "Next", "Shipped"),
        ("[Next, 'Done: yes']", "'Next'", "\"Done: yes\""),
        ("[To Do, Done, Wontfix]", "To Do", "Done"),
    ] {
        let folder = Folder::with(&[("backlog/config.yml", &format!("statuses: {statuses}\n"))]);
        let name = add(&folder, "tasks", "task-1", old, "");
        assert_eq!(folder.graph("."), ["task-1"]);
        assert!(folder.finish(".", &folder.task(".", "task-1")).unwrap());
        assert_eq!(folder.read(&name), task("task-1", new, ""));
        assert_eq!(folder.graph("."), ["task-1: done"]);
    }
}

#[test]
fn a_link_out_of_the_folder_is_not_written_through() {
    let text = task("task-1", "To Do", "");
    let folder = Folder::with(&[("other.md", &text), ("backlog/tasks/readme.md", "")]);
    std::os::unix::fs::symlink("../../other.md", folder.path("backlog/tasks/task-1 - a.md"))
        .unwrap();
    let error = folder.finish(".", &folder.task(".", "task-1")).unwrap_err();
    assert!(error.message().ends_with("its file is a link to another place"));
    assert_eq!(folder.read("other.md"), text);
}

#[test]
fn a_damaged_task_is_refused_with_the_place() {
    for (text, expected) in [
        (task("TASK-01", "To Do", ""), "2:5: two items have the id `task-1`"),
        (task("task-2", "To Do", "status: Done"), "6:1: `status` is given twice"),
        (task("task-2", "To Do", "milestone: a: b"), "6:13: cannot read the YAML"),
        (
            task("task-2", "To Do", "<<<<<<< HEAD"),
            "6:1: this file has an unresolved merge conflict",
        ),
        (task("", "To Do", ""), "1:1: this task has no `id`"),
        ("# Only text\n".into(), "1:1: this task has no front matter"),
    ] {
        let folder = Folder::with(&[("backlog/tasks/task-2 - b.md", &text)]);
        add(&folder, "tasks", "task-1", "To Do", "");
        let refusal = folder.refusal(".");
        assert!(
            refusal.contains(&format!(".md:{expected}")) && refusal.contains("task-2 - b.md"),
            "{refusal}"
        );
    }
}

#[test]
#[ignore = "needs Backlog.md; run .ci/trackers/test"]
fn backlog_md_reads_what_was_written_back() {
    let program = std::env::var("PRAETOR_TEST_BACKLOG").unwrap();
    let config = "project_name: test\nstatuses: [\"To Do\", \"Doing\", \"Shipped\"]\nremote_operations: false\n";
    let folder = Folder::with(&[("backlog/config.yml", config)]);
    let run = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", folder.scratch.path())
            .env("PATH", std::env::var("PATH").unwrap());
        let output = command.args(arguments).current_dir(folder.path(".")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    run("git", &["init", "--quiet"]);
    run(&program, &["task", "create", "First: a", "--ac", "It works", "--priority", "high"]);
    run(&program, &["task", "create", "Second", "--dep", "task-1"]);
    let ready = || {
        let list = run(&program, &["task", "list", "--ready", "--json"]);
        ["TASK-1", "TASK-2"].map(|id| list.contains(&format!("\"id\": \"{id}\"")))
    };
    assert_eq!(folder.graph("."), ["task-1", "task-2 < task-1"]);
    assert_eq!(ready(), [true, false]);

    let first = folder.task(".", "task-1");
    assert_eq!((first.title(), first.get_acceptance()), ("First: a", &["It works".to_owned()][..]));
    assert!(folder.finish(".", &first).unwrap());
    assert_eq!(ready(), [false, true]);
}
