//! The scheduler.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::NodeIndex;

use crate::validate::{Topology, validate};
use crate::{Invalid, Key, Node, State};

/// Why a pending task has not started.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// These dependencies failed, or are blocked themselves.
    Blocked(Vec<Key>),
    /// These dependencies are not done.
    Dependencies(Vec<Key>),
    /// Another task, which runs alone, is running or is next.
    Alone(Key),
    /// The task runs alone, and others are still under way.
    Drain,
    /// The task is ready, and waits only for a free session.
    Session,
}

struct Task<T> {
    id: String,
    payload: T,
    priority: i32,
    alone: bool,
    state: State,
    /// Tasks on the longest chain that starts here.
    longest_chain: usize,
    /// Dependencies that are not done.
    unmet_dependencies: usize,
    /// Dependencies that failed or are blocked.
    blocking_dependencies: usize,
}

impl<T> Task<T> {
    fn new(Node { id, payload, priority, alone, state, .. }: Node<T>) -> Self {
        Self {
            id,
            payload,
            priority,
            alone,
            state,
            longest_chain: 1,
            unmet_dependencies: 0,
            blocking_dependencies: 0,
        }
    }

    fn blocked(&self) -> bool {
        self.state == State::Pending && self.blocking_dependencies > 0
    }

    fn blocks(&self) -> bool {
        self.state == State::Failed || self.blocked()
    }

    fn ready(&self) -> bool {
        self.state == State::Pending && self.unmet_dependencies == 0
    }
}

/// Sorts the task that should start first to the front.
type Rank = (Reverse<i32>, Reverse<usize>, Key);

/// Tasks, their dependencies and their states.
pub struct Graph<T> {
    topology: Topology,
    tasks: Vec<Task<T>>,
    ready: BTreeSet<Rank>,
    running: usize,
    /// Tasks that are running or settling.
    under_way: usize,
    /// The running or settling tasks that run alone.
    alone: BTreeSet<Key>,
}

impl<T> Graph<T> {
    /// Checks the nodes and reports every duplicate id, unknown dependency and cycle at once.
    pub fn new(nodes: impl IntoIterator<Item = Node<T>>) -> Result<Self, Invalid> {
        let nodes: Vec<_> = nodes.into_iter().collect();
        let (topology, order) = validate(&nodes)?;
        let tasks = nodes.into_iter().map(Task::new);
        let mut graph = Self {
            topology,
            tasks: tasks.collect(),
            ready: BTreeSet::new(),
            running: 0,
            under_way: 0,
            alone: BTreeSet::new(),
        };
        for &key in order.iter().rev() {
            let open = graph.dependents(key).filter(|&child| graph.state(child) != State::Done);
            let longest = open.map(|child| graph.tasks[child.0].longest_chain).max();
            graph.tasks[key.0].longest_chain = 1 + longest.unwrap_or(0);
        }
        for key in order {
            graph.enter(key);
        }
        Ok(graph)
    }

    /// Adds a task after all the others, on which alone it may depend. It looks only at the task's
    /// ancestors that are not done. After an error the graph is as it was.
    pub fn push(&mut self, node: Node<T>) -> Result<Key, Invalid> {
        let key = self.topology.push(&node)?;
        self.tasks.push(Task::new(node));
        self.enter(key);
        let mut lengthened = vec![key];
        while let Some(child) = lengthened.pop() {
            let Task { state, longest_chain, .. } = self.tasks[child.0];
            for parent in self.dependencies(child).collect::<Vec<_>>() {
                if state != State::Done && self.tasks[parent.0].longest_chain <= longest_chain {
                    self.update(parent, |task| task.longest_chain = longest_chain + 1);
                    lengthened.push(parent);
                }
            }
        }
        Ok(key)
    }

    /// Counts a new task's dependencies, which have been entered before it, and adds it to the totals.
    fn enter(&mut self, key: Key) {
        let parents = || self.dependencies(key).map(|parent| &self.tasks[parent.0]);
        let unmet_dependencies = parents().filter(|parent| parent.state != State::Done).count();
        let blocking_dependencies = parents().filter(|parent| parent.blocks()).count();
        let task = &mut self.tasks[key.0];
        task.unmet_dependencies = unmet_dependencies;
        task.blocking_dependencies = blocking_dependencies;
        self.update_totals(key, true);
    }

    /// Marks the next task as running and returns it, unless `sessions` tasks run already or
    /// nothing may start.
    pub fn start_next(&mut self, sessions: usize) -> Option<Key> {
        let &(.., key) = self.ready.first()?;
        if self.running >= sessions || self.wait(key) != Some(Wait::Session) {
            return None;
        }
        self.set(key, State::Running);
        Some(key)
    }

