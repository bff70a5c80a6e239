// One change across a monorepo: a task for each package, in the order of their dependencies, then
// one that removes the old code. Copy this to .praetor/hooks.ts, and edit the table.

const USES: Record<string, string[]> = { core: [], api: ["core"], web: ["core"], admin: ["api", "web"] };
const OLD = "legacyLog";

const moves = Object.entries(USES).map(([name, uses]) =>
  workflow.task({
    id: `logging-${name}`,
    title: `Move ${name} to the new logger`,
    body: `Replace every use of ${OLD} in packages/${name} with the logger of packages/log.`,
    depends_on: uses.map((other) => `logging-${other}`),
    paths: [`packages/${name}`],
    verify: `! grep -rq ${OLD} packages/${name} && npm test --workspace packages/${name}`,
    retry: 2,
  }),
);

workflow.task({
  id: "logging-cleanup",
  title: `Delete ${OLD}`,
  depends_on: moves,
  verify: `! grep -rq ${OLD} packages && npm test --workspaces`,
});

tools.define(
  "migration.remaining",
  async ({ name }: { name: string }) => {
    const found = await effects.shell(["grep", "-rn", OLD, `packages/${name}`]);
    return found.code == 1 ? "Nothing is left." : found;
  },
  {
    description: `Lists the lines of one package that still use ${OLD}.`,
    schema: { type: "object", properties: { name: { enum: Object.keys(USES) } }, required: ["name"] },
  },
);

// The formatter's changes are part of the result, so the checks see them.
hooks.after("turn.finalize", (ctx) => {
  if (ctx.task.id.startsWith("logging-")) return effects.shell("npm run --if-present format");
});
