//! TypeScript hooks for praetor turns.
