//! Time limits, loops and tool rules.

use crate::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Shows a sign of life after each of so many pauses.
struct Slow(u32, Duration);

#[async_trait]
impl Agent for Slow {
    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        for _ in 0..self.0 {
            tokio::time::sleep(self.1).await;
            turn.fragment(".");
        }
        Ok(Reply::text("done"))
    }
}

#[tokio::test(start_paused = true)]
async fn silence_trips_the_idle_limit_and_steady_output_only_the_total_one() {
    let limited = async |agent| {
        let turn =
            TurnBuilder::new("go").idle_limit(Some(MINUTE * 2)).time_limit(Some(MINUTE * 60));
        turn.run(&agent, &mut Conversation::new()).await.map_err(|error| error.message)
    };
    assert_eq!(limited(Slow(1, MINUTE * 3)).await, Err("no sign of life for 120s".into()));
    assert_eq!(limited(Slow(59, MINUTE)).await, Ok("done".into()));
    assert_eq!(limited(Slow(61, MINUTE)).await, Err("no answer within 3600s".into()));
}

#[tokio::test]
async fn a_model_that_repeats_itself_is_stopped() {
    let (answer, ..) = run(&replies((0..100).map(|_| repeat(1)))).await;
    assert_eq!(answer.unwrap_err().kind, ErrorKind::Stalled);
    assert!(run(&replies((0..100).map(repeat))).await.0.is_ok());
}

#[tokio::test]
async fn a_barred_tool_is_not_run_and_the_model_is_told() {
    let tools: [Arc<dyn Tool>; 1] = [Arc::new(Repeat)];
    for (rules, runs) in [
        (ToolRules::default().deny("Repeat"), false),
        (ToolRules::default().allow("read"), false),
        (ToolRules::default().allow("repeat").deny("repeat"), false),
        (ToolRules::default().allow("repeat").deny("shell"), true),
    ] {
        let mut conversation = Conversation::new();
        let turn = TurnBuilder::new("go").tools(&tools).tool_rules(rules);
        turn.run(&replies([repeat(1)]), &mut conversation).await.unwrap();
        let expected = if runs {
            Ok("語".into())
        } else {
            Err("this task does not allow the tool `repeat`".into())
        };
        assert_eq!(conversation.messages()[2], Message::Result(ToolResult::new("1", expected)));
    }
    let rules = ToolRules::default().deny("Bash").deny("git.diff");
    assert!(!rules.permit("shell") && !rules.permit("git_diff") && rules.permit("Read"));
}
