//! Where a project lies, and state that follows it.
