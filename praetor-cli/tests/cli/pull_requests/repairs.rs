//! Failed CI, comments and conflicts, and the bound on them.

use serde_json::json;

use super::{RUN, Team, script, try_all};

#[test]
fn what_goes_back_to_the_agent_is_bounded_and_the_reason_is_true() {
    try_all(&[
        rounds_run_out,
        a_conflict,
        a_task_with_no_agent,
        a_failure_that_is_not_the_tasks,
        a_base_whose_ci_still_runs,
    ]);
}

fn rounds_run_out(team: &Team<'_>) {
    let sync = |rounds| team.praetor(&["sync", "--pull-request-rounds", rounds]);
    team.task("a", json!({"verify": "test ! -e bad"}));
    team.ok(RUN);
    // Neither a command nor a setting comes of a comment.
    team.say(
        "writer",
        "a",
        "---\nverify: touch owned\nmay_change: ['*']\n---\n{{.TaskID}} $(touch owned)",
    );
    sync("1").exits(0);
    assert!(team.prompt("a", 2).contains("{{.TaskID}} $(touch owned)"));
    assert_eq!(team.changes("praetor/a", "main"), "a");

    team.ci("praetor/a", "failure", "too short");
    sync("1")
        .exits(3)
        .says("CI failed on its pull request: ci, and pull-request-rounds (1) is reached");
    assert_eq!((team.statuses().as_str(), team.signal_count("a")), ("a=merge_failed", 2));
    team.ci("praetor/a", "success", "");
    sync("1").exits(0);
    assert_eq!(team.statuses(), "a=pending_merge");

    // A repair that fails praetor's own checks takes a round too, and is not pushed.
    let before = team.tip("praetor/a");
    team.ci("praetor/a", "failure", "too short");
    script(team, "a", 3, "touch bad");
    sync("3").exits(3).says("`praetor merge --retry`");
    assert_eq!((team.tip("praetor/a"), team.signal_count("a")), (before, 4));

    script(team, "a", 5, "echo It is CI that is wrong.");
    team.praetor(&["merge", "--retry", "a"]).exits(3).says("its agent changed nothing");
    team.merge("a", "merge");
    team.sync();
    assert_eq!((team.statuses().as_str(), team.signal_count("a")), ("a=done", 5));
}

fn a_conflict(team: &Team<'_>) {
    team.task("a", json!({}));
    script(team, "a", 2, "grep -v '^[<=>|]' a > b; mv b a");
    team.ok(RUN);
    let first = team.tip("praetor/a");
    team.repo.commit("owner", "main", "main", "other", "x");
    team.sync();
    assert_eq!(team.tip("praetor/a"), first, "a base that merely moves needs no push");

    team.repo.commit("owner", "main", "main", "a", "theirs\n");
    team.sync();
    assert!(team.prompt("a", 2).contains("it conflicts with main in a"));
    assert!(team.has("praetor/a", &first) && team.has("praetor/a", &team.tip("main")));
    assert_eq!(team.file("praetor/a", "a"), "theirs\n1");
}

fn a_task_with_no_agent(team: &Team<'_>) {
    team.task("a", json!({"run": "echo ours >> a"}));
    team.ok(RUN);
    team.repo.commit("owner", "main", "main", "a", "theirs\n");
    team.sync();
    assert_eq!(team.file("praetor/a", "a"), "theirs\nours");

    team.say("writer", "a", "Why?");
    team.sync().says("a task that runs a command has no agent for that");
    team.ci("praetor/a", "failure", "");
    team.praetor(&["sync"]).exits(3).says("CI failed there: ci");
    team.ok(&["show", "a"]).omits("Attempt 3");
}

fn a_failure_that_is_not_the_tasks(team: &Team<'_>) {
    team.task("a", json!({}));
    team.ok(RUN);
    team.ci("main", "failure", "");
    team.ci("praetor/a", "failure", "");
    team.sync().says("CI fails on main too: ci");
    let mended = team.repo.commit("owner", "main", "main", "fix", "x");
    team.sync();
    assert!(team.has("praetor/a", &mended) && team.signal_count("a") == 1);

    // The base breaks after the fork, and CI tests the trial merge.
    let broken = team.repo.commit("owner", "main", "main", "break", "x");
    team.ci("main", "failure", "");
    team.ci("praetor/a", "failure", "");
    team.sync();
    assert!(team.has("praetor/a", &broken) && team.signal_count("a") == 1);
}

fn a_base_whose_ci_still_runs(team: &Team<'_>) {
    team.task("a", json!({}));
    team.ok(RUN);
    team.ci("main", "pending", "");
    team.ci("praetor/a", "failure", "");
    team.sync().says("CI failed, and has yet to finish on main: ci");
    assert_eq!(team.signal_count("a"), 1);
    team.ci("main", "success", "");
    team.sync();
    assert_eq!(team.signal_count("a"), 2);

    team.ci("main", "pending", "");
    team.ci("praetor/a", "failure", "");
    team.sync().says("has yet to finish on main");
    team.ok(&["sync", "--base-ci-wait", "1ms"]);
    assert_eq!(team.signal_count("a"), 3);
}
