//! Stacked pull requests, as their parents are merged or closed.

use serde_json::json;

use super::{STACK, Team, try_all};

#[test]
fn a_child_follows_whatever_becomes_of_its_parent() {
    try_all(&[
        any_method_of_merging,
        a_child_merged_into_its_parent,
        a_child_merged_too_late,
        a_child_forced_off_its_parent,
        a_child_reverted_just_before_its_parent_lands,
        a_closed_parent,
    ]);
}

/// Each task replaces the line that its parent wrote, which a plain merge takes for a conflict once
/// the parent is squashed or rebased.
fn chain(team: &Team<'_>, ids: &[&str]) {
    for (at, id) in ids.iter().enumerate() {
        let parents = &ids[at.saturating_sub(1)..at];
        team.task(
            id,
            json!({"run": format!("echo {id} > line; touch {id}"), "depends_on": parents}),
        );
    }
    team.ok(STACK);
}

fn any_method_of_merging(team: &Team<'_>) {
    chain(team, &["a", "b", "c", "d"]);
    assert_eq!(team.pulls(), "a>main open, b>a open, c>b open, d>c open");
    team.repo.commit("owner", "main", "main", "other", "x");
    for (parent, style, child) in [("a", "rebase", "b"), ("b", "merge", "c"), ("c", "squash", "d")]
    {
        let branch = format!("praetor/{child}");
        let before = team.tip(&branch);
        team.merge(parent, style);
        team.sync();
        assert!(team.pulls().contains(&format!("{child}>main open")), "{}", team.pulls());
        assert!(team.branches().starts_with(&branch), "{}", team.branches());
        assert!(team.has(&branch, &before) && team.has(&branch, &team.tip("main")));
        assert_eq!(team.changes(&branch, "main"), format!("{child} line"));
        assert_eq!(
            [team.file(&branch, "line"), team.status(&team.tip(&branch))],
            [child, "success"]
        );
    }
    team.ok(&["show", "d"]).omits("Attempt 2");

    // Deleting the branch would close a person's pull request.
    team.repo.commit("writer", "praetor/d", "theirs", "theirs", "x");
    let pull = json!({"head": "theirs", "base": "praetor/d", "title": "Theirs"});
    team.repo.api("writer", "POST /pulls", pull);
    team.merge("d", "squash");
    team.sync().says("praetor/d stays on origin");
    assert_eq!(team.branches(), "praetor/d theirs");
}

fn a_child_merged_into_its_parent(team: &Team<'_>) {
    chain(team, &["a", "b", "c"]);
    team.merge("b", "squash");
    team.settled("a");
    team.sync().says("it is merged into the branch of a");
    assert_eq!(team.statuses(), "a=pending_merge b=pending_merge c=pending_merge");
    assert_eq!(team.pulls(), "a>main open, b>a merged, c>a open");
    assert_eq!(team.changes("praetor/c", "praetor/a"), "c line");
    team.praetor(&["cancel", "b"]).exits(1).says("lands with that");
    team.merge("a", "squash");
    team.sync();
    assert_eq!(team.statuses(), "a=done b=done c=pending_merge");
    assert_eq!([team.file("main", "line"), team.changes("praetor/c", "main")], ["b", "c line"]);
}

fn a_child_merged_too_late(team: &Team<'_>) {
    chain(team, &["a", "b"]);
    team.merge("a", "squash");
    team.merge("b", "merge");
    team.sync().says("so it gets a new pull request");
    assert_eq!(team.statuses(), "a=done b=pending_merge");
    assert_eq!(team.pulls(), "a>main merged, b>a merged, b-2>main open");
    assert_eq!(team.changes("praetor/b-2", "main"), "b line");
    assert!(team.branches().starts_with("praetor/a "), "its tip is not what was merged");
}

fn a_child_forced_off_its_parent(team: &Team<'_>) {
    chain(team, &["a", "b"]);
    let first = team.tip("praetor/a");
    team.merge("b", "merge");
    team.sync();
    team.force("praetor/a", &first);
    team.sync();
    team.ok(&["show", "b"]).says("reverted or dropped there; `praetor reset b`");
    team.merge("a", "squash");
    team.sync();
    assert_eq!(
        [team.statuses(), team.pulls()],
        ["a=done b=cancelled", "a>main merged, b>a merged"]
    );

    team.ok(&["reset", "b"]);
    team.ok(STACK);
    assert_eq!(team.changes("praetor/b-2", "main"), "b line");
}

fn a_child_reverted_just_before_its_parent_lands(team: &Team<'_>) {
    let repo = &team.repo;
    chain(team, &["a", "b", "c"]);
    team.merge("b", "squash");
    team.sync();
    repo.git("writer", &["checkout", "--quiet", &team.tip("praetor/a")]);
    repo.git("writer", &["revert", "--no-edit", "HEAD"]);
    repo.git("writer", &["push", "--quiet", &repo.remote(), "HEAD:praetor/a"]);
    team.merge("a", "squash");
    team.ok(&["sync", "--auto-merge"])
        .says("it builds on b, which is cancelled")
        .omits("asked the");
    assert_eq!(team.statuses(), "a=done b=cancelled c=pending_merge");
}

fn a_closed_parent(team: &Team<'_>) {
    chain(team, &["a", "b"]);
    team.repo.api("owner", "PATCH /pulls/1", json!({"state": "closed"}));
    team.sync().says("it builds on a, which is cancelled; `praetor reset a` has both made again");
    assert_eq!(
        [team.statuses(), team.pulls()],
        ["a=cancelled b=pending_merge", "a>main closed, b>a open"]
    );

    team.ok(&["reset", "a"]);
    team.ok(STACK);
    assert_eq!(team.pulls(), "a>main closed, b>a closed, a-2>main open, b-2>a-2 open");
}
