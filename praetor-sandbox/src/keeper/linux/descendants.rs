//! Finding and ending a subreaper's descendants, without a pid namespace to hold them.
//!
//! A pid can be reused as soon as its process is reaped, and must not be signalled after that.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use crate::keeper::reap;

/// On Linux, orphans become the keeper's children, so it learns of each exit and knows when none is
/// left.
pub(in crate::keeper) const ADOPTS_ORPHANS: bool = true;

/// Whether any process of the sandbox is left, given whether the caller still has `children`.
pub(in crate::keeper) fn any_left(children: bool) -> bool {
    children
}

/// Kills and reaps every descendant. Returns false if some belong to another user.
///
/// Only children are signalled, since nobody else can reap them. Their own children become ours
/// as they die, so the loop works its way down.
pub(in crate::keeper) fn kill_all() -> bool {
    while reap(|_, _| {}) {
        let children = children();
        let mut refused = 0;
        for &child in &children {
            // A whole group dies at once, which a process that keeps forking cannot outrun.
            let group = process::getpgid(Some(child)).ok().filter(|id| *id != process::getpgrp());
            if let Some(group) = group {
                let _ = process::kill_process_group(group, Signal::KILL);
            }
            refused += usize::from(process::kill_process(child, Signal::KILL).is_err());
        }
        if refused < children.len() {
            let _ = process::wait(WaitOptions::empty());
        } else {
            // Another user's child may be on its way out, and its zombie refuses signals too.
            std::thread::sleep(Duration::from_millis(100));
            let mut progress = false;
            if reap(|_, _| progress = true) && !progress {
                return false;
            }
        }
    }
    true
}

/// Signals every descendant that exists just now.
pub(in crate::keeper) fn signal_all(signal: Signal) {
    let me = process::getpid();
    let descendants = descendants();
    for &pid in &descendants {
        // The descriptor pins one process; its parent then shows that it is still the one we saw.
        let Ok(pinned) = process::pidfd_open(pid, PidfdFlags::empty()) else { continue };
        if parent_of(pid).is_some_and(|parent| parent == me || descendants.contains(&parent)) {
            let _ = process::pidfd_send_signal(pinned, signal);
        }
    }
}

/// Whether a process group whose leader is gone is still one of ours.
pub(in crate::keeper) fn has_group(group: Pid) -> bool {
    descendants().into_iter().any(|pid| process::getpgid(Some(pid)) == Ok(group))
}

fn children() -> Vec<Pid> {
    match fs::read_to_string("/proc/thread-self/children") {
        Ok(list) => list.split_whitespace().filter_map(parse_pid).collect(),
        // Not every kernel is built with that file.
        Err(_) => by_parent().remove(&process::getpid()).unwrap_or_default(),
    }
}

fn descendants() -> Vec<Pid> {
    let mut by_parent = by_parent();
    let (mut found, mut unvisited) = (Vec::new(), vec![process::getpid()]);
    while let Some(parent) = unvisited.pop() {
        let children = by_parent.remove(&parent).unwrap_or_default();
        found.extend(&children);
        unvisited.extend(children);
    }
    found
}

fn by_parent() -> HashMap<Pid, Vec<Pid>> {
    let mut by_parent = HashMap::<_, Vec<_>>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| parse_pid(entry.file_name().to_str()?)) {
        if let Some(parent) = parent_of(pid) {
            by_parent.entry(parent).or_default().push(pid);
        }
    }
    by_parent
}

fn parent_of(pid: Pid) -> Option<Pid> {
    // "pid (name) state parent ...", where a process chooses its own name, brackets and all.
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let fields = stat.rsplit(|byte| *byte == b')').next()?;
    parse_pid(str::from_utf8(fields).ok()?.split_whitespace().nth(1)?)
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw)
}
