//! Build output that workspaces keep, and workspaces that a killed run left.
