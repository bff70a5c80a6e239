//! A base branch that is rewritten, cloned or pushed.

use std::fs;

use serde_json::json;

use crate::fixture::*;

const STACKED: &[&str] = &["run", "--max-parallel", "4", "--stack"];

/// The last commit has a secret, and another file.
fn with_secret() -> (Project, String) {
    let project = Project::new();
    project.shell("echo canary > secret; echo > other");
    project.commit();
    let commit = project.shell("git rev-parse HEAD");
    (project, commit)
}

#[track_caller]
fn assert_secret_is_gone(project: &Project, commit: &str) {
    assert!(!project.shell("git rev-list main").contains(commit));
    assert_eq!(project.shell("git log --format=%s main -- secret"), "");
}

#[test]
fn only_the_tasks_own_change_lands_on_a_rewritten_base() {
    for removal in ["git rm -q secret; git commit -q --amend -m clean", "git reset -q --hard HEAD~"]
    {
        let (project, commit) = with_secret();
        project.task("a", json!({"run": "echo > a"}));
        project.task("b", json!({"run": "echo > b"}));
        project.task("c", json!({"run": "cat a b > c", "depends_on": ["a", "b"]}));
        project.ok(STACKED);
        project.shell(removal);
        project.ok(&["diff", "a"]).omits("secret");
        project.ok(&["merge", "--all"]).says("only its own change has landed");
        assert_eq!((project.merges(), project.landed("c")), ("a b c".into(), "\n\n".into()));
        assert_secret_is_gone(&project, &commit);
    }
}

#[test]
fn a_dropped_commit_returns_by_no_repair_rejection_or_merge_by_hand() {
    let amend = "git rm -q secret; echo user >> README.md; git commit -qa --amend -m clean";
    let by_hand = "cd .praetor/worktrees/a; git merge -q --no-edit -X ours main";
    for way in ["repair", "rejection", "hand"] {
        let (project, commit) = with_secret();
        project.settings(
            "programs.mine.command = ['sh', '-c', 'cat > /dev/null; echo task > README.md']",
        );
        project.task("a", json!({"agent": "mine"}));
        project.ok(MANUAL);
        project.ok(&["open", "a"]);
        project.shell(amend);
        if way == "rejection" {
            project.shell("cd .praetor/worktrees/a; git commit -q --allow-empty -m mine");
            project.ok(&["reject", "a", "-m", "again"]);
            project.ok(MANUAL);
        } else if way == "hand" {
            project.shell(by_hand);
        }
        project.ok(&["merge", "a", "--accept-repairs"]).says("Merged a");
        assert_eq!(project.landed("README.md"), "task\n", "{way}");
        assert_secret_is_gone(&project, &commit);
    }
}

#[test]
fn a_commit_that_a_person_merged_into_a_tasks_branch_and_then_dropped_stays_out() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a"}));
    project.ok(MANUAL);
    project.ok(&["open", "a"]);
    project.write("secret", "canary\n");
    project.commit();
    let commit = project.shell("git rev-parse HEAD");
    project.shell("git -C .praetor/worktrees/a merge -q --no-edit main; git reset -q --hard HEAD~");
    project.ok(&["merge", "a"]).says("Merged a");
    assert_secret_is_gone(&project, &commit);
}

/// Goes on in a clone of the project, which has no state of praetor's.
fn clone_in_place(project: &Project) {
    project
        .shell("cd ..; git clone -q repo clone; rm -rf repo home/.praetor/projects; mv clone repo");
}

fn with_committed_tasks() -> Project {
    let project = Project::new();
    project.task("a", json!({"run": "echo a >> list"}));
    project.task("b", json!({"run": "echo b >> list", "depends_on": "a"}));
    project.shell("git add .praetor/tasks; git commit -qm tasks");
    project
}

#[test]
fn a_clone_runs_no_task_that_has_landed_unless_it_is_reset_or_new() {
    for run in [AUTO, &["run"]] {
        let project = with_committed_tasks();
        project.ok(AUTO);
        clone_in_place(&project);
        project.praetor(&["cancel", "b"]).exits(1).says("is done already");
        project.ok(run).says("main has it already").omits("task_dispatched");
        assert_eq!(
            (project.statuses(), project.read("list")),
            ("a=done b=done".into(), "a\nb\n".into())
        );
    }
    let project = with_committed_tasks();
    project.ok(AUTO);
    clone_in_place(&project);
    project.ok(&["reset", "a"]);
    project.task("b", json!({"run": "echo new >> list", "depends_on": "a"}));
    project.ok(AUTO);
    assert_eq!(project.landed("list"), "a\nb\na\nnew\n");
}

