//! A kernel sandbox for untrusted commands, with a credential broker.
