// praetor runs this file on an engine of its own. praetor.d.ts describes everything that it can use.
// Try `praetor hooks check` and `praetor run --dry-run` after an edit.

// Add to what the agent is told.
prompts.define("executor", (standard, ctx) =>
  ctx.attempt > 1 ? `${standard}\n\nFind the cause of the failure before you change anything.` : standard,
);

// Give the agent a tool. Its command runs in the agent's sandbox, and a list needs no quoting.
tools.define(
  "git.history",
  ({ path }: { path: string }) => effects.shell(["git", "log", "--oneline", "-20", "--", path]),
  {
    description: "Lists the latest commits that changed a file.",
    schema: { type: "object", properties: { path: { type: "string" } }, required: ["path"] },
  },
);

// Have a person look at a large result before it lands.
hooks.after("task.check", (ctx) => {
  if (ctx.changed.length > 100) ctx.hold(`it changes ${ctx.changed.length} files`);
});
