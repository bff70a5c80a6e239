//! A gate can be neither lost nor rewritten.
