//! Validates a task graph and decides what runs next.
