//! Commits that people put on a pull request's branch.

use serde_json::json;

use super::{RUN, Team, script, try_all};

#[test]
fn commits_that_people_add_are_kept_and_checked() {
    try_all(&[
        they_get_the_status_only_if_they_pass,
        one_that_races_with_a_repair,
        a_rebase_by_hand,
        a_commit_in_the_local_branch,
        what_is_forced_away_does_not_return,
    ]);
}

fn they_get_the_status_only_if_they_pass(team: &Team<'_>) {
    let push = |file, text| team.repo.commit("writer", "praetor/a", "praetor/a", file, text);
    team.task("a", json!({"verify": "! grep wrong notes", "protect": ["vault"]}));
    team.ok(RUN);
    let good = push("notes", "right");
    team.sync();
    assert_eq!(
        (team.tip("praetor/a"), team.status(&good).as_str(), team.signal_count("a")),
        (good, "success", 1)
    );

    let bad = push("notes", "wrong");
    script(team, "a", 2, "echo mended > notes");
    team.sync();
    assert!(team.has("praetor/a", &bad) && team.prompt("a", 2).contains("wrong"));
    assert_eq!([team.status(&bad), team.status(&team.tip("praetor/a"))], ["", "success"]);

    // No agent is asked to undo it.
    let refused = push("vault", "x");
    team.praetor(&["sync"]).exits(3).says("vault").says("push a fix to its branch");
    team.praetor(&["sync"]).exits(3);
    assert_eq!(
        (team.tip("praetor/a"), team.status(&refused).as_str(), team.signal_count("a")),
        (refused, "", 2)
    );

    team.repo.git("writer", &["revert", "--no-edit", "HEAD"]);
    team.repo.git("writer", &["push", "--quiet", &team.repo.remote(), "HEAD:praetor/a"]);
    team.settled("a");
    team.sync();
    assert_eq!(
        [team.statuses(), team.status(&team.tip("praetor/a"))],
        ["a=pending_merge", "success"]
    );
}

fn one_that_races_with_a_repair(team: &Team<'_>) {
    team.task("a", json!({"verify": "test -s a"}));
    script(team, "a", 2, &format!("{}; echo 2 >> a; echo Counted.", team.pause("repair")));
    team.ok(RUN);
    team.say("writer", "a", "Count further");
    let sync = team.start(&["sync"]);
    team.reached("repair");
    let theirs = team.repo.commit("writer", "praetor/a", "praetor/a", "notes", "mine");
    team.say("writer", "a", "And further still");
    team.resume("repair");
    sync.finish().exits(0);

    assert!(team.has("praetor/a", &theirs));
    assert_eq!([team.file("praetor/a", "a"), team.file("praetor/a", "notes")], ["1\n2\n3", "mine"]);
    assert_eq!([team.status(&theirs), team.status(&team.tip("praetor/a"))], ["", "success"]);
    assert!(team.prompt("a", 3).contains("And further still") && team.answers(1).len() == 2);
}

fn a_rebase_by_hand(team: &Team<'_>) {
    let repo = &team.repo;
    team.task("a", json!({"verify": "test -s a", "protect": ["vault"]}));
    team.ok(RUN);
    // What the base has is not the pull request's doing, though no task may change it.
    repo.commit("owner", "main", "main", "vault", "x");
    repo.git("writer", &["cherry-pick", &team.tip("praetor/a")]);
    repo.git("writer", &["push", "--quiet", "--force", &repo.remote(), "HEAD:praetor/a"]);
    let rebased = repo.git("writer", &["rev-parse", "HEAD"]);
    team.settled("a");
    team.sync();
    assert_eq!((team.tip("praetor/a"), team.status(&rebased).as_str()), (rebased, "success"));
}

fn a_commit_in_the_local_branch(team: &Team<'_>) {
    team.task("a", json!({"verify": "test -s a"}));
    team.ok(RUN);
    team.shell("git worktree add -q ../own praetor/a && cd ../own && touch notes && git add . && git commit -qm notes");
    team.sync();
    assert_eq!(team.changes("praetor/a", "main"), "a");
    team.ok(&["merge", "a"]);
    assert_eq!(team.tip("praetor/a"), team.shell("git rev-parse praetor/a").trim());
    assert_eq!(team.status(&team.tip("praetor/a")), "success");
}

fn what_is_forced_away_does_not_return(team: &Team<'_>) {
    team.task("a", json!({"verify": "test ! -e junk -o -e mended", "protect": ["vault"]}));
    team.ok(RUN);
    let (repo, first) = (&team.repo, team.tip("praetor/a"));
    let rewind = || {
        repo.git(
            "writer",
            &["push", "--quiet", "--force", &repo.remote(), &format!("{first}:praetor/a")],
        );
    };
    for (file, words) in [(".envrc", "--accept-held"), ("vault", "protected")] {
        repo.commit("writer", "praetor/a", "praetor/a", file, "x");
        team.settled("a");
        team.praetor(&["sync"]).says(words);
        rewind();
        team.settled("a");
        team.sync();
        team.ok(&["status"]).says("its pull request is open");
    }

    script(team, "a", 2, &format!("{}; touch mended", team.pause("repair")));
    repo.commit("writer", "praetor/a", "praetor/a", "junk", "x");
    team.settled("a");
    let sync = team.start(&["sync"]);
    team.reached("repair");
    rewind();
    team.resume("repair");
    sync.finish().exits(0);
    assert_eq!(team.changes("praetor/a", "main"), "a mended");
}
