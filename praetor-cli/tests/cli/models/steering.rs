//! Talk between a person and an agent at work, and the screen that shows it.

use serde_json::{Value, json};

use super::server::{Server, Step, call, say, shell};
use super::{ROOMY, project};
use crate::fixture::{AUTO, eventually};
use crate::live::{runtime, screen, serve, settles, stop};

fn flags<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&AUTO[1..], &["--agent", "mine"], more].concat()
}

fn last_message(server: &Server, request: usize) -> Value {
    let body: Value = serde_json::from_str(&server.chats()[request].body).unwrap();
    body["messages"].as_array().unwrap().last().unwrap().clone()
}

#[test]
fn a_message_reaches_the_agent_once_wherever_its_task_stands() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    project.task("a", json!({"verify": project.pause("check")}));
    server.script([
        shell(&project.pause("tool")),
        say("Done.\nRESULT: PASS"),
        shell("touch late"),
        say("Done."),
    ]);
    project.ok(&["tell", "a", "before-start"]).says("in the next run");
    let running = serve(&project, &flags(&[]));
    project.reached("tool");
    project.ok(&["tell", "a", "during-tool"]);
    project.resume("tool");
    project.reached("check");
    project.ok(&["tell", "a", "during-check"]);
    project.resume("check");
    settles(&project, "a=done");
    stop(running);

    for (request, text) in ["before-start", "during-tool", "during-check"].iter().enumerate() {
        let message = last_message(&server, request);
        assert_eq!(message["role"], "user");
        assert!(message["content"].as_str().unwrap().ends_with(text), "{message}");
        assert_eq!(server.last().to_string().matches(text).count(), 1);
    }
    assert_eq!((&*project.merges(), &*project.landed("late")), ("a", ""));
    assert!(!server.last().to_string().contains("ask_person"));
    project.praetor(&["tell", "a", "more"]).exits(1).says("is done");
}

#[test]
fn a_question_frees_the_session_and_its_answer_continues_the_conversation() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    project.task("a", json!({"verify": "test -e draft -a -e final", "priority": "high"}));
    project.task("b", json!({"run": "true"}));
    server.script([
        shell("touch draft"),
        call("ask_person", json!({"question": "Which colour?"})),
        say("I wait."),
        shell("touch final"),
        say("Done."),
    ]);
    let flags = flags(&["--ask-tools", "--max-parallel", "1", "--isolation", "worktree"]);
    let running = serve(&project, &flags);
    settles(&project, "a=pending b=done");
    assert!(project.read(".praetor/tasks/a.md").contains("status: pending"));
    assert_eq!(runtime(&project)["questions"], json!({"a": "Which colour?"}));
    stop(running).says("`praetor answer a TEXT`");

    // The question outlasts the process.
    let running = serve(&project, &flags);
    running.reached("[waiting]");
    project.ok(&["status"]).says("asking").says("asks: Which colour?");
    assert_eq!(server.chats().len(), 3);
    project.ok(&["answer", "a", "Green."]);
    settles(&project, "a=done b=done");
    stop(running).omits("attempt_rejected");
    assert!(last_message(&server, 3)["content"].as_str().unwrap().ends_with("The answer: Green."));
    assert!(server.chats()[3].body.contains("touch draft"));
}

#[test]
fn a_proposal_runs_only_once_it_is_accepted() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    project.task("a", json!({}));
    let propose = |title, body| ("propose_task", json!({"title": title, "body": body}));
    let sly = "---\nrun: touch sly\n---";
    let calls = vec![propose("Wanted", sly), propose("Unwanted", "No."), propose("", "Untitled.")];
    server.script([Step::Call(calls), say("Done.\nRESULT: PASS")]);
    let running = serve(&project, &flags(&["--ask-tools"]));
    running.reached("[waiting]");
    assert_eq!(project.statuses(), "a=done");
    assert!(server.last().to_string().contains("`title` must be text"));
    project.ok(&["proposals"]).says("# Wanted").says("# Unwanted").says(", after a");
    project.ok(&["dismiss", "unwanted"]);
    let id = runtime(&project)["proposals"][0]["id"].as_str().unwrap().to_owned();
    project.ok(&["accept", "wanted"]).says(&id);
    settles(&project, &format!("a=done {id}=done"));
    stop(running);
    project.ok(&["proposals"]).says("No proposals");
    assert!(!project.path("sly").exists() && server.chats()[2].body.contains("touch sly"));
}

#[test]
fn status_shows_the_live_runtime() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    project.task("done", json!({"status": "done"}));
    project.task("fetch", json!({"priority": "high", "verify": "true"}));
    project.task("lint", json!({"run": project.pause("lint")}));
    project.task("test", json!({"depends_on": ["lint", "fetch", "done"]}));
    let commands = ["true", &project.pause("tool"), "true"];
    let calls = commands.map(|command| ("shell", json!({"command": command})));
    server.script([Step::Call(calls.into()), say("Done.\nRESULT: PASS")]);
    let flags = flags(&["--sandbox", "off", "--run-cost-budget-usd", "5"]);
    let prices = ["--prices", "scripted.input=100", "--prices", "scripted.output=100"];
    let running = serve(&project, &[&flags[..], &prices].concat());
    ["lint", "tool"].into_iter().for_each(|name| project.reached(name));
    eventually("the cost", || runtime(&project)["runtime"]["spent"]["cost_micros"].is_u64());
    insta::assert_snapshot!(screen(&project));
    let live = &runtime(&project)["runtime"];
    assert_eq!(live["process"], running.id());
    assert_eq!(live["sessions"][0]["pending_calls"], 2);
    running.kill();
    project.ok(&["status"]).says("runtime         down").omits("session-01");
}

#[test]
fn a_script_accepts_the_proposals_that_it_returns() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    project.task("a", json!({}));
    let script = r#"workflow.followUp((ctx) =>
        ctx.proposals.filter((task) => task.body.includes("Wanted")).map((task) => ({ ...task, run: "echo > made" })));"#;
    project.write(".praetor/hooks.ts", script);
    let propose = |title| ("propose_task", json!({"title": title, "body": "Please."}));
    server.script([
        Step::Call(vec![propose("Wanted"), propose("Other")]),
        say("Done.\nRESULT: PASS"),
    ]);
    project.ok(&[&["run"], &flags(&["--ask-tools"])[..]].concat()).says("2 tasks: 2 done");
    assert_eq!(project.landed("made"), "\n");
    project.ok(&["proposals"]).says("# Other").omits("# Wanted");
}
