//! What `run --dry-run` says of time and cost. No test here depends on how long anything takes.

use praetor_core::Source;
use praetor_core::turn::{Usage, Usd};
use serde_json::json;

use super::typed;
use crate::fixture::*;

fn last_line(project: &Project, flags: &[&str]) -> String {
    let printed = project.ok(&[&["run", "--dry-run"], flags].concat()).stdout;
    printed.lines().last().unwrap().into()
}

#[tokio::test]
async fn time_follows_the_graph_and_the_sessions_and_needs_a_history() {
    let project = Project::new();
    project.task("first", json!({"run": "true"}));
    assert!(last_line(&project, &[]).starts_with("No estimate: this project has no history"));
    project.ok(&["run"]);
    let add = "seq 24 | praetor add --each-line - --title T --run 'touch {item}' --canary 4";
    assert!(typed(&project, add).exits(0).says("Created 24 tasks").stdout.lines().count() < 15);
    let line = last_line(&project, &[]);
    assert!(line.starts_with("Estimate, from 1 past task") && line.contains("no cost"), "{line}");
    let parallel = ["run", "--dry-run", "--max-parallel", "8"];
    project.ok(&parallel).says("| touch '24'").says("20 tasks would first wait for you");
    if has_program("script").is_some() {
        let shown = |flag| format!("script -qec '{PRAETOR} run --dry-run {flag}' /dev/null");
        typed(&project, &shown("")).says("… and 4 more");
        typed(&project, &shown("--all")).says("touch '24'");
    }

    let time = async |sessions| {
        let runtime = project.runtime(&[("max-parallel", sessions)]);
        runtime.dry_run(&Source::queue(), None).await.unwrap().1.time.unwrap()
    };
    // The canaries take one turn of eight sessions, and the rest three.
    let ([low, high], parallel) = (time("1").await, time("8").await);
    assert_eq!(parallel, [low / 6, high / 6]);
    assert!(low < high);
}

#[tokio::test]
async fn cost_follows_the_ledger_and_the_retries_and_is_never_a_false_zero() {
    let project = Project::new();
    project.settings("programs.priced.command = ['true']\nprograms.unpriced.command = ['true']");
    let usage = Usage::tokens(900, 100);
    let priced = Scripted::new(|_| "true").spending(usage.with_cost(Usd::from_dollars(1.0)));
    let unpriced = Scripted::new(|_| "true").spending(usage);
    project.task("old-a", json!({"agent": "priced", "verify": "false", "retry": 1}));
    project.task("old-b", json!({"agent": "unpriced", "verify": "false"}));
    project.run_team(&[("priced", &priced), ("unpriced", &unpriced)], &[]).await;
    for (id, agent) in [("a1", "priced"), ("a2", "priced"), ("b", "unpriced"), ("c", "claude")] {
        project.task(id, json!({"agent": agent}));
    }
    for (flags, expected) in [
        (&["a1", "a2"][..], "; $1.33 to $3.00"),
        (&["a1", "a2", "--retry", "2"], "; $4.00 to $9.00"),
        (&["b"], "; cost unknown, since no such task has had a price"),
        (&["c"], "Run a few first."),
        (&[], "; $1.33 to $3.00, plus an unknown cost for 2 tasks"),
    ] {
        let line = last_line(&project, flags);
        assert!(line.ends_with(expected), "{flags:?}: {line}");
    }
    let ran = project.ok(&["run", "--dry-run", "--run-cost-budget-usd", "2"]);
    ran.says("leaves out 1 task").says("may reach its budget of $2.00");
}
