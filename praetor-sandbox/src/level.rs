//! How strongly a sandbox confines, and what each strength leaves open.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::keeper::os;

/// The kernel features that a sandbox is made of. A sandbox never picks a weaker one by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Level {
    /// Namespaces, Landlock and seccomp: a private file tree, process table and network.
    Full,
    /// Landlock and seccomp alone, for hosts that refuse user namespaces.
    Landlock,
    /// A Seatbelt profile, on macOS. This level has never been run by its authors, so the first
    /// sandbox of each process waits for the [self-test](crate::self_test()), and none starts
    /// unless that passes.
    Seatbelt,
    /// No confinement. Processes still end with the sandbox, except on macOS those that detach.
    Off,
}

/// The strongest level of this system: [`Level::Full`] on Linux, [`Level::Seatbelt`] on macOS.
impl Default for Level {
    fn default() -> Self {
        os::LEVELS[0]
    }
}

impl Level {
    /// Whether a mount can appear at another path than its source's, or be an overlay.
    pub fn remaps_paths(self) -> bool {
        self == Self::Full
    }

    /// How the id of the host's own user or group appears inside. Root gets an ordinary one, since
    /// programs such as PostgreSQL refuse root, and others try what only a real root can do.
    #[doc(hidden)]
    pub fn id_inside(self, id: u32) -> u32 {
        if self == Self::Full && id == 0 { 1000 } else { id }
    }

    /// Whether this operating system has the level at all. [`probe`](crate::probe) says whether
    /// this host can give it.
    #[doc(hidden)]
    pub fn is_native(self) -> bool {
        self == Self::Off || os::LEVELS.contains(&self)
    }

    /// What a command can still do at this level on this host's kernel, one sentence each.
    pub fn gaps(self) -> Vec<String> {
        self.gaps_with(os::landlock_version())
            .into_iter()
            .map(|gap| gap.describe().to_owned())
            .collect()
    }

    pub(crate) fn gaps_with(self, abi: Abi) -> Vec<Gap> {
        let open_when: &[(bool, Gap)] = match self {
            Self::Full => &[(abi < Abi::UNIX_SOCKETS, Gap::MountedSockets)],
            Self::Landlock => &[
                (true, Gap::FileModes),
                (true, Gap::NestedReadOnly),
                (true, Gap::Metadata),
                (true, Gap::Scheduling),
                (true, Gap::Listening),
                (abi >= Abi::TCP, Gap::BrokerPort),
                (abi < Abi::TCP, Gap::Tcp),
                (abi < Abi::TRUNCATE, Gap::Truncate),
                (abi < Abi::SCOPES, Gap::Signals),
            ],
            Self::Seatbelt => &[
                (true, Gap::LocalServers),
                (true, Gap::Listening),
                (true, Gap::Names),
                (true, Gap::Semaphores),
                (true, Gap::Resources),
            ],
            Self::Off => &[(true, Gap::Everything)],
        };
        open_when.iter().filter(|(open, _)| *open).map(|(_, gap)| *gap).collect()
    }
}

/// The kernel's Landlock version; 0 if it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Abi(pub(crate) i32);

impl Abi {
    /// Before this version, Landlock forbids moving a file to another folder, which breaks most
    /// builds.
    #[cfg(target_os = "linux")]
    pub(crate) const USABLE: Self = Self(2);
    pub(crate) const TRUNCATE: Self = Self(3);
    pub(crate) const TCP: Self = Self(4);
    pub(crate) const SCOPES: Self = Self(6);
    pub(crate) const UNIX_SOCKETS: Self = Self(9);
}

/// Something that some level does not stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    MountedSockets,
    FileModes,
    NestedReadOnly,
    Metadata,
    Scheduling,
    Listening,
    BrokerPort,
    Tcp,
    Truncate,
    Signals,
    Names,
    LocalServers,
    Semaphores,
    Resources,
    Everything,
}

impl Gap {
    fn describe(self) -> &'static str {
        match self {
            Self::MountedSockets => {
                "A command can connect to a unix socket that a host program keeps in a mounted \
                 folder (Linux 7.1 stops this)."
            }
            Self::FileModes => {
                "A command can change the mode, group and times of any file that you own, git \
                 hooks included."
            }
            Self::NestedReadOnly => {
                "A command can write to read-only paths that lie inside a writable folder, such \
                 as the workspace's .git and .praetor."
            }
            Self::Metadata => {
                "A command can see the name, size and times of hidden files, and the command \
                 lines of other processes."
            }
            Self::Scheduling => "A command can change how your other processes are scheduled.",
            Self::Listening => {
                "A command can listen on a port of the host's network, and answer whoever \
                 connects."
            }
            Self::BrokerPort => {
                "A command can connect to any machine on the port numbers that the broker and \
                 the proxy use."
            }
            Self::Tcp => "A command can open TCP connections to anywhere (Linux 6.7 stops this).",
            Self::Truncate => {
                "A command can empty any file that you can write (Linux 6.2 stops this)."
            }
            Self::Signals => {
                "A command can signal your other processes, and by killing its supervisors \
                 outlive the sandbox (Linux 6.12 stops this)."
            }
            Self::Names => {
                "A command can list the folders above its workspace, and see the size and times of \
                 a hidden file whose name it knows, and the names of other processes."
            }
            Self::LocalServers => {
                "A command can connect to every TCP server on this machine, such as your databases, \
                 a proxy or another task's server, and do whatever that allows without a password."
            }
            Self::Semaphores => {
                "A command can use your other programs' semaphores, and Python's shared memory, if \
                 it knows their names."
            }
            Self::Resources => {
                "A command can use any amount of memory and any number of processes."
            }
            Self::Everything => {
                "A command can do everything that you can: read credentials, change any of your \
                 files, commit, push and use the network."
            }
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Full => "full",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
            Self::Off => "off",
        })
    }
}

impl FromStr for Level {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "full" => Ok(Self::Full),
            "landlock" => Ok(Self::Landlock),
            "seatbelt" => Ok(Self::Seatbelt),
            "off" => Ok(Self::Off),
            _ => Err(Error::Invalid(format!(
                "unknown sandbox level {name:?}; the levels are full, landlock, seatbelt and off"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        for level in [Level::Full, Level::Landlock, Level::Seatbelt, Level::Off] {
            assert_eq!(level.to_string().parse::<Level>().unwrap(), level);
        }
        assert!("none".parse::<Level>().is_err());
    }

    #[test]
    fn gaps_close_with_the_kernel_that_can_close_them() {
        for (gap, closed_by) in [(Gap::Truncate, 3), (Gap::Tcp, 4), (Gap::Signals, 6)] {
            assert!(Level::Landlock.gaps_with(Abi(closed_by - 1)).contains(&gap));
            assert!(!Level::Landlock.gaps_with(Abi(closed_by)).contains(&gap));
        }
        assert_eq!(Level::Full.gaps_with(Abi(8)), [Gap::MountedSockets]);
        assert_eq!(Level::Full.gaps_with(Abi(9)), []);
    }
}
