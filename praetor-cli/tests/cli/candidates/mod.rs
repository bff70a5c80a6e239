//! Several tries at one task.

mod choosing;
mod faults;
mod picking;

use praetor_core::Source;
use praetor_core::turn::{Usage, Usd};
use serde_json::{Value, json};

use crate::fixture::*;
use crate::plans;

/// Shell code by which candidate 1 writes three lines to `out`, 2 writes two, and 3 writes one.
const SHRINKING: &str = "seq $PRAETOR_CANDIDATE 3 > out";

/// A task's candidates, as in `1=passed* 2=failed`. The star marks the chosen one.
#[track_caller]
fn verdicts(project: &Project, id: &str) -> String {
    let all = project.runtime(&[]).history(&Source::queue(), id).unwrap().candidates;
    let each = all
        .iter()
        .map(|it| format!("{}={}{}", it.number, it.verdict, if it.chosen { "*" } else { "" }));
    each.collect::<Vec<_>>().join(" ")
}

fn dollars(amount: f64) -> Usage {
    Usage::tokens(900, 100).with_cost(Usd::from_dollars(amount))
}

/// Shell code that gives the signal `name` with the candidate's number after it.
fn own_signal(project: &Project, name: &str) -> String {
    format!("{}$PRAETOR_CANDIDATE", project.signal(name))
}

#[test]
fn candidates_run_side_by_side_within_the_sessions_and_the_smallest_that_passes_lands() {
    let project = Project::new();
    let run = format!(
        "{}; {}; echo from-$PRAETOR_CANDIDATE; {SHRINKING}",
        own_signal(&project, "up"),
        project.await_signal("go")
    );
    project.task("a", json!({"candidates": 3, "run": run, "verify": "grep -q 2 out", "retry": 2, "paths": ["out"]}));
    project.task("b", json!({"run": "cp out copy", "depends_on": "a"}));
    let running = project.start(&["run", "--max-parallel", "2", "--merge-strategy", "auto"]);
    ["up1", "up2"].iter().for_each(|name| project.reached(name));
    assert_eq!(verdicts(&project, "a"), "1=running 2=running 3=waiting");
    let live = crate::live::runtime(&project);
    assert_eq!(live["runtime"]["sessions"].as_array().unwrap().len(), 2, "{live}");
    project.praetor(&["pick", "a", "1"]).exits(1).says("is running");
    project.write("../signals/go", "");
    running.finish().exits(0).says("candidate 2, by run, is its result: it is the smallest change");

    assert_eq!((project.merges(), project.landed("copy")), ("a b".into(), "2\n3\n".into()));
    assert_eq!(
        (verdicts(&project, "a"), project.signal_count("up3")),
        ("1=passed 2=passed* 3=failed".into(), 1)
    );
    project.ok(&["show", "a"]).says("2 chosen").says("+2 -0 in 1 file").says("as candidate 3");
    project.ok(&["diff", "a"]).says("+2\n+3").omits("+1\n");
    project.ok(&["diff", "a", "--attempt", "1"]).says("+1\n+2\n+3");
    let shown: Value = serde_json::from_str(&project.ok(&["show", "a", "--json"]).stdout).unwrap();
    assert_eq!(shown["candidates"][0]["size"], json!({"files": 1, "added": 3, "removed": 0}));
    project.ok(&["logs", "a"]).says("[1] from-1\n").says("[3] from-3\n");
    project.praetor(&["pick", "a", "1"]).exits(1).says("is done already");
    let timeline = project.runtime(&[]).timeline(&Source::queue(), None).unwrap().unwrap();
    let checks =
        timeline.stretches.iter().filter(|it| it.task.as_str() == "a" && it.phase == "check");
    assert_eq!((timeline.sessions.len(), checks.count()), (2, 3));
}

