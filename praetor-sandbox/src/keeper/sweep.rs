//! Ending a sandbox's processes by searching a process table that changes under the search.
//!
//! One pass that finds nobody proves nothing: a process may have forked and exited between the
//! listing and the look at it. The search ends only when no process has been seen to vanish.

use std::collections::{HashMap, HashSet};

use rustix::process::Pid;

/// The system's processes, without the one that searches and its warden.
pub(super) trait Table {
    /// Lists all processes at one instant, or returns `None` if the system refuses.
    fn list(&mut self) -> Option<Vec<Pid>>;
    fn inspect(&mut self, pid: Pid) -> Seen;
    fn kill(&mut self, pid: Pid);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seen {
    Ours,
    /// The process is alive, and belongs to the sandbox only if this parent does.
    Child(Option<Pid>),
    /// The process is dead, or not fully started.
    Gone,
}

/// The sandbox's processes, as one pass finds them.
pub(super) fn members(table: &mut impl Table) -> Vec<Pid> {
    let listed = table.list().unwrap_or_default();
    ours(&listed.into_iter().map(|pid| (pid, table.inspect(pid))).collect())
}

/// Kills the sandbox's processes, and returns whether all are dead. `pause` is called between
/// passes, and says whether to go on.
pub(super) fn kill_all(table: &mut impl Table, mut pause: impl FnMut() -> bool) -> bool {
    let mut before = HashMap::new();
    let mut quiet_passes = 0;
    // A child that is forked just as its parent dies can be missed by one pass, but not by two.
    while quiet_passes < 2 {
        let Some(listed) = table.list() else { return false };
        let look = |pid| match before.get(&pid) {
            // A process from outside the sandbox is not inspected again, which keeps later passes
            // short on a busy machine.
            Some(stranger @ Seen::Child(_)) => (pid, *stranger),
            _ => (pid, table.inspect(pid)),
        };
        let mut seen: HashMap<_, _> = listed.into_iter().map(look).collect();
        let vanished =
            seen.iter().any(|(pid, now)| *now == Seen::Gone && before.get(pid) != Some(now));
        let found = ours(&seen);
        quiet_passes = if found.is_empty() && !vanished { quiet_passes + 1 } else { 0 };
        for pid in found {
            seen.insert(pid, Seen::Ours);
            table.kill(pid);
        }
        before = seen;
        if quiet_passes == 0 && !pause() {
            return false;
        }
    }
    true
}

fn ours(seen: &HashMap<Pid, Seen>) -> Vec<Pid> {
    let mut found = HashSet::new();
    loop {
        let known = found.len();
        for (pid, kind) in seen {
            match kind {
                Seen::Ours => found.insert(*pid),
                Seen::Child(Some(parent)) if found.contains(parent) => found.insert(*pid),
                _ => continue,
            };
        }
        if found.len() == known {
            return found.into_iter().collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Default)]
    struct Machine {
        processes: BTreeMap<i32, Seen>,
        /// A process of ours that forks and exits right after each of this many listings.
        hops: u32,
        unkillable: Option<i32>,
        killed: Vec<i32>,
    }

    fn pid(raw: i32) -> Pid {
        Pid::from_raw(raw).unwrap()
    }

    impl Machine {
        /// 2 and 3 are strangers, and 4 is a zombie that nobody reaps.
        fn with(more: &[(i32, Seen)]) -> Self {
            let usual = [(2, Seen::Child(None)), (3, Seen::Child(Some(pid(2)))), (4, Seen::Gone)];
            Self { processes: usual.iter().chain(more).copied().collect(), ..Self::default() }
        }

        /// The verdict, after at most 100 passes, and who is left.
        fn sweep(&mut self) -> (bool, Vec<i32>) {
            let mut passes = 0..100;
            (kill_all(self, || passes.next().is_some()), self.processes.keys().copied().collect())
        }
    }

    impl Table for Machine {
        fn list(&mut self) -> Option<Vec<Pid>> {
            let listed: Vec<_> = self.processes.keys().copied().map(pid).collect();
            if self.hops > 0 {
                self.hops -= 1;
                let (hopper, seen) = self.processes.pop_last()?;
                self.processes.insert(hopper + 1, seen);
            }
            Some(listed).filter(|listed| !listed.is_empty())
        }

        fn inspect(&mut self, pid: Pid) -> Seen {
            self.processes.get(&pid.as_raw_pid()).copied().unwrap_or(Seen::Gone)
        }

        fn kill(&mut self, pid: Pid) {
            self.killed.push(pid.as_raw_pid());
            if self.unkillable != Some(pid.as_raw_pid()) {
                self.processes.remove(&pid.as_raw_pid());
            }
        }
    }

    #[test]
    fn descendants_of_ours_die_and_strangers_are_never_signalled() {
        let child = |parent| Seen::Child(Some(pid(parent)));
        let mut machine = Machine::with(&[(12, Seen::Ours), (11, child(12)), (10, child(11))]);
        assert_eq!(members(&mut machine).len(), 3);
        assert_eq!(machine.sweep(), (true, vec![2, 3, 4]));
        machine.killed.sort_unstable();
        assert_eq!(machine.killed, [10, 11, 12]);
    }

    #[test]
    fn a_process_that_is_never_where_it_was_listed_is_not_taken_for_dead() {
        for hops in 1..10 {
            let mut machine = Machine { hops, ..Machine::with(&[(10, Seen::Ours)]) };
            assert_eq!(machine.sweep(), (true, vec![2, 3, 4]), "{hops}");
        }
        assert!(!Machine { hops: u32::MAX, ..Machine::with(&[(10, Seen::Ours)]) }.sweep().0);
    }

    #[test]
    fn a_survivor_or_an_unreadable_table_is_reported() {
        let mut machine = Machine { unkillable: Some(10), ..Machine::with(&[(10, Seen::Ours)]) };
        assert_eq!(machine.sweep(), (false, vec![2, 3, 4, 10]));
        assert!(!Machine::default().sweep().0);
    }
}
