//! The praetor runtime: sessions, workspaces, checks and merges over a task graph.
