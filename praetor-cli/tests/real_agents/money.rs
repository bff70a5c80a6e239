//! Counting what programs spend, and stopping them.

use praetor_core::turn::{Budget, ErrorKind, TurnBuilder, Usd};
use serde_json::json;

use crate::fixture::http::Response;
use crate::library::Bench;
use crate::rig::{Mode, Rig};
use crate::server::Step::{Finish, Send};
use crate::server::{cue, shell};

in_modes!([claude_key, codex_key, claude_login, codex_login, gemini_key, copilot_key, kimi_key, opencode_key, claude_bedrock, claude_vertex]:
    a_budget_stops_a_turn_midway_and_nothing_is_counted_twice,
);
in_modes!([codex_key, gemini_key]: a_cost_that_nobody_reports_comes_from_the_price_list);
in_modes!([claude_key]: a_gateways_own_charge_counts_in_place_of_the_programs_list_price);

/// What the scripted server counts for each request.
const TOKENS: u64 = 55;

fn a_budget_stops_a_turn_midway_and_nothing_is_counted_twice(mode: Mode) {
    let rig = Rig::new(mode);
    let mut bench = Bench::new(&rig);
    bench.play("first", vec![shell("true"), Finish]).unwrap();
    assert_eq!(bench.heard.usage().total_tokens(), 2 * TOKENS);

    let unlimited = bench.agent.clone();
    bench.agent = bench.agent.within(Budget::new("task").tokens(Some(2 * TOKENS)));
    let endless = (0..12).map(|step| shell(format!("sleep 0.3; echo {step}"))).collect();
    assert_eq!(bench.play("endless", endless).unwrap_err().kind, ErrorKind::Budget);
    let made = rig.server.requests("endless").len();
    // With a login, the count arrives when the next request may be on its way.
    assert!(if mode.login { (2..=4).contains(&made) } else { made == 2 }, "{made}");

    let before = bench.heard.usage().total_tokens();
    assert!((4 * TOKENS..=(2 + made as u64) * TOKENS).contains(&before), "{before}");
    bench.agent = unlimited;
    for name in ["next", "last"] {
        bench.play(name, vec![Finish]).unwrap();
    }
    assert_eq!(bench.heard.usage().total_tokens(), before + 2 * TOKENS);
}

fn a_cost_that_nobody_reports_comes_from_the_price_list(mode: Mode) {
    let rig = Rig::new(mode);
    let mut bench = Bench::new(&rig);
    bench.play_with("a", vec![Finish], TurnBuilder::new(cue("a")).model(Some("gpt-5.5"))).unwrap();
    assert_eq!(bench.heard.usage().cost, Some(Usd::from_micros(50 * 5 + 5 * 30)));
    bench.play_with("b", vec![Finish], TurnBuilder::new(cue("b")).model(Some("unlisted"))).unwrap();
    assert_eq!(bench.heard.usage().cost, None);
}

fn a_gateways_own_charge_counts_in_place_of_the_programs_list_price(mode: Mode) {
    let rig = Rig::new(mode);
    let mut bench = Bench::new(&rig);
    let message = json!({"id": "m", "role": "assistant", "model": "claude-sonnet-4-5", "content": [],
        "usage": {"input_tokens": 50, "output_tokens": 0}});
    let usage = json!({"output_tokens": 5, "cost": 0.002, "is_byok": true,
        "cost_details": {"upstream_inference_cost": 0.036}});
    let events = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "So."}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    bench.play("a", vec![Send(Response::events(events))]).unwrap();
    let spent = bench.heard.usage();
    assert_eq!((spent.total_tokens(), spent.cost), (TOKENS, Some(Usd::from_dollars(0.038))));
}
