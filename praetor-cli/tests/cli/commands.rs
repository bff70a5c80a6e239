//! The queue's commands, their output and their exit codes.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::fixture::*;

fn rows(project: &Project) -> Value {
    serde_json::from_str(&project.ok(&["status", "--json"]).stdout).unwrap()
}

#[test]
fn a_queue_of_the_older_tool_reads_as_it_did_there() {
    let project = Project::empty();
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/data/older_queue");
    project
        .shell(&format!("mkdir -p .praetor/tasks && cp '{}'/*.md .praetor/tasks", data.display()));
    let expected: Value =
        serde_json::from_slice(&fs::read(data.join("status.json")).unwrap()).unwrap();
    assert_eq!(rows(&project), expected);
    let line = project.ok(&["status", "--json"]).stdout;
    assert!(
        line.starts_with(r#"[{"id":"add-the-greeting-891f884d","status":"done","depends_on":"#)
    );
    assert_eq!(line.lines().count(), 1);
    insta::assert_snapshot!(project.ok(&["status"]).stdout);
    assert!(!project.outside("home/.praetor/projects").exists(), "looking leaves no trace");
}

#[test]
fn init_keeps_what_is_there_and_leaves_only_files_for_people_untracked() {
    let project = Project::empty();
    project.write("CLAUDE.md", "Use tabs.\n");
    project.shell("git init -q -b main");
    project.commit();
    project.ok(&["init", "--no-agents"]).says("Initialized .praetor/ in /");
    assert!(project.read(".praetor/context.md").starts_with("<!-- What you write here"));
    assert_eq!(project.ok(&["status", "--json"]).stdout, "[]\n");
    project.write(".praetor/context.md", "Mine.\n");
    project.task("a", json!({"run": "true"}));
    project.ok(&["init", "--no-agents"]);
    project.ok(&["run"]);
    assert_eq!(project.read(".praetor/context.md"), "Mine.\n");
    let untracked = project.shell("git status --porcelain -uall");
    assert_eq!(untracked, "?? .praetor/context.md\n?? .praetor/tasks/a.md\n");
}

#[test]
fn add_writes_every_flag_and_takes_the_start_of_an_id() {
    let project = Project::new();
    let id = |ran: Ran| ran.stdout.trim().strip_prefix("Created task ").unwrap().to_owned();
    let first = id(project.ok(&["add", "--title", "Fix rounding (café totals)"]));
    assert!(first.starts_with("fix-rounding-caf-totals-") && first.len() == 32, "{first}");
    let flags = "--depends-on fix, --verify true --run :>made --priority HIGH --retry 2 \
                 --review strict --merge-strategy auto --no-parallel-ok --body -list";
    let args: Vec<_> =
        ["add", "--title", "!!!"].into_iter().chain(flags.split_whitespace()).collect();
    let second = id(project.ok(&args));
    let mut row = rows(&project)[1].clone();
    assert!(row["created"].take().as_str().unwrap().ends_with('Z'));
    let expected = json!({
        "id": second, "status": "pending", "depends_on": [first], "parallel_ok": false,
        "merge_strategy": "auto", "agent": "claude", "verify": "true", "review": "strict",
        "retry": 2, "priority": "high", "env": {}, "context_files": [], "created": null,
        "ready": false,
    });
    assert_eq!(row, expected);
    assert!(project.read(&format!(".praetor/tasks/{second}.md")).ends_with("# !!!\n\n-list\n"));

    let piped = project.shell(&format!("echo 'From a pipe.' | {PRAETOR} add --title x --body -"));
    let file = format!(".praetor/tasks/{}.md", piped.split_whitespace().last().unwrap());
    assert!(project.read(&file).ends_with("# x\n\nFrom a pipe.\n"));
}

#[test]
fn wrong_requests_are_refused_with_the_remedy() {
    let project = Project::new();
    project.task("alpha", json!({}));
    project.task("alps", json!({}));
    let refused = |args: &[&str], code, text| drop(project.praetor(args).exits(code).says(text));
    refused(&[], 2, "Usage:");
    refused(&["add", "--title", "x", "--agent", "claud"], 2, "did you mean `claude`?");
    refused(&["run", "--adapter", "gpt"], 2, "use one of: claude, codex, ");
    refused(&["run", "--max-parallel", "0"], 2, "1 or more");
    refused(&["run", "--merge-strategy", "auto"], 2, "add --max-parallel 2");
    refused(&["run", "--max-parallel=2", "--base-branch=mian"], 1, "`mian` has no commit");
    refused(&["run"], 1, "cannot find `no-claude`");
    refused(&["reset", "alpha", "--all-stale"], 2, "cannot be used with");
    refused(&["reset", "al"], 2, "could be alpha, alps");
    refused(&["logs", "alphq"], 1, "did you mean `alpha`?");
    refused(&["merge"], 2, "--all");
    refused(&["diff", "alph"], 1, "has no result");
    assert_eq!(project.statuses(), "alpha=pending alps=pending");
    Project::empty().praetor(&["status"]).exits(2).says("run `praetor init`");
    assert_eq!(
        project.ok(&["--version"]).stdout,
        format!("praetor {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn a_run_reports_its_events_and_what_is_left() {
    let project = Project::new();
    project.task("a", json!({"run": "echo printed-$((6 * 7)) | tee a", "merge_strategy": "auto"}));
    project.task("b", json!({"run": "exit 9", "depends_on": "a", "priority": "high"}));
    project.task("c", json!({"agent": "mock", "depends_on": "b"}));
    project.task("d", json!({"agent": "mock", "depends_on": "a"}));
    project.task("e", json!({"agent": "mock", "depends_on": "d"}));
    project.ok(&["logs", "a"]).says("No log found for a");
    let ran = project.praetor(&["run", "--isolation", "worktree"]).exits(3);
    // A host without the default level says so first.
    let events = &ran.stderr[ran.stderr.find("[drain_started]").unwrap()..];
    insta::assert_snapshot!(format!("{events}--- stdout\n{}", ran.stdout));
    project.ok(&["logs", "a"]).says("printed-42");
}

#[test]
fn commands_work_from_a_subfolder() {
    let project = Project::new();
    project.write("deep/down/file", "");
    project.commit();
    let script =
        "add --title job --run 'echo x > made'; $P run --max-parallel 2; $P merge job; $P init";
    project.shell(&format!("set -e; cd deep/down; P={PRAETOR}; $P {script}; $P logs job"));
    assert_eq!(project.landed("made"), "x\n");
    assert!(!project.path("deep/down/.praetor").exists());
}

#[test]
fn a_queue_in_a_subfolder_works_on_that_folder() {
    let project = Project::empty();
    project.write("app/file", "");
    project.shell("git init -q -b main");
    project.commit();
    let script = "add --title job --run 'echo x > made' --verify 'test -s made'";
    project.shell(&format!(
        "set -e; cd app; P={PRAETOR}; $P init; $P {script}; $P {}",
        AUTO.join(" ")
    ));
    assert_eq!(project.landed("app/made"), "x\n");
}

#[test]
fn a_reader_that_goes_away_stops_nothing() {
    let project = Project::new();
    project.task("a", json!({"run": format!("{}; seq 100000", project.await_signal("closed"))}));
    let reader = format!("{{ exec <&-; {}; }}", project.signal("closed"));
    let script =
        format!("{{ {PRAETOR} run 2>&1 && {PRAETOR} logs a 2>&1; echo $? > code; }} | {reader}");
    project.shell(&script);
    assert_eq!((project.statuses(), project.read("code")), ("a=done".into(), "0\n".into()));
}
