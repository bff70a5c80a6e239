// House rules that no prompt has to repeat. Copy this to .praetor/hooks.ts.

const NEEDS_A_PERSON: [RegExp, string][] = [
  [/(^|\/)migrations\//, "changes the database schema"],
  [/(^|\/)(package\.json|Cargo\.toml|pyproject\.toml|go\.mod)$/, "changes the dependencies"],
];

// Stop the agent early from a shortcut that would only cost it an attempt.
hooks.before("tool.call", (ctx) => {
  const command = ctx.call.name == "shell" ? String(ctx.call.input.command) : "";
  if (/--update-?snapshots?|INSTA_UPDATE=always/i.test(command)) {
    ctx.deny("do not rewrite snapshots wholesale; fix the code, or edit the one that must change");
  }
});

// Send debugging leftovers back to the agent, with the lines that it has to remove.
hooks.before("task.check", async (ctx) => {
  if (ctx.changed.length == 0) return;
  const found = await effects.shell(["grep", "-HnIsE", "dbg!\\(|debugger;|breakpoint\\(\\)", "--", ...ctx.changed]);
  if (found.stdout) ctx.fail(`remove the debugging code:\n${found.stdout}`);
});

// Some changes wait for a person even when every check passes.
hooks.after("task.check", (ctx) => {
  for (const [pattern, why] of NEEDS_A_PERSON) {
    const path = ctx.changed.find((path) => pattern.test(path));
    if (path) ctx.hold(`${path} ${why}`);
  }
});
