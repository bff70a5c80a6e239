// A local model tries first and a strong one second. If both fail, the strong one writes down why.
// Copy this to .praetor/hooks.ts, and run with `--retry 1`.

const CHEAP = "ollama";
const STRONG = "claude";
const REPORT = "-report";

workflow.agent((ctx) => (ctx.attempt == 1 && !ctx.task.id.endsWith(REPORT) ? CHEAP : STRONG));

prompts.define("executor", (standard, ctx) =>
  ctx.attempt == 1
    ? standard
    : `${standard}\n\nA smaller model made the changes so far. Judge them before you build on them.`,
);

workflow.followUp(async ({ task, failure }) => {
  if (failure === undefined || task.id.endsWith(REPORT)) return;
  const report = `docs/stuck/${task.id}.md`;
  return {
    id: task.id + REPORT,
    title: `Explain why "${task.title}" failed`,
    body: [
      `Change no code. In ${report}, say why this task failed and what a person has to decide.`,
      `It failed because ${failure}`,
      await load(task.path),
    ].join("\n\n"),
    verify: `test -s ${report}`,
  };
});
