//! Results with no changes, results that nothing checked, and files that are left out.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::models::server::{Server, say, shell};
use crate::models::{project as with_models, run};

const COMMITS: &str = "git rev-list --count --branches";

#[test]
fn a_model_that_changes_nothing_fails_with_its_answer_unless_it_reports_a_pass() {
    for (answer, verify, statuses, reason) in [
        (
            "I cannot do this without the retry policy",
            "true",
            "a=failed b=blocked",
            "no changes: I cannot do",
        ),
        (
            "It needs the policy.\nRESULT: FAIL",
            "true",
            "a=failed b=blocked",
            "failed: It needs the policy.",
        ),
        ("It is there.\nRESULT: PASS", "false", "a=failed b=blocked", "verify (`false`)"),
        ("It is there.\nRESULT: PASS", "true", "a=done b=done", "no changes: It is there."),
    ] {
        let server = Server::start(1_000_000);
        let project = with_models(&server);
        project.task("a", json!({"verify": verify}));
        project.task("b", json!({"run": "true", "depends_on": "a"}));
        server.script([say(answer)]);
        project.praetor(&["run", "--isolation", "worktree", "--agent", "openrouter"]).says(reason);
        project.ok(&["merge", "b"]);
        assert_eq!((&*project.statuses(), &*project.shell(COMMITS)), (statuses, "1\n"));
        project.ok(&["status"]).says(reason);
        project.ok(&["show", "a"]).says(reason);
    }
}

#[test]
fn a_result_with_changes_needs_no_report_and_every_prompt_asks_for_one() {
    let server = Server::start(1_000_000);
    let project = with_models(&server);
    project.task("a", json!({}));
    project.ok(&["run", "--dry-run"]).says("`RESULT: PASS`");
    project.write(".praetor/prompts/executor.task.tmpl", "{{.Statement}}");
    server.script([shell("echo > a"), say("Done.")]);
    run(&project, "ollama", &[]).exits(0);
    assert!(server.last().to_string().contains("`RESULT: PASS`"));
    assert_eq!(project.merges(), "a");
}

#[test]
fn commands_and_declared_programs_may_change_nothing_and_get_no_commit() {
    for run in [AUTO, MANUAL, &["run"]] {
        let project = Project::new();
        project
            .settings("programs.mine.command = ['sh', '-c', 'cat > /dev/null; echo All is well']");
        project.task("a", json!({"run": "true"}));
        project.task("b", json!({"agent": "mock"}));
        project.task("c", json!({"agent": "mine"}));
        project.ok(run).says("no changes: All is well");
        assert_eq!(project.statuses().contains("pending_merge"), run == MANUAL);
        project.ok(&["merge", "--all"]);
        assert_eq!(
            (&*project.statuses(), &*project.shell(COMMITS)),
            ("a=done b=done c=done", "1\n")
        );
        project.ok(&["diff", "a"]).says("no changes");
    }
}

#[test]
fn an_empty_result_in_a_stack_waits_for_its_parent_and_carries_its_child() {
    let project = Project::new();
    project.task("a", json!({"run": "echo > a"}));
    project.task("b", json!({"run": "test -e a", "depends_on": "a"}));
    project.task("c", json!({"run": "cp a c", "depends_on": "b"}));
    project.ok(&[MANUAL, &["--stack"]].concat());
    assert_eq!(project.statuses(), "a=pending_merge b=pending_merge c=pending_merge");
    project.ok(&["merge", "--all"]).says("Merged b (no changes)");
    assert_eq!((&*project.merges(), &*project.shell(COMMITS)), ("a c", "5\n"));
}

#[test]
fn a_result_that_nothing_checked_says_so() {
    let project = Project::new();
    project.write(".praetor/config.toml", "gates.lint = { run = 'true', required = false }");
    project.task("a", json!({"run": "echo > a"}));
    project.task("b", json!({"run": "echo > b", "verify": "true"}));
    project.ok(MANUAL).says("a: nothing checked it").omits("b: nothing").says("Nothing checked a:");
    project.ok(&["status"]).says("Nothing checked a:");
    let rows: Value = serde_json::from_str(&project.ok(&["status", "--json"]).stdout).unwrap();
    assert_eq!([&rows[0]["unchecked"], &rows[1]["unchecked"]], [&json!(true), &Value::Null]);
    project.ok(&["merge", "a", "--gate", "tests=true"]);
    project.ok(&["status"]).omits("Nothing checked");
}

#[tokio::test]
async fn a_file_that_is_left_out_is_named_in_the_history_and_in_feedback() {
    let project = Project::new();
    project.write(".gitignore", "lib/\n");
    project.commit();
    project.task("a", json!({"verify": "test -e web/lib/client.js", "retry": 1}));
    let agent = Scripted::new(|_| "mkdir -p web/lib; echo > web/lib/client.js");
    project.run_with(&agent, LANDING).await;
    assert!(agent.turns("a")[1].prompt.contains("no part of the result: web/lib"));
    project.ok(&["show", "a"]).says("left out of the result: web/lib");
}
