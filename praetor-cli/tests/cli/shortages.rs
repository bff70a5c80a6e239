//! A machine that is short of descriptors or of disk fails no task, and has no result made again.

use std::fs;
use std::path::PathBuf;

use praetor_core::sandbox::Level;
#[cfg(target_os = "linux")]
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use crate::fixture::*;

const WAITING: &str = "the work goes on when there is room";

fn run_under(project: &Project, limit: &str) -> Running {
    let script =
        format!(r#"ulimit {limit}; exec "$0" run --max-parallel 32 --merge-strategy auto"#);
    Running::start(project.command("sh").args(["-c", &script, PRAETOR]))
}

fn add_tasks(project: &Project, count: usize) {
    for number in 0..count {
        let run = format!("{}; touch made-{number}", project.pause("work"));
        project.task(&format!("t{number}"), json!({"run": run, "verify": "true"}));
    }
}

#[test]
fn a_run_has_only_the_sessions_that_fit_within_its_limit_on_open_files() {
    let project = Project::new();
    add_tasks(&project, 40);
    let run = run_under(&project, "-n 256");
    eventually("several sessions", || project.signal_count("work") >= 4);
    project.resume("work");
    run.finish().exits(0).says("of 32 sessions fit within the limit of 256").says("40 done");
    assert_eq!(project.signal_count("work"), 40);
}

#[test]
fn a_soft_limit_on_open_files_costs_no_session() {
    let project = Project::new();
    add_tasks(&project, 8);
    let run = run_under(&project, "-Sn 64");
    eventually("every session", || project.signal_count("work") == 8);
    project.resume("work");
    run.finish().exits(0).omits("open files");
}

#[test]
#[cfg(target_os = "linux")]
fn descriptors_that_run_out_during_a_run_are_waited_for() {
    let project = Project::new();
    add_tasks(&project, 3);
    let run = run_under(&project, "-n 4096");
    eventually("every session", || project.signal_count("work") == 3);
    let allow = |files| {
        let limit = Rlimit { current: Some(files), maximum: Some(4096) };
        prlimit(Pid::from_raw(run.id() as i32), Resource::Nofile, limit).unwrap();
    };
    allow(3);
    project.resume("work");
    run.reached("that is tried again");
    allow(4096);
    run.finish().exits(0).says("3 done");
    assert_eq!(project.signal_count("work"), 3);
}

/// A run whose home and checkout lie on a small disk. If it fails, it is repeated without the
/// ballast. At the end the landed file `made` is printed.
struct OnSmallDisk {
    run: Running,
    ballast: PathBuf,
}

impl OnSmallDisk {
    fn start(project: &Project, flags: &str) -> Option<Self> {
        if !has_level(Level::Full) || has_program("unshare").is_none() {
            return None;
        }
        let script = format!(
            r#"set -e; mkdir ../disk; mount -t tmpfs -o size=16m none ../disk
            cp -a . ../disk/repo; cd ../disk/repo
            export PRAETOR_CONFIG=~/.praetor/config.toml PRAETOR_HOME=$PWD/../home
            run() {{ "$0" run --merge-strategy auto --min-free-mib 4 {flags}; }}
            run || {{ echo "exit $?"; rm ../ballast && run || true; }}
            echo "[$(git show main:made)]""#
        );
        let mut command = project.command("unshare");
        command.args(["--mount", "--map-root-user", "sh", "-c", &script, PRAETOR]);
        let run = Running::start(&mut command);
        let ballast = project.outside("disk/ballast");
        let ballast = format!("/proc/{}/root{}", run.id(), ballast.display()).into();
        Some(Self { run, ballast })
    }

    /// Takes `mib` of the disk, or all that is left, from a paused command until the run waits.
    fn fill_at(&self, project: &Project, pause: &str, mib: usize) {
        project.reached(pause);
        let _ = fs::write(&self.ballast, vec![1; mib << 20]);
        project.resume(pause);
        self.run.reached(WAITING);
        fs::remove_file(&self.ballast).unwrap();
    }
}

#[test]
fn work_that_ends_on_a_full_disk_is_stored_once_there_is_room() {
    let project = Project::new();
    project.task("a", json!({"run": format!("echo once >> made; {}", project.pause("work"))}));
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2") else { return };
    disk.fill_at(&project, "work", 16);
    disk.run.finish().says("[once]").omits("exit");
    assert_eq!(project.signal_count("work"), 1);
}

#[test]
fn a_command_that_fails_on_a_full_disk_starts_over_at_no_cost() {
    let project = Project::new();
    let run = format!("echo once >> made; {}; seq 9999 > long 2>&-", project.pause("work"));
    project.task("a", json!({ "run": run }));
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2") else { return };
    disk.fill_at(&project, "work", 16);
    disk.run.finish().says("[once]").omits("exit");
    assert_eq!(project.signal_count("work"), 2);
}

#[test]
fn a_check_that_fails_on_a_full_disk_is_repeated_on_the_kept_result() {
    let project = Project::new();
    let run = format!("echo once >> made; {}", project.signal("work"));
    let verify = format!("{}; seq 9999 > long", project.pause("check"));
    project.task("a", json!({"run": run, "verify": verify}));
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2") else { return };
    disk.fill_at(&project, "check", 16);
    disk.run.finish().says("[once]").omits("exit");
    assert_eq!(project.signal_count("work"), 1);
}

#[test]
fn a_run_that_gives_up_waiting_leaves_the_result_for_the_next() {
    let project = Project::new();
    let run = format!("echo once >> made; {}", project.signal("work"));
    project.task(
        "a",
        json!({"run": run, "verify": format!("{}; seq 999999 > long", project.pause("check"))}),
    );
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2 --max-wait 100ms") else {
        return;
    };
    project.reached("check");
    fs::write(&disk.ballast, vec![1; 12 << 20]).unwrap();
    project.resume("check");
    disk.run.finish().says("exit 1").says("free some space").says("[once]");
    assert_eq!(project.signal_count("work"), 1);
}

