//! Conversations, the turn phase machine and the traits that a praetor agent implements.
