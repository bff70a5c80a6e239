//! The commands of the person who reviews.

use serde_json::json;

use crate::fixture::*;

#[test]
fn show_and_diff_tell_a_tasks_story() {
    let project = Project::new();
    let verify = "test $(wc -l < list) = 2 || { echo one more; exit 1; }";
    project.task("a", json!({"run": "printf 'x\\r\\n' >> list", "verify": verify, "retry": 1}));
    project.ok(MANUAL);
    project.ok(&["show", "a"]).says("Branch  praetor/a");
    project.ok(&["diff", "a"]).says("+++ b/list").says("+x");
    project.shell(&format!(
        "{PRAETOR} diff --raw a | git apply; git show praetor/a:list | cmp - list; rm list"
    ));
    project.ok(&["merge", "a"]);
    let steady = r"sed -E 's/[0-9.]+ s\)/… s)/; s/-[0-9a-f]{7}$/-…/; s/[0-9a-f]{10}$/…/'";
    insta::assert_snapshot!(project.shell(&format!("{PRAETOR} show a | {steady}")));
    project.ok(&["diff", "a"]).says("+++ b/list");
}

#[test]
fn a_persons_commits_in_the_worktree_land_with_the_result() {
    let project = Project::new();
    project.task("a", json!({"run": "echo task > a", "verify": "! grep -q wrong a"}));
    project.ok(MANUAL);
    let folder = project.ok(&["open", "a"]).stdout;
    assert_eq!(folder.trim(), project.path(".praetor/worktrees/a").to_str().unwrap());
    assert_eq!(project.shell("cd .praetor/worktrees/a; git status --porcelain; cat a"), "task\n");
    project.shell("cd .praetor/worktrees/a; echo mine >> a; git commit -qam mine");
    project.ok(&["diff", "a"]).says("+mine");
    project.ok(&["merge", "a"]);
    assert_eq!(project.landed("a"), "task\nmine\n");
    assert_eq!(project.shell("git worktree list | wc -l"), "1\n");
}

#[test]
fn a_failed_result_can_be_opened_too() {
    let project = Project::new();
    project.task("a", json!({"run": "echo half > a; false"}));
    project.praetor(&["run"]).exits(3);
    project.ok(&["open", "a"]);
    assert_eq!(project.read(".praetor/worktrees/a/a"), "half\n");
    project.ok(&["reset", "a", "--clean-worktree"]);
    assert!(!project.path(".praetor/worktrees/a").exists());
}

#[test]
fn open_never_shows_an_earlier_result_as_the_latest() {
    let project = Project::new();
    project.task("a", json!({"run": "echo $PRAETOR_ATTEMPT > a; false"}));
    let again = || {
        project.ok(&["reset", "a"]);
        project.praetor(&["run"]).exits(3);
        project.praetor(&["open", "a"])
    };
    for attempt in ["1\n", "2\n"] {
        again().exits(0);
        assert_eq!(project.read(".praetor/worktrees/a/a"), attempt);
    }
    project.write(".praetor/worktrees/a/a", "mine\n");
    project.ok(&["open", "a"]);
    again().exits(1).says("has your work on an earlier result");
    assert_eq!(project.read(".praetor/worktrees/a/a"), "mine\n");
}

#[tokio::test]
async fn reject_sends_the_feedback_to_the_same_conversation() {
    let project = Project::new();
    project.task("a", json!({}));
    let (agent, manual) =
        (Scripted::new(|asked| format!("echo {} | tee -a a", asked.turn)), [("max-parallel", "2")]);
    project.praetor(&["reject", "a", "-m", "No."]).exits(1).says("no result that waits");
    project.run_with(&agent, &manual).await;
    project.ok(&["reject", "a", "-m", "Count to two."]).says("Rejected a");
    project.run_with(&agent, &manual).await;
    let second = &agent.turns("a")[1];
    assert!(second.prompt.contains("Count to two.") && second.messages == 3);
    project.ok(&["merge", "a"]);
    assert_eq!(project.landed("a"), "1\n2\n");
}

#[test]
fn gc_removes_only_what_praetor_made_and_nothing_unmerged_unless_asked() {
    let project = Project::new();
    project.shell("for name in mine landed; do git branch praetor/$name; done; git update-ref refs/praetor/mine HEAD");
    project.write(".praetor/worktrees/notes/keep", "");
    project.task("landed", json!({"run": "echo > a", "merge_strategy": "auto"}));
    project.task("edited", json!({"run": "echo > b", "merge_strategy": "auto"}));
    project.task("waiting", json!({"run": "echo > c"}));
    project.task("failed", json!({"run": "echo > d; false"}));
    project.praetor(&[MANUAL, &["--keep-worktrees"]].concat()).exits(3);
    project.write(".praetor/worktrees/edited/draft", "");
    let left = || {
        project.shell("git for-each-ref --format='%(refname:lstrip=2)' | sed 's,/1-.*,,' | xargs; ls .praetor/worktrees | xargs")
    };
    assert!(
        left().contains("praetor/landed-2") && left().ends_with("edited landed notes waiting\n")
    );

    project.ok(&["gc"]).says("Removed praetor/landed-2").says("idle workspaces");
    let branches = "main praetor/edited praetor/landed praetor/mine praetor/waiting mine";
    assert_eq!(left(), format!("{branches} queue/failed queue/waiting\nedited notes waiting\n"));
    project.ok(&["gc", "--unmerged"]);
    assert_eq!(left(), format!("{branches} queue/waiting\nedited notes waiting\n"));
    project.ok(&["gc"]).says("Nothing to remove");
    project.ok(&["merge", "waiting"]).says("Merged waiting");
}

#[test]
fn a_branch_of_the_users_with_a_tasks_name_is_left_alone() {
    let project = Project::new();
    project
        .shell("git switch -qc praetor/a; git commit -q --allow-empty -m mine; git switch -q main");
    project.task("a", json!({"run": "echo > a"}));
    project.ok(MANUAL);
    project.ok(&["reset", "a", "--clean-worktree"]);
    project.ok(MANUAL);
    project.ok(&["merge", "a"]);
    assert_eq!(
        project.shell("git branch --format='%(refname:short) %(subject)' --list 'praetor/*'"),
        "praetor/a mine\n"
    );
    assert!(!project.shell("git log --format=%s main").contains("mine"));
}
