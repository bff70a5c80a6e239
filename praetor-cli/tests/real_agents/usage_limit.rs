//! A subscription's usage limit, and what a program says of itself.

use std::time::{Duration, SystemTime};

use praetor_agents::{ClaudeCodeAgent, CodexAgent};
use praetor_turn::layers::Layered;
use praetor_turn::{Agent, Conversation, ErrorKind, TurnBuilder};
use serde_json::json;

use crate::fixture::http::Response;
use crate::rig::{Mode, Rig};
use crate::server::{Step, cue};

in_modes!([claude_login, codex_login]: a_usage_limit_comes_with_its_end);

fn a_usage_limit_comes_with_its_end(mode: Mode) {
    let rig = Rig::new(mode);
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2 * 86_400;
    let kind = mode.pick("rate_limit_error", "usage_limit_reached");
    let error = json!({"type": kind, "message": "no", "resets_at": end, "plan_type": "plus"});
    let refusal = Response::json(429, json!({ "type": "error", "error": error }))
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-representative-claim", "seven_day")
        .header("anthropic-ratelimit-unified-reset", &end.to_string());
    rig.server.script("a", vec![Step::Send(refusal)]);
    let agent = mode.pick(Layered::new(ClaudeCodeAgent::new()), Layered::new(CodexAgent::new()));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let runtime = rig.runtime(&[]);
        let (executor, reviewer) =
            (runtime.executor().await.unwrap(), runtime.reviewer().await.unwrap());
        let turn = TurnBuilder::new(cue("a")).sandbox(executor.launcher());
        let mut conversation = Conversation::new();
        let error =
            turn.host(reviewer.launcher()).run(&agent, &mut conversation).await.unwrap_err();

        assert_eq!(error.kind, ErrorKind::RateLimit, "{error}");
        let end = SystemTime::UNIX_EPOCH + Duration::from_secs(end);
        assert!(
            (end..=end + Duration::from_secs(60)).contains(&error.resets_at.unwrap()),
            "{error}"
        );
    });
}

in_modes!([claude_key, codex_key]: a_description_has_the_path_and_the_version);

fn a_description_has_the_path_and_the_version(mode: Mode) {
    let rig = Rig::new(mode);
    let agent = mode.pick(Layered::new(ClaudeCodeAgent::new()), Layered::new(CodexAgent::new()));
    let said = tokio::runtime::Runtime::new().unwrap().block_on(async {
        agent.describe(rig.runtime(&[]).reviewer().await.unwrap().launcher()).await
    });
    let pinned = include_str!("../../../.ci/agents/package.json");
    assert!(pinned.contains(&format!("\"{}\"", said.version.unwrap())));
    assert_eq!(said.title, mode.pick("Claude Code", "Codex"));
    assert!(said.program.unwrap().ends_with(format!(".bin/{}", mode.program)));
}
