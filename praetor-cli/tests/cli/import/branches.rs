//! Importing and writing back while a person switches branches.

use super::{TOUCH, file, import};
use crate::fixture::{AUTO, MANUAL, Project, eventually};

fn with_list(list: &str) -> Project {
    let project = Project::new();
    project.write("TODO.md", list);
    project.commit();
    project
}

#[test]
fn a_mark_waits_until_the_checkout_has_the_work_and_a_loop_keeps_to_its_branch() {
    let project = with_list("- [ ] one\n");
    import(&project, &["--run", TOUCH, "--write-back"]);
    project.ok(MANUAL);
    let running = project.start(&[&["loop", "--import", "TODO.md"], &MANUAL[1..]].concat());
    running.reached("[waiting]");
    project.shell("git checkout -qb feat; echo '- [ ] two' >> TODO.md; git commit -qm Two TODO.md");
    running.reached("follows the branch main");
    project.ok(&["merge", "one"]);
    assert_eq!(project.read("TODO.md"), "- [ ] one\n- [ ] two\n");
    assert_eq!(project.statuses(), "one=done");

    project.shell("git checkout -q main");
    eventually("the mark", || project.read("TODO.md") == "- [x] one\n");
    project.shell("echo '- [ ] three' >> TODO.md");
    eventually("the import", || project.path(&file("three")).exists());
    running.interrupt();
    running.finish();
    assert!(!project.path(&file("two")).exists());
}

#[test]
fn a_list_that_git_does_not_track_is_marked_on_any_branch() {
    let project = Project::new();
    project.write("TODO.md", "- [ ] one\n");
    import(&project, &["--run", TOUCH, "--write-back"]);
    project.shell("git checkout -qb feat");
    project.ok(AUTO);
    assert!(!project.path("one").exists());
    assert_eq!(project.read("TODO.md"), "- [x] one\n");
}

#[test]
fn task_files_that_are_on_another_branch_are_not_taken_for_deleted() {
    let project = with_list("- [ ] free\n- [ ] stopped\n- [ ] dropped\n");
    let commit =
        |name: &str| project.shell(&format!("git add -Af .praetor/tasks; git commit -qm {name}"));
    import(&project, &["--run", TOUCH]);
    project.ok(&["cancel", "stopped"]);
    let free = project.read(&file("free"));
    project.shell("git checkout -qb feat");
    commit("Tasks");
    project.shell(&format!("rm {}", file("dropped")));
    assert_eq!(import(&project, &[]), "dropped=left_out free=unchanged stopped=unchanged");

    project.shell("git checkout -q main; mkdir -p .praetor/tasks");
    project.ok(&["import", "--dry-run"]).says("its task is on the branch feat");
    assert_eq!(import(&project, &[]), "dropped=left_out free=added stopped=left_out");
    assert_eq!(project.read(&file("free")), free, "both branches have one task");
    project.shell(&format!("rm {}", file("free")));
    assert!(import(&project, &[]).contains("free=left_out"));

    // A deletion that is committed here counts, though another branch still has the file.
    project.shell("git merge -q feat");
    assert_eq!(import(&project, &[]), "dropped=unchanged free=unchanged stopped=unchanged");
    project.shell(&format!("rm {}", file("free")));
    project.shell("git checkout -qb later");
    commit("Remove");
    assert!(import(&project, &[]).contains("free=left_out"));
}
