//! What people take off a parent's branch or the base must not return with a child.

use serde_json::json;

use super::{RUN, STACK, Team, WORKFLOW, try_all};
use crate::fixture::eventually;

#[test]
fn what_people_took_back_does_not_reach_the_base_with_another_task() {
    try_all(&[
        a_leak_amended_away_under_two_pull_requests,
        a_leak_forced_off_and_merged_between_two_looks,
        a_leak_forced_off_the_base,
        a_held_child_of_a_reverted_parent,
        a_request_for_changes_outlasts_its_pull_request,
        so_does_a_no_to_auto_merge,
        a_command_with_peoples_commits_conflicts_with_its_amended_parent,
    ]);
}

/// Stacks these tasks on `a`, and has them take in a commit that a person adds to that.
fn with_leak(team: &Team<'_>, children: &[&str]) -> (String, String) {
    team.task("a", json!({"run": "touch a"}));
    for (id, parent) in children.iter().zip(["a"].iter().chain(children)) {
        team.task(id, json!({"run": format!("touch {id}"), "depends_on": [parent]}));
    }
    team.ok(STACK);
    let first = team.tip("praetor/a");
    let leak = team.repo.commit("writer", "praetor/a", "praetor/a", "leak", "canary");
    team.settled("a");
    team.sync();
    assert!(children.iter().all(|id| team.has(&format!("praetor/{id}"), &leak)));
    (first, leak)
}

fn a_leak_amended_away_under_two_pull_requests(team: &Team<'_>) {
    let (repo, (_, leak)) = (&team.repo, with_leak(team, &["b", "c"]));
    let old = team.tip("praetor/b");
    let theirs = repo.commit("writer", "praetor/c", "praetor/c", "notes", "mine");
    team.settled("c");
    repo.git("writer", &["checkout", "--quiet", &leak]);
    repo.git("writer", &["rm", "--quiet", "leak"]);
    repo.git("writer", &["commit", "--quiet", "--amend", "--no-edit", "--allow-empty"]);
    team.force("praetor/a", "HEAD");
    team.settled("a");
    team.sync().says("forced off the branch of a").says("praetor/c stays on origin");
    assert_eq!(team.pulls(), "a>main open, b>a closed, c>b closed, b-2>a open, c-2>b-2 open");
    assert_eq!(team.branches(), "praetor/a praetor/b-2 praetor/c praetor/c-2");
    assert_eq!([team.tip("praetor/c"), team.status(&old)], [&*theirs, "failure"]);
    assert!(team.answers(2).concat().contains("Do not merge this"));
    assert!(!team.has("praetor/c-2", &leak));
    assert_eq!(team.changes("praetor/c-2", "praetor/b-2"), "c notes");
    let subject = repo.git("owner", &["log", "-1", "--format=%s", &team.tip("praetor/b-2")]);
    assert_eq!(subject, "Task b");
    team.ok(&["show", "c"]).omits("Attempt 2");
}

fn a_leak_forced_off_and_merged_between_two_looks(team: &Team<'_>) {
    let (first, leak) = with_leak(team, &["b"]);
    team.repo
        .git("writer", &["push", "--quiet", &team.repo.remote(), &format!("{first}:refs/heads/x")]);
    // praetor never sees this commit on a branch.
    team.repo.commit("writer", "x", "x", "more", "x");
    team.force("praetor/a", "HEAD");
    team.merge("a", "squash");
    team.repo.api("owner", "PATCH /pulls/2", json!({"base": "main"}));
    for branch in ["x", "praetor/a"] {
        team.repo.api("owner", &format!("DELETE /branches/{branch}"), json!(null));
    }
    team.sync();
    assert_eq!(team.pulls(), "a>main merged, b>main closed, b-2>main open");
    team.merge("b", "merge");
    assert!(!team.has("main", &leak));
    assert_eq!(
        team.repo.git("owner", &["ls-tree", "--name-only", &team.tip("main")]),
        "README.md\na\nb\nmore"
    );
}

fn a_leak_forced_off_the_base(team: &Team<'_>) {
    let before = team.tip("main");
    let leak = team.repo.commit("owner", "main", "main", "leak", "canary");
    team.task("a", json!({"run": "touch a"}));
    team.ok(RUN);
    team.force("main", &before);
    team.sync().says("forced off main");
    assert_eq!([team.pulls(), team.branches()], ["a>main closed, a-2>main open", "praetor/a-2"]);
    assert!(!team.has("praetor/a-2", &leak));
}

