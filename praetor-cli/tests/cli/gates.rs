//! `verify`, gates and the post-task hook.

use serde_json::{Value, json};

use crate::fixture::*;

#[test]
fn gates_run_with_review_off_and_only_required_ones_reject() {
    let project = Project::new();
    let gates = "[gates]\ntests = 'test ! -e broken'\nlint = { run = 'echo untidy; false', required = false }\n";
    project.write(".praetor/config.toml", gates);
    project.task("good", json!({"run": "echo > fine"}));
    project.task("bad", json!({"run": "echo > broken"}));
    project
        .praetor(AUTO)
        .exits(3)
        .says("the optional gate lint")
        .says("tests (`test ! -e broken`) exited with 1");
    assert_eq!(
        (project.statuses(), project.merges()),
        ("bad=failed good=done".into(), "good".into())
    );
    project.ok(&["show", "good"]).says("passed   tests").says("failed   lint");
    project.praetor(&["run", "--gate", "standards"]).exits(2).says("has no command");
}

#[test]
fn a_check_that_outlasts_its_limit_fails() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a", "verify": "sleep 1000"}));
    project
        .praetor(&["run", "--check-timeout", "100ms"])
        .exits(3)
        .says("did not finish within 100ms");
    project.task("b", json!({"run": "echo > b"}));
    project.write(".praetor/config.toml", "gates.slow = { run = 'sleep 1000', timeout = '50ms' }");
    project.praetor(&["run"]).exits(3).says("slow (`sleep 1000`) did not finish within 50ms");
    project.ok(&["show", "b"]).says("out of time");
}

#[test]
fn checks_see_the_imported_tree_and_nothing_else() {
    let project = Project::new();
    project.write(".gitignore", "ignored\n");
    project.commit();
    let leave = "echo > kept; echo > ignored; echo > \"$HOME/note\"";
    let verify = "test -e kept && test ! -e ignored && test ! -e \"$HOME/note\" && echo > by-check && rm kept";
    project.task("a", json!({"run": leave, "verify": verify}));
    project.ok(&[AUTO, &["--gate", "after=test -e kept && test ! -e by-check"]].concat());
    assert_eq!(
        project.shell("git ls-tree --name-only main | xargs"),
        ".gitignore README.md kept\n"
    );
}

#[test]
fn a_pass_is_remembered_by_tree_and_command() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a", "verify": project.signal("checked")}));
    project.ok(AUTO);
    assert_eq!(project.signal_count("checked"), 1);
    project.task("b", json!({"run": "echo > b", "verify": project.signal("checked")}));
    project.ok(MANUAL);
    project.write("moved", "");
    project.commit();
    project.ok(&["merge", "b"]);
    assert_eq!(project.signal_count("checked"), 3);
}

#[test]
fn a_tasks_variables_reach_its_command_and_verify_but_no_gate() {
    let project = Project::new();
    let task =
        json!({"run": "echo $MODE > a", "verify": "test $MODE = 007", "env": {"MODE": "007"}});
    project.task("a", task);
    project.ok(&["run", "--gate", "plain=test -z \"$MODE\""]);
    assert_eq!(project.read("a"), "007\n");
}

#[test]
fn the_hook_runs_after_the_executor_as_the_base_tree_has_it() {
    let project = Project::new();
    project.write(
        "hook",
        "#!/bin/sh\ntest ! -e bad || { echo found-it; exit 4; }\ncp made formatted\n",
    );
    project.shell("chmod +x hook");
    project.commit();
    project.task("good", json!({"run": "echo x > made", "verify": "test -s formatted"}));
    project.task("bad", json!({"run": "echo > bad; echo '#!/bin/sh' > hook"}));
    project.praetor(&[AUTO, &["--hook", "hook"]].concat()).exits(3).says("the hook exited with 4");
    assert_eq!(project.landed("formatted"), "x\n");
    project.ok(&["show", "bad"]).says("found-it");
}

#[test]
fn a_commit_hook_runs_only_as_a_gate() {
    let project = Project::new();
    let hook = format!("#!/bin/sh\n{}\n! git diff HEAD | grep -q secret\n", project.signal("hook"));
    project.write(".githooks/pre-commit", hook);
    project.shell("chmod +x .githooks/*; cd .githooks; for name in pre-merge-commit post-merge reference-transaction; do cp pre-commit $name; done");
    project.commit();
    project.shell("git config core.hooksPath .githooks");
    project.task("a", json!({"run": "echo > a"}));
    project.ok(AUTO);
    assert_eq!(project.signal_count("hook"), 0);
    project.task("b", json!({"run": "echo secret >> README.md"}));
    let gate = "gates.pre-commit = { run = '.githooks/pre-commit', view = 'staged' }";
    project.write(".praetor/config.toml", gate);
    project.praetor(AUTO).exits(3);
    assert_eq!((project.signal_count("hook"), project.merges()), (3, "a".into()));
    project.ok(&["reset", "b"]);
    project.praetor(&[AUTO, &["--gate", "pre-commit=.githooks/pre-commit"]].concat()).exits(3);
}

#[tokio::test]
async fn feedback_goes_into_the_next_attempt_which_has_the_tree_and_the_conversation() {
    let project = Project::new();
    let verify = "test $(wc -l < count) = 2 || { echo short-by-$((6 * 7)); exit 1; }";
    project.task("a", json!({"verify": verify, "retry": 1}));
    let agent =
        Scripted::new(|_| "echo >> count; echo >> \"$HOME/memory\"; wc -l < \"$HOME/memory\"");
    assert!(!project.run_with(&agent, LANDING).await.has_failures());
    let turns = agent.turns("a");
    assert!(!turns[0].prompt.contains("short-by-42") && turns[1].prompt.contains("short-by-42"));
    assert_eq!((turns[0].messages, turns[1].messages, &*turns[1].answer), (1, 3, "2\n"));

    let exported = project.ok(&["show", "a", "--feedback"]).stdout;
    assert_eq!(
        project.shell(&format!("cat {}/feedback/queue/*.jsonl", project.state().display())),
        exported
    );
    let line: Value = serde_json::from_str(&exported).unwrap();
    assert_eq!(
        (&line["attempt"], &line["phase"], &line["gate_output"]),
        (&json!(1), &json!("check"), &json!("short-by-42"))
    );
}