    /// How many tasks are running.
    pub fn running(&self) -> usize {
        self.running
    }

    /// Changes a task's state, and returns the other tasks that this blocked or unblocked.
    pub fn set(&mut self, key: Key, state: State) -> Vec<Key> {
        let was_done = self.state(key) == State::Done;
        let blocked_before = self.tasks[key.0].blocks();
        self.update(key, |task| task.state = state);
        if was_done != (state == State::Done) {
            for child in self.dependents(key).collect::<Vec<_>>() {
                self.update(child, |task| adjust_count(&mut task.unmet_dependencies, was_done));
            }
        }
        let blocks = self.tasks[key.0].blocks();
        let mut changed = Vec::new();
        let mut queue = if blocks == blocked_before { Vec::new() } else { vec![key] };
        while let Some(parent) = queue.pop() {
            for child in self.dependents(parent).collect::<Vec<_>>() {
                let task = &mut self.tasks[child.0];
                let before = task.blocked();
                adjust_count(&mut task.blocking_dependencies, blocks);
                if task.blocked() != before {
                    changed.push(child);
                    queue.push(child);
                }
            }
        }
        changed
    }

    /// Why a task has not started; `None` unless it is pending.
    pub fn wait(&self, key: Key) -> Option<Wait> {
        let task = &self.tasks[key.0];
        let parents = |keep: fn(&Task<T>) -> bool| {
            self.dependencies(key).filter(|parent| keep(&self.tasks[parent.0])).collect()
        };
        let next = self.ready.first().map(|&(.., next)| next);
        let next_alone = next.filter(|&next| next != key && self.tasks[next.0].alone);
        Some(if task.state != State::Pending {
            return None;
        } else if task.blocked() {
            Wait::Blocked(parents(Task::blocks))
        } else if !task.ready() {
            Wait::Dependencies(parents(|parent| parent.state != State::Done))
        } else if let Some(other) = self.alone.first().copied().or(next_alone) {
            Wait::Alone(other)
        } else if task.alone && self.under_way > 0 {
            Wait::Drain
        } else {
            Wait::Session
        })
    }

    /// The task with this id.
    pub fn key(&self, id: &str) -> Option<Key> {
        self.topology.keys.get(id).copied()
    }

    /// Every task, in the order given.
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<T> {
        (0..self.tasks.len()).map(Key)
    }

    /// A task's id.
    pub fn id(&self, key: Key) -> &str {
        &self.tasks[key.0].id
    }

    /// A task's state.
    pub fn state(&self, key: Key) -> State {
        self.tasks[key.0].state
    }

    /// Whether a pending task depends, directly or through other pending tasks, on a failed one.
    pub fn is_blocked(&self, key: Key) -> bool {
        self.tasks[key.0].blocked()
    }

    /// A task's payload.
    pub fn payload(&self, key: Key) -> &T {
        &self.tasks[key.0].payload
    }

    /// A task's payload, to change.
    pub fn payload_mut(&mut self, key: Key) -> &mut T {
        &mut self.tasks[key.0].payload
    }

    /// The tasks that this one waits for.
    pub fn dependencies(&self, key: Key) -> impl Iterator<Item = Key> {
        self.neighbours(key, Incoming)
    }

    /// The tasks that wait for this one.
    pub fn dependents(&self, key: Key) -> impl Iterator<Item = Key> {
        self.neighbours(key, Outgoing)
    }

    fn neighbours(&self, key: Key, direction: Direction) -> impl Iterator<Item = Key> {
        let nodes = self.topology.edges.neighbors_directed(NodeIndex::new(key.0), direction);
        nodes.map(|node| Key(node.index()))
    }

    /// The only way in which a task's state or readiness changes, so that the totals follow.
    fn update(&mut self, key: Key, change: impl FnOnce(&mut Task<T>)) {
        self.update_totals(key, false);
        change(&mut self.tasks[key.0]);
        self.update_totals(key, true);
    }

    /// Adds a task to the totals, or takes it out of them.
    fn update_totals(&mut self, key: Key, add: bool) {
        let task = &self.tasks[key.0];
        if task.ready() {
            set_membership(
                &mut self.ready,
                (Reverse(task.priority), Reverse(task.longest_chain), key),
                add,
            );
        }
        if task.state == State::Running {
            adjust_count(&mut self.running, add);
        }
        if matches!(task.state, State::Running | State::Settling) {
            adjust_count(&mut self.under_way, add);
            if task.alone {
                set_membership(&mut self.alone, key, add);
            }
        }
    }
}

fn adjust_count(count: &mut usize, up: bool) {
    *count = if up { *count + 1 } else { *count - 1 };
}

fn set_membership<K: Ord>(set: &mut BTreeSet<K>, item: K, add: bool) {
    if add {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
