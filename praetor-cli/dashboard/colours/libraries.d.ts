/** The vendored scripts leave their packages' exports in globals. */
declare const hljs: typeof import("highlight.js").default;
declare const Diff: typeof import("diff");
