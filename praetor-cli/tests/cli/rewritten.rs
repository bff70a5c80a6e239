//! A base branch that is rewritten, cloned or pushed.
