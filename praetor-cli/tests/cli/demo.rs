//! `praetor demo`.

use praetor_core::sandbox::Level;

use crate::fixture::*;

#[test]
fn the_demo_lands_five_tasks_past_a_failed_check_and_a_refused_commit() {
    if !has_level(Level::Full) {
        return;
    }
    for mut project in [Project::new(), Project::of_ordinary_user()] {
        project.set("TMPDIR", project.outside("signals"));
        let files = || project.shell("find ../signals ../home/.praetor | sort");
        let before = files();
        let ran = project.ok(&["demo"]).says("The agent is scripted").says("sandbox level full");
        let ran = ran.says("expected 42, got 35").says("test   retried").says("5 tasks: 5 done");
        let ran = ran.says("audit  refused   `git commit`: Read-only file system");
        assert_eq!(ran.stdout.matches("praetor: merge task").count(), 5);
        assert_eq!(files(), before);
        assert_eq!(project.shell("git rev-list --all --count"), "1\n");
    }
}

#[test]
fn with_no_sandbox_the_demos_commit_goes_through_and_it_says_so() {
    Project::empty().ok(&["demo", "--sandbox", "off"]).says("audit  allowed   `git commit`");
}
