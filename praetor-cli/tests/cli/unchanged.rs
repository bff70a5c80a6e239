//! Results with no changes, and results that nothing checked.
