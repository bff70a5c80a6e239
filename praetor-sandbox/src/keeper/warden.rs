//! The warden: the process that stays outside the confinement, and ends the sandbox.
//!
//! The keeper shares its confinement with the commands, so they may find ways to stall it. The
//! warden waits for nothing that they control.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use super::os::{self, Watch, descendants};
use super::signals::{self, Until};
use super::{exit, serve};
use crate::caps::Cgroup;
use crate::protocol::{Failure, Inbox, Outgoing, Plan, Readiness, SetupContext};

/// Runs the warden. Returns its exit code, which is 0 if no process is left.
pub(super) fn run() -> i32 {
    let host = rustix::stdio::stdin();
    // A new session keeps Ctrl-C away from the warden: the host decides what happens then.
    let _ = process::setsid();
    signals::restore_defaults();
    signals::unblock_all();
    close_inherited();

    // The marker stays open, and so locked, until both this process and the keeper have ended.
    let Ok((plan, _marker)) = read_plan(host) else { return 2 };
    let cgroup = Cgroup::create(plan.limits);
    match start_keeper(host, &plan, cgroup.as_ref()) {
        Ok((keeper, watch)) => {
            wait_for_end(keeper, &watch);
            let _ = process::kill_process(keeper, Signal::KILL);
        }
        Err(failure) => report(host, failure),
    }

    let all_dead = descendants::kill_all();
    if let Some(cgroup) = &cgroup {
        cgroup.remove();
    }
    if let Some(scratch) = &plan.scratch {
        remove_scratch(Path::new(scratch));
    }
    if let Some(marker) = plan.marker.as_ref().filter(|_| all_dead) {
        let _ = fs::remove_file(marker);
    }
    i32::from(!all_dead)
}

pub(super) fn report(host: BorrowedFd<'_>, failure: Failure) {
    // If the host is gone, there is nobody to tell.
    let _ = Outgoing::new(&Readiness::Err(failure), Vec::new()).and_then(|mut out| out.send(host));
}

/// Closes inherited descriptors. Whatever the host left open without close-on-exec would be a way
/// around the policy.
fn close_inherited() {
    // SAFETY: before `main`, nothing of ours owns a descriptor above 2.
    if unsafe { os::close_descriptors_above_2() } {
        return;
    }
    let entries = fs::read_dir(os::DESCRIPTORS).into_iter().flatten().flatten();
    let open: Vec<i32> = entries.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: as above; the listing's own descriptor is closed already, which is harmless.
        unsafe { libc::close(descriptor) };
    }
}

fn read_plan(host: BorrowedFd<'_>) -> io::Result<(Plan, Option<OwnedFd>)> {
    let mut inbox = Inbox::default();
    loop {
        inbox.fill(host)?;
        if let Some(plan) = inbox.message()? {
            return Ok((plan, inbox.descriptor().ok()));
        }
    }
}

fn start_keeper<'a>(
    host: BorrowedFd<'a>,
    plan: &Plan,
    cgroup: Option<&Cgroup>,
) -> Result<(Pid, Watch<'a>), Failure> {
    let watch = Watch::new(host, Until::Hangup, &[libc::SIGCHLD, libc::SIGTERM])
        .step("watch for signals")?;
    if let Some(scratch) = &plan.scratch {
        DirBuilder::new().recursive(true).mode(0o700).create(scratch).mounting(scratch)?;
    }
    process::chdir("/").step("enter /")?;
    os::become_warden(plan)?;

    // SAFETY: this process has a single thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()).step("start the keeper"),
        pid => match Pid::from_raw(pid) {
            Some(keeper) => Ok((keeper, watch)),
            None => {
                watch.disown();
                serve::run(host, plan, cgroup);
                exit(0)
            }
        },
    }
}

/// Returns when the host hangs up, the keeper dies or is frozen, or the system asks us to end.
fn wait_for_end(keeper: Pid, watch: &Watch<'_>) {
    // The keeper is left unreaped, so that its pid stays safe to signal.
    let changed = WaitIdOptions::EXITED | WaitIdOptions::STOPPED;
    let peek = changed | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    while matches!(process::waitid(WaitId::Pid(keeper), peek), Ok(None)) {
        if !watch.wait(None).is_ok_and(|woken| !woken.by_host && !woken.by_sigterm) {
            return;
        }
    }
}

/// Removes the scratch folder. Overlayfs, and tools such as Go's, leave folders that even their
/// owner may not write to.
fn remove_scratch(scratch: &Path) {
    if fs::remove_dir_all(scratch).is_ok() {
        return;
    }
    let mut folders = vec![scratch.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(scratch);
}
