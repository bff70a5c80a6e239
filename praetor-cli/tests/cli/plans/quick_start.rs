//! The commands with which users of the older plan runner begin, exactly as they type them.

use super::*;
use crate::fixture::http::{Listener, Response};
use crate::models::server::{Server, say};

const COMMANDS: &str = r#"init
doctor
plan create "Implement JWT auth with tests and docs"
plan create
plan create --from-template feature --var Name=auth --var Summary="Implement JWT auth"
plan run implement-jwt-auth-with-tests-and-docs
plan run my-plan --runner direct --executor codex --reviewer claude --plan-cost-budget-usd 5 --task-cost-budget-usd 1 --max-retries 3 --max-transitions 200
plan run my-plan --fallback-on-transient ollama --fallback-on-auth openrouter
plan status my-plan --verbose
plan status my-plan
plan list
plan resume my-plan
plan export my-plan
plan export my-plan --output ./.praetor/exports/my-plan --force
plan diagnose my-plan
plan diagnose my-plan --query errors --format json
plan diagnose my-plan --query summary
plan eval my-plan
plan eval my-plan --run-id $RUN --format json
eval
eval --window 168h --format json
exec "Reply with OK"
exec --provider claude "Summarize this diff"
exec --provider ollama --model llama3 "Explain this module"
exec --provider openrouter --model anthropic/claude-sonnet-4 "Review this code""#;

/// Masks what differs from run to run, and from machine to machine.
const STEADY: &str = r#"sed -E -e "s,${PWD%/*},…,g; s/repo-[0-9a-f]{12}/repo-…/g; s/[0-9]{8}-[0-9]{6}\.[0-9]+-[0-9]+/RUN/g" \
    -e 's/20[0-9-]{8}T[0-9:]{8}Z/TIME/g; s/(duration(_s)?"?[:= ] *)[0-9.e-]+/\1…/g; s/127.0.0.1:[0-9]+/HOST/' \
    -e 's/^(git|sandbox) .*/\1 …/; /^  (A command|.--sandbox)/d; s/  +/  /g; s/\r//'"#;

#[test]
fn every_command_runs_as_written() {
    if has_program("script").is_none() {
        return;
    }
    let server = Server::start(1_000_000);
    server.script([say("From Ollama."), say("From OpenRouter.")]);
    let url = server.url();
    let mut project = project_with(&format!(
        "openrouter-url = '{url}/v1'\nlmstudio-url = '{url}'\nollama-url = '{url}'\nollama-model = 'scripted'\n"
    ));
    project.set("OPENROUTER_API_KEY", "canary-key");
    let provider = Listener::start(|_| Response::json(400, json!({"error": "no prompt"})));
    for name in ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"] {
        project.set(name, format!("http://{}", provider.address));
    }
    project.set("NO_COLOR", "1");
    let brief = "case \"$prompt\" in *'Reply with OK'*|*'Summarize this'*) answer=OK; rm -f exec-*.txt ;; esac\n";
    think(&project, &(planning(&plan(&[&["a"], &["b", "a"]])) + brief));

    let (mut story, mut run) = (String::new(), String::new());
    for command in COMMANDS.lines() {
        let typed = format!("{PRAETOR} {}", command.replace("$RUN", &run));
        let script = match command {
            // The wizard: the suggested agents, then a brief.
            "plan create" => format!(
                "printf '\\n\\n\\nMy plan\\n\\n\\n' | script -qec '{typed}' /dev/null > ../screen; grep -o 'Created.*' ../screen"
            ),
            _ => typed,
        };
        let output =
            project.shell(&format!("set -e; {{ {script}; }} > ../output; {STEADY} ../output"));
        story += &format!("$ praetor {command}\n{output}\n");
        if command.starts_with("plan run my-plan --runner") {
            run = json_of(&project, &["plan", "eval", "my-plan", "--format", "json"])["run_id"]
                .as_str()
                .unwrap()
                .into();
        }
        if command == "init" {
            project.commit();
        }
    }
    insta::assert_snapshot!(story);
}
