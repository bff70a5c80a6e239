// The script for scripting.rs.

hooks.before("turn.prepare", (ctx) => {
  ctx.prompt += `, guest ${Math.floor(Math.random() * 1e9)}`;
});

tools.define("shout", ({ text }: { text: string }) => text.toUpperCase());
