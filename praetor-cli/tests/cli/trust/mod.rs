//! The trust boundary, and real projects and repositories inside it.
