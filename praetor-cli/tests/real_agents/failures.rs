//! What a provider's failure becomes, whatever the program makes of it.

use std::time::{Duration, SystemTime};

use praetor_core::turn::ErrorKind;

use crate::library::Bench;
use crate::rig::{Mode, Rig};
use crate::server::Step::{Cut, Limit, Refuse};

in_modes!([claude_key, codex_key, gemini_key, copilot_key, kimi_key, opencode_key, claude_bedrock]:
    each_failure_gets_its_class_after_a_few_requests);

fn each_failure_gets_its_class_after_a_few_requests(mode: Mode) {
    let rig = Rig::new(mode);
    let mut bench = Bench::new(&rig);
    let key = if mode.account == "bedrock" { "AWS_BEARER_TOKEN_BEDROCK" } else { "API_KEY" };
    let soon = SystemTime::now() + Duration::from_secs(1800);
    for (name, step, kind) in [
        ("refused", Refuse(401), ErrorKind::Auth),
        ("limited", Limit(1), ErrorKind::RateLimit),
        ("parked", Limit(3600), ErrorKind::RateLimit),
        ("cut", Cut, ErrorKind::Transient),
    ] {
        bench.conversation = Default::default();
        let error = bench.play(name, vec![step]).unwrap_err();
        assert_eq!(error.kind, kind, "{name}: {error}");
        assert_eq!(error.resets_at.is_some(), kind == ErrorKind::RateLimit, "{name}");
        assert_eq!(error.resets_at > Some(soon), name == "parked", "{name}");
        assert_eq!(error.hint.is_some_and(|it| it.contains(key)), kind == ErrorKind::Auth);
        let allowed = if name == "parked" { 1..=1 } else { 1..=4 };
        assert!(allowed.contains(&rig.server.requests(name).len()), "{name}");
    }
}
