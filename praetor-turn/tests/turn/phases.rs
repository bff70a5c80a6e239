//! The order of phases, and what a stop leaves.

use praetor_turn::Phase::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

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
async fn overflow_compacts_and_retries_and_a_second_failure_to_fit_is_an_error() {
    let (answer, phases, conversation) = run(&replies([repeat(50_000), overflow()])).await;
    assert_eq!(answer.unwrap(), "go");
    assert!(phases.windows(3).any(|three| three == [Stream, Recover, Preflight]));
    assert!(serde_json::to_string(&conversation).unwrap().len() < 50_000);

    let (answer, ..) = run(&replies([repeat(50_000), overflow(), overflow()])).await;
    let error = answer.unwrap_err();
    assert!(error.kind == ErrorKind::Overflow && error.message.contains("even when compacted"));

    let later = [repeat(50_000), overflow(), repeat(60_000), overflow()];
    assert!(run(&replies(later)).await.0.is_ok());
}

#[tokio::test]
async fn preflight_spares_a_request_that_cannot_fit() {
    struct Small(Replies);
    #[async_trait]
    impl Agent for Small {
        async fn preflight(&self, turn: &mut Turn<'_>) -> Result<(), AgentError> {
            let fits = turn.messages().iter().map(Message::size).sum::<usize>() <= 4000;
            fits.then_some(())
                .ok_or(AgentError::new(ErrorKind::Overflow, "too long").with_room(4000))
        }

        async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
            self.0.stream(turn).await
        }
    }
    let (answer, phases, _) = run(&Small(replies([repeat(1_000_000)]))).await;
    assert!(answer.is_ok() && phases.windows(3).any(|at| at == [Preflight, Recover, Preflight]));
}

#[tokio::test]
async fn a_hook_amends_the_prompt_that_the_agent_and_the_conversation_get() {
    let hook = Hook(|context: &mut HookContext<'_>| {
        if context.point == before(Stream) {
            context.prompt.as_mut().unwrap().push_str(" gently");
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
        runs_its_own_tools: bool,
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
        let (log, mut conversation) = (EventLog::default(), Conversation::new());
        let turn = TurnBuilder::new("go").hooks(Some(&hook)).recorder(&log);
        let tools: [Arc<dyn Tool>; 1] = [Arc::new(Repeat)];
        let turn = turn.cancel(cancel.clone(), Duration::from_secs(60)).tools(&tools);
        let asks = |&calls: &usize| {
            let calls = (0..calls).map(|n| ToolCall::new(n.to_string(), "repeat", json!(n)));
            Ok(calls.fold(Reply::text("working"), Reply::call))
        };
        let (model, program) = (replies(rounds.iter().map(asks)), Program(rounds));
        let agent: &dyn Agent = if runs_its_own_tools { &program } else { &model };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let error = runtime.block_on(turn.run(agent, &mut conversation)).unwrap_err();

        prop_assert_eq!(error.kind, if by_cancel { ErrorKind::Cancelled } else { ErrorKind::Hook });
        let phases = log.phases.lock().unwrap();
        prop_assert_eq!(&phases[at + usize::from(by_cancel)..], [Persist, Finalize]);
        let count = |of: fn(&Message) -> bool| conversation.messages().iter().filter(|m| of(m)).count();
        prop_assert_eq!(
            count(|m| matches!(m, Message::Call(_))),
            count(|m| matches!(m, Message::Result(_)))
        );
        let mut resumed = log.saved.lock().unwrap().clone().unwrap();
        prop_assert!(runtime.block_on(TurnBuilder::new("on").run(&replies([]), &mut resumed)).is_ok());
        prop_assert!(resumed.messages().starts_with(conversation.messages()));
    }

    #[test]
    fn a_failure_or_a_cancel_around_recovery_and_closing_still_persists(
        phase in prop::sample::select(&[Recover, Persist, Finalize][..]),
        by_cancel: bool,
    ) {
        let cancel = Cancel::new();
        let hook = Hook(|context: &mut HookContext<'_>| match (context.point == before(phase), by_cancel) {
            (true, false) => Err(AgentError::new(ErrorKind::Hook, "no")),
            (here, _) => {
                here.then(|| cancel.request(Urgency::NextPhase));
                Ok(())
            }
        });
        let (log, mut conversation) = (EventLog::default(), Conversation::new());
        let tools: [Arc<dyn Tool>; 1] = [Arc::new(Repeat)];
        let turn = TurnBuilder::new("go").hooks(Some(&hook)).recorder(&log).tools(&tools);
        let turn = turn.cancel(cancel.clone(), Duration::from_secs(60));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let answer = runtime.block_on(turn.run(&replies([repeat(9999), overflow()]), &mut conversation));

        // A cancel that comes once the answer is there takes nothing away.
        prop_assert_eq!(answer.is_ok(), by_cancel && phase != Recover);
        prop_assert!(log.phases.lock().unwrap().ends_with(&[Persist, Finalize]));
        prop_assert_eq!(log.saved.into_inner().unwrap(), Some(conversation));
    }
}

fn before(phase: Phase) -> praetor_turn::Point {
    praetor_turn::Point::Before(praetor_turn::Stage::Turn(phase))
}
