//! Benchmarks of praetor.
