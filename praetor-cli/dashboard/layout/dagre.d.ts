/** The vendored script leaves the package's exports in a global. */
declare const dagre: typeof import("@dagrejs/dagre");
