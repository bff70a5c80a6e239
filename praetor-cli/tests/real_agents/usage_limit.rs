//! A subscription's usage limit, and what a program says of itself.

use std::time::{Duration, SystemTime};

use praetor_turn::{Agent, ErrorKind};
use serde_json::json;

use crate::fixture::http::Response;
use crate::library::Bench;
use crate::rig::{Mode, Rig};
use crate::server::Step;

in_modes!([claude_login, codex_login]: a_usage_limit_comes_with_its_end);
in_modes!([claude_key, codex_key]: a_description_has_the_path_and_the_version);

fn a_usage_limit_comes_with_its_end(mode: Mode) {
    let rig = Rig::new(mode);
    let end = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2 * 86_400;
    let kind = mode.pick("rate_limit_error", "usage_limit_reached");
    let error = json!({"type": kind, "message": "no", "resets_at": end, "plan_type": "plus"});
    let refusal = Response::json(429, json!({ "type": "error", "error": error }))
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-representative-claim", "seven_day")
        .header("anthropic-ratelimit-unified-reset", &end.to_string());
    let error = Bench::new(&rig).play("a", vec![Step::Send(refusal)]).unwrap_err();

    assert_eq!(error.kind, ErrorKind::RateLimit, "{error}");
    let end = SystemTime::UNIX_EPOCH + Duration::from_secs(end);
    assert!((end..=end + Duration::from_secs(60)).contains(&error.resets_at.unwrap()), "{error}");
}

fn a_description_has_the_path_and_the_version(mode: Mode) {
    let rig = Rig::new(mode);
    let bench = Bench::new(&rig);
    let said = bench.tokio.block_on(bench.agent.describe(bench.reviewer.launcher()));

    let pinned = include_str!("../../../.ci/agents/package.json");
    assert!(pinned.contains(&format!("\"{}\"", said.version.unwrap())));
    assert_eq!(said.title, mode.pick("Claude Code", "Codex"));
    assert_eq!(said.program, Some(rig.programs.join(mode.program)));
}
