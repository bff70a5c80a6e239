//! Stopping: Ctrl-C, time limits and `kill -9`.

use std::fs::File;
#[cfg(target_os = "linux")]
use std::{fs, os::fd::OwnedFd};

#[cfg(target_os = "linux")]
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::json;

use crate::fixture::*;

/// Leaves a detached process that ignores polite signals, and holds a lock for as long as it lives.
pub(crate) fn detach(project: &Project) -> String {
    let (lock, signal) = (project.signal_path("lock"), project.signal("detached"));
    let daemon = format!("trap '' TERM INT HUP; {signal}; while :; do sleep 1; done");
    let start = format!("(setsid flock {} sh -c \"{daemon}\" >/dev/null 2>&1 &)", lock.display());
    format!("{start}; {}", project.await_signal("detached"))
}

pub(crate) fn is_alive(project: &Project) -> bool {
    File::open(project.signal_path("lock")).unwrap().try_lock().is_err()
}

#[test]
fn no_descendant_survives_and_no_bystander_is_touched() {
    let levels =
        confining_levels().into_iter().map(|level| level.to_string()).chain(["off".into()]);
    for level in levels {
        for ending in ["finish", "time limit", "cancel", "kill"] {
            let project = Project::new();
            let script = format!(
                "{}; {}; {}",
                project.signal("here"),
                project.await_signal("go"),
                project.signal("alive")
            );
            let bystander = Running::start(project.command("sh").args(["-c", &script]));
            let work = format!("{}; {}", detach(&project), project.pause("a"));
            let timed = ending == "time limit";
            project.task(
                "a",
                if timed { json!({"run": "true", "verify": work}) } else { json!({"run": work}) },
            );
            let run = project.start(&["run", "--sandbox", &level, "--check-timeout", "3s"]);
            project.reached("a");
            assert!(timed || is_alive(&project));
            match ending {
                "finish" => {
                    project.resume("a");
                    run.finish().exits(0)
                }
                "time limit" => run.finish().exits(3),
                "cancel" => {
                    run.interrupt();
                    run.reached("letting running tasks finish");
                    run.interrupt();
                    run.finish().exits(130)
                }
                _ => {
                    let killed = run.kill();
                    eventually("the descendant's end", || !is_alive(&project));
                    killed
                }
            };
            assert!(!is_alive(&project), "{level}, {ending}");
            project.shell(&project.signal("go"));
            bystander.finish().exits(0);
        }
    }
}

#[test]
fn the_first_ctrl_c_lets_running_work_land_and_starts_nothing() {
    let project = Project::new();
    project.task(
        "a",
        json!({"run": format!("{}; echo > a", project.pause("a")), "verify": "test -e a"}),
    );
    project.task("b", json!({"run": "true", "depends_on": "a"}));
    let run = project.start(AUTO);
    project.reached("a");
    run.interrupt();
    run.reached("letting running tasks finish");
    project.resume("a");
    run.finish().exits(130).says("`praetor run` goes on");
    assert_eq!((project.statuses(), project.merges()), ("a=done b=pending".into(), "a".into()));
}

#[test]
fn a_cancelled_attempt_costs_nothing_and_its_edits_are_kept() {
    for presses in [&["letting", "cancelling"][..], &["letting", "cancelling", "killing"]] {
        let project = Project::new();
        let work =
            format!("trap '' TERM; test ! -e half && echo edit > half && {}", project.pause("a"));
        project.task("a", json!({"run": format!("{} && {work}", detach(&project))}));
        let run = project.start(AUTO);
        project.reached("a");
        for notice in presses {
            run.interrupt();
            run.reached(notice);
        }
        run.finish().exits(130);
        assert_eq!(project.statuses(), "a=pending");
        assert_eq!(
            project.shell("git show $(git for-each-ref --format='%(refname)' refs/praetor):half"),
            "edit\n"
        );
        project.resume("a");
        project.ok(AUTO);
        assert_eq!(project.landed("half"), "edit\n");
    }
}

