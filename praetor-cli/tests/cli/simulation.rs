//! Seeded histories: the merge queue under failures and conflicts, and a person who does anything.

use std::collections::HashSet;

use praetor_benches::history::Histories;
use praetor_core::{EventKind, Source, Status, Step};
use serde_json::json;

use crate::fixture::*;

const TASKS: usize = 8;

/// What identifies a tree, from inside it and with no help from praetor.
const FINGERPRINT: &str = "cksum README.md shared-* *.part 2>/dev/null | cksum";

/// The script of one turn. The same seed, task and turn always give the same one.
fn behaviour(seed: u64, task: &str, turn: usize) -> String {
    let number: u64 = task[1..].parse().unwrap();
    let mut random = fastrand::Rng::with_seed(seed * 10_000 + number * 100 + turn as u64);
    let resolve = "sed -i '/^[<=>]/d' shared-*";
    let act = match (turn, random.u8(..10)) {
        (_, 0) => "echo RESULT: FAIL".into(),
        (2.., 1) => return "true".into(),
        (1, 1..=4) => format!("echo {task} >> shared-{}", random.u8(..2)),
        (1, 5..=7) => format!("echo > {task}.part"),
        (_, _) => format!("rm -f {task}.part; echo {turn} > {task}"),
    };
    format!("{resolve}; {act}")
}

#[tokio::test(flavor = "multi_thread")]
async fn no_unchecked_tree_ever_lands() {
    let (mut bounces, mut outside, mut landed) = (0, 0, 0);
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let project = Project::new();
        project.shell("echo start | tee shared-0 shared-1; echo > first.part");
        project.commit();
        // Outside commits then need no working tree.
        project.shell("git switch -qc elsewhere");
        for number in 0..TASKS {
            let parents: Vec<_> =
                (0..number).filter(|_| random.u8(..8) == 0).map(|n| format!("t{n}")).collect();
            project.task(
                &format!("t{number}"),
                json!({"depends_on": parents, "retry": random.u8(..3)}),
            );
        }
        let passed = project.signal_path("passed");
        let gate = format!(
            "tests=test $(ls *.part | wc -l) -le 2 && {FINGERPRINT} >> {}",
            passed.display()
        );
        let method = ("merge-method", ["merge", "squash"][seed as usize % 2]);
        let runtime =
            project.runtime(&[LANDING, &[("agent", "random"), ("gates", &gate), method]].concat());
        runtime
            .register(
                "random",
                Scripted::new(move |asked| behaviour(seed, &asked.task, asked.turn)),
            )
            .unwrap();

        let mut events = runtime.subscribe();
        let run = tokio::spawn(async move { runtime.run(&Source::queue()).await.unwrap() });
        while let Some(event) = events.next().await {
            match event.kind {
                EventKind::Rejected(feedback) if feedback.step == Step::Merge => bounces += 1,
                EventKind::MergeStarted | EventKind::Checked(_) if random.u8(..5) == 0 => {
                    outside += 1;
                    project.shell(&format!(
                        "export GIT_INDEX_FILE=../index; tip=$(git rev-parse main); git read-tree $tip
                         git update-index --cacheinfo 100644,$(echo {outside} | git hash-object -w --stdin),README.md
                         git update-ref refs/heads/main $(git commit-tree -p $tip -m outside $(git write-tree)) $tip \
                             && {}; true",
                        project.signal("outside")
                    ));
                }
                _ => {}
            }
        }
        let summary = run.await.unwrap();

        let checked: HashSet<_> =
            project.read("../signals/passed").lines().map(String::from).collect();
        // Every merge that the branch was ever at, or that claims to have been checked.
        let trees = project.shell(&format!(
            "for merge in $({{ git log -g --format='%H %s' main | grep -E 'merge task|Task t' | cut -d' ' -f1
                             git rev-list --first-parent --grep 'Checks: tests' main; }} | sort -u); do
                 mkdir ../$merge; git archive $merge | (cd ../$merge; tar x; {FINGERPRINT})
             done"
        ));
        assert!(
            !trees.is_empty() && trees.lines().all(|tree| checked.contains(tree)),
            "seed {seed}"
        );
        let mut merges: Vec<_> = project.landings().split_whitespace().map(String::from).collect();
        merges.sort();
        assert_eq!(project.merges().is_empty(), method.1 == "squash", "seed {seed}");
        let done = summary.tasks.iter().filter(|task| task.status == Status::Done);
        assert_eq!(merges, done.map(|task| task.id.to_string()).collect::<Vec<_>>(), "seed {seed}");
        assert!(summary.tasks.iter().all(|task| !task.ready && task.status != Status::Running));
        let kept =
            project.shell("git log --first-parent --format=%s main | grep -x outside | wc -l");
        assert_eq!(kept.trim(), project.signal_count("outside").to_string(), "seed {seed}");
        assert_eq!(project.shell("git grep -c '^[<>]' main; true"), "");
        landed += merges.len();
    }
    assert!(bounces >= 3 && outside >= 10 && landed >= 15, "{bounces} {outside} {landed}");
}

/// `history_soak` in `benches/` plays many more, and repeats a seed that fails here.
#[test]
fn whatever_a_person_does_only_checked_and_approved_work_lands() {
    let sandbox = confining_levels().first().map_or("off".into(), ToString::to_string);
    let histories = Histories { praetor: PRAETOR.as_ref(), sandbox: &sandbox, steps: 30, jobs: 2 };
    let tally = histories.play(0..10, |failure| eprintln!("{failure}"));
    assert_eq!(tally.count("failed"), 0, "\n{tally}");
    for (kind, least) in [
        ("landings that were approved", 8),
        ("landings that were automatic", 15),
        ("landings under a gate", 15),
        ("landings of a child", 3),
        ("marks taken back", 5),
        ("marks taken off the base", 5),
        ("steps beside a command", 15),
        ("uncommitted edits checked", 30),
        ("kills", 3),
    ] {
        assert!(tally.count(kind) >= least, "too few {kind}:\n{tally}");
    }
}
