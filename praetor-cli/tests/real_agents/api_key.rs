//! The whole program in the sandbox, and the key outside it.

use serde_json::json;

use crate::rig::{KEY, Mode, Rig};
use crate::server::Step::{Finish, Meet, Refuse, Write};
use crate::server::shell;

in_modes!([claude_key]:
    both_programs_work_through_a_diamond_and_never_see_the_key,
    the_route_to_the_provider_does_not_lead_to_its_web_search,
);
in_modes!([claude_key, codex_key]: a_refused_key_leaves_the_task_pending_and_says_so);
in_modes!([codex_key, gemini_key, copilot_key, kimi_key, opencode_key]:
    on_the_host_it_leaves_the_users_own_settings_alone
);

/// Prints every key that the environment, the visible processes and the home folder hold, and how
/// many kinds of thing it found. `PATH=` is always one.
pub(crate) const RANSACK: &str = r#"(env; cat /proc/*/environ /proc/*/cmdline | tr '\0' '\n'
    find "$HOME" -type f -size -2000k -exec cat {} +) 2>/dev/null |
    grep -aoE 'canary[-]key[-a-z]*|^PATH=' | sort -u | awk '{ print } END { print "found-" NR }'"#;

fn both_programs_work_through_a_diamond_and_never_see_the_key(mode: Mode) {
    diamond(&Rig::new(mode), &[]);
}

pub(crate) fn diamond(rig: &Rig, flags: &[&str]) {
    rig.scripted("top", json!({"agent": "codex"}), vec![Write("top", "from the top"), Finish]);
    let sides = [("left", "claude"), ("right", "codex")];
    for (id, agent) in sides {
        let steps = vec![Meet(2), shell(RANSACK), shell(format!("cp top {id}")), Finish];
        rig.scripted(id, json!({"agent": agent, "depends_on": ["top"]}), steps);
    }
    let fields =
        json!({"agent": "claude", "depends_on": ["left", "right"], "verify": "test -s bottom"});
    rig.scripted("bottom", fields, vec![shell("cat left right > bottom"), Finish]);
    rig.run(flags).exits(0).says("found-1").omits(KEY);

    assert_eq!(rig.statuses(), "bottom=done left=done right=done top=done");
    assert_eq!(rig.landed("bottom"), "from the top\nfrom the top\n");
    for (id, agent) in sides {
        for request in rig.server.requests(id) {
            assert_eq!(request.credential(), format!("{KEY}-{agent}"));
            assert!(!request.body.contains(KEY));
        }
        assert!(rig.server.transcript(id).contains("found-1"));
        rig.ok(&["status"]).says(&format!("{agent} last signed in by api-key"));
    }
    let on_disk = format!("grep -rl {KEY} ../home ../tmp .; git log --all -p | grep {KEY}; true");
    assert_eq!(rig.shell(&on_disk), "");
    assert!(rig.shell(RANSACK).contains(KEY));
}

fn a_refused_key_leaves_the_task_pending_and_says_so(mode: Mode) {
    let rig = Rig::new(mode);
    rig.scripted("a", json!({}), vec![Refuse(401)]);
    rig.server.script_cued_by("only tests the connection", "probe", vec![Refuse(401)]);
    rig.run(&[]).exits(3).says("401").says(mode.pick("ANTHROPIC_API_KEY", "OPENAI_API_KEY"));

    assert_eq!(rig.statuses(), "a=pending");
    assert!(rig.server.requests("a").len() <= 3);
}

fn the_route_to_the_provider_does_not_lead_to_its_web_search(mode: Mode) {
    let rig = Rig::new(mode);
    rig.server.script("direct", vec![Finish]);
    let post = |tools: &str| {
        shell(format!(
            r#"node -e 'const {{ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key }} = process.env;
            const body = JSON.stringify({{ system: "[script " + "direct]", tools: {tools} }});
            fetch(url + "/v1/messages", {{ method: "POST", headers: {{ "x-api-key": key }}, body }})
                .then((response) => response.text()).then(console.log)' >> answers"#
        ))
    };
    let steps = vec![post("[]"), post(r#"[{ type: "web_search_20250305" }]"#), Finish];
    rig.scripted("a", json!({}), steps);
    rig.run(&[]).exits(0);

    let answers = rig.landed("answers");
    assert!(answers.contains("message_stop") && answers.contains("hosted tool"), "{answers}");
    assert_eq!(rig.server.requests("direct").len(), 1);
}

fn on_the_host_it_leaves_the_users_own_settings_alone(mode: Mode) {
    let rig = Rig::new(mode);
    let settings = [
        (".codex/config.toml", "# mine"),
        (".copilot/config.json", "{ }"),
        (".gemini/settings.json", "{ }"),
        (".kimi-code/config.toml", "# mine"),
        (".config/opencode/opencode.json", r#"{"$schema":"mine"}"#),
    ];
    settings.iter().for_each(|(path, text)| rig.write(&format!("../home/{path}"), text));
    rig.server.script("a", vec![shell("git commit --allow-empty -m trusted"), Finish]);
    rig.ok(&["exec", "--role", "reviewer", &crate::server::cue("a")]).says("step_a_1_");

    assert_eq!(rig.shell("git log -1 --format='%an %s'"), "Test trusted\n");
    for (path, text) in settings {
        assert_eq!(rig.read(&format!("../home/{path}")), text, "{path}");
    }
}
