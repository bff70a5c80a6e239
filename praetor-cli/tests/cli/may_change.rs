//! Held paths that a person has approved in advance, and holds that are not needed.
