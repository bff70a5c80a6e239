//! The project's script around a REST provider's turns.

use serde_json::json;

use super::server::{Server, Step, call, say, shell};
use super::{KEY, ROOMY, project, results, run};
use crate::fixture::http::Response;
use crate::fixture::{DIFF_SCRIPT, confining_levels};

#[test]
fn a_tool_of_the_script_works_and_has_only_the_executors_rights() {
    for level in confining_levels() {
        let server = Server::start(ROOMY);
        let project = project(&server);
        project.write(".praetor/hooks.ts", DIFF_SCRIPT);
        project.write("../home/.ssh/id", KEY);
        let secret = project.outside("home/.ssh/id");
        let sly = format!("HEAD; echo began; cat ~/.ssh/id {}", secret.display());
        assert_eq!(project.shell(&format!("git diff {sly}")).matches(KEY).count(), 2);
        project.task("a", json!({}));
        server.script([
            shell("echo more >> README.md"),
            call("git_diff", json!({"ref": "HEAD"})),
            call("git_diff", json!({"ref": sly})),
            say("Done."),
        ]);
        run(&project, "mine", &["--sandbox", &level.to_string()]).exits(0);

        let last = server.last();
        assert!(results(&last)[1].contains("+more") && results(&last)[2].contains("began"));
        assert!(!last.to_string().contains(KEY), "{last}");
        assert_eq!(last["tools"][0]["function"]["parameters"]["properties"], json!({"ref": {}}));
        project.ok(&["exec", "--agent", "mine", "Hello"]);
    }
}

#[test]
fn an_overflow_replays_effects_and_the_next_round_fires_them_anew() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    let script = r#"
        for (const when of ["before", "after"])
          for (const phase of "accept prepare preflight stream handle execute recover persist finalize".split(" "))
            hooks[when](`turn.${phase}`, async (ctx) => {
              await effects.shell(`printf '${when[0]}-${phase} ' >> fired`);
              if (phase == "stream" && when == "before") console.log("streaming");
            });
        hooks.after("turn.finalize", (ctx) => effects.write("answer", ctx.answer));"#;
    project.write(".praetor/hooks.js", script);
    project.task("a", json!({}));
    let error = json!({"error": {"metadata": {"error_type": "context_length_exceeded"}}});
    server.script([shell("seq 5000"), Step::Send(Response::json(400, error)), say("Done.")]);
    let said = run(&project, "openrouter", &[]).exits(0).said();

    assert_eq!(said.matches("hooks: streaming").count(), 3, "{said}");
    let (ask, rest) =
        ("b-preflight a-preflight b-stream", "a-stream b-handle a-handle b-execute a-execute");
    let expected = format!(
        "b-accept a-accept b-prepare a-prepare {ask} {rest} {ask} b-recover a-recover {rest} \
         b-persist a-persist b-finalize a-finalize "
    );
    assert_eq!((project.landed("fired"), project.landed("answer")), (expected, "Done.".into()));
}

#[test]
fn hooks_deny_and_rewrite_calls_and_one_that_throws_lets_none_through() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    let script = r#"
        hooks.before("tool.call", (ctx) => {
          const { command } = ctx.call.input;
          if (command.includes("denied")) ctx.deny(`no ${ctx.call.name} for that`);
          if (command.includes("thrown")) throw new Error("a bug");
          ctx.call.input.command = command.replace("old", "new");
        });
        hooks.after("tool.call", (ctx) => { ctx.result.output += "!"; });"#;
    project.write(".praetor/hooks.ts", script);
    project.task("a", json!({}));
    let attempt = |name| shell(&project.signal(name));
    server.script([attempt("denied"), attempt("let"), shell("echo old"), attempt("thrown")]);
    run(&project, "mine", &[]).exits(3).says("hooks.ts:5:").says("a bug");

    assert_eq!(results(&server.last()), ["Error: no shell for that!", "[no output]!", "new\n!"]);
    assert_eq!(["denied", "let", "thrown"].map(|name| project.signal_count(name)), [0, 1, 0]);
}

#[test]
fn the_script_chooses_agents_and_builds_prompts() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    let script = r#"
        workflow.agent((ctx) => ctx.failure ? { agent: "mine", model: `strong-${ctx.attempt}` } : "lmstudio");
        prompts.define("executor", async (standard) => `${await load("README.md")}${standard}`);
        prompts.define("reviewer", (standard, ctx) => `Judge ${ctx.task.id}. ${standard}`);
        hooks.before("task.start", (ctx) => { ctx.prompt += "[amended]"; });
        hooks.after("task.review", (ctx) => ctx.hold(`look at ${ctx.changed}`));"#;
    project.write(".praetor/hooks.ts", script);
    project.task("a", json!({"verify": "test -e work", "retry": 1, "review": "strict"}));
    server.script([say("No."), shell("touch work"), say("Yes."), say("PASS|fine")]);
    // The default agent is not installed, and is not needed.
    run(&project, "claude", &["--reviewer", "mine"]).exits(0).says("look at work");

    let chats: Vec<_> = server.chats().into_iter().map(|chat| chat.body).collect();
    assert!(chats[0].contains(r#""A project.\n"#) && chats[0].contains("[amended]"), "{chats:?}");
    assert!(!chats[0].contains("strong") && chats[1].contains(r#""model":"strong-2""#));
    assert!(chats[3].contains("Judge a. ") && chats[3].contains("work"));
    project.ok(&["logs", "a"]).says("attempt 1 by lmstudio").says("attempt 2 by mine");
}

#[test]
fn a_dry_run_prints_order_prompts_and_effects_and_does_nothing() {
    let server = Server::start(ROOMY);
    let project = project(&server);
    let script = format!(
        r#"hooks.before("turn.stream", async (ctx) => {{
             await effects.shell("{}");
             ctx.prompt += `\n${{(await load(ctx.task.path)).includes("depends_on")}}`;
           }});
           hooks.after("task.done", () => effects.write("note", "text"));"#,
        project.signal("fired")
    );
    project.write(".praetor/hooks.ts", script);
    project.task("a", json!({"depends_on": ["b"], "body": "the-text"}));
    project.task("b", json!({}));
    server.script([say("Done.\nRESULT: PASS")]);
    let ran =
        run(&project, "mine", &["--dry-run"]).exits(0).says("1. b (mine)").says("2. a (mine)");
    let ran = ran.says("| the-text").says("| true").says(r#"before turn.stream: shell("echo >>"#);
    ran.says(r#"after task.done: write("note", text: "text")"#);

    assert_eq!((server.chats().len(), project.signal_count("fired")), (0, 0));
    assert_eq!(project.statuses(), "a=pending b=pending");
    run(&project, "mine", &[]).exits(0);
    assert_eq!(project.signal_count("fired"), 2);
}
