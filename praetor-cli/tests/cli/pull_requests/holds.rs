//! What must not leave the user's machine.

use serde_json::json;

use super::{RUN, STACK, Team, WORKFLOW, script, try_all};

#[test]
fn nothing_held_and_nothing_of_the_users_own_is_pushed() {
    try_all(&[
        a_held_result_and_its_child,
        a_held_repair,
        a_secret_removed_by_hand,
        the_users_own_commits,
        a_rewritten_base,
    ]);
}

fn a_held_result_and_its_child(team: &Team<'_>) {
    team.task("a", json!({"run": WORKFLOW}));
    team.task("b", json!({"run": "touch b", "depends_on": ["a"]}));
    team.ok(STACK).says("--accept-held");
    team.sync();
    team.ok(&["merge", "--all"]);
    team.ok(&["status"]).says("it builds on a, whose result must be pushed first");
    assert_eq!(team.branches(), "");

    team.ok(&["merge", "a", "--accept-held"]).says("/pulls/1");
    team.sync();
    assert_eq!(team.pulls(), "a>main open, b>a open");
}

fn a_held_repair(team: &Team<'_>) {
    team.task("a", json!({}));
    script(team, "a", 2, WORKFLOW);
    script(team, "a", 4, WORKFLOW);
    team.ok(RUN);
    let first = team.tip("praetor/a");
    team.say("writer", "a", "Have CI run");
    team.sync().says("--accept-held");
    team.sync();
    assert_eq!((team.tip("praetor/a"), team.answers(1).len()), (first, 0));
    team.ok(&["merge", "a", "--accept-held"]);
    assert_eq!(
        (team.changes("praetor/a", "main").as_str(), team.answers(1).len()),
        (".github/workflows/ci.yml a", 1)
    );

    // What was released stays so, until it is changed again.
    team.say("writer", "a", "Count further");
    team.sync().omits("--accept-held");
    assert_eq!(team.file("praetor/a", "a"), "1\n3");
    team.say("writer", "a", "Have CI run more");
    team.sync().says("--accept-held");
    assert_eq!(team.file("praetor/a", ".github/workflows/ci.yml"), "on: [fork]");

    let held = team.shell("git rev-parse praetor/a");
    script(team, "a", 5, "echo 'on: [fork]' > .github/workflows/ci.yml; echo 5 >> a");
    team.ok(&["reject", "a", "-m", "Leave CI alone"]);
    team.sync();
    assert_eq!(team.file("praetor/a", "a"), "1\n3\n5");
    assert!(!team.has("praetor/a", held.trim()));
}

fn a_secret_removed_by_hand(team: &Team<'_>) {
    team.task(
        "a",
        json!({"run": "printf 'key = ghp_%s%s' Zx8Qw3Er7Ty1Ui5Op9 As2Df6Gh0Jk4Lz8Xc3 > a"}),
    );
    team.ok(RUN).says("likely secret");
    team.shell(
        "git worktree add -q ../own praetor/a; cd ../own; echo clean > a; git commit -qam clean",
    );
    team.ok(&["merge", "a"]);
    let log = team.repo.git("owner", &["log", "--patch", &team.tip("praetor/a")]);
    assert!(log.contains("+clean") && !log.contains("As2Df6"), "{log}");
}

fn the_users_own_commits(team: &Team<'_>) {
    team.write("private", "not yet");
    team.commit();
    team.write("README.md", "half an edit");
    let own = team.shell("git rev-parse main");
    team.task("a", json!({"run": "touch a"}));
    team.task("b", json!({"run": "cp a b", "depends_on": ["a"]}));
    team.ok(RUN).says("your main has 1 commit that origin lacks");
    assert_eq!(team.changes("praetor/a", "main"), "a");

    team.merge("a", "squash");
    team.sync().says("`praetor run` starts the tasks that are ready");
    assert_eq!(team.statuses(), "a=done b=pending");
    team.ok(RUN);
    assert_eq!(
        (team.pulls().as_str(), team.changes("praetor/b", "main").as_str()),
        ("a>main merged, b>main open", "b")
    );
    assert_eq!(
        (team.shell("git rev-parse main"), team.read("README.md")),
        (own, "half an edit".into())
    );
}

fn a_rewritten_base(team: &Team<'_>) {
    let (repo, before) = (&team.repo, team.tip("main"));
    let withdrawn = repo.commit("owner", "main", "main", "mistake", "x");
    team.task("b", json!({"run": WORKFLOW}));
    team.ok(RUN);
    repo.git("owner", &["push", "--quiet", "--force", &repo.remote(), &format!("{before}:main")]);
    team.ok(&["merge", "b", "--accept-held"]).says("only its own change is pushed");
    assert_eq!(team.changes("praetor/b", "main"), ".github/workflows/ci.yml");
    assert!(!team.has("praetor/b", &withdrawn));
}
