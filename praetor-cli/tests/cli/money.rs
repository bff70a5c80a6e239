//! Budgets, prices and the ledger.

use praetor_core::turn::layers::Metrics;
use praetor_core::turn::{Usage, Usd};
use praetor_core::{EventKind, Runtime, Source};
use serde_json::{Value, json};

use crate::fixture::*;

fn at_a_dollar_a_turn(script: &'static str) -> Scripted {
    Scripted::new(move |_| script)
        .spending(Usage::tokens(900, 100).with_cost(Usd::from_dollars(1.0)))
}

#[tokio::test]
async fn a_task_over_its_budget_fails_whatever_retry_says_until_it_is_reset() {
    for (limit, enforce, turns) in [
        (("task-cost-budget-usd", "2.5"), "true", 3),
        (("task-token-budget", "2000"), "true", 2),
        (("task-cost-budget-usd", "2.5"), "false", 6),
    ] {
        let project = Project::new();
        project.task("a", json!({"verify": "false", "retry": 5}));
        let (agent, flags) =
            (at_a_dollar_a_turn("true"), [limit, ("cost-budget-enforce", enforce)]);
        let reason = project.run_with(&agent, &flags).await.tasks.remove(0).reason.unwrap();
        assert_eq!(
            (agent.turns("a").len(), reason.contains("the task budget")),
            (turns, enforce == "true")
        );
        project.ok(&["show", "a"]).says("and is spent");
        project.ok(&["reset", "a"]);
        project.run_with(&agent, &flags).await;
        assert_eq!(agent.turns("a").len(), 2 * turns);
    }
}

#[tokio::test]
async fn a_spent_run_budget_warns_once_and_leaves_tasks_for_the_next_run() {
    let project = Project::new();
    ["a", "b", "c", "d"].iter().for_each(|id| project.task(id, json!({})));
    project.task("e", json!({"run": "true"}));
    let agent = at_a_dollar_a_turn("true");
    let flags = [("run-cost-budget-usd", "3"), ("cost-budget-warn-threshold", "0.3")];
    let runtime = project.runtime_of(&[("agent", &agent)], &flags);
    let mut events = runtime.subscribe();
    let summary = runtime.run(&Source::queue()).await.unwrap();
    assert_eq!(
        summary.halted.unwrap().1,
        "the run budget stands at $3.0000 of $3.0000, and is spent"
    );
    assert_eq!(project.statuses(), "a=done b=done c=done d=pending e=done");
    let news = std::iter::from_fn(|| events.try_next()).filter_map(|event| match event.kind {
        EventKind::Budget { spent, .. } => Some((event.task.unwrap(), spent)),
        _ => None,
    });
    assert_eq!(news.collect::<Vec<_>>(), [("a".into(), false), ("c".into(), true)]);
    project.ok(&["status"]).says("the run's budget is spent");
    assert!(!runtime.run(&Source::queue()).await.unwrap().has_failures());
}

#[tokio::test]
async fn the_ledger_has_task_role_and_agent_and_an_unknown_price_is_never_zero() {
    let project = Project::new();
    project.settings("[prices]\n'model-1.5' = { input = 2, output = 10, cached = 1 }\n");
    project.task("listed", json!({"model": "model-1.5", "review": "lenient"}));
    project.task("unlisted", json!({"model": "model-2"}));
    let executor =
        Scripted::new(|_| "true").spending(Usage::tokens(1_000_000, 100_000).with_cached(500_000));
    let team = [("executor", &executor), ("judge", &at_a_dollar_a_turn("echo PASS"))];
    project.run_team(&team, &[("reviewer", "judge"), ("run-cost-budget-usd", "100")]).await;
    insta::assert_snapshot!(project.ok(&["costs"]).stdout);
    let rows: Value = serde_json::from_str(&project.ok(&["costs", "--json"]).stdout).unwrap();
    let unlisted = json!({
        "task": "unlisted", "role": "executor", "agent": "executor", "input_tokens": 1_000_000,
        "output_tokens": 100_000, "cost_micros": null, "unpriced_tokens": 1_100_000,
    });
    assert_eq!(rows[2], unlisted);
    project
        .ok(&["show", "unlisted"])
        .says("Cost    unknown")
        .says("no budget in dollars can count it");

    for (prices, remedy) in [
        ("m = { input = 2 }", "needs `input` and `output`"),
        ("m.ouput = 2", "did you mean `output`?"),
    ] {
        project.settings(&format!("[prices]\n{prices}"));
        project.praetor(&["run"]).exits(1).says(remedy).says("config.toml:");
    }
}

#[tokio::test]
async fn an_embedders_layer_goes_around_every_agent() {
    let project = Project::new();
    project.task("a", json!({"agent": "mine"}));
    let (plain, metrics) = (project.runtime(&[]), Metrics::default());
    let builder = Runtime::builder(plain.project().clone()).settings(plain.settings().clone());
    let runtime = builder.layer(metrics.clone()).build().unwrap();
    runtime.register("mine", at_a_dollar_a_turn("true")).unwrap();
    runtime.run(&Source::queue()).await.unwrap();
    assert_eq!((metrics.totals().requests, metrics.totals().tokens), (1, 1000));
}
