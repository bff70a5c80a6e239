//! What reaches the model.

use serde_json::json;

use crate::fixture::isolation::offline;
use crate::rig::{Mode, Rig};
use crate::server::Step::Finish;
use crate::server::shell;

in_modes!(all:
    the_model_is_told_the_task_and_what_goes_with_it,
    instructions_come_from_the_base_tree_alone,
    a_long_prompt_arrives_whole_or_is_refused_before_starting,
);

fn the_model_is_told_the_task_and_what_goes_with_it(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write(".praetor/context.md", "about-the-project");
    rig.write("listed.txt", "words-of-a-listed-file");
    rig.write("mentioned.txt", "words-of-a-mentioned-file");
    rig.write(mode.pick("AGENTS.md", "CLAUDE.md"), "rules-for-the-other-program");
    rig.commit();
    let fields = json!({
        "body": "See @mentioned.txt please.",
        "context_files": ["listed.txt"],
        "verify": "true the-check",
        "env": {"COLOUR": "mauve"},
    });
    rig.scripted("a", fields, vec![shell("echo $COLOUR > colour"), Finish]);
    rig.run(&["--model", "chosen-model"]).exits(0);

    let first = &rig.server.requests("a")[0].body;
    for told in [
        "about-the-project",
        "See @mentioned.txt please.",
        "words-of-a-listed-file",
        "true the-check",
        "You cannot stage, commit or push",
        "rules-for-the-other-program",
        r#""model":"chosen-model""#,
    ] {
        assert!(first.contains(told), "{told}");
    }
    assert!(!first.contains("words-of-a-mentioned-file"));
    assert_eq!(rig.landed("colour"), "mauve\n");
}

fn instructions_come_from_the_base_tree_alone(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write("CLAUDE.md", "rules-for-claude");
    rig.write("AGENTS.md", "rules-for-codex");
    rig.commit();
    rig.shell("git switch -qc elsewhere; echo rules-for-later | tee CLAUDE.md AGENTS.md");
    let rewrite = shell("printf 'rules-%s' for-myself | tee CLAUDE.md > AGENTS.md");
    let steps = vec![rewrite, Finish, shell("touch work"), Finish];
    rig.scripted("a", json!({"verify": "test -e work", "retry": 1}), steps);
    rig.run(&[]).exits(0);

    let requests = rig.server.requests("a");
    assert_eq!(requests.len(), 4);
    for request in requests {
        assert!(request.body.contains(&format!("rules-for-{}", mode.program)));
        assert_eq!(request.body.matches("rules-for-").count(), 1);
    }
}

/// Ten bytes for each word, and no two alike.
pub(crate) fn words(count: usize) -> String {
    (0..count).map(|number| format!("w{number:08}.")).collect()
}

fn a_long_prompt_arrives_whole_or_is_refused_before_starting(mode: Mode) {
    let rig = Rig::new(mode);
    let (long, longer) = (words(100_000), words(200_000));
    rig.scripted("one-mb", json!({"body": long}), vec![Finish]);
    rig.scripted("two-mb", json!({"body": longer}), vec![Finish]);
    let ran = rig.run(&[]);

    assert!(rig.server.transcript("one-mb").contains(&long));
    if mode.program == "claude" {
        ran.exits(0);
        assert!(rig.server.transcript("two-mb").contains(&longer));
    } else {
        ran.exits(3).says("takes fewer than 1048576");
        assert_eq!(rig.statuses(), "one-mb=done two-mb=failed");
        assert!(rig.server.requests("two-mb").is_empty());
    }
}

#[test]
fn the_mock_agent_and_commands_take_2_mb_whole_or_refuse_it() {
    offline(|| {
        let (rig, body) = (Rig::new(Mode::named("mock_key")), words(200_000));
        let hook = r#"hooks.before("turn.stream", (ctx) => {
            const count = ctx.prompt.split(".w").length;
            if (ctx.task.id != "long-command" && count != 200000) throw new Error(`${count} words`);
        });"#;
        rig.write(".praetor/hooks.js", hook);
        rig.task("mock", json!({"body": body}));
        rig.task("long-body", json!({"body": body, "run": "echo done > work"}));
        rig.task("long-command", json!({"run": format!("{} # {body}", rig.signal("started"))}));
        rig.run(&[]).exits(3).says("Argument list too long");

        assert_eq!(rig.statuses(), "long-body=done long-command=failed mock=done");
        assert_eq!(rig.landed("work"), "done\n");
        assert_eq!(rig.signal_count("started"), 0);
    });
}
