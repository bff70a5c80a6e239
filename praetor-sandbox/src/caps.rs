//! Limits on processes and memory.
//!
//! A cgroup is the only limit that covers a whole sandbox for every user, but few hosts delegate
//! one. Resource limits are used instead where they measure something close enough.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::process::{Resource, Rlimit, getrlimit, getuid, setrlimit};
use serde::{Deserialize, Serialize};

use crate::protocol::Plan;
use crate::{Level, token};

const CGROUP_ROOT: &str = "/sys/fs/cgroup";

/// The warden and the keeper, which the kernel counts as the namespace's processes too.
const SUPERVISORS: u64 = 2;

/// The limits that a running sandbox is really under. macOS enforces neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Caps {
    /// Processes and threads. Needs a delegated cgroup, or else [`Level::Full`] as an ordinary
    /// user on Linux 5.14 or newer.
    pub processes: Cap,
    /// Bytes. Without a delegated cgroup, this bounds each process's private writable memory.
    pub memory: Cap,
}

/// How one limit is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cap {
    /// No limit was asked for, or this host cannot enforce it.
    #[default]
    Unlimited,
    /// The limit applies to all commands together.
    Total(u64),
    /// The limit applies to each process separately.
    PerProcess(u64),
}

/// What the policy asks for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) processes: Option<u64>,
    pub(crate) memory: Option<u64>,
}

impl Limits {
    /// Puts the calling process, the keeper, under as many of the limits as it can. Returns the
    /// limits in force, and what is left for [`Limits::set_rlimits`] to do for each command.
    pub(crate) fn enter(plan: &Plan, cgroup: Option<&Cgroup>) -> (Caps, Self) {
        let wanted = plan.limits;
        let joined =
            cgroup.filter(|cgroup| fs::write(cgroup.dir.join("cgroup.procs"), "0").is_ok());
        let mut caps = joined.map(|cgroup| cgroup.caps).unwrap_or_default();
        let mut rest = Self::default();
        if let (Some(count), Cap::Unlimited) = (wanted.processes, caps.processes)
            && nproc_limit_is_per_sandbox(plan)
        {
            caps.processes = Cap::Total(count);
            rest.processes = Some(count + SUPERVISORS);
        }
        // macOS has the limit too, but does not count mapped memory against it.
        if let (Some(bytes), Cap::Unlimited) = (wanted.memory, caps.memory)
            && cfg!(target_os = "linux")
        {
            caps.memory = Cap::PerProcess(bytes);
            rest.memory = Some(bytes);
        }
        (caps, rest)
    }

    /// Sets resource limits on the calling process. `RLIMIT_DATA` rather than `RLIMIT_AS`,
    /// because V8, the JVM and Go reserve far more address space than they ever use.
    pub(crate) fn set_rlimits(self) -> io::Result<()> {
        for (resource, limit) in [(Resource::Nproc, self.processes), (Resource::Data, self.memory)]
        {
            if let Some(limit) = limit {
                let limit = Some(getrlimit(resource).maximum.map_or(limit, |max| max.min(limit)));
                setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
            }
        }
        Ok(())
    }
}

/// Whether `RLIMIT_NPROC` counts only the sandbox's processes. Otherwise it counts all of the
/// user's or, for root, none.
fn nproc_limit_is_per_sandbox(plan: &Plan) -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    plan.level == Level::Full && !plan.host_is_root && version[..] >= [5, 14][..]
}

/// A cgroup (version 2) made for one sandbox.
pub(crate) struct Cgroup {
    dir: PathBuf,
    caps: Caps,
}

impl Cgroup {
    pub(crate) fn create(limits: Limits) -> Option<Self> {
        limits.processes.or(limits.memory)?;
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = membership.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let parent = delegated_parent(Path::new(CGROUP_ROOT), Path::new(own), getuid().is_root())?;
        let dir = parent.join(format!("praetor-{}", token::random::<6>().ok()?));
        fs::create_dir(&dir).ok()?;

        // A controller that is not enabled has no files, so writing to them is the test.
        let set = |file: &str, value: u64| fs::write(dir.join(file), value.to_string()).is_ok();
        let processes = limits.processes.filter(|count| set("pids.max", count + 1));
        let memory = limits.memory.filter(|bytes| set("memory.max", *bytes));
        if memory.is_some() {
            set("memory.swap.max", 0);
        }
        let cap = |limit: Option<u64>| limit.map_or(Cap::Unlimited, Cap::Total);
        Some(Self { caps: Caps { processes: cap(processes), memory: cap(memory) }, dir })
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir(&self.dir);
    }
}

/// The folder in which a new cgroup would have controllers. A cgroup with processes in it cannot
/// pass any on, except at the root, so this is usually the parent of our own. An ordinary user can
/// write there only if it was delegated. Root can always write there, and would escape its own
/// limits.
fn delegated_parent(root: &Path, own: &Path, is_root: bool) -> Option<PathBuf> {
    let candidates = own.ancestors().take(if is_root { 1 } else { 2 });
    candidates.map(|candidate| root.join(candidate)).find(|dir| {
        let enabled = fs::read_to_string(dir.join("cgroup.subtree_control")).unwrap_or_default();
        enabled.split_whitespace().any(|controller| matches!(controller, "pids" | "memory"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_made_no_higher_than_beside_our_own() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        fs::create_dir_all(root.join("slice/scope/leaf")).unwrap();
        fs::write(root.join("slice/cgroup.subtree_control"), "cpu memory pids\n").unwrap();

        assert_eq!(
            delegated_parent(root, Path::new("slice/scope"), false),
            Some(root.join("slice"))
        );
        assert_eq!(delegated_parent(root, Path::new("slice/scope"), true), None);
        assert_eq!(delegated_parent(root, Path::new("slice"), true), Some(root.join("slice")));
        assert_eq!(delegated_parent(root, Path::new("slice/scope/leaf"), false), None);
    }
}
