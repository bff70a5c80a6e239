//! Entering new namespaces, and giving up the powers that come with them.

use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use crate::network::HOSTNAME;
use crate::protocol::{Failure, Ids, SetupContext};

/// Moves the warden into new user and pid namespaces, so that its next child is pid 1. From here on
/// the host's user, and whatever they own, has the ids `inside`.
pub(super) fn enter_user_and_pid(inside: Ids) -> Result<(), Failure> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER).step("create a user namespace")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{} {uid} 1", inside.user)))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{} {gid} 1", inside.group)))
        .step("map the user into its namespace")?;
    unshare(UnshareFlags::NEWPID).step("create a pid namespace")
}

/// Moves the keeper into new mount, IPC and UTS namespaces. The warden stays out of them,
/// since it needs the host's files to clean up.
pub(super) fn enter_other_namespaces() -> Result<(), Failure> {
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS)
        .step("create mount, IPC and UTS namespaces")?;
    rustix::system::sethostname(HOSTNAME.as_bytes()).step("set the host name")
}

pub(super) fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: the hazard is unsharing the descriptor table between threads, and we do not.
    unsafe { thread::unshare_unsafe(flags) }
}

/// With `no_new_privs`, not even uid 0 gets a capability back by executing a program.
pub(crate) fn drop_capabilities() -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            Ok(()) => {}
            // Past the kernel's last capability, or an ordinary user outside a namespace.
            Err(Errno::INVAL | Errno::PERM) => break,
            Err(errno) => return Err(errno.into()),
        }
    }
    let none = CapabilitySet::empty();
    Ok(thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}
