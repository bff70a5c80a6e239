//! What a person's commands do to a task with an open pull request.

use serde_json::json;

use super::proxy::Fate;
use super::{RUN, STATUS, Team, try_all};
use crate::fixture::eventually;

#[test]
fn a_persons_commands_reach_the_forge() {
    try_all(&[
        cancel_reset_and_gc,
        reject_and_merge,
        picking_another_candidate,
        merging_only_when_asked,
        only_the_user_names_the_forge,
    ]);
}

fn cancel_reset_and_gc(team: &Team<'_>) {
    ["a", "b", "c", "d"].iter().for_each(|id| team.task(id, json!({})));
    team.repo.commit("writer", "main", "praetor/d", "theirs", "x");
    team.ok(RUN);
    team.ok(&["gc", "--unmerged"]).omits("praetor/");
    // This user names the forge by flags alone.
    let named = |args: &[&str]| {
        team.ok(&[args, &["--forge", "gitea", "--forge-url", &team.proxy.url]].concat())
    };
    super::give_agent(team, "");
    named(&["cancel", "a"]).says("closed its pull request");
    team.merge("b", "squash");
    named(&["cancel", "b"]).says("was merged before it could be closed").omits("Cancelled");

    team.proxy.set(|_| Fate::Stopped("502 Bad Gateway"));
    named(&["reset", "c"]).says("its pull request can still be merged").says("502");
    team.proxy.set(|_| Fate::Passes);
    named(RUN);
    assert_eq!(team.statuses(), "a=cancelled b=done c=pending_merge d=pending_merge");
    assert_eq!(
        team.pulls(),
        "a>main closed, b>main merged, c>main closed, d-2>main open, c-2>main open"
    );
    team.ok(&["gc", "--unmerged"]).says("praetor/a");
    assert_eq!(team.shell("git branch --list 'praetor/*' | xargs"), "praetor/c praetor/d\n");
}

fn picking_another_candidate(team: &Team<'_>) {
    team.task("a", json!({"candidates": 2, "run": "seq $PRAETOR_CANDIDATE > out"}));
    team.ok(RUN);
    assert_eq!((team.pulls(), team.file("praetor/a", "out")), ("a>main open".into(), "1".into()));
    team.ok(&["pick", "a", "2"]).says("opens its pull request");
    assert_eq!(team.pulls(), "a>main closed");
    team.sync();
    team.merge("a", "merge");
    team.sync();
    assert_eq!((team.statuses(), team.file("main", "out")), ("a=done".into(), "1\n2".into()));
}

fn reject_and_merge(team: &Team<'_>) {
    team.task("a", json!({}));
    team.ok(RUN).says("[pull_request] a");
    let (first, main) = (team.tip("praetor/a"), team.tip("main"));
    team.ok(&["merge", "a"]).says("Left a to the forge");
    team.ok(&["show", "a"]).says("/pulls/1");
    team.ok(&["diff", "a"]).says("+1");
    assert_eq!([team.tip("main"), team.shell("git rev-parse main").trim().into()], [&*main; 2]);

    super::script(team, "a", 2, "echo It is fine.");
    team.ok(&["reject", "a", "-m", "This is wrong"]);
    team.praetor(&["sync"]).exits(3).says("nothing has changed since it was rejected");
    assert_eq!(team.status(&first), "pending");
    team.ok(&["reject", "a", "-m", "Count further", "--forge", "gitea"]);
    assert_eq!(team.status(&first), "pending");
    team.sync();
    assert_eq!([team.pulls(), team.file("praetor/a", "a")], ["a>main open", "1\n3"]);
    assert!(team.has("praetor/a", &first) && team.status(&team.tip("praetor/a")) == "success");

    for (state, status) in [("closed", "a=cancelled"), ("open", "a=pending_merge")] {
        team.repo.api("writer", "PATCH /pulls/1", json!({ "state": state }));
        team.praetor(&["sync"]);
        assert_eq!(team.statuses(), status);
    }
}

fn merging_only_when_asked(team: &Team<'_>) {
    team.ok(&["doctor"])
        .says("land a tree that nobody checked")
        .says("does not require the status");
    team.repo.protect(&[STATUS, "ci"], 0);
    team.task("a", json!({"verify": "test -s a"}));
    team.ok(RUN).says("a tree that nobody checked").omits("does not require the status");
    let moved = team.repo.commit("owner", "main", "other", "other", "x");
    let pull = json!({"head": "other", "base": "main", "title": "Other"});
    let number = team.repo.api("owner", "POST /pulls", pull)["number"].as_u64().unwrap();
    for context in [STATUS, "ci"] {
        team.repo.api(
            "owner",
            &format!("POST /statuses/{moved}"),
            json!({"state": "success", "context": context}),
        );
    }
    team.repo.merge(number, "merge");
    team.sync().omits("asked the forge");

    eventually("the request to merge", || {
        let ran = team.ok(&["sync", "--auto-merge", "--merge-method", "squash"]);
        ran.said().contains("the forge was asked to merge it once its rules allow")
    });
    assert!(team.has("praetor/a", &moved), "only a tree that was checked is to be merged");

    // A person's no outlasts further results.
    let merging = ["--auto-merge", "--merge-method", "squash"];
    team.repo.api("owner", &format!("DELETE /pulls/{}/merge", team.number("a")), json!(null));
    team.say("writer", "a", "Not yet");
    team.ok(&[&["sync"], &merging[..]].concat())
        .says("auto-merge was turned off")
        .omits("asked the");
    assert_eq!(team.signal_count("a"), 2);
    team.settled("a");
    eventually("the second request", || {
        let ran = team.ok(&[&["merge", "a"], &merging[..]].concat());
        ran.said().contains("the forge was asked to merge it once its rules allow")
    });
    team.ci("praetor/a", "success", "");
    eventually("the merge", || team.pulls().starts_with("a>main merged"));
    team.sync().omits("has not checked");
    assert_eq!(team.statuses(), "a=done");
    assert_eq!(
        team.repo
            .git("owner", &["rev-list", "--parents", "-1", &team.tip("main")])
            .split(' ')
            .count(),
        2
    );
}

fn only_the_user_names_the_forge(team: &Team<'_>) {
    team.task("a", json!({}));
    super::give_agent(team, "");
    team.write(
        ".praetor/config.toml",
        format!("forge = 'gitea'\nforge-url = '{}'\n", team.proxy.url),
    );
    team.proxy.set(|request| panic!("{request} was sent"));
    let ran = team.praetor(RUN);
    assert_ne!(ran.code, Some(0));
    ran.says("forge-url");
    assert_eq!(team.signal_count("a"), 0);
}
