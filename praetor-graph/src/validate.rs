//! Turns a list of nodes into edges, or into everything that is wrong with it.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{Key, Node};

/// One fault in a list of nodes. Numbers are positions in that list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// Two nodes share an id.
    #[non_exhaustive]
    Duplicate {
        /// The id.
        id: String,
        /// The node that had it first.
        first: usize,
        /// The node that repeats it.
        node: usize,
    },
    /// A node depends on an id that no node has.
    #[non_exhaustive]
    Unknown {
        /// The node's id.
        id: String,
        /// The node.
        node: usize,
        /// The id that it asks for.
        dependency: String,
    },
    /// Nodes wait for one another.
    #[non_exhaustive]
    Cycle {
        /// The first node of the path.
        node: usize,
        /// Ids, each depending on the next. The last is the first again.
        path: Vec<String>,
    },
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Duplicate { id, .. } => write!(f, "two tasks have the id `{id}`"),
            Self::Unknown { id, dependency, .. } => {
                write!(f, "task `{id}` depends on unknown task `{dependency}`")
            }
            Self::Cycle { path, .. } => write!(f, "dependency cycle: {}", path.join(" → ")),
        }
    }
}

/// Why nodes do not form a graph.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))]
#[non_exhaustive]
pub struct Invalid {
    /// Every fault found; never empty.
    pub problems: Vec<Problem>,
}

/// The structure of a valid graph. Edges lead from a task to its dependents.
pub(crate) struct Topology {
    pub(crate) edges: DiGraph<(), (), usize>,
    pub(crate) keys: HashMap<String, Key>,
}

impl Topology {
    /// Adds a node that depends only on those that are here. That can make no cycle.
    pub(crate) fn push<T>(&mut self, new: &Node<T>) -> Result<Key, Invalid> {
        let (node, mut problems) = (self.edges.node_count(), Vec::new());
        if let Some(first) = self.keys.get(&new.id) {
            problems.push(Problem::Duplicate { id: new.id.clone(), first: first.0, node });
        }
        let parents = parents(&self.keys, node, new, &mut problems);
        if !problems.is_empty() {
            return Err(Invalid { problems });
        }
        self.keys.insert(new.id.clone(), Key(node));
        let added = self.edges.add_node(());
        self.edges.extend_with_edges(parents.into_iter().map(|parent| (parent, added)));
        Ok(Key(node))
    }
}

/// A node's dependencies, in the order in which to add their edges.
fn parents<T>(
    keys: &HashMap<String, Key>,
    node: usize,
    Node { id, depends_on, .. }: &Node<T>,
    problems: &mut Vec<Problem>,
) -> Vec<NodeIndex<usize>> {
    let mut parents = Vec::new();
    for dependency in depends_on {
        match keys.get(dependency) {
            Some(parent) => parents.push(NodeIndex::new(parent.0)),
            None => problems.push(Problem::Unknown {
                id: id.clone(),
                node,
                dependency: dependency.clone(),
            }),
        }
    }
    // petgraph lists the newest edge first, so this makes neighbours come in node order.
    parents.sort_unstable_by(|a, b| b.cmp(a));
    parents.dedup();
    parents
}

/// Returns the structure, and all tasks, each after its dependencies.
pub(crate) fn validate<T>(nodes: &[Node<T>]) -> Result<(Topology, Vec<Key>), Invalid> {
    let mut problems = Vec::new();
    let mut edges = DiGraph::with_capacity(nodes.len(), nodes.len());
    let mut keys = HashMap::with_capacity(nodes.len());
    for (node, Node { id, .. }) in nodes.iter().enumerate() {
        edges.add_node(());
        match keys.entry(id.clone()) {
            Entry::Vacant(free) => drop(free.insert(Key(node))),
            Entry::Occupied(taken) => {
                problems.push(Problem::Duplicate { id: id.clone(), first: taken.get().0, node });
            }
        }
    }
    for (node, given) in nodes.iter().enumerate() {
        for parent in parents(&keys, node, given, &mut problems) {
            edges.add_edge(parent, NodeIndex::new(node), ());
        }
    }
    // Kosaraju's algorithm, unlike Tarjan's here, does not recurse: chains can be very long.
    let mut order = Vec::with_capacity(nodes.len());
    for mut group in kosaraju_scc(&edges).into_iter().rev() {
        group.sort_unstable();
        if let Some(cycle) = find_cycle(&edges, &group) {
            let path = cycle.iter().map(|&node| nodes[node].id.clone()).collect();
            problems.push(Problem::Cycle { node: cycle[0], path });
        }
        order.extend(group.into_iter().map(|node| Key(node.index())));
    }
    if problems.is_empty() {
        Ok((Topology { edges, keys }, order))
    } else {
        Err(Invalid { problems })
    }
}

/// Follows dependencies within a sorted, strongly connected group until one repeats.
fn find_cycle(edges: &DiGraph<(), (), usize>, group: &[NodeIndex<usize>]) -> Option<Vec<usize>> {
    let parent_in_group = |node| {
        let mut parents = edges.neighbors_directed(node, petgraph::Incoming);
        parents.find(|parent| group.binary_search(parent).is_ok())
    };
    let mut at = *group.first()?;
    let (mut path, mut seen) = (Vec::new(), HashMap::new());
    loop {
        let next = parent_in_group(at)?;
        path.push(at.index());
        if let Some(start) = seen.insert(at, path.len() - 1) {
            return Some(path.split_off(start));
        }
        at = next;
    }
}
