//! The project's `hooks.ts`, around the turns of a real program.

use serde_json::json;

use crate::rig::{Mode, Rig};
use crate::server::Step::Finish;
use crate::server::shell;

in_modes!(all: hooks_amend_the_prompt_and_stop_a_turn);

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
