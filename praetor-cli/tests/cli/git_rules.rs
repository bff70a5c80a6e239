//! Ignore rules, merges and new files, as git has them.
