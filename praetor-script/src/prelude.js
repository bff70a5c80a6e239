// Defines the globals that a script sees, and returns the functions through which the host
// drives it. `points` lists the names that `hooks.before` accepts.
(points) => {
  const registered = [];
  let loading = true;
  let current = null;

  globalThis.hooks = Object.freeze({
    before(point, hook) {
      if (!points.includes(point)) {
        throw new TypeError(`unknown hook point "${point}"; the points are ${points.join(", ")}`);
      }
      if (typeof hook !== "function") {
        throw new TypeError(`the hook for "${point}" is not a function`);
      }
      if (!loading) {
        throw new TypeError("hooks can be registered only while the script loads");
      }
      // The stack places the failures that carry none of their own.
      registered.push({ point, hook, stack: new Error().stack });
    },
  });

  return {
    loaded() {
      loading = false;
      return registered;
    },

    context(task, session, attempt, prompt) {
      // Attempts that count down mean that the task was reset.
      const goesOn = current?.id === task.id && current.attempt <= attempt;
      current = { id: task.id, attempt, scratch: goesOn ? current.scratch : {} };
      // Frozen, so that a misspelt assignment is an error and not a hook that does nothing.
      return Object.freeze({
        task: Object.freeze(task),
        session,
        attempt,
        scratch: current.scratch,
        get prompt() {
          return prompt;
        },
        set prompt(text) {
          if (typeof text !== "string") throw new TypeError("ctx.prompt must be a string");
          prompt = text.toWellFormed();
        },
      });
    },
  };
};