fn a_held_child_of_a_reverted_parent(team: &Team<'_>) {
    let repo = &team.repo;
    let revert = || {
        repo.git("writer", &["checkout", "--quiet", &team.tip("main")]);
        repo.git("writer", &["revert", "--no-edit", "HEAD"]);
        repo.git("writer", &["push", "--quiet", &repo.remote(), "HEAD:main"]);
    };
    team.task("a", json!({"run": "echo a > a"}));
    team.task("b", json!({"run": WORKFLOW, "depends_on": ["a"]}));
    team.ok(STACK);
    team.merge("a", "squash");
    revert();
    team.sync();
    team.praetor(&["merge", "b", "--accept-held"]).says("the result of a is not on main");
    assert_eq!(team.branches(), "");
    revert();
    team.sync();
    assert_eq!(team.pulls(), "a>main merged, b>main open");
}

/// Rewrites the tip of a branch so that `file` has this text.
fn amend(team: &Team<'_>, branch: &str, file: &str, text: &str) {
    let repo = &team.repo;
    repo.commit("writer", branch, "scratch", file, text);
    repo.git("writer", &["reset", "--quiet", "--soft", "HEAD~"]);
    repo.git("writer", &["commit", "--quiet", "--amend", "--message", "Amended"]);
    team.force(branch, "HEAD");
}

fn a_request_for_changes_outlasts_its_pull_request(team: &Team<'_>) {
    team.task("a", json!({"run": "touch a"}));
    team.task("b", json!({"verify": "test -s b", "depends_on": ["a"]}));
    team.ok(STACK);
    let review = json!({"event": "REQUEST_CHANGES", "body": "Count further"});
    team.repo.api("writer", "POST /pulls/2/reviews", review);
    amend(team, "praetor/a", "a", "amended");
    team.merge("a", "squash");
    team.ok(&["sync", "--auto-merge"])
        .says("/pulls/2, where changes were requested")
        .omits("asked the");
    assert!(team.prompt("b", 2).contains("Count further"));
    assert!(team.answers(3).concat().contains("Turn 2 is over"));
    assert!(team.repo.get("/pulls/3")["body"].as_str().unwrap().contains("/pulls/2"));

    team.ok(&["merge", "b"]);
    team.ok(&["sync", "--auto-merge"]).omits("asked the");
    assert_eq!(team.pulls(), "a>main merged, b>a closed, b-2>main open");
    team.settled("b");
    team.ok(&["merge", "b", "--auto-merge"]);
    eventually("the merge", || {
        team.ok(&["sync", "--auto-merge"]);
        team.statuses() == "a=done b=done"
    });
    assert_eq!(team.file("main", "b"), "1\n2");
}

fn so_does_a_no_to_auto_merge(team: &Team<'_>) {
    team.repo.commit("owner", "main", "main", "other", "x");
    let rule = json!({
        "rule_name": "main", "enable_push": true, "enable_force_push": true,
        "enable_status_check": true, "status_check_contexts": ["ci"],
    });
    team.repo.api("owner", "POST /branch_protections", rule);
    team.task("a", json!({"run": "touch a"}));
    team.ok(RUN);
    eventually("the request to merge", || {
        team.ok(&["sync", "--auto-merge"]).said().contains("the forge was asked to merge it")
    });
    team.repo.api("owner", "DELETE /pulls/1/merge", json!(null));
    amend(team, "main", "other", "y");
    team.ok(&["sync", "--auto-merge"]).says("auto-merge was turned off").omits("asked the");
    assert_eq!(team.pulls(), "a>main closed, a-2>main open");
}

fn a_command_with_peoples_commits_conflicts_with_its_amended_parent(team: &Team<'_>) {
    team.task("a", json!({"run": "echo a > a"}));
    team.task("b", json!({"run": "echo b >> a", "depends_on": ["a"]}));
    team.ok(STACK);
    let theirs = team.repo.commit("writer", "praetor/b", "praetor/b", "notes", "mine");
    team.settled("b");
    team.sync();
    amend(team, "praetor/a", "a", "amended");
    team.settled("a");
    let ran = team.praetor(&["sync"]).exits(3).says("it conflicts with the branch of a in a");
    ran.says("rebase praetor/b and push it by force");
    assert_eq!([team.pulls(), team.status(&theirs)], ["a>main open, b>a open", "failure"]);

    let rebased = team.repo.commit("writer", "praetor/a", "rebased", "a", "amended by b");
    team.force("praetor/b", &rebased);
    team.settled("b");
    team.sync();
    assert_eq!([team.pulls(), team.status(&rebased)], ["a>main open, b>a open", "success"]);
}
