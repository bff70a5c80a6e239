//! What goes into a graph.

/// Names a task within the [`Graph`](crate::Graph) that gave it out. Using it with another graph
/// is a mistake, like indexing the wrong slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(crate) usize);

/// Where a task stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// The task has not started. It starts once its dependencies are done and its turn comes.
    #[default]
    Pending,
    /// The task is running, and occupies a session.
    Running,
    /// The task has freed its session, but its result is still being delivered. A task that runs
    /// alone waits for this too.
    Settling,
    /// The task waits for something outside the graph, and its dependents wait with it.
    Parked,
    /// The task succeeded, so its dependents may start.
    Done,
    /// The task failed, so its dependents are blocked.
    Failed,
}

/// A task, before it joins a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Node<T> {
    pub(crate) id: String,
    pub(crate) payload: T,
    pub(crate) depends_on: Vec<String>,
    pub(crate) priority: i32,
    pub(crate) alone: bool,
    pub(crate) state: State,
}

impl<T> Node<T> {
    /// A pending task with no dependencies and priority 0.
    pub fn new(id: impl Into<String>, payload: T) -> Self {
        Self {
            id: id.into(),
            payload,
            depends_on: Vec::new(),
            priority: 0,
            alone: false,
            state: State::Pending,
        }
    }

    /// Adds dependencies, by id.
    pub fn after(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.depends_on.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Sets the priority. A task with a higher one starts first.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Makes the task run alone: once its turn comes, it waits for all others to finish, and no
    /// other starts until it is over.
    pub fn alone(self, alone: bool) -> Self {
        Self { alone, ..self }
    }

    /// Sets the state that the task begins in, for work that is resumed.
    pub fn state(self, state: State) -> Self {
        Self { state, ..self }
    }
}
