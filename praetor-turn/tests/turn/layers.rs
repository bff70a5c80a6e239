//! Retries, fallback and budgets.

use std::time::SystemTime;

use praetor_turn::layers::{Fallback, Layered, Logging, Metrics, Retry};
use tokio::time::Instant;

use crate::*;

const SECOND: Duration = Duration::from_secs(1);

fn limited(seconds: u32) -> Result<Reply, AgentError> {
    failure(ErrorKind::RateLimit)
        .map_err(|error| error.with_reset(SystemTime::now() + SECOND * seconds))
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_honour_the_provider_and_do_not_count_as_silence() {
    let waited = async |failures: Vec<_>| {
        let (began, agent) =
            (Instant::now(), Layered::new(replies(failures)).within(Retry::new(3, SECOND)));
        let turn = TurnBuilder::new("go").idle_limit(Some(SECOND * 2));
        let outcome = turn.run(&agent, &mut Conversation::new()).await.map_err(|error| error.kind);
        (outcome.err(), began.elapsed().as_secs_f64().round())
    };
    let transient = |times| (0..times).map(|_| failure(ErrorKind::Transient)).collect();
    assert_eq!(waited(transient(3)).await, (None, 7.0));
    assert_eq!(waited(transient(4)).await, (Some(ErrorKind::Transient), 7.0));
    assert_eq!(waited(vec![limited(50)]).await, (None, 50.0));
    assert_eq!(waited(vec![limited(3600)]).await, (Some(ErrorKind::RateLimit), 0.0));
    assert_eq!(waited(vec![failure(ErrorKind::Auth)]).await, (Some(ErrorKind::Auth), 0.0));
}

/// Makes one call in each of its first eight sessions, and then fails.
struct Interrupted {
    repeats_itself: bool,
}

#[async_trait]
impl Agent for Interrupted {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let done = turn.messages().len() / 2;
        if done == 8 {
            return Ok(Reply::text("done"));
        }
        let input = json!(if self.repeats_itself { 0 } else { done });
        turn.call_started(ToolCall::new("1", "sh", input)).await?;
        turn.call_finished(ToolResult::new("1", Ok("ok".into()))).await?;
        failure(ErrorKind::Transient)
    }
}

#[tokio::test(start_paused = true)]
async fn retries_count_from_the_last_progress_and_their_pauses_use_up_no_time_limit() {
    for (repeats_itself, expected) in [(false, None), (true, Some(ErrorKind::Transient))] {
        let agent = Layered::new(Interrupted { repeats_itself }).within(Retry::new(3, SECOND));
        let turn = TurnBuilder::new("go").time_limit(Some(SECOND * 3));
        let outcome = turn.run(&agent, &mut Conversation::new()).await;
        assert_eq!(outcome.err().map(|error| error.kind), expected);
    }
}

#[tokio::test]
async fn a_fallback_takes_over_by_class_and_keeps_the_turn() {
    let outcome = async |kind| {
        let spare = |name: &str| replies([repeat(2), Ok(Reply::text(name))]);
        let fallback = Fallback::default().on(Some(ErrorKind::Auth), "key", spare("key"));
        let first = replies([repeat(1), failure(kind)]);
        let metrics = Metrics::default();
        let agent = Layered::new(first).within(metrics.clone()).within(fallback.on(
            None,
            "any",
            spare("any"),
        ));
        let (answer, ..) = run(&agent.within(Logging::default())).await;
        assert_eq!((metrics.totals().requests, metrics.totals().failures), (2, 1));
        answer.map_err(|error| error.kind)
    };
    assert_eq!(outcome(ErrorKind::Auth).await, Ok("key".into()));
    assert_eq!(outcome(ErrorKind::Transient).await, Ok("any".into()));
    assert_eq!(outcome(ErrorKind::Budget).await, Err(ErrorKind::Budget));
}

/// Asks permission for each request as a broker does, and names the true cost only at the end.
struct Spender(usize, Option<f64>);

#[async_trait]
impl Agent for Spender {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        for _ in 0..self.0 {
            if turn.meter().permit().is_err() {
                // As a program does that retries a refusal for ever.
                std::future::pending::<()>().await;
            }
            turn.meter().estimate(turn.model(), Usage::tokens(1_000_000, 0));
        }
        let all = Usage::tokens(1_000_000 * self.0 as u64, 0);
        turn.usage(self.1.map_or(all, |cost| all.with_cost(Usd::from_dollars(cost))));
        Ok(Reply::text("done"))
    }
}

async fn spend(budget: &Budget, model: &str, agent: Spender) -> (Option<ErrorKind>, String) {
    let (log, prices) =
        (EventLog::default(), Prices::default().with("known", Price::new(1.0, 9.0)));
    let turn = TurnBuilder::new("go").model(Some(model)).prices(prices).recorder(&log);
    let agent = Layered::new(agent).within(budget.clone());
    let outcome = turn.run(&agent, &mut Conversation::new()).await;
    (outcome.err().map(|error| error.kind), log.others.into_inner().unwrap())
}

#[tokio::test]
async fn a_budget_stops_a_turn_midway_and_counts_a_reported_cost_once() {
    let budget = Budget::new("run").dollars(Some(Usd::from_dollars(5.0)));
    let (error, events) = spend(&budget, "known-2026-01-31", Spender(3, Some(2.0))).await;
    assert_eq!((error, events.matches("Usage(").count()), (None, 1));
    assert_eq!(budget.to_string(), "the run budget stands at $2.0000 of $5.0000");

    let (error, events) = spend(&budget, "known", Spender(100, None)).await;
    assert_eq!((error, events.matches("Usage(").count()), (Some(ErrorKind::Budget), 3));
    assert_eq!(
        (events.matches("BudgetLow").count(), events.matches("BudgetSpent").count()),
        (1, 1)
    );
    let (error, events) = spend(&budget, "known", Spender(1, None)).await;
    assert_eq!((error, events), (Some(ErrorKind::Budget), String::new()));
}

#[tokio::test]
async fn an_unknown_price_stays_unknown_but_its_tokens_count() {
    let budget = Budget::new("task").tokens(Some(1_500_000));
    let (error, events) =
        spend(&budget.clone().enforced(false), "known-pro", Spender(2, None)).await;
    assert!(error.is_none() && events.contains("cost: None") && events.contains("BudgetSpent"));
    assert_eq!(spend(&budget, "known", Spender(1, None)).await.0, Some(ErrorKind::Budget));
}
