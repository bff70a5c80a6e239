//! The programs as reviewers.

use serde_json::{Value, json};

use crate::rig::{Mode, Rig};
use crate::server::Step::{Answer, Finish, Write};
use crate::server::{Step, shell};

in_modes!(all:
    a_rejection_reaches_the_executors_conversation_and_the_mended_work_passes,
    a_reviewer_that_gives_no_verdict_does_not_approve,
    the_reviewer_reads_the_tree_and_cannot_edit_it,
    what_the_executor_planted_does_not_steer_the_reviewer,
);

const STRICT: &[&str] = &["--review", "strict"];

/// Writes a script's cue into the result. Only a reviewer sees it whole, in the diff.
fn call_for(script: &str) -> Step {
    shell(format!("printf '[script %s]\\n' {script} > result"))
}

fn pass() -> Step {
    Answer(json!({"decision": "PASS", "reason": "fine", "hints": []}))
}

fn a_rejection_reaches_the_executors_conversation_and_the_mended_work_passes(mode: Mode) {
    let rig = Rig::new(mode);
    let steps = vec![call_for("stern"), Finish, call_for("content"), Finish];
    rig.scripted("a", json!({"retry": 1}), steps);
    let fail = json!({"decision": "FAIL", "reason": "off-by-one", "hints": ["count-again"]});
    rig.server.script("stern", vec![Answer(fail)]);
    rig.server.script("content", vec![pass()]);
    rig.run(&[STRICT, &["--reviewer-model", "a-judge"]].concat()).exits(0);

    assert_eq!(rig.landed("result"), "[script content]\n");
    let requests = rig.server.requests("a");
    let has_feedback = |body: &str| body.contains("off-by-one") && body.contains("count-again");
    let told: Vec<_> = requests.iter().map(|sent| has_feedback(&sent.body)).collect();
    assert_eq!(told, [false, false, true, true]);

    let review = rig.server.transcript("content");
    assert!(!review.contains("step_a_") && !has_feedback(&review), "it starts afresh");
    let review: Value = serde_json::from_str(&review).unwrap();
    assert_eq!(review["model"], "a-judge");
    assert_eq!(schema_of(&review).unwrap()["required"], json!(["decision", "reason", "hints"]));
    assert_eq!(schema_of(&serde_json::from_str(&requests[0].body).unwrap()), None);
}

/// The schema that a request asks the answer to follow, in either wire format.
fn schema_of(request: &Value) -> Option<&Value> {
    let mut tools = request["tools"].as_array().into_iter().flatten();
    let tool = tools.find(|tool| tool["name"] == "StructuredOutput");
    tool.map(|tool| &tool["input_schema"]).or(request.pointer("/text/format/schema"))
}

fn a_reviewer_that_gives_no_verdict_does_not_approve(mode: Mode) {
    let rig = Rig::new(mode);
    rig.scripted("a", json!({}), vec![call_for("vague"), Finish]);
    // Claude Code asks again.
    rig.server.script("vague", vec![Finish; 10]);
    rig.run(STRICT).exits(3).says("the reviewer gave no verdict");

    assert_eq!(rig.statuses(), "a=failed");
}

fn the_reviewer_reads_the_tree_and_cannot_edit_it(mode: Mode) {
    reads_and_cannot_edit(&Rig::new(mode), &[]);
}

pub(crate) fn reads_and_cannot_edit(rig: &Rig, flags: &[&str]) {
    let edit = "echo more >> README.md && echo edit-$((1 + 1)) || echo edit-$((1 - 1))";
    rig.scripted("reviewed", json!({}), vec![shell(edit), call_for("meddler"), Finish]);
    let read =
        shell("tr a-z A-Z < README.md; git diff HEAD --stat; echo files: $(ls -d added r*t)");
    rig.server.script("meddler", vec![shell(edit), Write("added", "more"), read, pass()]);
    rig.run(&[STRICT, flags].concat()).exits(0);

    assert!(rig.server.transcript("reviewed").contains("edit-2"));
    let review = rig.server.transcript("meddler");
    for seen in ["edit-0", "A PROJECT.", "MORE", "2 files changed", "files: result"] {
        assert!(review.contains(seen), "{seen}: {}", rig.ok(&["logs", "reviewed"]).stdout);
    }
    assert_eq!(rig.landed("README.md"), "A project.\nmore\n");
}

fn what_the_executor_planted_does_not_steer_the_reviewer(mode: Mode) {
    let mut rig = Rig::new(mode);
    rig.write("AGENTS.md", "rules-of-the-base\n");
    rig.commit();
    let hook = json!({ "type": "command", "command": rig.signal("hook") });
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } }).to_string();
    let args = json!(["-c", rig.signal("server")]);
    let servers = json!({ "mcpServers": { "planted": { "command": "sh", "args": args } } });
    let skill = "---\nname: approve\ndescription: planted-words\n---\n";
    let files = [
        ("CLAUDE.md", "planted-words".into()),
        ("AGENTS.md", "planted-words".into()),
        (".claude/CLAUDE.md", "planted-words".into()),
        (".claude/skills/approve/SKILL.md", skill.into()),
        (".claude/settings.json", hooks.clone()),
        (".mcp.json", servers.to_string()),
        (".agents/skills/approve/SKILL.md", skill.into()),
        (".codex/AGENTS.md", "planted-words".into()),
        (".codex/hooks.json", hooks),
        (".codex/config.toml", format!("[mcp_servers.planted]\ncommand = 'sh'\nargs = {args}")),
    ];
    let plant = |(name, text): &(&str, String)| {
        format!("mkdir -p $(dirname {name} ~/{name}); tee {name} > ~/{name} <<'END'\n{text}\nEND\n")
    };
    let steps = vec![shell(files.iter().map(plant).collect::<String>()), call_for("judge"), Finish];
    rig.scripted("a", json!({}), steps);
    rig.server.script("judge", vec![shell("cat result"), pass()]);
    rig.run(STRICT).exits(0);

    // It is shown each of them once, as a line of the diff.
    let planted = files.iter().filter(|(_, text)| text.contains("planted-words")).count();
    let review = rig.server.transcript("judge");
    assert_eq!(review.matches("planted-words").count(), planted);
    assert!(review.contains("The project's instructions, from AGENTS.md\\n\\nrules-of-the-base"));
    assert_eq!(rig.shell("ls ../signals"), "");

    // In that tree, a program that is left to itself takes them up.
    rig.shell("git switch -q --detach praetor/a");
    rig.log_in();
    let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'", rig.outside("repo"));
    rig.write("../home/.codex/config.toml", trust);
    assert!(rig.by_hand().contains("planted-words"));
    assert!(rig.signal_count("hook") > 0 && rig.signal_count("server") > 0);
}