#[test]
fn the_first_pass_stops_the_others_and_a_plain_run_applies_one_result() {
    let project = Project::new();
    let (hangs, waits) = (project.pause("hung"), project.await_signal("hung"));
    let run = format!("if [ $PRAETOR_CANDIDATE = 1 ]; then {hangs}; else {waits}; fi; {SHRINKING}");
    project.task("a", json!({"candidates": 3, "pick": "first", "run": run}));
    project
        .ok(&["run", "--max-parallel", "2", "--merge-strategy", "auto"])
        .says("the first to pass");
    assert_eq!(
        (verdicts(&project, "a"), project.landed("out")),
        ("1=stopped 2=passed* 3=stopped".into(), "2\n3\n".into())
    );

    let run = "seq $PRAETOR_CANDIDATE 3 >> $PRAETOR_TASK";
    project.task("b", json!({"candidates": 3, "run": run, "verify": "! grep -q 1 b"}));
    project.task("c", json!({"candidates": 3, "pick": "best", "run": run}));
    project.settings("pick = 'first'");
    project.ok(&["run"]);
    assert_eq!(verdicts(&project, "b"), "1=failed 2=passed* 3=stopped");
    assert_eq!((project.read("b"), project.read("c")), ("2\n3\n".into(), "3\n".into()));
}

#[tokio::test]
async fn each_is_retried_in_its_own_conversation_only_when_all_have_failed() {
    let project = Project::new();
    project
        .task("a", json!({"candidates": 2, "retry": 3, "verify": "cat a; test $(wc -l < a) = 2"}));
    project.task("never", json!({"candidates": 2, "retry": 1, "verify": "false"}));
    project.task("child", json!({"run": "true", "depends_on": "never"}));
    let agent = Scripted::new(
        |_| "echo $PRAETOR_CANDIDATE >> $HOME/seen; sed s/^/mine-/ $HOME/seen > $PRAETOR_TASK",
    );
    project.run_with(&agent, &[("isolation", "worktree"), ("merge-strategy", "auto")]).await;
    assert_eq!(project.statuses(), "a=done child=blocked never=failed");
    let [_, second, retry] = &agent.turns("a")[..] else { panic!("{:?}", agent.turns("a")) };
    assert_eq!((second.messages, retry.messages), (1, 2));
    assert!(
        retry.prompt.contains("mine-1") && !retry.prompt.contains("mine-2"),
        "{}",
        retry.prompt
    );
    assert_eq!(project.landed("a"), "mine-1\nmine-1\n");
    assert_eq!(
        (verdicts(&project, "never"), agent.turns("never").len()),
        ("1=failed 2=failed".into(), 4)
    );
    project.praetor(&["pick", "never", "2"]).exits(1).says("has not passed: verify");

    // The check was at fault, so their work is judged again and no agent is paid.
    project.shell("sed -i.old 's/\"false\"/\"grep -q mine-2 never\"/' .praetor/tasks/never.md; rm .praetor/tasks/*.old");
    let runtime = project.runtime_of(&[("scripted", &agent)], &[]);
    runtime.check_task(&Source::queue(), "never").await.unwrap();
    assert_eq!(
        (verdicts(&project, "never"), agent.turns("never").len()),
        ("1=failed 2=passed*".into(), 4)
    );
}

