//! What was stored with a release, or written against one, keeps working.
