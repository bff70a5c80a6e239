//! Plans. Both programs are stand-ins here; `real_agents` has the real ones plan and run.

mod creating;
mod files;
mod prompts;
mod quick_start;
mod reports;
mod running;

use serde_json::{Value, json};

use crate::fixture::*;

/// Speaks as either program. `brain`, a shell script, sees `$prompt` and may set `$answer`.
const STAND_IN: &str = r#"#!/bin/sh
case "$*" in *--version*) echo 1.0.0; exit ;; *status*) exit 1 ;; esac
prompt=$(sed '/^{.*"type":"user"/q'); answer='RESULT: PASS'
printf '%s\n' "${0##*/} $* $prompt" >> "SIGNALS/prompts"
case "$prompt" in
*'one line of JSON'*) answer='PASS|fine' ;;
*) [ -z "$PRAETOR_TASK" ] || echo "$PRAETOR_TASK" >> "$PRAETOR_TASK.txt" ;;
esac
. "SIGNALS/brain"
answer=$(printf %s "$answer" | sed 's/["\\]/\\&/g')
case "${0##*/}" in
claude) printf '{"type":"result","subtype":"success","is_error":false,"result":"%s","total_cost_usd":0.25,"usage":{"input_tokens":9,"output_tokens":1}}\n' "$answer" ;;
*) printf '{"type":"item.completed","item":{"type":"agent_message","text":"%s"}}\n{"type":"turn.completed","usage":{"input_tokens":9,"output_tokens":1}}\n' "$answer" ;;
esac
"#;

/// A repository with no queue, and with more settings of the user's.
fn project_with(settings: &str) -> Project {
    let mut project = Project::empty();
    project.write("README.md", "A project.\n");
    project.shell("git init -q -b trunk");
    project.commit();
    let signals = project.outside("signals");
    for name in ["claude", "codex"] {
        project.write(
            &format!("../bin/{name}"),
            STAND_IN.replace("SIGNALS", signals.to_str().unwrap()),
        );
    }
    project.shell("chmod +x ../bin/*");
    let bin = project.outside("bin");
    project.settings(&format!(
        "claude-bin = '{0}/claude'\ncodex-bin = '{0}/codex'\n{settings}",
        bin.display()
    ));
    for (key, url) in
        [("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"), ("OPENAI_API_KEY", "OPENAI_BASE_URL")]
    {
        project.set(key, "made-up");
        project.set(url, "http://provider.invalid");
    }
    think(&project, "");
    project
}

pub(crate) fn project() -> Project {
    project_with("")
}

pub(crate) fn think(project: &Project, brain: &str) {
    project.write("../signals/brain", brain);
}

/// Everything that the stand-ins were asked, each with its program and arguments.
fn asked(project: &Project) -> String {
    std::fs::read_to_string(project.signal_path("prompts")).unwrap_or_default()
}

/// A plan by Claude Code, with no reviewer. Each task is its id, then those that it depends on.
pub(crate) fn plan(tasks: &[&[&str]]) -> Value {
    let task = |ids: &&[&str]| json!({"id": ids[0], "title": format!("Do {}", ids[0]), "depends_on": ids[1..], "acceptance": ["It is done"]});
    json!({
        "name": "Test",
        "settings": {"agents": {"executor": {"agent": "claude"}, "reviewer": {"agent": "none"}}},
        "tasks": tasks.iter().map(task).collect::<Vec<_>>(),
    })
}

pub(crate) fn save(project: &Project, slug: &str, plan: &Value) {
    project.write(project.ok(&["plan", "path", slug]).stdout.trim(), format!("{plan:#}"));
}

#[track_caller]
fn json_of(project: &Project, args: &[&str]) -> Value {
    serde_json::from_str(&project.ok(args).stdout).unwrap()
}

/// As in `a=done b=failed`.
#[track_caller]
fn progress(project: &Project, name: &str) -> String {
    let status = json_of(project, &["plan", "status", name, "--json"]);
    let tasks = status["Tasks"].as_array().unwrap().iter();
    tasks
        .map(|task| format!("{}={}", task["id"], task["status"]).replace('"', ""))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Shell code with which the stand-in answers a planner's prompt.
fn planning(plan: &Value) -> String {
    format!(
        "case \"$prompt\" in *'split work into tasks'*|*'plan is not valid'*) answer='Here: {plan}' ;; esac\n"
    )
}