#[test]
fn a_clone_recognises_commits_that_have_no_fingerprint() {
    let project = with_committed_tasks();
    project.shell(r"echo a > list; git add list; git commit -qm 'praetor: task a' -m 'Task a' -m 'Praetor-Task: a'
                    git commit -q --allow-empty -m 'praetor: task b' -m 'Task b' -m 'Praetor-Task: b'");
    project.task("b", json!({"run": "echo new >> list", "depends_on": "a"}));
    project.ok(AUTO);
    assert_eq!(project.landed("list"), "a\nnew\n");
}

#[test]
fn a_waiting_result_does_not_land_once_a_teammates_run_of_the_task_has() {
    let project = with_committed_tasks();
    project.shell("git clone -q . ../theirs");
    project.ok(MANUAL);
    Ran::of(project.praetor_command(AUTO).current_dir(project.outside("theirs"))).exits(0);
    project.shell("git pull -q --ff-only ../theirs main");
    project.ok(&["merge", "a", "--accept-repairs"]);
    assert_eq!((project.merges(), project.landed("list")), ("a b".into(), "a\nb\n".into()));
}

/// The task `a` has landed, and its child has yet to run.
fn with_landed_parent() -> Project {
    let project = Project::new();
    project.task("a", json!({"run": "echo first > a; echo second >> a"}));
    project.ok(AUTO);
    project.task("b", json!({"run": "echo > b", "depends_on": "a"}));
    project
}

#[test]
fn a_child_waits_while_its_parents_work_is_off_the_base() {
    for removal in [
        "git reset -q --hard HEAD~",
        "git revert -n -m 1 HEAD; git commit -qm 'Back out'",
        "git rebase -q --force-rebase --root; git revert --no-edit HEAD",
    ] {
        let project = with_landed_parent();
        project.shell(removal);
        for run in [AUTO, &["run"]] {
            project.ok(run).says("the result of a is not on main").omits("task_dispatched");
        }
        project.ok(&["status"]).says("`praetor reset a`");
        project.ok(&["reset", "a"]);
        project.ok(AUTO);
        assert_eq!(project.shell("git ls-tree --name-only main | xargs"), "README.md a b\n");
    }
}

#[test]
fn a_childs_result_waits_too_and_lands_once_the_parent_is_back() {
    let project = with_landed_parent();
    project.ok(MANUAL);
    project.shell("git tag before; git reset -q --hard HEAD~");
    project.ok(&["merge", "b"]).says("the result of a is not on main");
    assert_eq!(project.merges(), "");
    project.shell("git reset -q --hard before");
    project.ok(&["merge", "b"]).says("Merged b");
}

#[test]
fn a_parent_that_was_rebased_squashed_or_replaced_by_later_work_counts_as_there() {
    for rewrite in [
        "git rebase -q --force-rebase --root; echo other > a; git commit -qam later",
        "git reset -q --soft HEAD~; echo third >> a; git commit -qam squashed",
        "git reset -q --soft HEAD~; git commit -qm squashed; echo other > a; git commit -qam later",
        "git rm -q a; git commit -qm later -m 'Praetor-Task: tidy'",
    ] {
        let project = with_landed_parent();
        project.shell(rewrite);
        project.ok(AUTO);
        assert_eq!(project.statuses(), "a=done b=done", "{rewrite}");
    }
}

const PUSHING: &[&str] = &["run", "--max-parallel", "4", "--merge-strategy", "auto", "--push"];

/// The base has one commit of the user's that its remote lacks.
fn with_unpushed_commit() -> Project {
    let project = Project::new();
    project.shell(
        "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q
         git commit -q --allow-empty -m draft",
    );
    project
}

fn pushed(project: &Project) -> String {
    project.shell("git -C ../remote log --first-parent --format=%s main | cut -c-21 | xargs")
}

#[test]
fn nothing_is_pushed_when_nothing_landed() {
    let project = with_unpushed_commit();
    project.task("a", json!({"run": "false"}));
    project.task("b", json!({"run": "true"}));
    project.praetor(PUSHING).exits(3).says("nothing is pushed").says("\"draft\"");
    assert_eq!(pushed(&project), "work\n");
}

#[test]
fn a_push_names_the_users_commits_and_takes_none_that_came_later() {
    let project = with_unpushed_commit();
    project.task("a", json!({"run": "echo > a"}));
    project.ok(AUTO);
    project.shell("git commit -q --allow-empty -m later");
    let ran = project.ok(PUSHING).says("with your own commits").says("\"draft\"); your later");
    ran.says("\"later\") stay here");
    assert_eq!(pushed(&project), "praetor: merge task a draft work\n");
}

#[test]
fn a_failed_push_keeps_the_summary_and_a_later_run_pushes() {
    let project = with_unpushed_commit();
    project.task("a", json!({"run": "echo > a"}));
    project.task("b", json!({"run": "false"}));
    fs::rename(project.outside("remote"), project.outside("away")).unwrap();
    project.praetor(PUSHING).exits(1).says("2 tasks: 1 done, 1 failed").says("git push failed");
    fs::rename(project.outside("away"), project.outside("remote")).unwrap();
    project.praetor(PUSHING).says("pushed main to origin");
}

#[test]
fn parents_that_were_squashed_into_one_commit_count_as_there() {
    let project = with_landed_parent();
    project.task("a2", json!({"run": "echo other > a", "depends_on": "a"}));
    project.task("b", json!({"run": "echo > b", "depends_on": ["a", "a2"]}));
    project.ok(MANUAL);
    project.ok(&["merge", "a2"]);
    project.shell("git reset -q --soft HEAD~2; git commit -qm squashed");
    project.ok(AUTO);
    assert_eq!(project.statuses(), "a2=done a=done b=done");
}

#[test]
fn a_conflict_with_a_rewritten_base_can_be_resolved_by_hand_and_its_diff_is_what_lands() {
    let (project, commit) = with_secret();
    project.task("a", json!({"run": "echo task >> README.md"}));
    project.ok(MANUAL);
    project.ok(&["open", "a"]);
    project.shell("git reset -q --hard HEAD~; echo user >> README.md; git commit -qam user");
    project.shell(
        "cd .praetor/worktrees/a; git merge main; echo both > README.md; git commit -qam mine",
    );
    project.ok(&["diff", "a"]).says("+both").omits("secret");
    project.ok(&["merge", "a"]).says("Merged a");
    assert_eq!(project.landed("README.md"), "both\n");
    assert_secret_is_gone(&project, &commit);
}

#[test]
fn a_new_task_under_an_old_id_runs_where_the_old_one_is_done() {
    let project = with_committed_tasks();
    project.ok(AUTO);
    project.shell("git restore .");
    project.task("b", json!({"run": "echo new >> list"}));
    project.ok(AUTO);
    assert_eq!(project.landed("list"), "a\nb\nnew\n");
}

#[test]
fn a_landing_is_not_pushed_without_its_revert() {
    let project = with_unpushed_commit();
    project.task("a", json!({"run": "echo > a"}));
    project.ok(AUTO);
    project.shell("git revert --no-edit -m 1 HEAD");
    project
        .praetor(PUSHING)
        .exits(1)
        .says("origin lacks the work of a")
        .says("`git push origin main`");
    assert_eq!(pushed(&project), "work\n");
}

#[test]
fn work_that_the_user_has_squashed_is_not_taken_for_pushed() {
    let project = with_unpushed_commit();
    project.task("a", json!({"run": "echo a > a"}));
    project.ok(AUTO);
    project.shell("git reset -q --soft HEAD~; git commit -qm mine");
    project.praetor(PUSHING).exits(1).says("origin lacks the work of a");
    project.shell("git push -q origin main; git commit -q --allow-empty -m later");
    project.ok(PUSHING);
}

#[test]
fn work_is_pushed_from_whichever_branch_it_lands_on() {
    let project = with_unpushed_commit();
    project.shell("git branch other");
    project.task("a", json!({"run": "echo a > a"}));
    project.ok(&["run", "--max-parallel", "2", "--base-branch", "other"]);
    project.ok(&["merge", "a", "--push"]);
    assert_eq!(project.shell("git -C ../remote show other:a"), "a\n");

    project.settings("merge-strategy = 'pr'\nforge = 'gitlab'");
    project.task("b", json!({"run": "echo b > b", "merge_strategy": "auto"}));
    project.ok(&["run", "--push"]);
    assert_eq!(project.shell("git -C ../remote show main:b"), "b\n");
}

#[test]
fn a_landing_that_is_undone_before_it_was_recorded_does_not_return() {
    let project = Project::new();
    project.task("a", json!({"run": "touch a"}));
    project.ok(&["run", "--max-parallel", "2"]);
    let store = rusqlite::Connection::open(project.state().join("store.sqlite")).unwrap();
    let waiting: String =
        store.query_row("SELECT record FROM tasks", [], |row| row.get(0)).unwrap();
    let file = project.read(".praetor/tasks/a.md");
    project.ok(&["merge", "a"]);
    // The state in which a kill just after the move of the branch leaves things.
    let mut claimed: serde_json::Value = serde_json::from_str(&waiting).unwrap();
    (claimed["status"], claimed["owner"]) = ("running".into(), "dead".into());
    claimed["progress"]["land"] = true.into();
    claimed["progress"]["candidate"]["published"] = serde_json::Value::Null;
    store.execute("UPDATE tasks SET record = ?", [claimed.to_string()]).unwrap();
    store.execute("UPDATE landings SET open = 1", []).unwrap();
    project.write(".praetor/tasks/a.md", file);

    project.shell("git reset -q --keep HEAD~1");
    project.ok(&["run", "--max-parallel", "2"]);
    assert_eq!((project.statuses().as_str(), project.merges().as_str()), ("a=done", ""));
}