#[test]
fn an_agent_that_fails_on_a_full_disk_goes_on_from_its_edits() {
    let project = Project::new();
    let script = format!(
        "[ -e made ] && exit; echo once > made; {}; seq 9999 > long",
        project.pause("work")
    );
    project.settings(&format!("[programs.mine]\ncommand = ['sh', '-c', '{script}']\n"));
    project.task("a", json!({"agent": "mine"}));
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2") else { return };
    disk.fill_at(&project, "work", 16);
    disk.run.finish().says("[once]").omits("exit");
    assert_eq!(project.signal_count("work"), 1);
}

#[test]
fn a_run_that_falls_below_the_floor_goes_on_once_there_is_room() {
    let project = Project::new();
    project.task("a", json!({"run": format!("touch first; {}", project.pause("work"))}));
    project.task("b", json!({"run": "echo once >> made", "depends_on": "a"}));
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2") else { return };
    disk.fill_at(&project, "work", 12);
    disk.run.finish().says("(min-free-mib)").says("[once]").omits("exit");
}

#[test]
fn a_check_that_fills_the_disk_itself_fails_only_its_task() {
    let project = Project::new();
    let greedy = json!({"run": "touch a", "verify": "cat /dev/zero > big", "priority": "high"});
    project.task("a", greedy);
    project.task("b", json!({"run": "echo once >> made", "verify": "seq 9999 > long"}));
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2") else { return };
    disk.run.finish().says("a failed").says("1 done").says("[once]").says("exit 3");
}

#[test]
fn a_ctrl_c_that_reaches_git_as_it_starts_fails_nothing() {
    let mut project = Project::new();
    let (git, once) = (has_program("git").unwrap().join("git"), project.signal_path("hit"));
    let script = format!(
        r#"#!/bin/sh
        case "$*" in *for-each-ref*) mkdir {} 2>&- && kill -INT $$ ;; esac; exec {} "$@""#,
        once.display(),
        git.display()
    );
    project.write("../bin/git", script);
    project.shell("chmod +x ../bin/git");
    project.prepend_path(project.outside("bin"));
    project.task("a", json!({"run": "touch made"}));
    project.ok(AUTO).omits("failed");
    assert!(once.exists() && project.merges() == "a");
}

#[test]
fn a_disk_that_is_full_only_while_git_writes_fails_nothing() {
    let mut project = Project::new();
    let (git, ballast) = (has_program("git").unwrap().join("git"), project.outside("disk/ballast"));
    let (git, ballast, once) = (git.display(), ballast.display(), project.signal_path("full"));
    let script = format!(
        r#"#!/bin/sh
        case "$*" in *update-ref*) mkdir {} 2>&- ;; *) false ;; esac || exec {git} "$@"
        cat /dev/zero > {ballast} 2>&-; {git} "$@"; code=$?; rm {ballast}; exit $code"#,
        once.display()
    );
    project.write("../bin/git", script);
    project.shell("chmod +x ../bin/git");
    project.prepend_path(project.outside("bin"));
    project.task("a", json!({"run": "echo once >> made"}));
    let Some(disk) = OnSmallDisk::start(&project, "--max-parallel 2") else { return };
    disk.run.finish().says("couldn't write").says("[once]").omits("exit");
}