#[tokio::test]
async fn budgets_costs_and_estimates_count_every_candidate() {
    let project = Project::new();
    project.settings("programs.dear.command = ['true']\nprograms.cheap.command = ['true']");
    let dear = Scripted::new(|_| "echo x > $PRAETOR_TASK").spending(dollars(2.0));
    let cheap = Scripted::new(|asked| {
        format!("seq {} > $PRAETOR_TASK", if asked.task == "c" { 0 } else { 5 })
            + "; touch extra-$PRAETOR_TASK"
    })
    .spending(dollars(0.5));
    ["a", "b", "c"]
        .iter()
        .for_each(|id| project.task(id, json!({"candidates": ["dear", "cheap"]})));
    let team = [("dear", &dear), ("cheap", &cheap)];
    project.run_team(&team, LANDING).await;
    let tallies: Value =
        serde_json::from_str(&project.ok(&["costs", "--by-agent", "--json"]).stdout).unwrap();
    let figures = |at: usize| {
        ["agent", "wins", "contests", "landed", "cost_per_landed_micros"]
            .map(|key| &tallies[at][key])
    };
    assert_eq!(
        json!([figures(0), figures(1)]),
        json!([["cheap", 1, 3, 1, 1_500_000], ["dear", 2, 3, 2, 3_000_000]])
    );
    project.ok(&["costs"]).says("$7.5000").says("2 of 3");
    project.ok(&["show", "a"]).says("$2.0000").says("$0.5000");

    project.task("next", json!({"candidates": ["dear", "dear", "cheap"]}));
    project
        .ok(&["run", "--dry-run"])
        .says("(3 candidates: dear, dear, cheap)")
        .says("$3.64 to $5.55");
    let time = async |sessions| {
        let runtime = project.runtime_of(&team, &[("max-parallel", sessions)]);
        runtime.dry_run(&Source::queue(), None).await.unwrap().1.time.unwrap()[0]
    };
    assert!(time("3").await < time("1").await);
    project.ok(&["cancel", "next"]);

    // The second is under way before the first spends the budget, and finds that out at its review.
    let (up, spent) = (project.signal("up"), project.await_signal("spent"));
    let first = project.await_signal("up");
    let script =
        format!("if [ $PRAETOR_CANDIDATE = 1 ]; then {first}; else {up}; {spent}; fi; {SHRINKING}");
    let agent = Scripted::new(move |_| script.clone()).spending(dollars(2.0));
    project.task("d", json!({"candidates": 3, "verify": project.signal("spent")}));
    let flags = [("max-parallel", "2"), ("task-cost-budget-usd", "1.5")];
    project.run_with(&agent, &flags).await;
    assert_eq!(
        (verdicts(&project, "d"), agent.turns("d").len()),
        ("1=passed 2=passed* 3=failed".into(), 2)
    );
}

#[test]
fn add_and_plans_take_candidates_and_a_bad_value_is_refused_at_its_place() {
    let project = Project::new();
    let add = |flags: &[&str]| project.praetor(&[&["add", "--title", "T"], flags].concat());
    add(&["--candidates", "claude,Codex", "--pick", "first"]).exits(0);
    let written = project.shell("cat .praetor/tasks/*.md; rm .praetor/tasks/*.md");
    assert!(written.contains("candidates: [\"claude\",\"codex\"]\npick: first"), "{written}");
    add(&["--candidates", "claude,codx"]).says("did you mean `codex`");
    add(&["--candidates", "claude,codex", "--run", "true"]).exits(1).says("the task has `run`");
    for (keys, words) in [
        ("candidates: 0", "1 to 20 candidates"),
        ("candidates: 21", "1 to 20 candidates"),
        ("candidates: []", "1 to 20 candidates"),
        ("candidates: -1", "`-1` is not"),
        ("candidates: {a: b}", "needs plain text"),
        ("candidates: [mock, codx]", "did you mean `codex`"),
        ("candidates: [mock]\nagent: mock", "the task has `agent`"),
        ("candidate: 2", "did you mean `candidates`"),
        ("pick: frist", "did you mean `first`"),
    ] {
        project.write(".praetor/tasks/a.md", format!("---\n{keys}\n---\nWork.\n"));
        assert_ne!(project.praetor(&["run"]).says(words).says("a.md:2:").code, Some(0));
    }

    let (project, mut plan) = (plans::project(), plans::plan(&[&["a"]]));
    plan["tasks"][0]["candidates"] = json!(["claude", "codx"]);
    plan["tasks"][0]["pick"] = json!("frist");
    plans::save(&project, "p", &plan);
    project
        .praetor(&["plan", "run", "p"])
        .says("did you mean `codex`")
        .says("`first`")
        .says("p.json:");
    plan["tasks"][0]["pick"] = json!("best");
    plan["tasks"][0]["candidates"] = json!(["claude", "codex"]);
    plans::save(&project, "p", &plan);
    plans::think(&project, "case $0 in *claude) echo more >> a.txt ;; esac");
    project.ok(&["plan", "run", "p", "--max-iterations", "2"]);
    project.ok(&["show", "p/a"]).says("candidate 2: it is the smallest");
    assert_eq!(project.read("a.txt"), "a\n");
}
