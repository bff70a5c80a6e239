//! What a person does with a task's candidates once one is chosen.

use praetor_core::{Merge, Source};
use serde_json::json;

use super::{SHRINKING, verdicts};
use crate::fixture::*;

const STACK: &[&str] = &["run", "--max-parallel", "4", "--stack"];

#[tokio::test]
async fn a_picked_candidate_needs_its_own_approval_and_its_children_are_built_again() {
    let project = Project::new();
    let run =
        format!("{SHRINKING}; case $PRAETOR_CANDIDATE in 3) echo x > .envrc;; 4) rm out;; esac");
    project.task("a", json!({"candidates": 4, "run": run, "verify": "test -e out"}));
    project.task("b", json!({"run": "cp out copy", "depends_on": "a"}));
    project.ok(STACK);
    assert_eq!(verdicts(&project, "a"), "1=passed 2=passed* 3=passed 4=failed");
    let tip = || project.shell("git rev-parse praetor/a").trim().to_owned();
    let (runtime, read) = (project.runtime(&[]), tip());
    let attempts = runtime.history(&Source::queue(), "a").unwrap().task.attempts;

    project.ok(&["gc", "--unmerged"]);
    project.shell("git reflog expire --expire=now --all && git gc -q --prune=now");
    project.praetor(&["pick", "a", "4"]).exits(1).says("has not passed").says("picked: 1, 2");
    project.praetor(&["pick", "a", "5"]).exits(1).says("candidates 1 to 4");
    project.praetor(&["pick", "b", "1"]).exits(1).says("has had no candidates");
    project.ok(&["pick", "a", "2"]).says("already");
    assert_eq!(project.statuses(), "a=pending_merge b=pending_merge");

    project.ok(&["pick", "a", "3"]).says("it is held").says("Reset b");
    project.praetor(&["merge", "a"]).says(".envrc");
    project.ok(&["pick", "a", "1"]).says("waits for a merge");
    project.ok(&["diff", "a"]).says("+1\n+2\n+3").omits(".envrc");
    project.praetor(&["merge", &format!("a@{read}")]).exits(1).says("nothing was merged");
    let seen = runtime.merge(&Source::queue(), Merge::seen([("a", attempts)])).await;
    assert!(seen.unwrap_err().message().contains("another attempt"));
    assert_eq!(
        (project.statuses(), project.merges()),
        ("a=pending_merge b=pending".into(), String::new())
    );

    // A command that is rejected starts afresh, as the same candidate.
    project.ok(&["reject", "a", "-m", "Again."]);
    project.ok(STACK);
    project.ok(&["merge", &format!("a@{}", tip()), "b"]);
    assert_eq!((project.merges(), project.landed("copy")), ("a b".into(), "1\n2\n3\n".into()));
    assert_eq!(project.shell("git log --format=%h main -- out .envrc | wc -l").trim(), "1");
    project.ok(&["show", "a"]).says("a person picked it");
}

#[tokio::test]
async fn a_rejection_and_a_conflict_go_to_the_chosen_candidate_alone() {
    let project = Project::new();
    project.task("a", json!({"candidates": ["ada", "bob", "ada"]}));
    let ada = Scripted::new(|_| "seq $PRAETOR_CANDIDATE 9 > out");
    let bob = Scripted::new(|asked| format!("echo bob-$PRAETOR_CANDIDATE-{} > out", asked.turn));
    let runtime = project.runtime_of(&[("ada", &ada), ("bob", &bob)], &[("max-parallel", "3")]);
    let queue = Source::queue();
    runtime.run(&queue).await.unwrap();
    project.ok(&["reject", "a", "-m", "Say more."]);
    assert_eq!(verdicts(&project, "a"), "1=passed 2=failed* 3=passed");
    runtime.run(&queue).await.unwrap();
    let again = &bob.turns("a")[1];
    assert!(again.messages == 2 && again.prompt.contains("Say more."), "{again:?}");

    project.write("out", "theirs\n");
    project.commit();
    runtime.merge(&queue, Merge::all()).await.unwrap();
    project.ok(&["diff", "a"]).says("-theirs\n+bob-2-3");
    assert_eq!(ada.turns("a").len(), 2);

    // What was rejected does not come back by a pick.
    project.ok(&["pick", "a", "1"]);
    project.ok(&["pick", "a", "2"]);
    project.ok(&["diff", "a"]).says("+bob-2-3");
    project.ok(&["reject", "a", "-m", "No."]);
    project.ok(&["pick", "a", "3"]);
    project.praetor(&["pick", "a", "2"]).exits(1).says("has not passed: No.");
    runtime.merge(&queue, Merge::all().accept_repairs(true)).await.unwrap();
    assert_eq!((project.merges(), project.landed("out")), ("a".into(), project.shell("seq 3 9")));
    assert_eq!((ada.turns("a")[2].messages, bob.turns("a").len()), (2, 3));
}
