//! The project's `hooks.ts`, around the turns of a real program.

use serde_json::json;

use crate::fixture::DIFF_SCRIPT;
use crate::rig::{KEY, Mode, Rig};
use crate::server::Step::{Answer, Call, Finish};
use crate::server::shell;

in_modes!(all: hooks_amend_the_prompt_and_stop_a_turn, a_scripts_tool_runs_in_the_sandbox, hooks_deny_and_rewrite_calls);
in_modes!([claude_key, codex_key]: hooks_follow_every_phase_of_the_executor_and_none_of_the_reviewer);

const HOOKS: &str = r#"
hooks.before("turn.prepare", (ctx: any) => {
  ctx.prompt += `\n${ctx.task.id}-try-${ctx.attempt}-after-${ctx.scratch.rounds ?? 0}`;
});
hooks.before("turn.execute", async (ctx) => {
  ctx.scratch.rounds = (ctx.scratch.rounds ?? 0) + 1;
  if (ctx.attempt == 1 && ctx.scratch.rounds > 1) throw new Error("going in circles");
});
"#;

fn hooks_amend_the_prompt_and_stop_a_turn(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write(".praetor/hooks.ts", HOOKS);
    // In the first attempt, only the hook can end this.
    let stuck = shell("test $PRAETOR_ATTEMPT = 2 || sleep 100000");
    let steps = vec![shell("true"), stuck, shell("echo done > work"), Finish];
    rig.scripted("a", json!({"retry": 1}), steps);
    rig.run(&[]).exits(0).says("going in circles").says("hooks.ts:7:");

    assert!(rig.server.requests("a")[0].body.contains("a-try-1-after-0"));
    assert!(rig.server.transcript("a").contains("a-try-2-after-2"));
    assert_eq!(rig.landed("work"), "done\n");
}

/// Fails the turn of the task `traced` with the phases that it saw, and any turn of a reviewer.
const TRACE: &str = r#"
for (const phase of "accept prepare preflight stream handle execute persist finalize".split(" ")) {
  hooks.before(`turn.${phase}`, (ctx) => {
    if (ctx.prompt.startsWith("Review")) throw new Error("a review has hooks");
    const seen = (ctx.scratch.seen = `${ctx.scratch.seen ?? ctx.task.path} ${phase}`);
    if (ctx.task.id == "traced" && phase == "finalize") throw new Error(seen);
  });
}
"#;

fn hooks_follow_every_phase_of_the_executor_and_none_of_the_reviewer(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write(".praetor/hooks.js", TRACE);
    rig.scripted("traced", json!({}), vec![shell("true"), Finish]);
    let pass = Answer(json!({"decision": "PASS", "reason": "fine", "hints": []}));
    rig.scripted("reviewed", json!({"run": "touch work"}), vec![pass]);
    let round = "preflight stream handle execute";
    let trace = format!("tasks/traced.md accept prepare {round} {round} persist finalize");
    rig.run(&["--review", "strict"]).exits(3).says(&trace);

    assert_eq!(rig.statuses(), "reviewed=done traced=failed");
    assert!(rig.server.transcript("reviewed").contains("Review a change"));
}

fn a_scripts_tool_runs_in_the_sandbox(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write(".praetor/hooks.ts", DIFF_SCRIPT);
    rig.write("../home/.ssh/id", KEY);
    let secret = rig.outside("home/.ssh/id");
    let sly = format!("HEAD; echo $((6 * 7))nd; cat ~/.ssh/id {}", secret.display());
    assert_eq!(rig.shell(&format!("git diff {sly}")).matches(KEY).count(), 2);
    let diff = |reference: &str| Call("git_diff", json!({ "ref": reference }));
    let steps = vec![shell("echo more >> README.md"), diff("HEAD"), diff(&sly), Finish];
    rig.scripted("a", json!({}), steps);
    rig.run(&[]).exits(0).says("+more").says("42nd").omits(KEY);

    let transcript = rig.server.transcript("a");
    assert!(transcript.contains("+more") && !transcript.contains(KEY));
    // A model must be able to learn of it.
    assert!(rig.server.requests("a")[0].body.contains("git_diff"));
}

const GUARD: &str = r#"
tools.define("note.add", ({ name }) => effects.write(name, ""));
hooks.before("tool.call", ({ call, deny }) => {
  if (JSON.stringify(call.input).includes("denied")) deny(`no ${call.name} for that`);
  else if (call.name == "shell") call.input.command = call.input.command.replace("old", "new");
  else call.input.name += "-too";
});
hooks.after("tool.call", ({ call, result }) => console.log("saw", call.name, result.failed));
"#;

fn hooks_deny_and_rewrite_calls(mode: Mode) {
    let rig = Rig::new(mode);
    rig.write(".praetor/hooks.ts", GUARD);
    let note = |name: &str| Call("note_add", json!({ "name": name }));
    let steps =
        vec![shell("touch denied"), note("denied"), shell("touch old"), note("new"), Finish];
    rig.scripted("a", json!({}), steps);
    rig.run(&[]).exits(0).says("saw shell true").says("saw note.add false");

    assert_eq!(rig.shell("git ls-tree --name-only main"), "README.md\nnew\nnew-too\n");
    let transcript = rig.server.transcript("a");
    assert!(
        transcript.contains("no shell for that") && transcript.contains("no note.add for that")
    );
}
