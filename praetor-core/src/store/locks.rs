//! The locks by which praetor's processes and threads take turns, and the order of taking them.
//!
//! A thread may wait for a lock only while every lock that it holds comes earlier in [`LockName`].
//! So no two can wait for each other. Debug builds, and with them all tests, check this.
//!
//! A module may also guard files of its own with a plain [`Lock`], as the store, a workspace and
//! the view of the repository do. It waits for none of these while it holds that, or else nobody
//! ever waits for that one.

use std::cell::RefCell;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::Store;
use crate::base::{Lock, Result, digest, files};

/// Every named lock, in the order of taking. Other releases use the same files.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LockName<'a> {
    /// Held by the one run of a source, at the path that the source names. It is only ever tried.
    Runner(&'a Path),
    /// Held by a run or a merge for as long as it lives. Task records name it as their owner.
    Owner(&'a str),
    /// Held while an import or an `add` compares the queue with what is to be in it, and changes it.
    Import,
    /// Held while a person's decision on a proposal is carried out.
    Proposals,
    /// Held from running the hooks of a source's ended task until that is recorded.
    Completion(&'a str),
    /// Held while a result is merged with a branch, checked and landed.
    Branch(&'a str),
    /// Held from the last look for a cancellation until the task's delivery is recorded. So a task
    /// is either cancelled in time, or the person hears that it is done. Only the merge queue takes
    /// several, and only of tasks that it has claimed.
    Delivery { source: &'a str, task: &'a str },
    /// Held while a result is written into the user's checkout.
    Checkout,
    /// Held while an import's tracker is told of statuses, or its marks are taken back. Whoever takes
    /// several takes them in the order of their names.
    WriteBack(&'a str),
    /// Held while one task of a source is read, changed and stored.
    Update(&'a str),
}

/// A named lock, held until dropped.
#[derive(Debug)]
pub(crate) struct Held {
    lock: Lock,
    _rank: Arc<u8>,
}

thread_local! {
    /// The ranks of the locks that this thread took. A lock may be dropped on another thread.
    static TAKEN: RefCell<Vec<Weak<u8>>> = const { RefCell::new(Vec::new()) };
}

impl LockName<'_> {
    fn rank(self) -> u8 {
        match self {
            Self::Runner(_) => 0,
            Self::Owner(_) => 1,
            Self::Import => 2,
            Self::Proposals => 3,
            Self::Completion(_) => 4,
            Self::Branch(_) => 5,
            Self::Delivery { .. } => 6,
            Self::Checkout => 7,
            Self::WriteBack(_) => 8,
            Self::Update(_) => 9,
        }
    }

    fn is_in_order(self) -> bool {
        let is_batch = matches!(self, Self::Delivery { .. } | Self::WriteBack(_));
        let is_earlier = |held: Arc<u8>| *held < self.rank() || is_batch && *held == self.rank();
        TAKEN.with_borrow(|taken| taken.iter().filter_map(Weak::upgrade).all(is_earlier))
    }

    fn hold(self, lock: Lock) -> Held {
        let rank = Arc::new(self.rank());
        TAKEN.with_borrow_mut(|taken| {
            taken.retain(|earlier| earlier.strong_count() > 0);
            taken.push(Arc::downgrade(&rank));
        });
        // Every task takes these, so their files stay.
        let lasts = matches!(self, Self::Branch(_) | Self::Checkout | Self::Update(_));
        Held { lock: lock.lasting(lasts), _rank: rank }
    }
}

impl Held {
    /// Leaves a description of this process for [`Lock::holder`].
    pub(crate) fn sign(&mut self) -> Result<()> {
        self.lock.sign()
    }
}

impl Store {
    /// Waits for a lock.
    pub(crate) fn lock(&self, name: LockName<'_>) -> Result<Held> {
        debug_assert!(name.is_in_order(), "the lock {name:?} is taken out of order");
        Ok(name.hold(Lock::take(&self.lock_path(name))?))
    }

    /// Takes a lock unless someone has it. That cannot deadlock, so any order will do.
    pub(crate) fn try_lock(&self, name: LockName<'_>) -> Result<Option<Held>> {
        Ok(Lock::try_take(&self.lock_path(name))?.map(|lock| name.hold(lock)))
    }

    pub(crate) fn is_held(&self, name: LockName<'_>) -> bool {
        Lock::is_held(&self.lock_path(name))
    }

    /// Removes the lock files of runs that were killed.
    pub(crate) fn remove_dead_owners(&self) {
        self.owner_locks().iter().for_each(|path| Lock::remove_if_free(path));
    }

    /// Waits until no run that has just been killed seems to live.
    pub(crate) fn outlast_dead_owners(&self) {
        self.owner_locks().iter().for_each(|path| Lock::outlast_dead_signer(path));
    }

    fn owner_locks(&self) -> Vec<PathBuf> {
        let (prefix, mut paths) =
            (self.lock_path(LockName::Owner("")), files::list(&self.project.state("locks")));
        paths.retain(|path| path.as_os_str().as_bytes().starts_with(prefix.as_os_str().as_bytes()));
        paths
    }

    fn lock_path(&self, name: LockName<'_>) -> PathBuf {
        let file = match name {
            LockName::Runner(path) => return path.to_owned(),
            LockName::Owner(owner) => format!("owner-{owner}"),
            LockName::Import => "import".into(),
            LockName::WriteBack(name) => format!("write-back-{:.16}", digest(name.as_bytes())),
            LockName::Proposals => "proposals".into(),
            LockName::Completion(source) => format!("{source}.ending"),
            LockName::Branch(branch) => format!("branch-{:.16}", digest(branch.as_bytes())),
            LockName::Delivery { source, task } => {
                format!("arrival-{:.16}", digest(format!("{source}/{task}").as_bytes()))
            }
            LockName::Checkout => "checkout".into(),
            LockName::Update(source) => format!("{source}.update"),
        };
        self.project.state(format!("locks/{file}"))
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;
    use crate::config::{Environment, Project};

    #[test]
    #[should_panic(expected = "the lock Branch(\"main\") is taken out of order")]
    fn waiting_for_an_earlier_lock_is_caught_while_a_later_one_is_held() {
        let home = tempfile::tempdir().unwrap();
        let environment = Environment::new(home.path()).with_var("PRAETOR_HOME", home.path());
        let store = Store::new(Project::here(environment).unwrap());
        let released_elsewhere = store.lock(LockName::Update("queue")).unwrap();
        std::thread::spawn(|| drop(released_elsewhere)).join().unwrap();
        let _checkout = store.lock(LockName::Checkout).unwrap();
        let _ = store.lock(LockName::Branch("main"));
    }
}
