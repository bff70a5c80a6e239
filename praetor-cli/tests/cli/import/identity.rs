//! Items that have one text, or one id, and which of them a task belongs to.

use super::{TOUCH, import};
use crate::fixture::{MANUAL, Project};

/// A project in which every open item of this file has a result that waits.
fn with_results(name: &str, text: &str) -> Project {
    let project = Project::new();
    project.write(name, text);
    project.commit();
    import(&project, &["--run", TOUCH, "--write-back"]);
    project.ok(MANUAL);
    project
}

#[test]
fn a_deleted_items_namesake_is_not_marked_in_its_place_and_a_moved_item_is_after_an_import() {
    let project = with_results("TODO.md", "# Web\n- [ ] Test\n- [ ] Ship\n# Api\n- [-] Test\n");
    let list = "# Api\n- [ ] Test\n- [ ] Ship\n";
    project.write("TODO.md", list);
    project.ok(&["merge", "--all"]).says("no longer has `test` as it was imported");
    assert_eq!(project.read("TODO.md"), list);
    assert_eq!(import(&project, &[]), "ship=kept test=added");
    assert_eq!(project.read("TODO.md"), "# Api\n- [ ] Test\n- [x] Ship\n");
}

#[test]
fn clearing_away_a_finished_item_leaves_its_open_double_with_its_task() {
    let project = Project::new();
    project.write("TODO.md", "- [ ] Test\n- [ ] Test\n");
    import(&project, &["--run", TOUCH, "--write-back"]);
    project.ok(&["run", "test"]);
    assert_eq!(project.read("TODO.md"), "- [x] Test\n- [ ] Test\n");
    project.write("TODO.md", "- [ ] Test\n");
    import(&project, &[]);
    assert!(project.statuses().contains("=pending"));
    project.ok(&["run"]);
    assert_eq!(project.read("TODO.md"), "- [x] Test\n");
}

#[test]
fn an_import_hands_no_mark_to_an_item_that_has_only_taken_over_an_id() {
    let backlog = |title: &str, day: u8| {
        format!(
            "---\nid: task-1\ntitle: {title}\nstatus: To Do\ncreated_date: '2026-01-0{day}'\n---\n"
        )
    };
    let spec_kit = |title: &str| format!("## Phase 1: Setup\n\n- [ ] T001 Add tests for {title}\n");
    let (task, tasks) = ("backlog/tasks/task-1 - a.md", "specs/001-a/tasks.md");
    for (name, before, after, is_marked) in [
        (task, backlog("Login", 1), backlog("Billing", 2), false),
        (task, backlog("Login", 1), backlog("Signing in", 1), true),
        (tasks, spec_kit("web"), spec_kit("api"), false),
    ] {
        let project = with_results(name, &before);
        project.write(name, &after);
        import(&project, &[]);
        project.ok(&["merge", "--all"]);
        assert!(!import(&project, &[]).contains("added"));
        assert_eq!(project.read(name) != after, is_marked, "{after}");
    }
}
