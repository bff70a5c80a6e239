//! Turns, driven by scripted agents.

#![cfg(test)]
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use praetor_turn::Phase::*;
use praetor_turn::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

#[derive(Default)]
struct Tape {
    phases: Mutex<Vec<Phase>>,
    saved: Mutex<Option<Conversation>>,
}

impl Recorder for Tape {
    fn event(&self, event: TurnEvent<'_>) {
        if let TurnEvent::Phase(phase) = event {
            self.phases.lock().unwrap().push(phase);
        }
    }

    fn persist(&self, conversation: &Conversation) -> std::io::Result<()> {
        *self.saved.lock().unwrap() = Some(conversation.clone());
        Ok(())
    }
}

/// Gives prepared replies in order, as a model behind a REST API would.
struct Replies(Mutex<VecDeque<Result<Reply, AgentError>>>);

fn replies(list: impl IntoIterator<Item = Result<Reply, AgentError>>) -> Replies {
    Replies(Mutex::new(list.into_iter().collect()))
}

#[async_trait]
impl Agent for Replies {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        let next = self.0.lock().unwrap().pop_front();
        next.unwrap_or_else(|| Ok(Reply::text(turn.prompt())))
    }
}

/// Runs its own tools, so many in each round, as an agent program does.
struct Program(Vec<usize>);

#[async_trait]
impl Agent for Program {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        for (round, &calls) in self.0.iter().enumerate() {
            turn.text("working");
            for n in 0..calls {
                turn.call_started(ToolCall::new(format!("{round}.{n}"), "sh", json!({}))).await?;
            }
            for n in 0..calls {
                turn.call_finished(ToolResult::new(format!("{round}.{n}"), Ok("ok".into())))
                    .await?;
            }
        }
        Ok(Reply::text("done"))
    }
}

struct Repeat;

#[async_trait]
impl Tool for Repeat {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("repeat", "", json!({}))
    }

    async fn call(&self, input: &Value, _: &dyn Launcher) -> Result<String, String> {
        Ok("語".repeat(input.as_u64().ok_or("not a number")? as usize))
    }
}

struct Hook<F>(F);

#[async_trait]
impl<F: Fn(&mut HookContext<'_>) -> Result<(), AgentError> + Send + Sync> Hooks for Hook<F> {
    async fn before(&self, context: &mut HookContext<'_>) -> Result<(), AgentError> {
        self.0(context)
    }
}

fn repeat(times: u64) -> Result<Reply, AgentError> {
    Ok(Reply::default().call(ToolCall::new("1", "repeat", json!(times))))
}

fn overflow() -> Result<Reply, AgentError> {
    Err(AgentError::new(ErrorKind::Overflow, "too long"))
}

async fn run(agent: &dyn Agent) -> (Result<String, AgentError>, Vec<Phase>, Conversation) {
    let (tape, mut conversation) = (Tape::default(), Conversation::new());
    let tools: [Arc<dyn Tool>; 1] = [Arc::new(Repeat)];
    let turn = TurnBuilder::new("go").recorder(&tape).tools(&tools);
    let answer = turn.run(agent, &mut conversation).await;
    assert_eq!(tape.saved.into_inner().unwrap().as_ref(), Some(&conversation));
    (answer, tape.phases.into_inner().unwrap(), conversation)
}

#[tokio::test]
async fn a_plain_turn_walks_every_phase_but_recover() {
    let (answer, phases, _) = run(&replies([])).await;
    assert_eq!(answer.unwrap(), "go");
    assert_eq!(phases, [Accept, Prepare, Preflight, Stream, Handle, Execute, Persist, Finalize]);
}

