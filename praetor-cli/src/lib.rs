//! Runs coding agents over a task graph, in a sandbox, and lands only checked work.
