//! What praetor asks of a queue and of a shared store.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::Result;

/// The way to the machines that run attempts, checks and reviews. Give one to
/// [`RuntimeBuilder::worker`](crate::RuntimeBuilder::worker), and run a [`Host`](crate::workers::Host) on
/// each machine.
///
/// It is a queue of ids beside a [`Storage`]. praetor writes each job to the storage, and
/// [starts](Worker::start) it. The queue then has one machine call [`Host::run`](crate::workers::Host::run)
/// with the job's id, at most once. All else goes through the storage, and is signed with
/// `PRAETOR_REMOTE_SECRET`: the code, the log, what a person says, and the result. praetor itself
/// repeats a job that is lost.
///
/// The methods block. Many threads call them at once, and some of those are inside a tokio runtime.
/// An error of the kind [`Unavailable`](crate::ErrorKind::Unavailable) is taken to pass,
/// and the call is repeated.
pub trait Worker: Send + Sync {
    /// The store that this machine shares with the workers.
    fn storage(&self) -> Arc<dyn Storage>;

    /// Fails if the queue cannot be used now.
    fn check(&self) -> Result<()>;

    /// Puts a job in its queue. If one with its id was ever started, does nothing.
    fn start(&self, job: &Job) -> Result<()>;

    /// Waits until the job is closed, or for `limit`. Another process may have started it.
    fn wait(&self, job: &Job, limit: Duration) -> Result<JobState>;

    /// Takes a job out of its queue, or tells its machine to stop. A closed job is left alone.
    fn cancel(&self, job: &Job) -> Result<()>;
}

/// One step of one task, as a queue knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Its id, which no other job ever has: 32 hexadecimal digits.
    pub id: String,
    /// It goes to a machine with this [`Host::queue`](crate::workers::Host::queue).
    pub queue: String,
    /// The job is to be closed once the machine that took it has been silent for this long.
    pub timeout: Duration,
    /// Jobs of a lower rank should go first: 1 for the merge queue's checks, 2 for other checks and
    /// reviews, and 3 for attempts.
    pub rank: u8,
}

/// Where a job stands in its queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobState {
    /// It waits, or a machine is at work on it.
    Open,
    /// The queue is done with it. The text says how, in case it has left no result: "its worker
    /// fell silent", say.
    Closed(String),
}

/// Named objects that several machines can read and write. A name has parts, with `/` between them.
///
/// What [`Worker`] says of threads and errors holds here too.
pub trait Storage: Send + Sync {
    /// Makes or replaces an object, all at once. Any later read sees it.
    fn put(&self, name: &str, contents: Vec<u8>) -> Result<()>;

    /// An object's contents, if there is such an object.
    fn get(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Every object whose name begins with `folder` and a `/`.
    fn list(&self, folder: &str) -> Result<Vec<Stored>>;

    /// Removes those of these objects that are there.
    fn remove(&self, names: &[String]) -> Result<()>;
}

/// One object of a [`Storage`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stored {
    /// Its whole name.
    pub name: String,
    /// When it was last written, by the storage's clock.
    pub modified: SystemTime,
}

impl Stored {
    /// The object `name`, which was last written at `modified`.
    pub fn new(name: impl Into<String>, modified: SystemTime) -> Self {
        Self { name: name.into(), modified }
    }
}
