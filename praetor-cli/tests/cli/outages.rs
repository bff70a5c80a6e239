//! Faults of providers and accounts, which cost no task anything.