#[tokio::test]
async fn both_kinds_of_agent_walk_the_same_tool_loop() {
    let round = [Preflight, Stream, Handle, Execute];
    let expected = [&[Accept, Prepare][..], &round, &round, &[Persist, Finalize]].concat();
    let (_, phases, conversation) = run(&replies([repeat(2)])).await;
    assert_eq!(phases, expected);
    assert_eq!(
        conversation.messages()[2],
        Message::Result(ToolResult::new("1", Ok("語語".into())))
    );
    assert_eq!(run(&Program(vec![3])).await.1, expected);
}

#[tokio::test]
async fn overflow_compacts_and_retries_until_nothing_is_left_to_cut() {
    let (answer, phases, conversation) = run(&replies([repeat(50_000), overflow()])).await;
    assert_eq!(answer.unwrap(), "go");
    assert!(phases.windows(3).any(|three| three == [Stream, Recover, Preflight]));
    assert!(serde_json::to_string(&conversation).unwrap().len() < 3000);

    let (answer, ..) = run(&replies([repeat(50_000), overflow(), overflow()])).await;
    assert_eq!(answer.unwrap_err().kind, ErrorKind::Overflow);
}

#[tokio::test]
async fn a_hook_amends_the_prompt_that_the_agent_and_the_conversation_get() {
    let hook = Hook(|context: &mut HookContext<'_>| {
        if context.phase == Stream {
            context.prompt.push_str(" gently");
        }
        Ok(())
    });
    let mut conversation = Conversation::new();
    let turn = TurnBuilder::new("go").hooks(Some(&hook));
    assert_eq!(turn.run(&replies([]), &mut conversation).await.unwrap(), "go gently");
    assert_eq!(conversation.messages()[0], Message::User("go gently".into()));
}

#[tokio::test]
async fn a_phase_that_outlasts_the_grace_period_is_dropped() {
    struct Hangs(Cancel);
    #[async_trait]
    impl Agent for Hangs {
        async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
            turn.call_started(ToolCall::new("1", "sleep", json!({}))).await?;
            self.0.request(Urgency::NextPhase);
            std::future::pending().await
        }
    }
    let (cancel, mut conversation) = (Cancel::new(), Conversation::new());
    let turn = TurnBuilder::new("go").cancel(cancel.clone(), Duration::from_millis(1));
    let error = turn.run(&Hangs(cancel), &mut conversation).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Cancelled);
    assert_eq!(conversation.messages(), [Message::User("go".into())]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stop_at_any_boundary_leaves_a_whole_conversation(
        rounds in prop::collection::vec(1..4usize, 0..4),
        at in any::<prop::sample::Index>(),
        by_cancel: bool,
    ) {
        // Boundaries that have another before `persist`, so that a cancellation can be noticed.
        let at = at.index(4 * rounds.len() + 5);
        let (cancel, seen) = (Cancel::new(), Mutex::new(0));
        let hook = Hook(|_: &mut HookContext<'_>| {
            let mut seen = seen.lock().unwrap();
            *seen += 1;
            match (*seen == at + 1, by_cancel) {
                (true, true) => cancel.request(Urgency::NextPhase),
                (true, false) => return Err(AgentError::new(ErrorKind::Hook, "no")),
                (false, _) => {}
            }
            Ok(())
        });
        let (tape, mut conversation) = (Tape::default(), Conversation::new());
        let turn = TurnBuilder::new("go").hooks(Some(&hook)).recorder(&tape);
        let turn = turn.cancel(cancel.clone(), Duration::from_secs(60));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let error = runtime.block_on(turn.run(&Program(rounds), &mut conversation)).unwrap_err();

        prop_assert_eq!(error.kind, if by_cancel { ErrorKind::Cancelled } else { ErrorKind::Hook });
        let phases = tape.phases.lock().unwrap();
        prop_assert_eq!(&phases[at + usize::from(by_cancel)..], [Persist, Finalize]);
        let count = |of: fn(&Message) -> bool| conversation.messages().iter().filter(|m| of(m)).count();
        prop_assert_eq!(
            count(|m| matches!(m, Message::Call(_))),
            count(|m| matches!(m, Message::Result(_)))
        );
    }
}