/// The warden and the keeper of a run's one sandbox. Dropping this lets them go on.
#[cfg(target_os = "linux")]
struct Supervisors([OwnedFd; 2]);

#[cfg(target_os = "linux")]
impl Supervisors {
    fn of(run: &Running) -> Self {
        let child_named = |parent: i32, name: &str| {
            let threads = fs::read_dir(format!("/proc/{parent}/task")).unwrap().flatten();
            let lists = threads.flat_map(|it| fs::read_to_string(it.path().join("children")));
            let children = lists.collect::<String>();
            let is_named = |pid: &&str| {
                fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it.trim() == name)
            };
            children.split_whitespace().find(is_named).unwrap().parse().unwrap()
        };
        let warden = child_named(run.id() as i32, "sandbox-warden");
        let pin = |pid| pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty()).unwrap();
        Self([warden, child_named(warden, "sandbox-keeper")].map(pin))
    }

    fn signal(&self, signal: Signal) {
        for process in &self.0 {
            let _ = pidfd_send_signal(process, signal);
        }
    }
}

#[cfg(target_os = "linux")]
impl Drop for Supervisors {
    fn drop(&mut self) {
        self.signal(Signal::CONT);
    }
}

/// Stopped supervisors stand in for a machine too busy to run them.
#[cfg(target_os = "linux")]
#[test]
fn a_process_of_a_killed_run_cannot_touch_the_next_runs_files() {
    let levels = confining_levels().into_iter().map(|level| level.to_string());
    for level in levels.chain(["off".into()]) {
        for (step, fate) in [
            ("run", Signal::STOP),
            ("verify", Signal::STOP),
            ("run", Signal::KILL),
            ("verify", Signal::KILL),
        ] {
            // At `full`, the keeper's death is that of every process.
            if level == "full" && fate == Signal::KILL {
                continue;
            }
            let project = Project::new();
            let (first, signals) = (project.signal_path("old"), project.outside("signals"));
            let (signal, go) = (project.signal("old"), project.signal_path("old.go"));
            // It ends with the test's folder at the latest.
            let old = format!(
                "exec >/dev/null 2>&1; {signal}; while [ -d {} -a ! -e {} ]; do sleep 0.02; done; rm made; {}",
                signals.display(),
                go.display(),
                project.signal("removed")
            );
            let meet = format!(
                "if [ -e {} ]; then {}; else {old}; fi",
                first.display(),
                project.pause("new")
            );
            let (run, verify) = if step == "run" { (&*meet, "true") } else { ("true", &*meet) };
            let (run, verify) = (format!("echo > made; {run}"), format!("{verify}; test -e made"));
            project.task("t", json!({"run": run, "verify": verify}));

            let killed = project.start(&["run", "--sandbox", &level]);
            project.reached("old");
            let supervisors = Supervisors::of(&killed);
            supervisors.signal(Signal::STOP);
            killed.kill();
            supervisors.signal(fate);

            let next = project.start(&["run", "--sandbox", &level]);
            project.reached("new");
            project.resume("old");
            project.reached("removed");
            project.resume("new");
            let ran = next.finish();
            assert_eq!(ran.code, Some(0), "{level}, {step}, {fate:?}: {}", ran.said());
            assert_eq!(project.read("made"), "\n");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_runs_edits_are_saved_only_once_its_processes_are_dead() {
    let project = Project::new();
    let work = format!("echo > early; {}; echo > late; {}", project.pause("a"), project.pause("b"));
    project.task("t", json!({"run": work}));
    let killed = project.start(&["run"]);
    project.reached("a");
    let supervisors = Supervisors::of(&killed);
    supervisors.signal(Signal::STOP);
    killed.kill();
    project.ok(&["gc"]).omits("idle workspaces");
    project.resume("a");
    project.reached("b");
    drop(supervisors);
    eventually("the workspace's release", || {
        project.ok(&["gc"]).said().contains("idle workspaces")
    });
    let saved = "git ls-tree --name-only $(git for-each-ref --format='%(refname)' refs/praetor)";
    assert_eq!(project.shell(saved), "README.md\nearly\nlate\n");
}
