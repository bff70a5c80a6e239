//! Validates a graph of tasks and decides what runs next.
//!
//! A [`Graph`] is a pure state machine: it has no clock, does no I/O, and carries any payload.
//! Ready tasks start by priority, then by the longest chain of tasks that waits for them, then in
//! the order given. A change to one task looks only at its dependents.
//!
//! ```
//! use praetor_graph::{Graph, Node, State};
//!
//! let mut graph = Graph::new([
//!     Node::new("docs", "write the docs"),
//!     Node::new("build", "compile"),
//!     Node::new("test", "run the tests").after(["build"]),
//! ])?;
//! let mut order = Vec::new();
//! while let Some(key) = graph.start_next(1) {
//!     order.push(graph.id(key).to_owned());
//!     graph.set(key, State::Done);
//! }
//! assert_eq!(order, ["build", "docs", "test"]);
//! # Ok::<(), praetor_graph::Invalid>(())
//! ```

mod node;
mod schedule;
mod validate;

pub use node::{Key, Node, State};
pub use schedule::{Graph, Wait};
pub use validate::{Invalid, Problem};
